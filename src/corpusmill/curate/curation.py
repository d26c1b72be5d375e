"""All that it takes to curate any part of a corpus, on any machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.types import STRING
from corpusmill.curate.apply import apply_steps, select_rows
from corpusmill.curate.step import Batch, CorpusStep, Step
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
    reduced: Mapping[int, str] = field(default_factory=dict)
    """For the position of each CorpusStep: the key of its result in the part store."""

    @cached_property
    def schema(self) -> Schema:
        """The published columns: those of the sources, and those that steps add."""
        own = self.corpus_schema.schema
        added = {name: kind for step in self.steps for name, kind in step.adds.items()}
        return Schema(own.columns | added, own.lenient)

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
        resolved = ResolvedSchema(self.schema, self.corpus_schema.plans[part.source])
        step_keys = [step.cache_key() for step in steps]
        return cache_key("curate", part.key, resolved.key(), step_keys, *others)

    def batch(self, part: PartSummary, valid: ValidRows, store: PartStore) -> Batch:
        """All of a part's valid rows, as steps take them."""
        files = None
        if part.findings.one_row_per_file:
            names = pa.array((piece_info.file for piece_info in part.part.piece_infos), STRING)
            files = names.take(piece_indices(valid.positions["offset"].to_numpy(), part.lines))
        splits = valid.positions["split"].to_numpy()
        plan = self.corpus_schema.plans[part.source]
        return Batch(valid.rows, splits, files, self.schema, plan, store)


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
        edited = replace(batch, rows=applied.rows)
        tables = {"gathered": step.gather(select_rows(edited, 0, applied.is_kept))}
        cache.put_tables(key, tables)
    store.put_sorted(step.gathered, gathered_key(part, position), tables["gathered"])
    return key, len(tables["gathered"])
