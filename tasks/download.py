"""Find the sources' files, bring them to the local disk, and unpack them."""

from corpusmill.ingest.sources import download as downloading
from corpusmill.ingest.sources import unpack as unpacking
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import Task, log, task
from corpusmill.work.part_store import Work
from corpusmill.work.shared import SharedWork


@task("find")
def find(recipe: Recipe) -> list[Listing]:
    if recipe.tokenizer:  # a wrong one fails now, and not after the work
        log.info("The tokenizer has %s tokens.", f"{recipe.tokenizer.vocab_size:,}")
    if other := recipe.references.against | recipe.references.corpora:
        log.info("Comparing with %s.", ", ".join(prefix[:-1] for prefix in other))
    listings = find_files(recipe.sources, recipe.corpus)
    sizes = [found.size for listing in listings for found in listing.files.values()]
    size = "" if None in sizes else f", {sum(filter(None, sizes)) / 1e6:,.1f} MB"
    log.info("Found %s file%s%s.", f"{len(sizes):,}", "s" * (len(sizes) > 1), size)
    return listings


def _share(location: str, work: Work) -> None:
    work.share_file(location)


download = Task("download", downloading.download, waits=True, only="one machine")
share = Task("download: share local files", _share, waits=True, only="cluster")
leave = Task("clear the scratch", SharedWork.leave)
release = Task("download: free the scratch", Work.release)
unpack = Task("download: unpack", unpacking.unpack)
