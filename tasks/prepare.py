"""Compile a recipe into the rules and steps of one build, and try them on a sample."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.row_ids import first_row_id
from corpusmill.core.schema.types import STRING
from corpusmill.curate.decontaminate import index_benchmarks
from corpusmill.curate.edits.mask import one_mask_per_source
from corpusmill.curate.empty import DropEmpty
from corpusmill.curate.late import with_late_columns
from corpusmill.curate.part import load_rows
from corpusmill.curate.sql import evaluate
from corpusmill.curate.step import Step, StepError
from corpusmill.curate.takedown.in_force import Takedowns
from corpusmill.curate.takedown.matches import put_entries
from corpusmill.curate.takedown.salvage import unescaped
from corpusmill.dedup.plan import Dedup
from corpusmill.errors import DataError, UsageError
from corpusmill.ingest import sample
from corpusmill.ingest.sources.inputs import inputs_key
from corpusmill.ingest.sources.listing import Listing
from corpusmill.ingest.sources.unpack import Wave
from corpusmill.manifest import PROVENANCE
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store
from corpusmill.tasks import Executor, log, stage
from corpusmill.tasks.curate import CuratedCorpus, curate
from corpusmill.tasks.download import download
from corpusmill.tasks.limits import check_later_columns
from corpusmill.tasks.validate import (
    ValidatedWaves,
    resolve_schema,
    validate,
    validate_parts,
    without_broken_files,
)
from corpusmill.validate.limits import MOST_OF_A_FILE
from corpusmill.validate.settings import Validate, ValidationRules
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import FINGERPRINTS
from corpusmill.write.tokens.dialogues import TokenizeDialogues

TRIED_ROWS = 8


class Prepared(NamedTuple):
    """What validation and curation go by."""

    rules: ValidationRules
    steps: list[Step]
    takedown: Takedowns
    cache_keys: frozenset[str]


@stage()
def prepare(
    run: Executor,
    recipe: Recipe,
    listings: list[Listing],
    corpus: Store | None,
    store: PartStore,
    cache: BuildCache,
) -> Prepared:
    """Compile the recipe. On a large input, fail now for what a sample shows."""
    prepared = compile_recipe(run, recipe, listings, store)
    if not sample.is_large(listings):
        return prepared

    try_on = partial(_try_on, run, recipe, listings, prepared, corpus, store, cache)
    try:
        used = try_on(sample.first_files(listings, run.workers()), spread=False)
    except UsageError:
        # A column may come later, so look further.
        try:
            used = try_on(sample.spread_files(listings), spread=True)
        except UsageError as error:
            raise UsageError(f"{error}\n{sample.ONLY_A_SAMPLE}") from error
    return prepared._replace(cache_keys=prepared.cache_keys | used)


def compile_recipe(
    run: Executor, recipe: Recipe, listings: list[Listing], store: PartStore
) -> Prepared:
    """Make the rules and the steps, and index the benchmarks and the takedown."""
    if run.is_cluster:
        models = (file for column in recipe.added or () for file in column.local_files())
        run.map_io(partial(store.scratch.share_file), models)
    sources = [listing.name for listing in listings]
    rules = recipe.rules(sources)
    steps = one_mask_per_source(recipe.steps, sources)
    if recipe.decontaminate:
        files = (_benchmark_rows(run, each, store) for each in recipe.references.benchmarks)
        tables = chain(*files, recipe.references.corpus_rows())
        steps.append(index_benchmarks(tables, recipe.decontaminate.tokens, store))
    if recipe.tokenizer:
        steps.append(TokenizeDialogues(tokenizer=recipe.tokenizer))
    takedown = Takedowns.of(recipe.takedown, [listing.source.parent for listing in listings])
    if takedown:
        put_entries(takedown.hashed(), store)
    return Prepared(rules, steps, takedown, frozenset(map(inputs_key, listings)))


def _try_on(
    run: Executor,
    recipe: Recipe,
    listings: list[Listing],
    prepared: Prepared,
    corpus: Store | None,
    store: PartStore,
    cache: BuildCache,
    files: Wave,
    *,
    spread: bool,
) -> frozenset[str]:
    """Validate and curate the first parts of some files. Returns the cache keys that it used."""
    rules = prepared.rules
    inputs = download.function(run, listings, files, corpus, store.scratch, cache)
    cut = partial(sample.sample_parts, workers=run.workers(), spread=spread)
    results = validate_parts(run, cut(inputs), rules, {}, store, cache)
    valid = without_broken_files(run, inputs, results, cut, rules, store, cache)
    curated = curate.function(run, valid, prepared.steps, prepared.takedown, store, cache)
    # Bad rows may cluster, so a sample fails only if most of it is rejected.
    strict = [part for part in valid.parts if not rules.skips_bad_files(part.source)]
    max_rate = max(rules.limits.max_reject_rate, MOST_OF_A_FILE)
    curated.check_reject_rates(strict, max_rate, store)
    if any(part.accepted.any() for part in valid.parts):
        check_later_columns(curated, recipe)
    _try_late_steps(curated, recipe, store)
    return curated.cache_keys


def _try_late_steps(curated: CuratedCorpus, recipe: Recipe, store: PartStore) -> None:
    """Compute the late columns, `prefer` and `[select]` for the first few rows."""
    curation = curated.curation
    part = next((part for part in curated.parts if part.kept_counts.any()), None)
    if not part or not (curation.late or recipe.orders):
        return
    wanted = np.arange(part.kept_counts.sum()) < TRIED_ROWS
    batch = with_late_columns(part, curation.late, wanted, curation, store)
    for setting, expressions in recipe.orders.items():
        try:
            evaluate(batch.padded(batch.schema.columns), expressions)
        except StepError as error:
            raise UsageError(f"{setting} failed: {error}.") from error


def _benchmark_rows(run: Executor, listing: Listing, store: PartStore) -> Iterator[pa.Table]:
    """Read a benchmark as a source is read, with a schema of its own.

    Only its words matter, so a row that does not fit is searched for by its bytes.
    """
    log.info("Reading the benchmark %s.", listing.name)
    limits = Validate(max_reject_rate=MOST_OF_A_FILE)
    rules = ValidationRules({listing.name: listing.source}, {}, limits, Dedup(near=False), None, {})
    no_cache = BuildCache(None)
    wave = Wave(0, {listing.name: list(listing.files)})
    inputs = download.function(run, [listing], wave, None, store.scratch, no_cache)
    validated = validate.function(run, inputs, ValidatedWaves(), rules, store, no_cache)
    valid = resolve_schema.function(run, [listing], validated, rules, store, no_cache)
    curated = curate.function(run, valid, [DropEmpty()], Takedowns(), store, no_cache)
    curated.check_reject_rates(valid.parts, MOST_OF_A_FILE, store)
    if not any(part.accepted.any() for part in valid.parts):
        raise DataError(f"The benchmark {listing.name} holds no good rows. Nothing was published.")

    for index, part in enumerate(curated.parts):
        row_ids = first_row_id(index) + store.get(FINGERPRINTS, part.key)["offset"].to_numpy()
        yield valid.locator.with_provenance(load_rows(part, curated.curation, store), row_ids)
        if len(rejects := curated.rejects_of(index, store)):
            raws = rejects["raw"].to_pylist()
            texts = pa.array((unescaped(raw.decode(errors="replace")) for raw in raws), STRING)
            yield pa.table([texts, rejects["file"], rejects["line"]], ["text", *PROVENANCE])
