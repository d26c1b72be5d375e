"""The members of zip and tar archives. Their paths are only labels: nothing is extracted."""

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, NamedTuple

from corpusmill.ingest.formats.spans import Span
from corpusmill.ingest.sources.compression import CHUNK, chunks

BROKEN = (tarfile.TarError, zipfile.BadZipFile, NotImplementedError, UnicodeError)


class Member(NamedTuple):
    """A file, a link or a device in an archive."""

    name: str
    content: Span | Callable[[], Iterator[bytes]] | None
    """Where its bytes lie in the archive, or what gives them. None for a link or a device."""


def archive_kind(name: str) -> str | None:
    """The suffix, `.zip` or `.tar`, of an archive's name without its compression suffix.

    Or None.
    """
    suffix = name[-4:].lower()
    return suffix if suffix in ARCHIVES else None


def _zip_members(span: Span, stack: ExitStack) -> Iterator[Member]:
    archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(span.open())))

    def content(entry: zipfile.ZipInfo) -> Iterator[bytes]:
        if entry.flag_bits & 1:
            raise zipfile.BadZipFile("it is encrypted")
        with archive.open(entry) as member:
            yield from chunks(member)

    for entry in archive.infolist():
        name = entry.filename.replace("\\", "/")
        if not name.endswith("/"):
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            yield Member(name, None if is_link else partial(content, entry))


def _tar_members(span: Span, stack: ExitStack) -> Iterator[Member]:
    file = stack.enter_context(span.open())
    while True:
        archive: Any = tarfile.TarFile(fileobj=file, encoding="utf-8")
        while entry := archive.next():
            archive.members.clear()
            if entry.issparse():
                yield Member(entry.name, partial(chunks, archive.extractfile(entry)))
            elif entry.isfile():
                start = entry.offset_data
                yield Member(entry.name, span.within(start, start + entry.size))
            elif not entry.isdir():
                yield Member(entry.name, None)
        # tarfile takes any header that it cannot read for the end. The true end is a block of
        # zeros, and another archive may have been joined on behind it.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it is cut off or damaged at byte {archive.offset:,}")
        if not _skip_zeros(file):
            return


def _skip_zeros(file: IO[bytes]) -> bool:
    """Whether there is anything else."""
    while block := file.read(CHUNK):
        if rest := len(block.lstrip(b"\0")):
            file.seek(-rest, 1)
            return True
    return False


ARCHIVES = {".zip": _zip_members, ".tar": _tar_members}
"""Members can be read until the stack is closed."""
