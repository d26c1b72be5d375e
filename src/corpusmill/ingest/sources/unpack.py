"""Take the checksums of local files, unpack them, and cut them into pieces."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from corpusmill.core.splits import SPLITS
from corpusmill.errors import DataError
from corpusmill.ingest.datasets import DATASETS
from corpusmill.ingest.formats.base import PART_BYTES, Piece
from corpusmill.ingest.formats.shards import SHARDS, cut_shard
from corpusmill.ingest.formats.spans import Span, Spool, stamp_of
from corpusmill.ingest.layouts import FORMATS, format_of
from corpusmill.ingest.layouts.knover import FILE_LIST
from corpusmill.ingest.sources.archives import archive_kind
from corpusmill.ingest.sources.checksums import checked_sha256
from corpusmill.ingest.sources.compression import as_utf8, chunks, strip_codec
from corpusmill.ingest.sources.download import download
from corpusmill.ingest.sources.extract import Unpacker
from corpusmill.ingest.sources.filelists import is_file_list
from corpusmill.ingest.sources.inputs import Input, as_broken, describe_pieces
from corpusmill.ingest.sources.listing import FileBatch, Listing
from corpusmill.ingest.sources.names import split_of
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import is_url
from corpusmill.work.scratch import Scratch

BATCH_FILES = 2000
WAVE_BYTES = 1 << 30
"""For each worker."""


class Wave(NamedTuple):
    """Files that are downloaded, unpacked and validated together, and then deleted."""

    number: int
    files: dict[str, list[str]]
    """Their names, by source."""


_Unpacked = tuple[Input, list[Piece]]


def waves(listings: list[Listing], workers: Callable[[], int]) -> Iterator[Wave]:
    """All files in order, in groups that the scratch folder and the page cache can hold.

    `workers` is asked again for each wave, since a cluster may grow.
    """
    wave = Wave(0, {})
    worker_count = workers()
    disk_bytes = file_count = 0.0
    for listing in listings:
        for name, info in listing.files.items():
            is_full = disk_bytes > worker_count * WAVE_BYTES and file_count >= 2 * worker_count
            if is_full and not (listing.source.dataset and listing.name in wave.files):
                yield wave
                wave = Wave(wave.number + 1, {})
                worker_count = workers()
                disk_bytes = file_count = 0
            wave.files.setdefault(listing.name, []).append(name)
            plain, codec = strip_codec(name)
            # A plain file is read in place, and costs only page cache.
            growth = 8 if codec or archive_kind(plain) else 0.25
            if format_of(plain) == "warc":  # it is not decompressed
                growth = 1
            disk_bytes += (info.size or listing.usual_size) * growth
            file_count += 1
    yield wave


def batches(listing: Listing, names: list[str]) -> Iterator[FileBatch]:
    """These files, in batches that are each worth a task."""
    some: list[str] = []
    held = 0
    for name in names:
        size = listing.files[name].size or listing.files[name].is_crawl * listing.usual_size
        full = held + size > PART_BYTES // 4 or len(some) == BATCH_FILES
        if some and full and not listing.source.dataset:
            yield listing.batch(some)
            some = []
            held = 0
        some.append(name)
        held += size
    if some:
        yield listing.batch(some)


def unpack(batch: FileBatch, scratch: Scratch) -> list[Input]:
    """Checksum, decompress and cut a batch's files. The pieces stay here, for `pieces_of`."""
    with Spool(scratch) as spool:
        unpacked = [_unpack(batch, name, scratch, spool) for name in batch.files]
        if batch.source.dataset:
            unpacked = list(_arranged(unpacked, batch, spool))
    for each, pieces in unpacked:
        scratch.note(_key(each), (each.sha256, pieces))
    return [replace(each, node=scratch.node) for each, _ in unpacked]


