"""Keep the rows for which a DuckDB condition is true."""

import pyarrow as pa

from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import family, kind_of
from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.sql import Expression, evaluate, mentions, threshold_in
from corpusmill.curate.step import Measure


class Where(Filter):
    """A `[[filter]]` with `where = "CONDITION"`."""

    key = "where"
    libraries = ("duckdb",)
    reads_any_column = True

    where: Expression

    def reads(self, column: str) -> bool:
        """Whether the condition names a column."""
        return super().reads(column) or mentions(self.where, column)

    def judge(self, rows: pa.Table) -> Verdict:
        """Evaluate the condition in DuckDB."""
        (passes,) = evaluate(rows, [f"CAST(({self.where}\n) AS BOOLEAN)"])
        dropped = {"": ~passes.fill_null(False).to_numpy(zero_copy_only=False)}
        name, limit = threshold_in(self.where) or ("", 0)
        column = column_named(name, rows.column_names)
        if not column or family(kind_of(rows[column].type)) != "number":
            return Verdict(dropped)
        values = rows[column].cast(pa.float64(), safe=False).to_numpy()
        return Verdict(dropped, measures={"": Measure(values, limit)})
