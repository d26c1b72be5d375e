"""Parse and validate the parts, and resolve one schema for them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from corpusmill.dedup.plan import check_plans
from corpusmill.errors import BadFileError
from corpusmill.ingest.parts import Part, cut_into_parts
from corpusmill.ingest.sources.inputs import Input, as_broken, report_skipped
from corpusmill.ingest.sources.listing import Listing
from corpusmill.tasks import Executor, log, map_in_waves, stage
from corpusmill.validate.limits import mostly_rejected
from corpusmill.validate.locator import RowLocator
from corpusmill.validate.part import PartSummary, validate_part
from corpusmill.validate.resolve import CorpusSchema, merge_schemas
from corpusmill.validate.rows import ResolvedSchema
from corpusmill.validate.settings import ValidationRules
from corpusmill.validate.spelling import check_names, unify_spellings
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore

PartResult = list[PartSummary] | BadFileError


class ValidatedWaves(NamedTuple):
    """The waves so far. Each part has gone by the schema that its own rows suggest."""

    inputs: tuple[Input, ...] = ()
    parts: tuple[Part, ...] = ()
    results: tuple[PartResult, ...] = ()


class ValidCorpus(NamedTuple):
    """All the parts, valid under one schema."""

    inputs: list[Input]
    parts: list[PartSummary]
    rules: ValidationRules
    schema: CorpusSchema
    locator: RowLocator
    cache_keys: frozenset[str]
    """The entries of the build cache that it took to get here. The later stages add theirs."""


class _BrokenFilesError(Exception):
    """Files have turned out to be broken, and may be left out."""

    def __init__(self, causes: Mapping[str, object]) -> None:
        self.reasons = {file: as_broken(cause) for file, cause in causes.items()}


@stage()
def validate(
    run: Executor,
    inputs: list[Input],
    earlier: ValidatedWaves,
    rules: ValidationRules,
    store: PartStore,
    cache: BuildCache,
) -> ValidatedWaves:
    """Cut a wave's inputs into parts and validate those. Returns them after the `earlier` ones."""
    last = earlier.parts[-1] if earlier.parts else None
    parts = cut_into_parts(inputs, after=last)
    unchanged = len(earlier.parts)
    if last and parts[0].digest == last.digest:
        del parts[0]
    elif last:
        unchanged -= 1  # it has grown into this wave
    results = validate_parts(run, parts, rules, {}, store, cache)
    return ValidatedWaves(
        (*earlier.inputs, *inputs),
        (*earlier.parts[:unchanged], *parts),
        (*earlier.results[:unchanged], *results),
    )


@stage()
def resolve_schema(
    run: Executor,
    listings: list[Listing],
    validated: ValidatedWaves,
    rules: ValidationRules,
    store: PartStore,
    cache: BuildCache,
) -> ValidCorpus:
    """Leave out the broken files that may be skipped, and bring all other parts to one schema."""
    inputs, _, results = validated
    valid = without_broken_files(run, inputs, results, cut_into_parts, rules, store, cache)
    accepted = sum(part.accepted.sum() for part in valid.parts)
    rejected = sum(part.rejected.sum() for part in valid.parts)
    log.info("Validated: %s good rows, %s rejected.", f"{accepted:,}", f"{rejected:,}")
    report_skipped(listings, valid.inputs)
    run.on_every_node(store.scratch.release)
    return valid


def validate_parts(
    run: Executor,
    parts: list[Part],
    rules: ValidationRules,
    schemas: Mapping[str, ResolvedSchema],
    store: PartStore,
    cache: BuildCache,
) -> list[PartResult]:
    """Validate some parts, by their source's entry in `schemas` or else by their own rows."""
    function = partial(validate_part, rules=rules, schemas=schemas, store=store, cache=cache)
    return map_in_waves(run, function, parts, store.scratch, spread=True)


def without_broken_files(
    run: Executor,
    inputs: Sequence[Input],
    results: Sequence[PartResult],
    cut: Callable[[list[Input]], list[Part]],
    rules: ValidationRules,
    store: PartStore,
    cache: BuildCache,
) -> ValidCorpus:
    """Bring parts to one schema. If files turn out broken, `cut` the others into new parts."""
    cache_keys: frozenset[str] = frozenset()
    while True:
        try:
            valid = _unify_schemas(run, list(inputs), results, rules, store, cache)
            return valid._replace(cache_keys=valid.cache_keys | cache_keys)
        except _BrokenFilesError as broken:
            cache_keys |= _cache_keys(results)
            inputs = [each.without(broken.reasons) for each in inputs]
            results = validate_parts(run, cut(inputs), rules, {}, store, cache)


def _unify_schemas(
    run: Executor,
    inputs: list[Input],
    results: Sequence[PartResult],
    rules: ValidationRules,
    store: PartStore,
    cache: BuildCache,
) -> ValidCorpus:
    """Merge the parts' schemas, and validate again those that guessed wrong.

    Raises _BrokenFilesError if the parts have to be cut again without some files.
    """
    cache_keys = _cache_keys(results)
    parts = _numbered(results)
    spellings, replaced = unify_spellings(parts, rules)
    rules = replace(rules, spellings=frozenset(spellings))
    stale = [part for part in parts if replaced & part.findings.stats.columns()]
    schemas: Mapping[str, ResolvedSchema] = {}
    while True:
        again = validate_parts(run, [each.part for each in stale], rules, schemas, store, cache)
        cache_keys |= _cache_keys(again)
        by_index = {part.index: result for part, result in zip(stale, again, strict=True)}
        parts = _numbered([by_index.get(part.index, [part]) for part in parts])
        schema = merge_schemas(parts, rules)
        schemas = schema.for_sources()
        stale = list(filter(schema.is_stale, parts))
        if not stale:
            break

    check_names(parts, rules, list(schema.schema.columns))
    if any(part.findings.filled_columns for part in parts):
        check_plans(rules.dedup, schema.plans.values(), schema.schema.columns)
    lenient = [part for part in parts if rules.skips_bad_files(part.source)]
    if broken := mostly_rejected(lenient, rules.limits.max_reject_rate):
        raise _BrokenFilesError(broken)
    return ValidCorpus(inputs, parts, rules, schema, RowLocator(parts), cache_keys)


def _numbered(results: Sequence[PartResult]) -> list[PartSummary]:
    """All the summaries in turn, each with its index. Raises _BrokenFilesError for bad files."""
    if broken := {each.file: each for each in results if isinstance(each, BadFileError)}:
        raise _BrokenFilesError(broken)
    return [replace(part, index=index) for index, part in enumerate(_summaries(results))]


def _summaries(results: Iterable[PartResult]) -> Iterable[PartSummary]:
    return chain.from_iterable(each for each in results if not isinstance(each, BadFileError))


def _cache_keys(results: Iterable[PartResult]) -> frozenset[str]:
    return frozenset(part.cache_key for part in _summaries(results))
