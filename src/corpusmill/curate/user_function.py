"""What the filters and the columns that are a user's Python function share."""

import re
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import ByteSize, Field, PositiveFloat, PrivateAttr, computed_field

from corpusmill.core.arrays import as_array
from corpusmill.core.resources import Resources
from corpusmill.curate.step import Step, StepError
from corpusmill.work.dependencies import Dependencies
from corpusmill.work.user_code import UserCode


class UserFunction(Step):
    """A step with `python = "FILE:FUNCTION"`."""

    returns: ClassVar[str] = "a value"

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
        """As for any step, and its folder, which has the data files beside the code."""
        return [*super().cache_key(), self._code.path]

    def reads(self, column: str) -> bool:
        """Whether the code has a column's name in quotes."""
        return super().reads(column) or self._code.has(rf"""["']{re.escape(column)}["']""")

    def load_code(self, path: str) -> None:
        """Read and run the file, which lies at this path."""
        self._code = UserCode.load(Path(path), self.python)

    def call(self, rows: pa.Table) -> pa.Array:
        """What the function makes of some rows, as an array. Raises StepError."""
        batch = pa.record_batch(list(map(as_array, rows.columns)), schema=rows.schema)
        try:
            answer = self._code.function(self.python.rpartition(":")[2])(batch)
        except Exception as error:
            raise StepError(self._code.describe(error)) from error
        if isinstance(answer, pa.ChunkedArray):
            return as_array(answer)
        is_matrix = isinstance(answer, np.ndarray) and answer.ndim == 2
        try:
            if isinstance(answer, str | bytes | dict):
                raise TypeError("that is one value")
            return pa.array(list(answer) if is_matrix else answer)
        except (TypeError, ValueError, OverflowError) as error:
            raise StepError(
                f"it should return {self.returns} for each of its {len(rows):,} rows, all "
                f"of one type, and gave a {type(answer).__name__} ({error})"
            ) from error
