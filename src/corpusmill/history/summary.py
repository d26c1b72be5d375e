"""The summary of a version, which accounts for every row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from rich.cells import cell_len

from corpusmill.core.display import describe_rejects, printable
from corpusmill.manifest import Counts, DedupEntry, Manifest
from corpusmill.reader import Corpus

REJECTS_SHOWN = 3
FILES_SHOWN = 3
REASONS_SHOWN = 12
ENDS_LEFT = (True, False, False, False, True)
"""For a `table` of five columns, with words in the outer two and numbers between."""


def accounts(corpus: Corpus) -> Iterator[str]:
    """A version's name, date and summary, as lines that are safe to print."""
    manifest = corpus.manifest
    yield f"{corpus.store.url()}@{corpus.version}, published {manifest.created:%Y-%m-%d %H:%M} UTC"
    yield ""
    yield from map(printable, summary_lines(manifest))


def first_rejects(corpus: Corpus, count: int) -> Iterator[str]:
    """The first `count` rejects of a version, each described for a person."""
    return islice((text for some in corpus.rejects() for text in describe_rejects(some)), count)


def print_summary(corpus: Corpus, as_json: bool) -> None:
    """Print a version's summary and its first rejects, or its manifest as JSON."""
    if as_json:
        print(corpus.manifest.model_dump_json())
        return
    print(*accounts(corpus), sep="\n")
    if corpus.manifest.counts.rejected:
        ref = f"{corpus.store.url()}@{corpus.version}"
        print(f"\nFirst rejects (all of them: corpusmill rejects {ref})")
        print(*first_rejects(corpus, REJECTS_SHOWN), sep="\n")


def summary_lines(manifest: Manifest) -> Iterator[str]:
    """The tables of sources and splits, then the columns, comparisons, filters and edits."""
    rows = [(source.name, source.counts) for source in manifest.sources]
    if len(rows) > 1:
        rows.append(("total", manifest.counts))
    heads = ["source", *Counts.model_fields]
    cells = [[name, *(f"{count:,}" for _, count in counts)] for name, counts in rows]
    if manifest.tokens:
        heads.append("tokens")
        tokens = _tokens_by_source(manifest)
        for row, count in zip(cells, [*tokens, sum(tokens)], strict=False):
            row.append(f"{count:,}")
    yield from table(heads, cells)
    yield ""
    splits = []
    for name, split in manifest.splits.items():
        files = [i.file for source in manifest.sources for i in source.inputs if name in i.splits]
        size = sum(shard.bytes for shard in split.shards) / 1e6
        splits.append(
            [name, f"{split.rows:,}", f"{len(split.shards):,}", f"{size:,.1f}", _first_few(files)]
        )
    yield from table(["split", "rows", "shards", "MB", "from"], splits, left=ENDS_LEFT)
    yield ""
    yield f"Columns: {', '.join(f'{name} ({kind})' for name, kind in manifest.columns.items())}"
    if manifest.tokens:
        counts = ", ".join(f"{name} {split.tokens:,}" for name, split in manifest.splits.items())
        yield f"Tokens: {counts}{'; with a loss mask' if manifest.tokens.masked else ''}."
    yield from comparisons(manifest)
    for title, aspect in (("Filtered", "filtered"), ("Edits", "edits")):
        if totals := total_of(manifest, aspect):
            yield f"{title}:"
            width = len(f"{totals.total():,}")
            for name, count in totals.most_common(REASONS_SHOWN):
                yield f"  {count:>{width},}  {name}"
            if rest := totals.most_common()[REASONS_SHOWN:]:
                others = sum(count for _, count in rest)
                yield f"  {others:>{width},}  for {len(rest)} other reasons"
    skipped = [f"{file} ({why})" for s in manifest.sources for file, why in s.skipped.items()]
    if skipped:
        yield f"Skipped: {_first_few(skipped)}"


def _tokens_by_source(manifest: Manifest) -> list[int]:
    totals: Counter[str] = Counter()
    for shard in manifest.shards():
        totals[shard.source] += sum(shard.tokens or ())
    return [totals[source.name] for source in manifest.sources]


def total_of(manifest: Manifest, aspect: str) -> Counter[str]:
    """Add up the `filtered` or the `edits` counts of all sources."""
    return sum((Counter(getattr(source, aspect)) for source in manifest.sources), Counter())


def comparisons(manifest: Manifest) -> Iterator[str]:
    """How rows were compared: for all sources at once, or for each group that went the same way."""
    groups: dict[tuple[str, str | None], list[str]] = {}
    for source in manifest.sources:
        dedup = manifest.dedup_of(source.name)
        groups.setdefault((_comparison(dedup), dedup.note), []).append(source.name)
    for (comparison, note), names in groups.items():
        yield f"{_first_few(names)}: {comparison}" if len(groups) > 1 else comparison
        if note:
            yield note


def _comparison(dedup: DedupEntry) -> str:
    ways = ["exact"] if dedup.exact else []
    if dedup.near:
        ways.append(f"near at {dedup.near}")
    kind = "documents" if dedup.documents else "records"
    line = f"Compared as {kind} on {', '.join(dedup.on) or 'nothing'}: "
    leaks = "" if dedup.leak_on == dedup.on else f"; leaks on {', '.join(dedup.leak_on)}"
    against = f"; also against {', '.join(dedup.against.values())}" if dedup.against else ""
    return f"{line}{' and '.join(ways) or 'for leaks only'}{leaks}{against}."


def _first_few(names: list[str]) -> str:
    more = len(names) - FILES_SHOWN
    return ", ".join(names[:FILES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def table(
    heads: list[str], rows: list[list[str]], *, left: Sequence[bool] = (True,)
) -> Iterator[str]:
    """The lines of a table. Columns are aligned on the right, unless `left` marks them."""
    widths = [max(map(cell_len, column)) for column in zip(heads, *rows, strict=True)]
    for row in (heads, *rows):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip_longest(row, gaps, left, fillvalue="")
        yield "  ".join(
            cell + gap if is_left else gap + cell for cell, gap, is_left in cells
        ).rstrip()
