"""Write the manifest, and so make a version."""

from collections import defaultdict
from datetime import UTC, datetime
from itertools import compress, islice

import numpy as np

from corpusmill.dedup.plan import describe
from corpusmill.errors import DataError
from corpusmill.manifest import (
    Counts,
    InputEntry,
    Manifest,
    SourceEntry,
    SplitEntry,
    manifest_key,
    newest_version,
    read_manifest,
)
from corpusmill.recipe import Recipe
from corpusmill.schema.types import type_name
from corpusmill.shard import Written
from corpusmill.sources.listing import Listing
from corpusmill.sources.unpack import Input, all_skipped
from corpusmill.splits import SPLITS
from corpusmill.store import Store
from corpusmill.validate.part import Agreement, Checked

SKIPS_KEPT = 1000


def draft_manifest(
    recipe: Recipe,
    listings: list[Listing],
    inputs: list[Input],
    checked: list[Checked],
    agreed: Agreement,
    written: list[Written],
) -> Manifest:
    """All but its version's number, which `commit` gives it."""
    entries = defaultdict(list)
    rows, start = np.concatenate([each.rows for each in checked]), 0
    for each in inputs:
        filled = rows[start : (start := start + len(each.pieces))].any(axis=0)
        splits: list[str] = list(compress(SPLITS, np.ravel(filled)))
        entries[each.source].append(
            InputEntry(file=each.file, bytes=each.size, sha256=each.sha256, splits=splits)
        )
    sources = [
        SourceEntry(
            name=listing.name,
            counts=sum((w.counts for w in written if w.source == listing.name), Counts()),
            inputs=entries[listing.name],
            skipped=_some(all_skipped(listing, inputs)),
        )
        for listing in listings
    ]
    shards = {split: [w.shards[split] for w in written if split in w.shards] for split in SPLITS}
    return Manifest(
        name=recipe.name,
        version=0,
        created=datetime.now(UTC).replace(microsecond=0),
        counts=sum((source.counts for source in sources), Counts()),
        schema={name: type_name(kind) for name, kind in agreed.schema.columns.items()},
        splits={
            split: SplitEntry(rows=sum(shard.rows for shard in files), shards=files)
            for split, files in shards.items()
            if files
        },
        rejects=[each.rejects for each in written if each.rejects],
        removed=[each.removed for each in written if each.removed],
        dedup=describe(recipe.dedup, agreed.plan, agreed.schema.columns),
        sources=sources,
        recipe=recipe.resolved(),
    )


def _some(skipped: dict[str, str]) -> dict[str, str]:
    more = len(skipped) - SKIPS_KEPT
    return dict(islice(skipped.items(), SKIPS_KEPT)) | ({"…": f"{more:,} more"} if more > 0 else {})


def check_leaks(manifest: Manifest, limit: float) -> None:
    counts = manifest.counts
    kept = manifest.splits["train"].rows if "train" in manifest.splits else 0
    train = kept + counts.duplicates + counts.leaked
    if counts.leaked > limit * train:
        raise DataError(
            f"{counts.leaked:,} of {train:,} train rows match dev or test on "
            f"{', '.join(manifest.dedup.leak_on)}. Nothing was published. If the splits are right "
            "and those rows should go, put max_leak_rate = 1 under [dedup] in a recipe."
        )


def commit(store: Store, draft: Manifest) -> Manifest:
    """Publish the next version, or return the newest if it is the same.

    Of any number of racing writers, one gets each number.
    """
    version = newest_version(store)
    while True:
        # This also covers a retried PUT that collided with its own first attempt.
        if version and _content(newest := read_manifest(store, version)) == _content(draft):
            return newest
        version += 1
        manifest = draft.model_copy(update={"version": version})
        if store.create(manifest_key(version), manifest.model_dump_json().encode()):
            return manifest


def _content(manifest: Manifest) -> str:
    ignored = {"version": True, "created": True, "sources": {"__all__": {"skipped"}}}
    return manifest.model_dump_json(exclude=ignored)  # type: ignore[arg-type]
