"""List the files of a source on the local disk."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from corpusmill.errors import DataError, UsageError
from corpusmill.ingest.sources.corpora import SKIP_REASON, CorpusFinder
from corpusmill.ingest.sources.listing import FileInfo, Listing, is_hidden
from corpusmill.ingest.sources.names import matches, may_hold, printable, split_glob
from corpusmill.ingest.sources.settings import Source


class _File(NamedTuple):
    name: str
    """Its path below the source's root."""
    path: str
    real_path: str
    """With all links resolved."""


def list_local(source: Source, location: str, corpus: Path) -> Listing:
    """List a file, a folder or a glob. `corpus` is where this build publishes."""
    path = Path(location)
    root, pattern = (location, None) if path.exists() else split_glob(location)
    refuse_corpus_version(location)
    finder = CorpusFinder(_names_in)
    real_root = Path(root).resolve()
    listing = Listing(source, root, is_one_file=pattern is None and not path.is_dir())
    if listing.is_one_file:
        files: Iterable[_File] = [_File(path.name, location, str(real_root))]
    else:
        files = _Walker(listing, pattern, corpus, finder).walk("", [real_root])
    try:
        for file in files:
            # A link may lead into a corpus, and a corpus's own files may be links.
            finder.refuse_own_files((file.real_path, file.path), location)
            status = os.stat(file.path)  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                info = FileInfo(file.path, status.st_size, _stamp(status))
                listing.add(printable(file.name), info)
            else:
                listing.skipped[printable(file.name)] = "not a regular file"
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if real_root.is_relative_to(corpus):
        raise UsageError(f"{location} is inside the corpus being built. Use another --name.")
    return listing


def refuse_corpus_version(location: str) -> None:
    """Raise UsageError if a path does not exist because it is a corpus's STORE/NAME@VERSION."""
    if not os.path.lexists(location):
        CorpusFinder(_names_in).refuse_version(location, location)


def _names_in(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder or ".") as entries:
        yield from (entry.name for entry in entries)


def _stamp(status: os.stat_result) -> str | None:
    # Where times are whole seconds, a fresh file could change again and keep its time.
    if status.st_ctime_ns % 10**9 == 0 and time.time() - status.st_ctime < 2:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@dataclass(frozen=True)
class _Walker:
    """Finds the files below a listing's root, and notes in the listing what it skips."""

    listing: Listing
    pattern: str | None
    corpus: Path
    finder: CorpusFinder

    def walk(self, below: str, real_folders: list[Path]) -> Iterator[_File]:
        """`real_folders` are the resolved paths of the folders from the root down to this one."""
        with os.scandir(Path(self.listing.root, below)) as info:
            entries = sorted(info, key=lambda entry: entry.name)
        skipped = self.listing.skipped
        for entry in entries:
            name = below + entry.name
            if not self._is_wanted(name, entry):
                continue
            real_path = f"{real_folders[-1]}/{entry.name}"
            if entry.is_symlink():
                real_path = os.path.realpath(real_path)
            if is_hidden(entry.name):
                skipped[printable(name)] = "hidden"
            elif not entry.is_dir():
                yield _File(name, entry.path, real_path)
            elif (folder := Path(real_path)) in real_folders:
                skipped[printable(name)] = "a link to a folder above it"
            elif folder == self.corpus or self.finder.is_corpus(f"{folder}/"):
                skipped[printable(name)] = SKIP_REASON
            else:
                yield from self.walk(f"{name}/", [*real_folders, folder])

    def _is_wanted(self, name: str, entry: os.DirEntry[str]) -> bool:
        if self.listing.source.excludes(name):
            return False
        if self.pattern is None or matches(name, self.pattern):
            return True
        return entry.is_dir() and may_hold(name, self.pattern)
