"""The first half of a build, for the commands that only look at the data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from corpusmill.core.splits import SPLITS
from corpusmill.flows.executors import Options, open_executor, open_part_store
from corpusmill.ingest.sources.unpack import waves
from corpusmill.recipe.load import load_recipe
from corpusmill.recipe.model import Recipe
from corpusmill.tasks.curate import CuratedCorpus, curate
from corpusmill.tasks.download import download
from corpusmill.tasks.prepare import prepare
from corpusmill.tasks.sources import list_sources
from corpusmill.tasks.validate import ValidatedWaves, resolve_schema, validate
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore


@dataclass(frozen=True)
class Survey:
    """What validation and curation have found in a recipe's sources."""

    recipe: Recipe
    curated: CuratedCorpus
    store: PartStore

    @property
    def schema(self) -> dict[str, str]:
        """The types of the sources' columns."""
        return self.curated.valid.schema.schema.type_names()

    @property
    def splits(self) -> dict[str, int]:
        """The good rows in each split that has any, before deduplication."""
        counts = (
            sum(int(part.kept_counts[:, index].sum()) for part in self.curated.parts)
            for index in range(len(SPLITS))
        )
        return {split: count for split, count in zip(SPLITS, counts, strict=True) if count}

    @property
    def rejected(self) -> int:
        """The number of rejects."""
        return sum(part.rejected for part in self.curated.parts)

    @property
    def filtered(self) -> int:
        """The number of valid rows that a rule leaves out."""
        return sum(part.filtered for part in self.curated.parts)

    def rejects(self) -> Iterator[pa.Table]:
        """The rejects, a part at a time."""
        parts = (part.summary for part in self.curated.parts if part.rejected)
        return (self.curated.rejects_of(part.index, self.store) for part in parts)


@contextmanager
def survey(target: str, format: str | None, options: Options) -> Iterator[Survey]:
    """Download, validate and curate. The rejects can be read until the block ends."""
    recipe = load_recipe(target, format=format)
    cache = BuildCache(None)
    with open_executor(options) as run, open_part_store(run, recipe, options) as store:
        listings = run.call(list_sources, recipe)
        prepared = run.call(prepare, recipe, listings, None, store, cache)
        validated = ValidatedWaves()
        for wave in waves(listings, run.workers):
            inputs = run.call(download, listings, wave, None, store.scratch, cache)
            validated = run.call(validate, inputs, validated, prepared.rules, store, cache)
        valid = run.call(resolve_schema, listings, validated, prepared.rules, store, cache)
        curated = run.call(curate, valid, prepared.steps, prepared.takedown, store, cache)
        yield Survey(recipe, curated, store)
