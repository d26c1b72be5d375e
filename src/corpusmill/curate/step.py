"""The Step protocol, which every edit and filter follows. docs/design.md shows how to add one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Mask
from corpusmill.core.resources import ONE_CORE, Resources
from corpusmill.core.schema.conform import conform_table
from corpusmill.core.schema.infer import Schema
from corpusmill.core.settings import ForSources
from corpusmill.curate.scores import Scores
from corpusmill.dedup.partition import Partition
from corpusmill.dedup.plan import DedupPlan
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.dependencies import Dependencies
from corpusmill.work.keys import library_version
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import Product


@dataclass(frozen=True)
class Batch:
    """Some rows of one source, which no earlier step has dropped."""

    rows: pa.Table
    """They may lack columns of the corpus in which none of them has a value."""
    splits: NDArray[np.uint8]
    """For each row, an index into SPLITS."""
    files: pa.Array | None
    """For each row its file, in a format in which a file is one row."""
    schema: Schema
    """The corpus's."""
    plan: DedupPlan
    """Says whether the rows are documents, and which column is their `content`."""
    store: PartStore
    scores: Scores
    added: frozenset[str] = frozenset()
    """The columns that steps add, be it later."""

    def padded(self, names: Iterable[str]) -> pa.Table:
        """The rows with just these of the corpus's columns, as nulls where they lack one."""
        stored = self.schema.once_stored().columns
        wanted = Schema({name: stored[name] for name in names if name in stored}, frozenset())
        table, _ = conform_table(self.rows, wanted)
        return table


class Measure(NamedTuple):
    """What a rule has measured of each row, and the threshold that it holds that against."""

    values: NDArray[Any]
    threshold: float


class StepResult(NamedTuple):
    """What a step does to a batch. Every mask and array has a value for each of its rows."""

    drop: Mapping[str, Mask] = {}
    """The rows to drop, by reason. A row gets the first reason that applies."""
    columns: Mapping[str, pa.Array] = {}
    """The columns to change, and those that the step `adds`."""
    counts: Mapping[str, int] = {}
    """What it has changed, for the manifest's `edits`."""
    matches: pa.Table | None = None
    """If it drops rows for matching others: the `kept_file` and `kept_line` of those."""
    measures: Mapping[str, Measure] = {}
    """For some of the reasons, the values behind them."""
    rejects: Mapping[int, str] = {}
    """The rows that are faulty and not just unwanted, by their indices, each with the reason."""
    tokens: Mapping[str, pa.Array] = {}
    """Token columns. They are kept apart from the rows until those are written."""


class StepError(Exception):
    """A step cannot work on these rows, because of a mistake in the recipe."""


class Step(ForSources):
    """One edit or filter. Its fields are its keys in the recipe.

    What it does to a row must depend on that row alone: it runs on many threads or nodes at once,
    and its results are cached by part.
    """

    libraries: ClassVar[tuple[str, ...]] = ()
    """The libraries whose next release might change its results."""
    adds: ClassVar[Mapping[str, pa.DataType]] = {}
    """The columns that it adds to the corpus, with their types."""

    @property
    def label(self) -> str:
        """What it is called in messages."""
        return re.sub("(?<=.)(?=[A-Z])", " ", type(self).__name__).lower()

    def reads(self, column: str) -> bool:
        """Whether it needs a `[[column]]` of this name to be computed first."""
        return False

    def apply(self, batch: Batch) -> StepResult:
        """Decide what becomes of a batch of rows. May raise StepError."""
        raise NotImplementedError

    def for_corpus(self, corpus: CorpusSchema) -> Self | None:
        """This step once the corpus's columns are known, or None if it has nothing to do there."""
        return self

    def cache_key(self) -> list[object]:
        """All that its results depend on, beside the rows and this package's source."""
        versions = map(library_version, self.libraries)
        return [type(self).__qualname__, self.model_dump_json(), *versions]

    @property
    def resources(self) -> Resources:
        """What it needs of a cluster's node."""
        return ONE_CORE

    @property
    def dependencies(self) -> Dependencies | None:
        """What else its results depend on, if that is only found out as it runs."""
        return None


class CorpusStep(Step):
    """A step that has to see the whole corpus before it can be applied.

    Each part `gather`s a table of numbers, of which the first is a hash. Those are shuffled by that
    hash, and each range is `reduce`d. Each part then gets the step that `for_part` makes of that.
    """

    gathered: ClassVar[Product]
    reduced: ClassVar[Product]

    def gather(self, batch: Batch) -> pa.Table:
        """What the step has to know of a whole part, as the earlier steps leave it."""
        raise NotImplementedError

    def reduce(self, partition: Partition, keys: list[str], store: PartStore) -> pa.Table:
        """Combine a range of hashes from the gathered tables that have these keys."""
        raise NotImplementedError

    def for_part(self, gathered: pa.Table, reduced: pa.Table) -> Self:
        """This step with just what one part needs, so that only that is in the part's cache key."""
        raise NotImplementedError
