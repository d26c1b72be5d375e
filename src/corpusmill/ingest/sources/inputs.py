"""What is known of a file once it has been read, and how later builds know it without reading."""

import logging
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import msgspec

from corpusmill.ingest.formats.base import Format, Piece
from corpusmill.ingest.sources.find import SKIPS_SHOWN, nothing_to_read
from corpusmill.ingest.sources.listing import FileBatch, Listing
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key

log = logging.getLogger(__name__)

BROKEN = "broken: "


class PieceInfo(NamedTuple):
    """What is known of a piece without its bytes: enough to cut parts, and to name their rows."""

    file: str
    split: int
    kind: str
    """Pieces of one kind can be parsed together."""
    size: int
    line: int | None


@lru_cache(256)
def _kind(format: Format, layout: object, salt: str) -> str:
    return repr((format.name, layout, salt))


def describe_pieces(pieces: list[Piece], salt: str = "") -> list[PieceInfo]:
    """Describe pieces without their bytes. A new `salt` makes their parts' digests new too."""
    return [
        PieceInfo(p.file, p.split, _kind(p.format, p.layout, salt), p.size, p.line) for p in pieces
    ]


@dataclass(frozen=True)
class Input:
    """A file once it has been read: its checksum, its pieces, and what was skipped in it."""

    source: str
    file: str
    size: int
    sha256: str
    piece_infos: list[PieceInfo]
    skipped: dict[str, str]
    """Members that were not read, or the file itself, each with the reason."""
    batch: FileBatch = field(compare=False)
    """Where to get its bytes again."""
    wave: int = field(default=0, compare=False)
    node: str = field(default="", compare=False)
    """On a cluster, the node that has unpacked it."""

    def without(self, broken: dict[str, str]) -> "Input":
        """The same input without the pieces of these broken files, which count as skipped."""
        hit = {each.file: broken[each.file] for each in self.piece_infos if each.file in broken}
        if not hit:
            return self
        others = [each for each in self.piece_infos if each.file not in hit]
        return replace(self, piece_infos=others, skipped=self.skipped | hit)


_Record = tuple[str | None, int, str, list[PieceInfo], dict[str, str]]


def inputs_key(listing: Listing) -> str:
    """The key under which the build cache has a source's inputs."""
    return cache_key("inputs", listing.name, listing.prefix, listing.source.cache_key())


def load_inputs(listing: Listing, cache: BuildCache) -> dict[str, Input]:
    """The files that have not changed since a build read them, by their labels."""
    blobs = cache.get(inputs_key(listing))
    records = msgspec.msgpack.decode(blobs[0], type=dict[str, _Record]) if blobs else {}
    known = {
        listing.prefix + name: Input(
            listing.name, listing.prefix + name, *records[name][1:], listing.batch([name])
        )
        for name, info in listing.files.items()
        if name in records and info.version and records[name][0] == info.version
    }
    # A dataset's files make sense only together.
    return {} if listing.source.dataset and len(known) < len(listing.files) else known


def save_inputs(listing: Listing, inputs: dict[str, Input], cache: BuildCache) -> None:
    """Save a source's inputs in the build cache, for `load_inputs`."""
    records: dict[str, _Record] = {}
    for name, info in listing.files.items():
        if each := inputs.get(listing.prefix + name):
            records[name] = (info.version, each.size, each.sha256, each.piece_infos, each.skipped)
    cache.put(inputs_key(listing), msgspec.msgpack.encode(records))


def all_skipped(listing: Listing, inputs: list[Input]) -> dict[str, str]:
    """The files and members of a source that were not read. Broken ones come first."""
    skipped = {listing.prefix + name: why for name, why in listing.skipped.items()}
    for each in inputs:
        if each.source == listing.name:
            skipped |= each.skipped
    return dict(sorted(skipped.items(), key=lambda item: not item[1].startswith(BROKEN)))


def report_skipped(listings: list[Listing], inputs: list[Input]) -> None:
    """Log the files that were skipped. Raises DataError for a source that has no others."""
    for listing in listings:
        skipped = all_skipped(listing, inputs)
        own = (each for each in inputs if each.source == listing.name)
        if all(each.skipped and not each.piece_infos for each in own):
            raise nothing_to_read(listing.source, skipped)
        for name, reason in list(skipped.items())[:SKIPS_SHOWN]:
            log.warning("Skipped %s: %s.", name, reason)
        if (more := len(skipped) - SKIPS_SHOWN) > 0:
            log.warning("Skipped %s more files of %s.", f"{more:,}", listing.name)


def as_broken(cause: object) -> str:
    """The reason to give for a file that is skipped because of this error."""
    return BROKEN + str(cause).rstrip(".")
