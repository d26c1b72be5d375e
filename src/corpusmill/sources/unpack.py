"""Take the checksums of local files, unpack them, and cut them into pieces."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.datasets import DATASETS
from corpusmill.errors import DataError
from corpusmill.formats.base import PART_BYTES, Piece
from corpusmill.formats.spans import Span, Spool, stamp_of
from corpusmill.layouts import FORMATS, format_of
from corpusmill.layouts.knover import FILE_LIST
from corpusmill.sources.checksums import checked_sha256
from corpusmill.sources.compression import as_utf8, chunks, strip_codec
from corpusmill.sources.filelists import is_file_list
from corpusmill.sources.inputs import Input, as_broken, outlined
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.names import split_of
from corpusmill.sources.peel import Peeler
from corpusmill.sources.settings import Source
from corpusmill.splits import SPLITS
from corpusmill.work import Work

BATCH_FILES = 2000


@dataclass(frozen=True)
class Batch:
    """Enough of one source's files to be worth a task."""

    listing: Listing
    files: dict[str, Found]


def batches(listings: list[Listing], labels: Collection[str]) -> Iterator[Batch]:
    """Of the files with these labels. A dataset's files make sense only together."""
    for listing in listings:
        names = [name for name in listing.files if listing.prefix + name in labels]
        if not names:
            continue
        files: dict[str, Found] = {}
        held = 0
        for name in listing.files if listing.source.dataset else names:
            found = listing.files[name]
            size = found.size or 0
            full = held + size > PART_BYTES // 4 or len(files) == BATCH_FILES
            if files and full and not listing.source.dataset:
                yield Batch(listing, files)
                files, held = {}, 0
            files[name] = found
            held += size
        yield Batch(listing, files)


def unpack(batch: Batch, downloads: dict[Found, str], work: Work) -> list[Input]:
    """`downloads` has the local copy of each remote file."""
    source = batch.listing.source
    with Spool(work) as spool:
        inputs = [
            _unpack(batch.listing, name, found, downloads.get(found), spool)
            for name, found in batch.files.items()
        ]
        if not source.dataset:
            return inputs
        files = {each.file: each.pieces or [] for each in inputs}
        pieces, skipped = DATASETS[source.dataset].arrange(files, source, spool)
    # Any of its files may change what another one gives.
    salt, arranged = " ".join(each.sha256[:16] for each in inputs), []
    for each in inputs:
        own = [piece for piece in pieces if piece.file.startswith(each.file)]
        left = each.skipped | {n: why for n, why in skipped.items() if n.startswith(each.file)}
        arranged.append(replace(each, pieces=own, outlines=outlined(own, salt), skipped=left))
    return arranged


def _unpack(listing: Listing, name: str, found: Found, copy: str | None, spool: Spool) -> Input:
    source, path, prefix = listing.source, Path(copy or found.location), listing.prefix
    try:
        with path.open("rb", buffering=0) as file:
            stamp = stamp_of(file.fileno())
            span = Span(path, 0, stamp[0], stamp)
            digest = checked_sha256(file, found._replace(checksums=()) if copy else found)
            span.check(file.fileno())
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    dataset = DATASETS[source.dataset] if source.dataset else None
    members = dataset.members(source) if dataset else source.members
    peeler, lenient = Peeler(name, span.size, source, members, spool), source.on_bad_file == "skip"
    pieces: list[Piece] = []
    skipped: dict[str, str] = {}
    is_empty = True
    with _skipping(lenient and not dataset, prefix + name, skipped):
        for member, plain in peeler.peel(name, span):
            is_empty = False
            if dataset:
                pieces.append(Piece(prefix + member, 0, dataset.format, plain, plain.size))
                continue
            with _skipping(lenient, prefix + member, skipped):
                pieces += list(_cut(prefix, member, plain, source, spool))
    if prefix + name in skipped:
        pieces = []
    elif is_empty:
        skipped[prefix + name] = "no member to read"
    skipped |= {prefix + member: why for member, why in peeler.skipped.items()}
    return Input(listing.name, prefix + name, span.size, digest, outlined(pieces), skipped, pieces)


@contextmanager
def _skipping(allowed: bool, file: str, skipped: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if not allowed:
            raise
        skipped[file] = as_broken(error)


def _cut(prefix: str, name: str, span: Span, source: Source, spool: Spool) -> Iterator[Piece]:
    kind = FORMATS[source.format or format_of(strip_codec(name)[0]) or ""]
    if source.format == "knover" and is_file_list(name):
        kind = FILE_LIST
    if source.encoding not in (None, "utf-8") and kind.is_text:
        try:
            with span.open() as file:
                span = spool.add(as_utf8(chunks(file), source.encoding or ""))
        except UnicodeError as error:
            raise DataError(f"{prefix}{name} is not {source.encoding}: {error}.") from error
    whole = Piece(
        prefix + name, SPLITS.index(source.split or split_of(name)), kind, span, span.size
    )
    yield from kind.cut(whole, source, spool)
