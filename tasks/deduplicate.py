"""Find exact and near duplicates, and leaks. The steps that take a partition are SQL in DuckDB."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from corpusmill.core.resources import Resources
from corpusmill.curate.late import Request
from corpusmill.curate.part import load_rows
from corpusmill.curate.select import order_by, query_by_part
from corpusmill.curate.sql import sort_keys
from corpusmill.dedup.exact import HashName, emit_hashes, group_hashes
from corpusmill.dedup.near import emit_bands, pair_candidates
from corpusmill.dedup.partition import partitions
from corpusmill.dedup.parts import Bundle, BundledTable, DedupPart, bundle_parts, regroup
from corpusmill.dedup.reference import fingerprint_reference, reference_parts
from corpusmill.dedup.resolve import record_duplicates, resolve_matches
from corpusmill.dedup.verify import (
    export_texts,
    screen_candidates,
    similarities_key,
    text_requests,
    verify_candidates,
)
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import Executor, stage
from corpusmill.tasks.curate import CuratedCorpus
from corpusmill.tasks.select import evaluate_parts
from corpusmill.tasks.takedown import RemovalStages
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import CANDIDATES, EXACT_DUPLICATES, RANKS, Product
from corpusmill.work.removals import RemovedBy


@stage()
def deduplicate(
    run: Executor,
    curated: CuratedCorpus,
    removals: RemovalStages,
    recipe: Recipe,
    store: PartStore,
    cache: BuildCache,
) -> RemovalStages:
    """Add the duplicates and the leaks to the `removals` so far."""
    schema = curated.valid.schema
    if prefer := recipe.dedup.prefer:
        removals = _rank(run, curated, removals, prefer, store)
    own = [
        DedupPart(
            index=part.summary.index,
            key=part.key,
            digest=part.summary.part.digest,
            plan=schema.plans[part.summary.source],
            size=int(part.kept_counts.sum()),
            load_rows=partial(load_rows, part, curated.curation, store),
            node=part.node,
        )
        for part in curated.parts
    ]
    others = list(reference_parts(recipe.references.against, schema.comparisons(), len(own), store))
    cache_keys = set(run.map(partial(fingerprint_reference, store=store, cache=cache), others))

    # Carved rows go first, so that no train row leaks to one that is itself removed.
    has_carved = recipe.carve and (recipe.carve.dev or recipe.carve.test)
    stages = removals.stages
    for current in [RemovedBy.CARVED_DEDUP, RemovedBy.DEDUP] if has_carved else [RemovedBy.DEDUP]:
        parts = [
            replace(part, stage=current, earlier=stages, is_ranked=bool(prefer))
            for part in own + others
        ]
        bundles = bundle_parts(parts, run.workers())
        exact = _find_exact(run, bundles, recipe.dedup.exact, store)
        near = _find_near(run, parts, bundles, exact, curated.resources, store, cache)
        record = partial(record_duplicates, parts=parts, exact=exact, near=near, store=store)
        run.map(record, parts[: len(own)])
        stages += (current,)
        cache_keys.update(map(similarities_key, parts))
    return removals._replace(stages=stages, cache_keys=removals.cache_keys | cache_keys)


def _rank(
    run: Executor, curated: CuratedCorpus, removals: RemovalStages, prefer: str, store: PartStore
) -> RemovalStages:
    """Give each row its place in the order of `prefer`."""
    keys = sort_keys(prefer, "ASC")
    request = Request("[dedup] prefer", [key.expression for key in keys])
    values, removals = evaluate_parts(run, curated, removals, request, store, only_train=False)
    if any(each.rows for each in values):
        rank = f"row_number() OVER (ORDER BY {order_by(keys)}) AS rank"
        sql = f'SELECT "offset", {rank} FROM rows ORDER BY row_id'
        for ranks, part in zip(
            query_by_part(sql, values, request.name, store), curated.parts, strict=True
        ):
            store.put(RANKS, part.key, ranks)
    return removals


def _find_exact(
    run: Executor, bundles: list[Bundle], within_train: bool, store: PartStore
) -> list[BundledTable]:
    """Match rows by `leak_on`, if that is set, and then those that are left by `on`."""
    has_leak_key = any(part.plan.leak_on for bundle in bundles for part in bundle.parts)
    hash_names: list[HashName] = ["leak", "hash"] if has_leak_key else ["hash"]
    found: list[BundledTable] = []
    for hash_name in hash_names:
        emit = partial(emit_hashes, hash_name=hash_name, found=found, store=store)
        leaks_only = hash_name == "leak" or not within_train
        group = partial(
            group_hashes, leaks_only=leaks_only, is_ranked=bundles[0].parts[0].is_ranked
        )
        emitted = run.map(emit, bundles)
        found = [*found, _shuffle(run, bundles, emitted, group, EXACT_DUPLICATES, store)]
    return found


def _find_near(
    run: Executor,
    parts: list[DedupPart],
    bundles: list[Bundle],
    exact: list[BundledTable],
    resources: Resources,
    store: PartStore,
    cache: BuildCache,
) -> BundledTable | None:
    """Match the documents that are left by MinHash LSH, and verify each match."""
    threshold = max(part.plan.near or 0 for part in parts)
    if not threshold:
        return None
    emitted = run.map(partial(emit_bands, threshold=threshold, found=exact, store=store), bundles)
    if not any(count for _, count in emitted):
        return None
    pair = partial(pair_candidates, is_ranked=parts[0].is_ranked)
    candidates = _shuffle(run, bundles, emitted, pair, CANDIDATES, store)
    shared: dict[str, Any] = {
        "parts": parts,
        "threshold": threshold,
        "store": store,
        "cache": cache,
    }
    needs = run.map(partial(screen_candidates, candidates=candidates, **shared), parts)
    run.map(partial(export_texts, store=store), text_requests(parts, needs))
    run.map(partial(verify_candidates, **shared), parts, resources)
    return resolve_matches(parts, store)


def _shuffle(
    run: Executor,
    bundles: list[Bundle],
    emitted: list[tuple[str, int]],
    reduce: Callable[..., str],
    product: Product,
    store: PartStore,
) -> BundledTable:
    """Reduce the bundles' tables by ranges of hashes, and regroup the results by bundle."""
    ranges = partitions(sum(count for _, count in emitted), run.workers())
    reduced = run.map(partial(reduce, keys=[key for key, _ in emitted], store=store), ranges)
    keys = run.map(partial(regroup, product=product, keys=reduced, store=store), bundles)
    return BundledTable(product, [bundle.parts[0].index for bundle in bundles], keys)
