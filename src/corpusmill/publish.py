"""Draft the manifest of a build."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import compress, islice
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.dedup.plan import describe
from corpusmill.dedup.tokens import Hashes
from corpusmill.manifest import (
    Counts,
    DataFile,
    InputEntry,
    Manifest,
    SourceEntry,
    SplitEntry,
)
from corpusmill.recipe import Recipe
from corpusmill.shard import Written, put_table
from corpusmill.sources.inputs import Input, all_skipped
from corpusmill.sources.listing import Listing
from corpusmill.splits import SPLITS
from corpusmill.store import Store
from corpusmill.tokens.columns import Tokenizing
from corpusmill.validate.good import Agreement
from corpusmill.validate.part import Checked

SKIPS_KEPT = 1000


def draft_manifest(
    recipe: Recipe,
    listings: list[Listing],
    inputs: list[Input],
    checked: list[Checked],
    agreed: Agreement,
    written: list[Written],
    tokens: Tokenizing | None,
    takedown: DataFile | None,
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
            inputs=entries[listing.name],
            skipped=_some(all_skipped(listing, inputs)),
            **_tallies(
                [
                    pair
                    for pair in zip(checked, written, strict=True)
                    if pair[1].source == listing.name
                ]
            ),
        )
        for listing in listings
    ]
    shards = {
        split: [shard for w in written for shard in w.shards.get(split, ())] for split in SPLITS
    }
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
        dedup=describe(
            recipe.dedup,
            agreed.plan,
            agreed.schema.columns,
            {
                prefix: f"{c.store.url()}@{c.version}"
                for prefix, c in recipe.references.against.items()
            },
        ),
        excerpts=[each.excerpts for each in written if each.excerpts],
        takedown=takedown,
        sources=sources,
        recipe=recipe.resolved(),
        tokens=tokens.describe() if tokens else None,
        work=recipe.work and recipe.work_location,
    )


def _tallies(parts: list[tuple[Checked, Written]]) -> dict[str, Any]:
    splits = {
        split: sum((each.counts[split] for _, each in parts if split in each.counts), Counts())
        for split in SPLITS
    }
    filtered: Counter[str] = Counter()
    edits: Counter[str] = Counter()
    for checked, written in parts:
        filtered.update(written.filtered)
        edits.update(checked.edits)
    return {
        "counts": sum(splits.values(), Counts()),
        "splits": {split: counts for split, counts in splits.items() if counts.read},
        "filtered": dict(sorted(filtered.items())),
        "edits": dict(sorted(edits.items())),
    }


def record_takedown(names: Hashes, written: list[Written], store: Store) -> DataFile | None:
    """The hashes of the listed names, and the fingerprints of the rows that they took down."""
    tables = [pa.table({"hash": names}), *(table for each in written for table in each.taken)]
    return put_table(pa.concat_tables(tables, promote_options="default"), store)


def _some(skipped: dict[str, str]) -> dict[str, str]:
    more = len(skipped) - SKIPS_KEPT
    return dict(islice(skipped.items(), SKIPS_KEPT)) | ({"…": f"{more:,} more"} if more > 0 else {})
