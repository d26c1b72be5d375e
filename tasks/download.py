"""Find the sources' files and bring them to the local disk."""

from corpusmill.recipe import Recipe
from corpusmill.sources import fetch
from corpusmill.sources.find import Listing, find_files
from corpusmill.tasks import Task, log, task


@task("find")
def find(recipe: Recipe) -> list[Listing]:
    listings = find_files(recipe.sources, recipe.corpus)
    sizes = [size for listing in listings for size in listing.files.values()]
    log.info("Found %s files, %s MB.", f"{len(sizes):,}", f"{sum(sizes) / 1e6:,.1f}")
    return listings


download = Task("download", fetch.fetch)
