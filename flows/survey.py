"""The first half of a build, for commands that only look at the data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from corpusmill.core.splits import SPLITS
from corpusmill.flows.curation import prepared_rules
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.recipe.load import load_recipe
from corpusmill.recipe.model import Recipe
from corpusmill.tasks.download import find
from corpusmill.validate.part import PartSummary
from corpusmill.validate.rejects import located_rejects
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work, open_work


@dataclass(frozen=True)
class Survey:
    recipe: Recipe
    parts: list[PartSummary]
    settled: CorpusSchema
    work: Work

    @property
    def schema(self) -> dict[str, str]:
        return self.settled.schema.type_names()

    @property
    def splits(self) -> dict[str, int]:
        """The good rows in each, before deduplication."""
        counts = {
            name: sum(int(p.rows[:, n].sum()) for p in self.parts) for n, name in enumerate(SPLITS)
        }
        return {name: count for name, count in counts.items() if count}

    @property
    def rejected(self) -> int:
        return sum(int(each.rejected.sum()) for each in self.parts)

    @property
    def filtered(self) -> int:
        return sum(int(each.filtered.sum()) for each in self.parts)

    def rejects(self) -> Iterator[pa.Table]:
        bad = (each.part for each in self.parts if each.rejected.any())
        return (located_rejects(part, self.work, self.settled.places) for part in bad)


@contextmanager
def survey(
    target: str, format: str | None, workers: int | None, scratch: str | None
) -> Iterator[Survey]:
    """Download and validate. The rejects can be read until the block ends."""
    recipe = load_recipe(target, format=format)
    with open_work(scratch) as work:
        with Runner(workers, None) as run:
            listings = run.one(find, recipe)
            rules = prepared_rules(run, recipe, listings, work)
            supply = Supply(run, rules, listings, work, BuildCache(None))
            settled = supply.validate()
        yield Survey(recipe, supply.checked, settled, work)
