"""Keep the rows that the user's own Python function accepts."""

from pathlib import Path

import pyarrow as pa
from pydantic import ByteSize, Field, PositiveFloat, PrivateAttr, computed_field

from corpusmill.core.arrays import as_array
from corpusmill.core.resources import Resources
from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.step import StepError
from corpusmill.work.dependencies import Dependencies
from corpusmill.work.user_code import UserCode


class Function(Filter):
    """A `[[filter]]` with `python = "FILE:FUNCTION"`."""

    key = "python"
    reads_any_column = True

    python: str = Field(pattern=r"^.+\.py:\w+$")
    gpus: PositiveFloat | None = None
    memory: ByteSize | None = None
    _code: UserCode = PrivateAttr()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        """Of the code, for the manifest."""
        return self._code.sha256

    @property
    def file(self) -> str:
        """The file, as the recipe names it."""
        return self.python.rpartition(":")[0]

    @property
    def dependencies(self) -> Dependencies:
        """What the code has read so far."""
        return self._code.dependencies

    @property
    def resources(self) -> Resources:
        """What the recipe says that the function needs."""
        return Resources(self.gpus or 0, self.memory or 0)

    def cache_key(self) -> list[object]:
        """As for any filter, and its folder, which has the data files beside the code."""
        return [*super().cache_key(), self._code.path]

    def load(self, path: Path) -> None:
        """Read and run the file, which lies at this path."""
        self._code = UserCode.load(path, self.python)

    def judge(self, rows: pa.Table) -> Verdict:
        """Call the function."""
        batch = pa.record_batch(list(map(as_array, rows.columns)), schema=rows.schema)
        try:
            answer = self._code.function(self.python.rpartition(":")[2])(batch)
        except Exception as error:
            raise StepError(self._code.describe(error)) from error
        try:
            keep = as_array(answer) if isinstance(answer, pa.ChunkedArray) else pa.array(answer)
        except (TypeError, ValueError):
            keep = pa.nulls(0)
        if keep.type != pa.bool_() or len(keep) != len(rows):
            raise StepError(f"it should return a boolean for each of its {len(rows):,} rows")
        return Verdict({"": ~keep.fill_null(False).to_numpy(False)})
