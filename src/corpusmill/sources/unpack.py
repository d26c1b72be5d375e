"""Take the checksums of local files, unpack them, and cut them into pieces."""

import logging
from collections.abc import Iterator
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
from corpusmill.sources.find import SKIPS_SHOWN, nothing_to_read
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.names import split_of
from corpusmill.sources.peel import Peeler
from corpusmill.sources.settings import Source
from corpusmill.splits import SPLITS
from corpusmill.work import Work

log = logging.getLogger(__name__)

BATCH_FILES = 2000


@dataclass(frozen=True)
class Batch:
    """Enough of one source's files to be worth a task."""

    listing: Listing
    files: dict[str, Found]


@dataclass(frozen=True)
class Input:
    source: str
    file: str
    size: int
    sha256: str
    pieces: list[Piece]
    skipped: dict[str, str]
    """Members that were not read, each with the reason."""


def batches(listings: list[Listing]) -> Iterator[Batch]:
    for listing in listings:
        files: dict[str, Found] = {}
        held = 0
        for name, found in listing.files.items():
            size = found.size or 0
            full = held + size > PART_BYTES // 4 or len(files) == BATCH_FILES
            # A dataset's files make sense only together.
            if files and full and not listing.source.dataset:
                yield Batch(listing, files)
                files, held = {}, 0
            files[name] = found
            held += size
        yield Batch(listing, files)


def unpack(batch: Batch, downloads: dict[str, str], work: Work) -> list[Input]:
    """`downloads` has the local copy of each URL."""
    source = batch.listing.source
    with Spool(work) as spool:
        inputs = [
            _unpack(batch.listing, name, found, downloads.get(found.location), spool)
            for name, found in batch.files.items()
        ]
        if not source.dataset:
            return inputs
        files = {each.file: each.pieces for each in inputs}
        pieces, skipped = DATASETS[source.dataset].arrange(files, source, spool)
    return [
        replace(
            each,
            pieces=[piece for piece in pieces if piece.file.startswith(each.file)],
            skipped=each.skipped
            | {n: why for n, why in skipped.items() if n.startswith(each.file)},
        )
        for each in inputs
    ]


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
    peeler = Peeler(
        name, span.size, source, dataset.members(source) if dataset else source.members, spool
    )
    pieces: list[Piece] = []
    is_empty = True
    for member, plain in peeler.peel(name, span):
        is_empty = False
        if dataset:
            pieces.append(Piece(prefix + member, 0, dataset.format, plain, plain.size))
        else:
            pieces += _cut(prefix, member, plain, source, spool)
    skipped = {prefix + member: why for member, why in peeler.skipped.items()}
    if is_empty and listing.lone:
        raise nothing_to_read(source, skipped)
    if is_empty:
        skipped[prefix + name] = "no member to read"
    return Input(listing.name, prefix + name, span.size, digest, pieces, skipped)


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


def all_skipped(listing: Listing, inputs: list[Input]) -> dict[str, str]:
    """The files and members of a source that were not read."""
    skipped = {listing.prefix + name: why for name, why in listing.skipped.items()}
    for each in inputs:
        if each.source == listing.name:
            skipped |= each.skipped
    return skipped


def report_skipped(listings: list[Listing], inputs: list[Input]) -> None:
    for listing in listings:
        skipped = all_skipped(listing, inputs)
        if all(each.file in skipped for each in inputs if each.source == listing.name):
            raise nothing_to_read(listing.source, skipped)
        for name, reason in list(skipped.items())[:SKIPS_SHOWN]:
            log.warning("Skipped %s: %s.", name, reason)
        if (more := len(skipped) - SKIPS_SHOWN) > 0:
            log.warning("Skipped %s more files of %s.", f"{more:,}", listing.name)
