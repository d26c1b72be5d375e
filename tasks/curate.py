"""Apply the recipe's steps to every part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from corpusmill.core.resources import Resources
from corpusmill.core.schema.types import parse_type
from corpusmill.curate.checks import check_columns
from corpusmill.curate.columns.arrange import arrange
from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.curation import Curation, gather_part, gathered_key
from corpusmill.curate.part import CuratedPart, curate_part
from corpusmill.curate.scores import orphans_of
from corpusmill.curate.step import CorpusStep, Step
from corpusmill.curate.takedown.in_force import Takedowns
from corpusmill.dedup.partition import partitions
from corpusmill.tasks import Executor, log, map_in_waves, stage
from corpusmill.tasks.validate import ValidCorpus
from corpusmill.validate.limits import check_reject_rates
from corpusmill.validate.part import PartSummary
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import digest
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import REJECTS


class CuratedCorpus(NamedTuple):
    """All the parts, curated and fingerprinted."""

    valid: ValidCorpus
    parts: list[CuratedPart]
    curation: Curation
    cache_keys: frozenset[str]

    @property
    def resources(self) -> Resources:
        """What a task needs that may have to curate a part again."""
        return _resources_of([*self.curation.steps, *self.curation.late])

    def rejects_of(self, index: int, store: PartStore) -> pa.Table:
        """A part's rejects: `file`, `line`, `reason` and `raw`."""
        rejects = store.get(REJECTS, self.parts[index].key).drop_columns("split")
        return self.valid.locator.with_locations(rejects, index)

    def check_reject_rates(self, parts: list[PartSummary], rate: float, store: PartStore) -> None:
        """Raise DataError if these of its parts have too many rejects."""
        by_steps = [part.outcome.rejected for part in self.parts]
        check_reject_rates(parts, by_steps, rate, partial(self.rejects_of, store=store))


@stage()
def curate(
    run: Executor,
    valid: ValidCorpus,
    steps: Sequence[Step],
    takedown: Takedowns,
    store: PartStore,
    cache: BuildCache,
) -> CuratedCorpus:
    """Edit and filter the rows, drop those that a takedown lists, and fingerprint the rest."""
    curation, cache_keys = plan_curation(run, valid, steps, takedown, store, cache)
    function = partial(curate_part, curation=curation, store=store, cache=cache)
    resources = _resources_of(curation.steps)
    parts = map_in_waves(run, function, valid.parts, store.scratch, resources, spread=True)
    types = ({name: parse_type(kind) for name, kind in p.outcome.types.items()} for p in parts)
    curation = replace(curation, types=curation.unified(map(pa.schema, types)))
    kept = sum(part.kept_counts.sum() for part in parts)
    if filtered := sum(part.filtered for part in parts):
        log.info("Curated: %s rows kept, %s filtered.", f"{kept:,}", f"{filtered:,}")
    return CuratedCorpus(valid, parts, curation, cache_keys | {part.cache_key for part in parts})


def plan_curation(
    run: Executor,
    valid: ValidCorpus,
    steps: Sequence[Step],
    takedown: Takedowns,
    store: PartStore,
    cache: BuildCache,
) -> tuple[Curation, frozenset[str]]:
    """Fit the steps to the corpus, and put them in order. Also returns the cache keys used."""
    if any(part.accepted.any() for part in valid.parts):
        check_columns(steps, takedown.listed, valid.schema)
    steps = [own for step in steps if (own := step.for_corpus(valid.schema))]
    added = list(dict.fromkeys(name for step in steps for name in step.adds))
    digests = [part.part.digest for part in valid.parts]
    models = (step.model_key for step in steps if isinstance(step, AddColumn))
    orphans = {model: orphans_of(model, digests, cache) for model in models if model}
    steps, late = arrange(steps, valid.schema.schema.columns)
    curation = Curation(
        steps, bool(takedown), valid.rules, valid.schema, cache, late, added, orphans
    )
    cache_keys = valid.cache_keys
    for position, step in enumerate(steps):
        if isinstance(step, CorpusStep):
            key, used = _gather_and_reduce(run, valid, curation, position, step, store, cache)
            curation = replace(curation, reduced={**curation.reduced, position: key})
            cache_keys |= used
    return curation, cache_keys


def _gather_and_reduce(
    run: Executor,
    valid: ValidCorpus,
    curation: Curation,
    position: int,
    step: CorpusStep,
    store: PartStore,
    cache: BuildCache,
) -> tuple[str, set[str]]:
    """Show a step the whole corpus. Returns the key of its result, and the cache keys used."""
    parts = [part for part in valid.parts if step.applies_to(part.source)]
    gather = partial(gather_part, curation=curation, position=position, store=store, cache=cache)
    resources = _resources_of(curation.steps[: position + 1])
    gathered = map_in_waves(run, gather, parts, store.scratch, resources, spread=True)
    keys = [gathered_key(part, position) for part in parts]
    if parts:
        ranges = partitions(sum(rows for _, rows in gathered), run.workers())
        reduced = run.map(partial(step.reduce, keys=keys, store=store), ranges)
        store.put(step.reduced, digest(keys), pa.concat_tables(reduced))
    return digest(keys), {key for key, _ in gathered}


def _resources_of(steps: Sequence[Step]) -> Resources:
    """Steps run one after another, so a task needs as much as the most demanding one."""
    gpus = max((step.resources.gpus for step in steps), default=0)
    return Resources(gpus, max((step.resources.memory for step in steps), default=0))
