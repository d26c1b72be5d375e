"""Tell from the listings alone whether a build would give the newest version again."""

import json

from corpusmill.curate.filters.dependencies import Digests
from corpusmill.curate.settings import Curation
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Manifest
from corpusmill.recipe.model import Recipe
from corpusmill.store import Store
from corpusmill.store.commit import content
from corpusmill.store.versions import newest_version, read_manifest
from corpusmill.validate.part import PartSummary
from corpusmill.work.cache import LATEST, BuildCache, digest


def fingerprint(recipe: Recipe, listings: list[Listing]) -> str | None:
    """Of all that a build depends on. None if some file would not show a change."""
    versions = [
        {name: found.version for name, found in each.files.items()}
        for each in [*listings, *recipe.references.benchmarks]
    ]
    if any(None in each.values() for each in versions):
        return None
    tokenizer = recipe.tokenizer and recipe.tokenizer.identity()
    return digest(
        tokenizer,
        recipe.references.contents(),
        recipe.name,
        [each.cache_key() for each in recipe.filters or ()],
        recipe.resolved(),
        [(e.name, e.prefix) for e in listings],
        versions,
    )


Read = dict[str, list[Digests]]
"""For each source and each of its filters that runs a user's code: what that has read."""


def dependencies_of(checked: list[PartSummary]) -> Read:
    """What the filters of all these parts have read."""
    read: Read = {}
    for each in checked:
        merged = read.setdefault(each.part.source, [{} for _ in each.dependencies])
        for digests, own in zip(merged, each.dependencies, strict=True):
            digests.update(own)
    return read


def are_current(recipe: Recipe, read: Read) -> bool:
    """Whether all that this recipe's filters read in a build is as it was then."""
    curation = Curation(filters=recipe.filters or ())
    return all(
        now.are_current(then)
        for source, recorded in read.items()
        for now, then in zip(curation.dependencies(source), recorded, strict=True)
    )


def unchanged(
    recipe: Recipe, listings: list[Listing], corpus: Store, kept: BuildCache
) -> Manifest | None:
    version, latest, inputs = (
        newest_version(corpus),
        kept.get(LATEST),
        fingerprint(recipe, listings),
    )
    if not (version and latest and inputs):
        return None
    newest = read_manifest(corpus, version)
    if latest[0].decode() != digest(inputs, content(newest)) or not are_current(
        recipe, json.loads(latest[2])
    ):
        return None
    sizes = {f"data/{entry.name}": entry.size for entry in corpus.walk("data")}
    return newest if all(sizes.get(file.path) == file.bytes for file in newest.files()) else None


def remember(
    recipe: Recipe, listings: list[Listing], read: Read, manifest: Manifest, kept: BuildCache
) -> None:
    """For the next build, and for `gc`, which keeps only the entries that this one used."""
    outcome = digest(fingerprint(recipe, listings), content(manifest))
    kept.put(
        LATEST, outcome.encode(), json.dumps(sorted(kept.used)).encode(), json.dumps(read).encode()
    )
