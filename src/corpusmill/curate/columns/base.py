"""What every `[[column]]` has."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import field_validator

from corpusmill.core.arrays import as_array, bytes_and_offsets, valid_mask
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.curate.step import Batch, Step, StepError, StepResult
from corpusmill.dedup.hashing import hash_spans
from corpusmill.manifest import PROVENANCE
from corpusmill.work.keys import digest, library_version

Locate = Callable[[str], str]
"""Makes a path of the recipe absolute."""


class AddColumn(Step):
    """A step that is a `[[column]]`. A kind of column has only to `compute` its values."""

    name: str

    @field_validator("name")
    @classmethod
    def _free_name(cls, name: str) -> str:
        if name in PROVENANCE or not name.strip():
            raise ValueError(f"{name!r} cannot name a column. Choose another")
        return name

    @property
    def label(self) -> str:
        """What it is called in messages."""
        return f"column {self.name}"

    @property
    def adds(self) -> Mapping[str, pa.DataType]:  # type: ignore[override]
        """Its type is known only once it has run."""
        return {self.name: pa.null()}

    @property
    def model_key(self) -> str | None:
        """What its results are kept by, if they are kept."""
        return None

    def load(self, locate: Locate) -> None:
        """Read and check the files that it names. Raises UsageError."""

    def local_files(self) -> list[str]:
        """The files that a cluster's nodes need."""
        return []

    def compute(self, batch: Batch) -> pa.Array:
        """A value for each row. May raise StepError."""
        raise NotImplementedError

    def apply(self, batch: Batch) -> StepResult:
        """Add the column, or replace the one that has its name."""
        try:
            values = _publishable(self.compute(batch))
            if self.name == batch.plan.content:
                if values.type not in (STRING, pa.null()):
                    raise StepError("it replaces the documents' text, so it should give text")
                values = values.cast(STRING).fill_null("")
        except (StepError, pa.ArrowTypeError) as error:
            raise StepError(f"The column `{self.name}` failed: {error}.") from error
        return StepResult(columns={self.name: values})


def _publishable(values: pa.Array) -> pa.Array:
    """A failed score becomes null, because SQL would rank a NaN above all numbers."""
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    try:
        pq.write_metadata(pa.schema({"values": values.type}), pa.BufferOutputStream())
    except pa.ArrowNotImplementedError:
        raise StepError(f"Parquet cannot hold its type, {values.type}. Convert it") from None
    return values


class ModelColumn(AddColumn):
    """A column that a model makes of each row's text. A null text gives a null."""

    column: str | None = None
    """By default, the source's text."""

    def predict(self, texts: pa.Array, batch: Batch) -> pa.Array:
        """A value for each text."""
        raise NotImplementedError

    @property
    def model_key(self) -> str:
        """Its kind, its settings and its model's checksum, but not where it reads or writes."""
        settings = self.model_dump_json(exclude={"name", "column", "sources", "gpus", "memory"})
        return digest(type(self).__qualname__, settings, *map(library_version, self.libraries))

    def reads(self, column: str) -> bool:
        """Whether that is its `column`."""
        return column.lower() == (self.column or "text").lower()

    def compute(self, batch: Batch) -> pa.Array:
        """Ask the model about the texts that it has never seen."""
        wanted = self.column or batch.plan.content or "text"
        name = column_named(wanted, batch.schema.columns)
        if not name or batch.schema.columns[name] != STRING:
            raise StepError(
                f"it reads `{wanted}`, which is no string column. Name one with `column`. "
                f"The columns are: {', '.join(batch.schema.columns)}"
            )
        every = as_array(batch.padded([name])[name])
        texts = every.drop_null()
        hashes = hash_spans(*bytes_and_offsets(texts))[:, 0]
        values = batch.scores.values(
            self.model_key, hashes, lambda rows: self.predict(texts.take(rows), batch)
        )
        has_text = valid_mask(every)
        return values.take(pa.array(np.cumsum(has_text) - 1, mask=~has_text))
