"""Stop a build that could not be published, before the costly stages."""

from corpusmill.dedup.reference import comparable
from corpusmill.errors import DataError
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import Executor, stage
from corpusmill.tasks.curate import CuratedCorpus
from corpusmill.work.part_store import PartStore


@stage()
def check_limits(run: Executor, curated: CuratedCorpus, recipe: Recipe, store: PartStore) -> None:
    """Refuse too many rejects, no rows, or unfit columns."""
    parts = curated.valid.parts
    curated.check_reject_rates(parts, recipe.limits.max_reject_rate, store)
    if not any(part.accepted.any() for part in parts):
        raise DataError("The sources hold no good rows. Nothing was published.")
    check_later_columns(curated, recipe)


def check_later_columns(curated: CuratedCorpus, recipe: Recipe) -> None:
    """Refuse columns that deduplication or the tokenizer cannot work with."""
    for prefix, corpus in recipe.references.against.items():
        comparable(prefix, corpus, curated.valid.schema.comparisons())
    recipe.token_columns(curated.curation)
