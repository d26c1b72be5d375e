"""All that it takes to curate any part of a corpus, on any machine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.types import STRING
from corpusmill.curate.apply import apply_steps, select_rows
from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.scores import Scores
from corpusmill.curate.step import Batch, CorpusStep, Step
from corpusmill.errors import UsageError
from corpusmill.validate.part import PartSummary, load_valid_rows
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.validate.rows import ResolvedSchema, ValidRows, piece_indices
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key
from corpusmill.work.part_store import PartStore


@dataclass(frozen=True)
class Curation:
    """A recipe's steps, with the schema that they run on."""

    steps: Sequence[Step]
    has_takedown: bool
    rules: ValidationRules
    """To parse a part again."""
    corpus_schema: CorpusSchema
    cache: BuildCache
    late: Sequence[AddColumn] = ()
    """The columns that no step reads."""
    added: Sequence[str] = ()
    """The names of all the columns that steps add or replace, in the recipe's order."""
    orphans: Mapping[str, list[str]] = field(default_factory=dict)
    """For each model, where it may find results from parts that have changed since."""
    reduced: Mapping[int, str] = field(default_factory=dict)
    """For the position of each CorpusStep: the key of its result in the part store."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    late_types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """Of the columns that the steps have added, and of the late ones, once they have run."""

    @cached_property
    def schema(self) -> Schema:
        """The published columns: those of the sources, and those that steps add."""
        own = self.corpus_schema.schema
        added = {name: pa.null() for name in self.added if name not in own.columns}
        return Schema(own.columns | added | {**self.types, **self.late_types}, own.lenient)

    def unified(self, types: Iterable[pa.Schema]) -> dict[str, pa.DataType]:
        """One type for each added column, from those that it has in the parts."""
        own = self.corpus_schema.schema.arrow()
        in_part = (step for step in self.steps if step.sources and isinstance(step, AddColumn))
        kept = [own.field(step.name) for step in in_part if step.name in own.names]
        try:
            schemas = [pa.schema(dict.fromkeys(kept)), *types]
            return {f.name: f.type for f in pa.unify_schemas(schemas, promote_options="permissive")}
        except pa.ArrowTypeError as error:
            raise UsageError(
                f"A [[column]] has different types in different rows: {error}. Give it one "
                "type, which with `sources` is that of the column that it replaces."
            ) from error

    def steps_for(self, part: PartSummary, store: PartStore, stop: int | None = None) -> list[Step]:
        """The steps that apply to a part, up to the position `stop`."""
        steps = []
        for position, step in enumerate(self.steps[:stop]):
            if not step.applies_to(part.source):
                continue
            if isinstance(step, CorpusStep):
                gathered = store.gather(step.gathered, [gathered_key(part, position)])
                step = step.for_part(gathered, store.get(step.reduced, self.reduced[position]))
            steps.append(step)
        return steps

    def cache_key(self, part: PartSummary, steps: list[Step], *others: object) -> str:
        """The key of what these steps make of a part."""
        resolved = ResolvedSchema(
            self._schema_before_steps(), self.corpus_schema.plans[part.source]
        )
        step_keys = [step.cache_key() for step in steps]
        return cache_key("curate", part.key, resolved.key(), step_keys, *others)

    def batch(self, part: PartSummary, valid: ValidRows, store: PartStore) -> Batch:
        """All of a part's valid rows, as steps take them."""
        files = None
        if part.findings.one_row_per_file:
            names = pa.array((piece_info.file for piece_info in part.part.piece_infos), STRING)
            files = names.take(piece_indices(valid.positions["offset"].to_numpy(), part.lines))
        splits = valid.positions["split"].to_numpy()
        return replace(self.batch_of(part, valid.rows, splits, store), files=files)

    def batch_of(
        self, part: PartSummary, rows: pa.Table, splits: NDArray[np.uint8], store: PartStore
    ) -> Batch:
        """Some rows of a part, as steps take them."""
        plan = self.corpus_schema.plans[part.source]
        scores = Scores(part.part.digest, self.orphans, store, self.cache)
        added = frozenset(self.added).difference(self.corpus_schema.schema.columns)
        return Batch(rows, splits, None, self._schema_before_steps(), plan, store, scores, added)

    def _schema_before_steps(self) -> Schema:
        """A column that is added for only some sources is there for all, with nulls."""
        own = self.corpus_schema.schema
        steps = [*self.steps, *(step for step in self.late if step.sources)]
        added = {name: kind for step in steps for name, kind in step.adds.items()}
        return Schema(
            own.columns | {n: k for n, k in added.items() if n not in own.columns}, own.lenient
        )


def gathered_key(part: PartSummary, position: int) -> str:
    """The key in the part store of what the CorpusStep at a position has gathered from a part."""
    return f"{position}-{part.key}"


def gather_part(
    part: PartSummary, curation: Curation, position: int, store: PartStore, cache: BuildCache
) -> tuple[str, int]:
    """Let the CorpusStep at a position see a part. Returns its cache key and the rows gathered."""
    step = curation.steps[position]
    assert isinstance(step, CorpusStep)
    earlier = curation.steps_for(part, store, stop=position)
    key = curation.cache_key(part, [*earlier, step], "gather")
    tables = cache.get_tables(key)
    if not tables:
        batch = curation.batch(part, load_valid_rows(part, curation.rules, store), store)
        applied = apply_steps(earlier, batch)
        edited = replace(batch, rows=applied.rows, schema=applied.schema)
        tables = {"gathered": step.gather(select_rows(edited, 0, applied.is_kept))}
        cache.put_tables(key, tables)
    store.put_sorted(step.gathered, gathered_key(part, position), tables["gathered"])
    return key, len(tables["gathered"])
