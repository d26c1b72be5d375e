"""Tell from the listings alone whether a build would give the newest version again."""

import json
from collections.abc import Iterable

from corpusmill.curate.part import CuratedPart
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store
from corpusmill.store.commit import content
from corpusmill.store.versions import newest_version, read_manifest
from corpusmill.work.cache import LATEST, BuildCache
from corpusmill.work.dependencies import Digests
from corpusmill.work.keys import code_version, digest

DependenciesBySource = dict[str, list[Digests]]
"""For each source, what the user's code has read: in its extractor, and in each of its steps."""


def inputs_digest(recipe: Recipe, listings: list[Listing]) -> str | None:
    """A hash of all that a build is known to depend on, or None if a file would hide a change."""
    versions = [
        {name: found.version for name, found in listing.files.items()}
        for listing in [*listings, *recipe.references.benchmarks]
    ]
    if any(None in files.values() for files in versions):
        return None
    return digest(
        code_version("build"),
        recipe.name,
        recipe.resolved(),
        [step.cache_key() for step in recipe.steps],
        recipe.tokenizer and recipe.tokenizer.identity(),
        recipe.references.contents(),
        [(listing.name, listing.prefix, listing.source.cache_key()) for listing in listings],
        versions,
    )


def dependencies_of(parts: Iterable[CuratedPart]) -> DependenciesBySource:
    """What users' code has read while these parts were curated."""
    by_source: DependenciesBySource = {}
    for part in parts:
        own = [*part.summary.dependencies, *part.outcome.dependencies]
        merged = by_source.setdefault(part.summary.source, [{} for _ in own])
        for digests, more in zip(merged, own, strict=True):
            digests.update(more)
    return by_source


def are_current(
    recipe: Recipe, listings: list[Listing], dependencies: DependenciesBySource
) -> bool:
    """Whether all that this recipe's code read in a build is as it was then."""
    extractors = {listing.name: listing.source.page_extractor.code for listing in listings}
    for source, recorded in dependencies.items():
        steps = (step for step in recipe.steps if step.applies_to(source))
        watched = [
            each.dependencies for each in (extractors[source], *steps) if each and each.dependencies
        ]
        if not all(now.are_current(then) for now, then in zip(watched, recorded, strict=True)):
            return False
    return True


def unchanged_version(
    recipe: Recipe, listings: list[Listing], corpus: Store, cache: BuildCache
) -> Manifest | None:
    """The newest version, if it is whole and was built from just what there is now."""
    version = newest_version(corpus)
    latest = cache.get(LATEST)
    inputs = inputs_digest(recipe, listings)
    if not (version and latest and inputs):
        return None
    newest = read_manifest(corpus, version)
    if latest[0].decode() != digest(inputs, content(newest)):
        return None
    if not are_current(recipe, listings, json.loads(latest[2])):
        return None
    sizes = {f"data/{entry.name}": entry.size for entry in corpus.walk("data")}
    return newest if all(sizes.get(file.path) == file.bytes for file in newest.files()) else None


def remember_build(
    inputs: str | None,
    manifest: Manifest,
    cache_keys: Iterable[str],
    dependencies: DependenciesBySource,
    cache: BuildCache,
) -> None:
    """Note what a version was built from, and which cache entries `gc` should keep for the next."""
    outcome = digest(inputs, content(manifest))
    lists = (json.dumps(value).encode() for value in (sorted(cache_keys), dependencies))
    cache.put(LATEST, outcome.encode(), *lists)
