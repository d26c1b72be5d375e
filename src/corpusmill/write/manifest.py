"""Fill in a manifest's entries from the written parts."""

from collections import Counter, defaultdict
from itertools import compress, islice

from corpusmill.core.splits import SPLITS
from corpusmill.ingest.sources.inputs import Input, all_skipped
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import Counts, DedupEntry, InputEntry, SourceEntry, SplitEntry
from corpusmill.write.shards import WrittenPart

MOST_SKIPPED = 1000
"""The skipped files of a source that a manifest names."""


def split_entries(parts: list[WrittenPart], *, has_tokens: bool) -> dict[str, SplitEntry]:
    """The shards of each split that has rows."""
    entries: dict[str, SplitEntry] = {}
    for split in SPLITS:
        if shards := [shard for part in parts for shard in part.shards.get(split, ())]:
            rows = sum(shard.rows for shard in shards)
            tokens = sum(sum(shard.tokens or ()) for shard in shards) if has_tokens else None
            entries[split] = SplitEntry(rows=rows, tokens=tokens, shards=shards)
    return entries


def source_entry(
    listing: Listing,
    inputs: list[Input],
    parts: list[WrittenPart],
    dedup: DedupEntry | None,
    *,
    has_takedowns: bool,
) -> SourceEntry:
    """The account of one source, from the inputs and the parts of all sources."""
    parts = [each for each in parts if each.part.summary.source == listing.name]
    own_inputs = [each for each in inputs if each.source == listing.name]
    splits = {
        split: sum((part.counts.get(split, Counts()) for part in parts), Counts())
        for split in SPLITS
    }
    filtered: Counter[str] = Counter()
    edits: Counter[str] = Counter()
    for written in parts:
        filtered.update(written.filtered)
        edits.update(written.part.outcome.edits)
    skipped = all_skipped(listing, inputs)
    named_skipped = dict(islice(skipped.items(), MOST_SKIPPED))
    if len(skipped) > MOST_SKIPPED:
        named_skipped["…"] = f"{len(skipped) - MOST_SKIPPED:,} more"
    return SourceEntry(
        name=listing.name,
        corpus=parent.name if (parent := listing.source.parent) else None,
        counts=sum(splits.values(), Counts()),
        inputs=_input_entries(own_inputs, parts, has_takedowns),
        skipped=named_skipped,
        splits={split: counts for split, counts in splits.items() if counts.read},
        filtered=dict(sorted(filtered.items())),
        edits=dict(sorted(edits.items())),
        dedup=dedup,
    )


def _input_entries(
    inputs: list[Input], parts: list[WrittenPart], has_takedowns: bool
) -> list[InputEntry]:
    splits: dict[str, set[str]] = defaultdict(set)
    with_takedowns = set()
    for written in parts:
        part = written.part.summary.part
        counts = written.part.kept_counts.tolist()
        for file, piece, rows in zip(
            part.inputs_of_pieces(), part.piece_infos, counts, strict=True
        ):
            splits[file.file].update(compress(SPLITS, rows))
            if piece.file in written.takedown_files:
                with_takedowns.add(file.file)
    return [
        InputEntry(
            file=each.file,
            bytes=each.size,
            sha256=each.sha256,
            splits=[split for split in SPLITS if split in splits[each.file]],
            takedown=each.file in with_takedowns if has_takedowns else None,
        )
        for each in inputs
    ]
