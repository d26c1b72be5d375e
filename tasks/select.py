"""Keep the best part of train, and compute the columns that nothing has needed so far."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.splits import SPLITS
from corpusmill.curate.late import Evaluated, Request, add_late_columns, evaluate_part
from corpusmill.curate.scores import note_entries
from corpusmill.curate.select import SELECT, query_by_part
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import Executor, log, map_in_waves, stage
from corpusmill.tasks.curate import CuratedCorpus
from corpusmill.tasks.takedown import RemovalStages
from corpusmill.work import products
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy, put_removals, removal_table
from corpusmill.write.tokens.counts import count_tokens

MOST_CUTOFFS = 1000
"""The groups whose cut-offs a manifest has. Each removal has its own."""


@stage()
def select(
    run: Executor, curated: CuratedCorpus, removals: RemovalStages, recipe: Recipe, store: PartStore
) -> RemovalStages:
    """Add the rows of train that `[select]` leaves out to the `removals` so far."""
    if not (settings := recipe.select):
        return removals
    request = Request("[select]", recipe.orders.get("[select]", []))
    if settings.tokens and (tokens := recipe.token_columns(curated.curation)):
        keys = [tokens.key(source) for source in curated.valid.schema.plans]
        request = request._replace(count_tokens=partial(count_tokens, tokens), tokenizer=keys)
    values, removals = evaluate_parts(run, curated, removals, request, store, only_train=True)
    if not any(each.rows for each in values):
        return removals

    cutoffs: dict[str, float] = {}
    kept = 0
    ranked = query_by_part(settings.query(), values, request.name, store)
    for table, part, own in zip(ranked, curated.parts, values, strict=True):
        table = table.append_column("offset", store.get(products.VALUES, own.key)["offset"])
        dropped = table.filter(pc.invert(table["is_kept"]))
        splits = np.full(len(dropped), SPLITS.index("train"), np.uint8)
        measured = {"value": dropped["score"], "threshold": dropped["cutoff"]}
        lines = removal_table(RemovedBy.SELECT, dropped["offset"], splits, SELECT, **measured)
        put_removals(store, part.key, RemovedBy.SELECT, lines)
        kept += len(table) - len(dropped)
        if len(cutoffs) < MOST_CUTOFFS:
            cutoffs |= _cutoffs_in(table)
    log.info("Selected %s of %s rows.", f"{kept:,}", f"{sum(each.rows for each in values):,}")
    cutoffs = dict(sorted(cutoffs.items())[:MOST_CUTOFFS])
    return removals._replace(stages=(*removals.stages, RemovedBy.SELECT), cutoffs=cutoffs)


@stage()
def add_columns(
    run: Executor, curated: CuratedCorpus, removals: RemovalStages, store: PartStore
) -> CuratedCorpus:
    """Compute the late columns for the rows that are published."""
    curation = curated.curation
    parts = curated.parts
    cache_keys = set(curated.cache_keys)
    if curation.late:
        add = partial(add_late_columns, stages=removals.stages, curation=curation, store=store)
        parts = map_in_waves(run, add, parts, store.scratch, curated.resources)
        late = [part.late for part in parts if part.late]
        curation = replace(curation, late_types=curation.unified(each.types for each in late))
        cache_keys.update(each.cache_key for each in late)
    for model in curation.orphans:
        digests = [part.summary.part.digest for part in parts]
        cache_keys |= note_entries(model, digests, curation.cache)
    return CuratedCorpus(curated.valid, parts, curation, frozenset(cache_keys))


def evaluate_parts(
    run: Executor,
    curated: CuratedCorpus,
    removals: RemovalStages,
    request: Request,
    store: PartStore,
    *,
    only_train: bool,
) -> tuple[Sequence[Evaluated], RemovalStages]:
    """Evaluate a request for the remaining rows. Also notes in `removals` what that has used."""
    function = partial(
        evaluate_part,
        request=request,
        stages=removals.stages,
        only_train=only_train,
        curation=curated.curation,
        store=store,
    )
    values = map_in_waves(run, function, curated.parts, store.scratch, curated.resources)
    seen = {name: digest for each in values for name, digest in each.dependencies.items()}
    return values, removals._replace(
        cache_keys=removals.cache_keys | {each.cache_key for each in values},
        dependencies={**removals.dependencies, **seen},
    )


def _cutoffs_in(table: pa.Table) -> dict[str, float]:
    groups = table.group_by("category", use_threads=False).aggregate([("cutoff", "min")])
    pairs = zip(groups["category"].to_pylist(), groups["cutoff_min"].to_numpy(), strict=True)
    return {category or "": float(cutoff) for category, cutoff in pairs if np.isfinite(cutoff)}
