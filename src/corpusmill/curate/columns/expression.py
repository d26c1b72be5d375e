"""A column from a DuckDB expression."""

import pyarrow as pa

from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.sql import Expression, evaluate, mentions
from corpusmill.curate.step import Batch


class SqlColumn(AddColumn):
    """A `[[column]]` with `sql = "EXPRESSION"`."""

    libraries = ("duckdb",)

    sql: Expression

    def reads(self, column: str) -> bool:
        """Whether the expression names a column."""
        return mentions(self.sql, column)

    def compute(self, batch: Batch) -> pa.Array:
        """Evaluate the expression."""
        (values,) = evaluate(batch.padded(batch.schema.columns), [self.sql])
        return values
