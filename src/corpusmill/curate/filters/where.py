"""Keep the rows for which a DuckDB condition is true."""

import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pydantic import field_validator

from corpusmill.core.database import connect
from corpusmill.core.schema.types import type_name
from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.step import StepError

_ROW = "_corpusmill_row"
_CLOCK = re.compile("current_(date|time|timestamp|localtime.*)|localtime(stamp)?|today")


class Where(Filter):
    """A `[[filter]]` with `where = "CONDITION"`."""

    key = "where"
    libraries = ("duckdb",)
    reads_any_column = True

    where: str

    @field_validator("where")
    @classmethod
    def _one_condition(cls, condition: str) -> str:
        with connect() as database:
            try:
                query = f"SELECT {duckdb.SQLExpression(condition)}"
            except duckdb.Error as error:
                raise ValueError(f"it is no SQL condition: {_first_line(error)}") from None
            ((tree,),) = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
            unsteady = database.sql(
                "SELECT function_name FROM duckdb_functions() WHERE stability != 'CONSISTENT'"
            ).fetchall()
        for name in _names(json.loads(tree)):
            if (name != "error" and (name,) in unsteady) or _CLOCK.fullmatch(name):
                raise ValueError(
                    f"{name} gives another value in each build, so the corpus could not be built "
                    "again. Write the date out, or sample with hash(text) % 100 < 10"
                )
        return condition

    def judge(self, rows: pa.Table) -> Verdict:
        """Evaluate the condition in DuckDB."""
        numbered = rows.append_column(_ROW, pa.array(np.arange(len(rows))))
        try:
            with connect(enable_external_access=False) as database:
                database.execute("SET TimeZone = 'UTC'")
                passing = database.from_arrow(numbered).filter(duckdb.SQLExpression(self.where))
                kept = passing.select(_ROW).to_arrow_table()
        except duckdb.Error as error:
            columns = ", ".join(f"{each.name} ({type_name(each.type)})" for each in rows.schema)
            raise StepError(
                f"{_first_line(error)}. The columns are: {columns}. [schema] can change a type"
            ) from None
        dropped = np.ones(len(rows), np.bool_)
        dropped[kept.column(0).to_numpy()] = False
        return Verdict({"": dropped})


def _first_line(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0].rstrip(".!")


def _names(node: Any) -> Iterator[str]:
    """The functions that a parsed query calls, and those that are spelt without brackets."""
    if isinstance(node, dict):
        yield str(node.get("function_name", "")).lower()
        yield from filter(
            _CLOCK.fullmatch, (n.lower() for n in node.get("column_names", ()) if n != "today")
        )
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _names(child)