def pieces_of(inputs: list[Input], scratch: Scratch) -> Iterator[list[Piece]]:
    """The pieces of consecutive inputs of one source. Any that this machine lacks is unpacked."""
    batch = inputs[0].batch
    # Only the first and the last can be in other parts too.
    shared = [batch.name] if batch.source.dataset else [_key(inputs[0]), _key(inputs[-1])]
    with ExitStack() as stack:
        for name in dict.fromkeys(shared):
            stack.enter_context(scratch.locked(name))
        missing = (each.batch.files for each in inputs if not scratch.noted(_key(each)))
        if files := {name: info for some in missing for name, info in some.items()}:
            unpack(replace(batch, files=files), scratch)
    for each in inputs:
        sha256, pieces = scratch.noted(_key(each))
        if sha256 != each.sha256:
            raise DataError(f"{each.file} changed during the build. Build again.")
        if len(pieces) != len(each.piece_infos):
            sound = {piece_info.file for piece_info in each.piece_infos}
            pieces = [piece for piece in pieces if piece.file in sound]
        yield pieces


def _key(each: Input) -> str:
    return f"{each.source}\n{each.file}"


def _arranged(unpacked: list[_Unpacked], batch: FileBatch, spool: Spool) -> Iterator[_Unpacked]:
    files = {each.file: pieces for each, pieces in unpacked}
    pieces, skipped = DATASETS[batch.source.dataset or ""].arrange(files, batch.source, spool)
    # Any of its files may change what another one gives.
    salt = " ".join(each.sha256[:16] for each, _ in unpacked)
    for each, _ in unpacked:
        own = [piece for piece in pieces if piece.file.startswith(each.file)]
        left = each.skipped | {n: why for n, why in skipped.items() if n.startswith(each.file)}
        yield replace(each, piece_infos=describe_pieces(own, salt), skipped=left, batch=batch), own


def _unpack(batch: FileBatch, name: str, scratch: Scratch, spool: Spool) -> _Unpacked:
    info = batch.files[name]
    copy = download(info, scratch) if is_url(info.location) else None
    path = Path(copy) if copy else scratch.local_file(info.location)
    source = batch.source
    prefix = batch.prefix
    try:
        with path.open("rb", buffering=0) as file:
            stamp = stamp_of(file.fileno())
            span = Span(path, 0, stamp[0], stamp)
            digest = checked_sha256(file, info._replace(checksums=()) if copy else info)
            span.check(file.fileno())
    except OSError as error:
        raise DataError(f"Cannot read {copy or info.location}: {error.strerror}.") from error
    dataset = DATASETS[source.dataset] if source.dataset else None
    members = dataset.members(source) if dataset else source.members
    unpacker = Unpacker(name, span.size, source, members, spool)
    lenient = source.on_bad_file == "skip"
    pieces: list[Piece] = []
    skipped: dict[str, str] = {}
    is_empty = True
    with _skipping(lenient and not dataset, prefix + name, skipped):
        for member, plain in unpacker.extract(name, span):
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
    skipped |= {prefix + member: why for member, why in unpacker.skipped.items()}
    alone = FileBatch(source, batch.name, prefix, {name: info})
    infos = describe_pieces(pieces)
    return Input(batch.name, prefix + name, span.size, digest, infos, skipped, alone), pieces


@contextmanager
def _skipping(allowed: bool, file: str, skipped: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if not allowed:
            raise
        skipped[file] = as_broken(error)


def _cut(prefix: str, name: str, span: Span, source: Source, spool: Spool) -> Iterator[Piece]:
    if parent := source.parent:
        whole = Piece(prefix + name, SPLITS.index(split_of(name)), SHARDS, span, span.size)
        yield from cut_shard(whole, parent.shards[name], parent.columns, prefix)
        return
    kind = FORMATS[source.format or format_of(strip_codec(name)[0]) or ""]
    if source.format == "knover" and is_file_list(name):
        kind = FILE_LIST
    if source.encoding not in (None, "utf-8") and kind.is_text:
        try:
            with span.open() as file:
                span = spool.add(as_utf8(chunks(file), source.encoding or ""))
        except UnicodeError as error:
            raise DataError(f"{prefix}{name} is not {source.encoding}: {error}.") from error
    split = SPLITS.index(source.split or split_of(name))
    yield from kind.cut(Piece(prefix + name, split, kind, span, span.size), source, spool)
