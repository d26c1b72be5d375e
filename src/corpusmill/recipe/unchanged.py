"""Tell from the listings alone whether a build would give the newest version again."""

import json
from collections.abc import Iterable
from pathlib import Path

from corpusmill.curate.part import CuratedPart
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store
from corpusmill.store.commit import content
from corpusmill.store.versions import newest_version, read_manifest
from corpusmill.work.cache import LATEST, BuildCache
from corpusmill.work.dependencies import Dependencies, Digests
from corpusmill.work.keys import code_version, digest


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


def dependencies_of(parts: Iterable[CuratedPart]) -> Digests:
    """What users' code has read for these parts: in extractors, steps and late columns."""
    merged: Digests = {}
    for part in parts:
        late = [part.late.dependencies] if part.late else []
        for digests in (*part.summary.dependencies, *part.outcome.dependencies, *late):
            merged.update(digests)
    return merged


def are_current(dependencies: Digests) -> bool:
    """Whether all that users' code read in a build is as it was then."""
    return Dependencies(Path()).are_current(dependencies)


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
    if not are_current(json.loads(latest[2])):
        return None
    sizes = {f"data/{entry.name}": entry.size for entry in corpus.walk("data")}
    return newest if all(sizes.get(file.path) == file.bytes for file in newest.files()) else None


def remember_build(
    inputs: str | None,
    manifest: Manifest,
    cache_keys: Iterable[str],
    dependencies: Digests,
    cache: BuildCache,
) -> None:
    """Note what a version was built from, and which cache entries `gc` should keep for the next."""
    outcome = digest(inputs, content(manifest))
    lists = (json.dumps(value).encode() for value in (sorted(cache_keys), dependencies))
    cache.put(LATEST, outcome.encode(), *lists)
