"""Fetch files: take their checksums, unpack them, and cut them into pieces."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from corpusmill.errors import DataError
from corpusmill.formats import FORMATS, format_of
from corpusmill.formats.base import PART_BYTES, Piece
from corpusmill.formats.spans import Span, Spool, stamp_of
from corpusmill.sources.compression import CODECS, DAMAGE, strip_codec
from corpusmill.sources.find import Listing
from corpusmill.sources.names import split_of
from corpusmill.splits import SPLITS
from corpusmill.work import Work

CHUNK = 1 << 20
BATCH_FILES = 2000


@dataclass(frozen=True)
class Batch:
    """Enough of one source's files to be worth a task."""

    listing: Listing
    names: list[str]


@dataclass(frozen=True)
class Input:
    source: str
    file: str
    size: int
    sha256: str
    pieces: list[Piece]


def batches(listings: list[Listing]) -> Iterator[Batch]:
    for listing in listings:
        names: list[str] = []
        held = 0
        for name, size in listing.files.items():
            if names and (held + size > PART_BYTES // 4 or len(names) == BATCH_FILES):
                yield Batch(listing, names)
                names, held = [], 0
            names.append(name)
            held += size
        yield Batch(listing, names)


def fetch(batch: Batch, work: Work) -> list[Input]:
    with Spool(work) as spool:
        return [_fetch(batch.listing, name, spool) for name in batch.names]


def _fetch(listing: Listing, name: str, spool: Spool) -> Input:
    source, path, label = listing.source, listing.root / name, listing.prefix + name
    plain_name, codec = strip_codec(name)
    try:
        with path.open("rb") as file:
            stamp = stamp_of(file.fileno())
            span = Span(path, 0, stamp[0], stamp)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            span.check(file.fileno())
            if codec and span.size:
                file.seek(0)
                span = spool.add(iter(partial(CODECS[codec](file).read, CHUNK), b""))
    except DAMAGE as error:
        raise DataError(f"Cannot read {path}: {error}") from error
    kind = source.format or format_of(plain_name) or ""
    whole = Piece(label, SPLITS.index(source.split or split_of(name)), kind, span, span.size)
    pieces = list(FORMATS[kind].cut(whole, source, spool))
    return Input(listing.name, label, stamp[0], digest, pieces)
