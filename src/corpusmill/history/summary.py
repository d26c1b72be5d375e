"""The summary of a version, which accounts for every row."""

from collections.abc import Iterator
from itertools import islice

from rich.cells import cell_len

from corpusmill.manifest import Counts, DedupEntry, Manifest
from corpusmill.reader import Corpus
from corpusmill.rejects import describe_rejects, visible

REJECTS_SHOWN = 3
FILES_SHOWN = 3


def accounts(corpus: Corpus) -> Iterator[str]:
    manifest = corpus.manifest
    yield f"{corpus.store.url()}@{corpus.version}, published {manifest.created:%Y-%m-%d %H:%M} UTC"
    yield ""
    yield from map(visible, _lines(manifest))


def first_rejects(corpus: Corpus, count: int) -> Iterator[str]:
    return islice((text for some in corpus.rejects() for text in describe_rejects(some)), count)


def print_summary(corpus: Corpus, as_json: bool) -> None:
    if as_json:
        print(corpus.manifest.model_dump_json())
        return
    print(*accounts(corpus), sep="\n")
    if corpus.manifest.counts.rejected:
        place = f"{corpus.store.url()}@{corpus.version}"
        print(f"\nFirst rejects (all of them: corpusmill rejects {place})")
        print(*first_rejects(corpus, REJECTS_SHOWN), sep="\n")


def _lines(manifest: Manifest) -> Iterator[str]:
    rows = [(source.name, source.counts) for source in manifest.sources]
    rows += [("total", manifest.counts)] * (len(rows) > 1)
    yield from table(
        ["source", *Counts.model_fields],
        [[name, *(f"{count:,}" for _, count in counts)] for name, counts in rows],
    )
    yield ""
    splits = []
    for name, split in manifest.splits.items():
        files = [i.file for source in manifest.sources for i in source.inputs if name in i.splits]
        size = sum(shard.bytes for shard in split.shards) / 1e6
        splits.append(
            [name, f"{split.rows:,}", f"{len(split.shards):,}", f"{size:,.1f}", _some(files)]
        )
    yield from table(["split", "rows", "shards", "MB", "from"], splits, ragged=True)
    yield ""
    yield f"Columns: {', '.join(f'{name} ({kind})' for name, kind in manifest.columns.items())}"
    if manifest.tokens:
        counts = ", ".join(f"{name} {split.tokens:,}" for name, split in manifest.splits.items())
        yield f"Tokens: {counts}{'; with a loss mask' * manifest.tokens.masked}."
    yield _comparison(manifest.dedup)
    if manifest.dedup.note:
        yield manifest.dedup.note
    skipped = [f"{file} ({why})" for s in manifest.sources for file, why in s.skipped.items()]
    if skipped:
        yield f"Skipped: {_some(skipped)}"


def _comparison(dedup: DedupEntry) -> str:
    ways = ["exact"] * dedup.exact + [f"near at {dedup.near}"] * bool(dedup.near)
    kind = "documents" if dedup.documents else "records"
    line = f"Compared as {kind} on {', '.join(dedup.on) or 'nothing'}: "
    leaks = "" if dedup.leak_on == dedup.on else f"; leaks on {', '.join(dedup.leak_on)}"
    return f"{line}{' and '.join(ways) or 'for leaks only'}{leaks}."


def _some(names: list[str]) -> str:
    more = len(names) - FILES_SHOWN
    return ", ".join(names[:FILES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def table(heads: list[str], rows: list[list[str]], *, ragged: bool = False) -> Iterator[str]:
    """Figures to the right. The first column, and the last if `ragged`, to the left."""
    widths = [max(map(cell_len, column)) for column in zip(heads, *rows, strict=True)]
    for first, *others in (heads, *rows):
        cells = [cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True)]
        if ragged:
            cells[-1] = others[-1]
        yield "  ".join([first + " " * (widths[0] - cell_len(first)), *cells])
