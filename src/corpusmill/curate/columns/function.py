"""A column from the user's own Python function."""

import pyarrow as pa

from corpusmill.core.arrays import Indices, as_array
from corpusmill.core.schema.types import stored
from corpusmill.curate.columns.base import AddColumn, Locate
from corpusmill.curate.step import Batch, StepError
from corpusmill.curate.user_function import UserFunction
from corpusmill.dedup.hashing import hash_columns
from corpusmill.work.keys import digest


class PythonColumn(UserFunction, AddColumn):
    """A `[[column]]` with `python = "FILE:FUNCTION"`."""

    @property
    def model_key(self) -> str:
        """Its code, and the folder that has the data files beside that."""
        return digest(self.python, self._code.path, self.sha256)

    def load(self, locate: Locate) -> None:
        """Read and run its file."""
        self.load_code(locate(self.file))

    def compute(self, batch: Batch) -> pa.Array:
        """Call the function on the rows that it has never seen."""
        # Which other added columns there are by now depends on the filters. So it gets none of
        # those that it does not name, and a new filter does not make its rows look new.
        names = (n for n in batch.schema.columns if n not in batch.added or self.reads(n))
        rows = batch.padded(n for n in names if n != self.name or n not in batch.added)
        columns = ((name, as_array(rows[name])) for name in rows.column_names)
        hashes = hash_columns(columns, len(rows))[:, 0]

        def call(some: Indices) -> pa.Array:
            values = self.call(rows.take(some))
            if len(values) != len(some):
                raise StepError(f"it gave {len(values):,} values for {len(some):,} rows")
            return values.cast(stored(values.type))

        return batch.scores.values(self.model_key, hashes, call, self.dependencies)
