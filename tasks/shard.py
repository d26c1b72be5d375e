"""Write the shards, and draft the manifest that lists them."""

from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from corpusmill.dedup.plan import describe
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Counts, DedupEntry, Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.recipe.unchanged import dependencies_of
from corpusmill.store import open_store
from corpusmill.tasks import Executor, map_in_waves, stage
from corpusmill.tasks.curate import CuratedCorpus
from corpusmill.tasks.takedown import RemovalStages
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.cache import BuildCache
from corpusmill.work.dependencies import Digests
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy
from corpusmill.write.manifest import source_entry, split_entries
from corpusmill.write.shards import Output, write_part


class Draft(NamedTuple):
    """A version whose files are all in the store. Only its manifest is not."""

    manifest: Manifest
    dependencies: Digests
    cache_keys: frozenset[str]


@stage()
def shard(
    run: Executor,
    recipe: Recipe,
    listings: list[Listing],
    curated: CuratedCorpus,
    removals: RemovalStages,
    store: PartStore,
    cache: BuildCache,
) -> Draft:
    """Tokenize and write the rows that are left, with the rejects, removals and excerpts."""
    valid = curated.valid
    tokens = recipe.token_columns(curated.curation)
    write = partial(
        write_part,
        curation=curated.curation,
        stages=(RemovedBy.CURATION, *removals.stages),
        output=Output(open_store(recipe.corpus), valid.locator, tokens),
        store=store,
        cache=cache,
    )
    parts = map_in_waves(run, write, curated.parts, store.scratch, curated.resources)

    dedup, dedup_by_source = _dedup_entries(recipe, valid.schema)
    has_takedowns = bool(removals.takedown_record)
    sources = [
        source_entry(
            each, valid.inputs, parts, dedup_by_source.get(each.name), has_takedowns=has_takedowns
        )
        for each in listings
    ]
    manifest = Manifest(
        name=recipe.name,
        version=0,  # `commit` gives it its number
        created=datetime.now(UTC).replace(microsecond=0),
        counts=sum((source.counts for source in sources), Counts()),
        schema=curated.curation.schema.type_names(),
        splits=split_entries(parts, has_tokens=bool(tokens)),
        rejects=[part.rejects for part in parts if part.rejects],
        removed=[part.removed for part in parts if part.removed],
        excerpts=[part.excerpts for part in parts if part.excerpts],
        dedup=dedup,
        takedown=removals.takedown_record,
        cutoffs=dict(removals.cutoffs),
        sources=sources,
        recipe=recipe.resolved(),
        tokens=tokens.describe() if tokens else None,
        work=recipe.work and recipe.work_location,
    )
    cache_keys = curated.cache_keys | removals.cache_keys | {part.cache_key for part in parts}
    return Draft(manifest, {**removals.dependencies, **dependencies_of(curated.parts)}, cache_keys)


def _dedup_entries(
    recipe: Recipe, schema: CorpusSchema
) -> tuple[DedupEntry, dict[str, DedupEntry]]:
    """How rows were compared: in general, and in each source that differs from that."""
    against = {
        prefix: f"{other.store.url()}@{other.version}"
        for prefix, other in recipe.references.against.items()
    }
    entries = {
        source: describe(recipe.dedup, plan, schema.source_columns[source], against)
        for source, plan in schema.plans.items()
    }
    default = max(entries.values(), key=lambda entry: (entry.documents, bool(entry.on)))
    return default, {source: entry for source, entry in entries.items() if entry != default}
