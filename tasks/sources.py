"""List the sources' files, and tell whether there is anything to build."""

from corpusmill.history.card import put_card
from corpusmill.ingest.sources.find import find_files
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.recipe.unchanged import unchanged_version
from corpusmill.store import Store
from corpusmill.tasks import Executor, log, stage
from corpusmill.work.cache import BuildCache


@stage()
def list_sources(run: Executor, recipe: Recipe) -> list[Listing]:
    """List each source's files. A wrong tokenizer or reference fails now, before any work."""
    if recipe.tokenizer:
        log.info("The tokenizer has %s tokens.", f"{recipe.tokenizer.vocab_size:,}")
    if others := recipe.references.against | recipe.references.corpora:
        log.info("Comparing with %s.", ", ".join(prefix.rstrip("/") for prefix in others))
    listings = find_files(recipe.sources, recipe.corpus)
    sizes = [found.size for listing in listings for found in listing.files.values()]
    files = f"{len(sizes):,} {'file' if len(sizes) == 1 else 'files'}"
    size = "" if None in sizes else f", {sum(filter(None, sizes)) / 1e6:,.1f} MB"
    log.info("Found %s%s.", files, size)
    return listings


@stage()
def find_unchanged(
    run: Executor, recipe: Recipe, listings: list[Listing], corpus: Store, cache: BuildCache
) -> Manifest | None:
    """The newest version, if a build would only give it again."""
    manifest = unchanged_version(recipe, listings, corpus, cache)
    if manifest:
        put_card(corpus, manifest)
        log.info("Nothing has changed since %s@%s.", corpus.url(), manifest.version)
    return manifest
