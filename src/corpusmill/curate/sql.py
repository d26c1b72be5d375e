"""A recipe's SQL expressions, which DuckDB evaluates on batches of rows."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, NamedTuple

import duckdb
import pyarrow as pa
from pydantic import AfterValidator

from corpusmill.core.database import connect
from corpusmill.core.schema.types import stored, type_name
from corpusmill.curate.step import StepError

_CLOCK = re.compile("current_(date|time|timestamp|localtime.*)|localtime(stamp)?|today")
_DIRECTION = re.compile(r"(?is)(.*?)(\s+(?:asc|desc))?(\s+nulls\s+(?:first|last))?\s*")
_THRESHOLD = re.compile(r'\s*"?(\w+)"?\s*[<>]=?\s*(-?\d*\.?\d+(?:[eE][+-]?\d+)?)\s*')


class SortKey(NamedTuple):
    """One term of an ORDER BY."""

    expression: str
    direction: str


def checked(expression: str) -> str:
    """An expression that parses, and has the same value in every build. Raises ValueError."""
    try:
        query = f"SELECT {duckdb.SQLExpression(expression)}"
    except duckdb.Error as error:
        raise ValueError(f"it is no SQL condition or expression: {first_line(error)}") from None
    with connect() as database:
        ((tree,),) = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    for name in filter(None, _names(json.loads(tree))):
        if (name != "error" and name in _unsteady_functions()) or _CLOCK.fullmatch(name):
            raise ValueError(
                f"{name} gives another value in each build, so the corpus could not be built "
                "again. Write the date out, or sample with hash(text) % 100 < 10"
            )
    return expression


Expression = Annotated[str, AfterValidator(checked)]


def sort_keys(order: str, default: str) -> list[SortKey]:
    """The terms of an order such as `year DESC, length(text)`. Raises ValueError."""
    keys = []
    term = ""
    for piece in order.split(","):
        term = f"{term},{piece}" if term else piece
        found = _DIRECTION.fullmatch(term)
        assert found
        with suppress(duckdb.Error):  # or else the comma is inside the term
            duckdb.SQLExpression(found[1])
            direction = (found[2] or default) + (found[3] or " NULLS LAST")
            keys.append(SortKey(checked(found[1].strip()), direction.strip().upper()))
            term = ""
    if term or not keys:
        checked(term)
    return keys


def mentions(code: str, column: str) -> bool:
    """Whether some SQL may read a column."""
    everything = r"columns\s*\(|\*\s*(exclude|replace|like)|#\d"
    return bool(re.search(rf"(?i)(?<!\w){re.escape(column)}(?!\w)|{everything}", code))


def threshold_in(condition: str) -> tuple[str, float] | None:
    """The column and the number, if a condition is as plain as `quality >= 0.5`."""
    found = _THRESHOLD.fullmatch(condition)
    return (found[1], float(found[2])) if found else None


def evaluate(rows: pa.Table, expressions: Sequence[str]) -> list[pa.Array]:
    """The value of each expression in each row. Raises StepError."""
    try:
        with _database().cursor() as database:
            terms = [duckdb.SQLExpression(each) for each in expressions]
            values = database.from_arrow(rows).select(*terms).to_arrow_table()
    except duckdb.Error as error:
        columns = ", ".join(f"{each.name} ({type_name(each.type)})" for each in rows.schema)
        raise StepError(
            f"{first_line(error)}. The columns are: {columns}. [schema] can change a type"
        ) from None
    if values.shape != (len(rows), len(expressions)):
        raise StepError("it should give one value for each row")
    return [column.combine_chunks().cast(_plain(column.type)) for column in values.columns]


def first_line(error: duckdb.Error) -> str:
    """What DuckDB has to say, without its picture of the query."""
    return str(error).partition("\n")[0].rstrip(".!")


def _plain(kind: pa.DataType) -> pa.DataType:
    """DuckDB takes `0.5` for a decimal, which nobody means by a score."""
    return pa.float64() if pa.types.is_decimal(kind) else stored(kind)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """One for the process: opening it takes longer than a batch does."""
    database = connect(enable_external_access=False)
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


@cache
def _unsteady_functions() -> frozenset[str]:
    with connect() as database:
        # A name that has steady overloads too, as `+` has, cannot be judged without the types.
        query = """
            SELECT function_name FROM duckdb_functions()
            GROUP BY function_name HAVING bool_and(stability != 'CONSISTENT')
        """
        return frozenset(name for (name,) in database.sql(query).fetchall())


def _names(node: Any) -> Iterator[str]:
    """The functions that a parsed query calls, and those that are spelt without brackets."""
    if isinstance(node, dict):
        if name := str(node.get("function_name", "")).lower():
            yield name
        yield from filter(
            _CLOCK.fullmatch, (n.lower() for n in node.get("column_names", ()) if n != "today")
        )
        # A window or a sum would depend on which rows happen to share a batch.
        if node.get("class") == "WINDOW":
            raise ValueError("it has a window, but has to go by each row alone")
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from _names(child)
