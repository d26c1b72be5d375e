"""Draft the manifest of a build."""

from collections import defaultdict
from datetime import UTC, datetime
from itertools import compress, islice

import numpy as np

from corpusmill.dedup.plan import describe
from corpusmill.manifest import (
    Counts,
    InputEntry,
    Manifest,
    SourceEntry,
    SplitEntry,
)
from corpusmill.recipe import Recipe
from corpusmill.shard import Written
from corpusmill.sources.inputs import Input, all_skipped
from corpusmill.sources.listing import Listing
from corpusmill.splits import SPLITS
from corpusmill.tokens.columns import Tokenizing
from corpusmill.validate.part import Agreement, Checked

SKIPS_KEPT = 1000


def draft_manifest(
    recipe: Recipe,
    listings: list[Listing],
    inputs: list[Input],
    checked: list[Checked],
    agreed: Agreement,
    written: list[Written],
    tokens: Tokenizing | None,
) -> Manifest:
    """All but its version's number, which `commit` gives it."""
    entries = defaultdict(list)
    rows, start = np.concatenate([each.rows for each in checked]), 0
    for each in inputs:
        filled = rows[start : (start := start + len(each.outlines))].any(axis=0)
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
        schema=agreed.schema.type_names(),
        splits={
            split: SplitEntry(
                rows=sum(shard.rows for shard in files),
                tokens=sum(sum(shard.tokens or ()) for shard in files) if tokens else None,
                shards=files,
            )
            for split, files in shards.items()
            if files
        },
        rejects=[each.rejects for each in written if each.rejects],
        removed=[each.removed for each in written if each.removed],
        dedup=describe(recipe.dedup, agreed.plan, agreed.schema.columns),
        sources=sources,
        recipe=recipe.resolved(),
        tokens=tokens.describe() if tokens else None,
        work=recipe.work and recipe.work_location,
    )


def _some(skipped: dict[str, str]) -> dict[str, str]:
    more = len(skipped) - SKIPS_KEPT
    return dict(islice(skipped.items(), SKIPS_KEPT)) | ({"…": f"{more:,} more"} if more > 0 else {})
