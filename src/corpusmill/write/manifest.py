"""Draft the manifest of a build."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import compress, islice
from typing import Any

from corpusmill.core.splits import SPLITS
from corpusmill.dedup.plan import describe
from corpusmill.ingest.sources.inputs import Input, all_skipped
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import (
    Counts,
    DataFile,
    InputEntry,
    Manifest,
    SourceEntry,
    SplitEntry,
)
from corpusmill.recipe.model import Recipe
from corpusmill.validate.part import PartSummary
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.write.shards import Written
from corpusmill.write.tokens.columns import TokenColumns

SKIPS_KEPT = 1000


def draft_manifest(
    recipe: Recipe,
    listings: list[Listing],
    inputs: list[Input],
    checked: list[PartSummary],
    settled: CorpusSchema,
    written: list[Written],
    tokens: TokenColumns | None,
    takedown: DataFile | None,
) -> Manifest:
    """All but its version's number, which `commit` gives it."""
    entries = _input_entries(inputs, checked, written, has_takedowns=bool(takedown))
    against = {
        prefix: f"{other.store.url()}@{other.version}"
        for prefix, other in recipe.references.against.items()
    }
    comparisons = {
        source: describe(recipe.dedup, plan, settled.columns[source], against)
        for source, plan in settled.plans.items()
    }
    usual = max(comparisons.values(), key=lambda each: (each.documents, bool(each.on)))
    sources = [
        SourceEntry(
            name=listing.name,
            inputs=entries[listing.name],
            skipped=_some(all_skipped(listing, inputs)),
            dedup=None if comparisons[listing.name] == usual else comparisons[listing.name],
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
        schema=settled.schema.type_names(),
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
        dedup=usual,
        excerpts=[each.excerpts for each in written if each.excerpts],
        takedown=takedown,
        sources=sources,
        recipe=recipe.resolved(),
        tokens=tokens.describe() if tokens else None,
        work=recipe.work and recipe.work_location,
    )


def _input_entries(
    inputs: list[Input], checked: list[PartSummary], written: list[Written], *, has_takedowns: bool
) -> dict[str, list[InputEntry]]:
    """For each source."""
    splits: dict[str, set[str]] = defaultdict(set)
    with_takedowns = set()
    for each, result in zip(checked, written, strict=True):
        pieces = zip(
            each.part.inputs_of_pieces(), each.part.outlines, each.rows.tolist(), strict=True
        )
        for origin, outline, rows in pieces:
            splits[origin.file].update(compress(SPLITS, rows))
            if outline.file in result.takedown_files:
                with_takedowns.add(origin.file)
    entries = defaultdict(list)
    for origin in inputs:
        entry = InputEntry(
            file=origin.file,
            bytes=origin.size,
            sha256=origin.sha256,
            splits=[split for split in SPLITS if split in splits[origin.file]],
            takedown=origin.file in with_takedowns if has_takedowns else None,
        )
        entries[origin.source].append(entry)
    return entries


def _tallies(parts: list[tuple[PartSummary, Written]]) -> dict[str, Any]:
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


def _some(skipped: dict[str, str]) -> dict[str, str]:
    more = len(skipped) - SKIPS_KEPT
    return dict(islice(skipped.items(), SKIPS_KEPT)) | ({"…": f"{more:,} more"} if more > 0 else {})
