"""Stretches of plain bytes on the local disk: in a user's file, or in a spool."""

import io
import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import IO, Any, NamedTuple

from corpusmill.errors import DataError
from corpusmill.work.scratch import Scratch, writing_scratch

Stamp = tuple[int, int]


def stamp_of(descriptor: int) -> Stamp:
    """An open file's size and modification time, by which a change is noticed."""
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


class Span(NamedTuple):
    """A byte range of a local file."""

    path: Path
    start: int
    stop: int
    stamp: Stamp | None = None
    """A user's file as it was when its checksum was taken."""

    @property
    def size(self) -> int:
        """Its length in bytes."""
        return self.stop - self.start

    def within(self, start: int, stop: int | None = None) -> "Span":
        """A range inside this one, by offsets from its start."""
        end = self.stop if stop is None else min(self.start + stop, self.stop)
        return Span(self.path, min(self.start + start, end), end, self.stamp)

    def read(self) -> bytearray:
        """Read all its bytes."""
        data = bytearray(self.size)
        read_into([(self, memoryview(data))])
        return data

    def open(self) -> IO[bytes]:
        """Open it as a seekable file of its own."""
        return io.BufferedReader(_Window(self), 1 << 16)

    def check(self, descriptor: int) -> None:
        """Raise DataError if the open file has changed since its checksum was taken."""
        if self.stamp and stamp_of(descriptor) != self.stamp:
            raise DataError(f"{self.path} changed during the build. Build again once it is whole.")


class _Window(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self._span = span
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._span.size)[whence]
        if position < 0:
            raise OSError("a seek before the start of the file")
        self._position = position
        return position

    def readinto(self, target: Any) -> int:
        span = self._span.within(self._position, self._position + len(target))
        if span.size:
            read_into([(span, memoryview(target)[: span.size])])
        self._position += span.size
        return span.size


def read_into(reads: Iterable[tuple[Span, memoryview]]) -> None:
    """Read each span into its buffer. Consecutive spans of one file share one `open`."""
    filled = (read for read in reads if read[0].size)
    for path, group in groupby(filled, key=lambda read: read[0].path):
        try:
            with path.open("rb") as file:
                for span, target in group:
                    file.seek(span.start)
                    file.readinto(target)
                span.check(file.fileno())
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from error


class Spool(ExitStack):
    """A scratch file for what had to be unpacked. Any number of small files share one."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self._path = scratch.new_file()
        self._file: IO[bytes] | None = None
        self._size = 0

    def add(self, chunks: Iterable[bytes | memoryview]) -> Span:
        """Append the chunks, and return where they lie.

        `chunks` must not add to this spool themselves.
        """
        start = self._size
        for chunk in chunks:
            with writing_scratch(self._path.parent):
                self._file = self._file or self.enter_context(self._path.open("wb", buffering=0))
                rest = memoryview(chunk).cast("B") if len(chunk) else memoryview(b"")
                self._size += len(rest)
                while rest:
                    rest = rest[self._file.write(rest) :]
        return Span(self._path, start, self._size)
