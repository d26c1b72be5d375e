"""Find the records of a WARC file, and go on behind one that is damaged.

FastWARC parses each record. Its own iterator would end at the first damage, and takes a record that
is cut off for a whole one.
"""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from corpusmill.errors import DataError
from corpusmill.ingest.formats.spans import Span
from corpusmill.ingest.formats.warc.members import GZIP, Codec, DamageError, Member, zstd_codec
from corpusmill.ingest.html.extractor import MOST_PAGE_BYTES

MAGIC = b"WARC/"
MOST_HEADER_BYTES = 1 << 20
MOST_KEPT_BYTES = MOST_PAGE_BYTES + MOST_HEADER_BYTES
MOST_RECORD_BYTES = 8 << 30
"""A longer record is not even decompressed in order to skip it."""
_SEARCH_BYTES = 1 << 20

_USUAL_HEADER_BYTES = 2048

_FIELD = re.compile(rb"[\w-]+:")
_LENGTH = re.compile(rb"(?im)^content-length:[ \t]*(\d{1,18})[ \t]*\r?$")
_RECORD_START = re.compile(rb"WARC/[01]\.\d+\r?\n")


class Frame(NamedTuple):
    """One record's bytes."""

    header: bytes
    block: bytes = b""
    """Of a record that is too large to be a page, only the start."""
    is_whole: bool = True
    damage: str | None = None


class WarcFile(ExitStack):
    """An open WARC file: plain, or compressed record by record."""

    def __init__(self, span: Span, name: str) -> None:
        super().__init__()
        self._file = self.enter_context(span.open())
        self._size = span.size
        self._codec: Codec | None = None
        suffix = name.rpartition(".")[2].lower()
        if self._file.read(len(MAGIC)) != MAGIC and suffix in ("gz", "zst"):
            try:
                self._codec = GZIP if suffix == "gz" else zstd_codec(self._file)
            except DamageError as error:
                raise DataError(f"Cannot unpack {name}: {error}.") from error
        self.is_compressed = bool(self._codec)

    def cuts(self, goals: list[int]) -> list[int]:
        """The file's start, the first record at or after each of these positions, and its end."""
        starts = [0]
        for goal in goals:
            # A page may itself hold `WARC/1.0`, so a plain file is followed from length to length.
            position = self._next_start(goal) if self._codec else starts[-1]
            while position < goal:
                _, position = self._plain_frame(position)
            starts.append(position)
        return sorted({*starts, self._size})

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        """The records that start in a range. A damaged stretch counts as one."""
        position = max(start, self._codec.first if self._codec else 0)
        while position < stop:
            if not self._codec:
                frame, position = self._plain_frame(position)
                yield frame
                continue
            member = Member(self._file, position, self._codec)
            try:
                yield from _frames_in(member)
                position = member.end
            except DamageError as error:
                yield self._damaged(position, error)
                position = self._next_start(position + 1)

    def has_a_member_for_each_record(self) -> bool:
        """Whether its first members hold one record each. Damaged bytes tell nothing."""
        position = self._codec.first if self._codec else self._size
        for _ in range(2):
            if not self._codec or position >= self._size:
                break
            member = Member(self._file, position, self._codec)
            try:
                if len(list(islice(_frames_in(member), 2))) > 1:
                    return False
            except DamageError:
                break
            position = member.end
        return True

    def _plain_frame(self, start: int) -> tuple[Frame, int]:
        self._file.seek(start)
        try:
            return _read_frame(self._file), self._file.tell()
        except DamageError as error:
            return self._damaged(start, error), self._next_start(start + 1)

    def _damaged(self, start: int, error: DamageError) -> Frame:
        """Only its header is kept, by whose URL a takedown knows it. The rest may be any page's."""
        self._file.seek(start)
        stream: Any = Member(self._file, start, self._codec) if self._codec else self._file
        head = b""
        with suppress(DamageError):
            head = stream.read(_USUAL_HEADER_BYTES)
        fields = takewhile(_FIELD.match, head.splitlines(keepends=True)[1:])
        return Frame(
            b"".join(fields), damage=f"The record at byte {start:,} cannot be read: {error}."
        )

    def _next_start(self, position: int) -> int:
        """The first place from here on where a record seems to start, or the file's end."""
        pattern = re.compile(re.escape(self._codec.magic)) if self._codec else _RECORD_START
        for start in range(position, self._size, _SEARCH_BYTES):
            self._file.seek(start)
            for found in pattern.finditer(self._file.read(_SEARCH_BYTES + 16)):
                if not self._codec:
                    return start + found.start()
                with suppress(DamageError):
                    member = Member(self._file, start + found.start(), self._codec)
                    if member.read(len(MAGIC)) == MAGIC:
                        return start + found.start()
        return self._size


def is_read_in_place(span: Span, name: str) -> bool:
    """Whether a compressed file can be cut as it is. If not, it has to be decompressed first."""
    with WarcFile(span, name) as file:
        return bool(span.size) and file.has_a_member_for_each_record()


def _frames_in(member: Member) -> Iterator[Frame]:
    stream = io.BufferedReader(member)
    while stream.peek(1):
        yield _read_frame(stream)


def _read_frame(stream: Any) -> Frame:
    """Read a record and the line ends behind it, which also checks a member's checksum."""
    header = line = stream.readline(MOST_HEADER_BYTES)
    if not _RECORD_START.match(header):
        raise DamageError("it does not begin with WARC/1.0 or WARC/1.1")
    while line.strip() and len(header) < MOST_HEADER_BYTES:
        header += (line := stream.readline(MOST_HEADER_BYTES))
    if not (found := _LENGTH.search(header)) or _RECORD_START.search(_without_url(header), 1):
        raise DamageError("its header is cut off, or has no Content-Length")
    if (length := int(found[1])) > MOST_RECORD_BYTES:
        raise DamageError(f"it is longer than the limit of {MOST_RECORD_BYTES >> 30} GiB")
    block = stream.read(length if length <= MOST_KEPT_BYTES else MOST_HEADER_BYTES)
    is_cut_off = not _skip(stream, length - len(block))
    line_ends = b""
    while stream.peek(1)[:1] in (b"\r", b"\n"):
        line_ends += stream.read(1)
    # If no record follows, the next one may be the damaged one. Or else this has run over into it.
    is_followed = MAGIC.startswith(stream.peek(len(MAGIC))[: len(MAGIC)])
    if is_cut_off or (not is_followed and (len(line_ends) < 2 or _RECORD_START.search(block))):
        raise DamageError("it is cut off, or not as long as its Content-Length says")
    return Frame(header, block, is_whole=len(block) == length)


def _without_url(header: bytes) -> bytes:
    """A URL may end as a record begins. With two types, the header has run into another."""
    is_one = header.count(b"\nWARC-Type") == 1
    return re.sub(rb"\nWARC-Target-URI:[^\n]*", b"", header) if is_one else header


def _skip(stream: Any, count: int) -> bool:
    """Pass over some bytes, and return whether there were so many."""
    if count > 1 and stream.seekable():
        stream.seek(count - 1, io.SEEK_CUR)
        count = 1
    while count and (data := stream.read(min(count, _SEARCH_BYTES))):
        count -= len(data)
    return not count
