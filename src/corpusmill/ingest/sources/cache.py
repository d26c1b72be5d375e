"""The layout of the download cache, which any number of builds share.

Each URL has a folder, its *entry*:

    VERSION.whole    a complete and checked copy of one version of the file
    draft            a download in progress, with draft.validator to resume it by
    lock, pulse      which build is downloading (see `locking`)
    ID.draft         the download of a build that stopped waiting for a frozen one, with ID.lock

A build never reads a copy in place. It *pins* the copy with a hard link in its own scratch folder,
and reads that. So nothing that happens to the cache can harm a running build, the link count tells
every process that the copy is in use, and the pin ends when the build frees its scratch.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

IN_USE = "a running build is using it"
WHOLE = ".whole"
DIGEST = ".sha256"
"""The suffix of a file that remembers the checksum of a copy, for takedowns."""
STAGING = ".staging"
"""The suffix of a folder in which a library assembles a download."""

# The user chooses the scratch folder, and its `downloads/` may hold other things than ours.
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}")
_CONTENT_NAME = re.compile(r"draft|[0-9a-f]+\.(whole|draft)")
_LOCK_NAME = re.compile(r"([0-9a-f]+\.)?lock")
_RECORD_NAME = re.compile(r"pulse|(draft|[0-9a-f]+)\.(validator|sha256)")


@dataclass(frozen=True)
class CacheEntry:
    """One URL's folder, as it was when it was listed."""

    folder: Path
    files: dict[str, os.stat_result]
    """The copies and partial downloads, by their paths."""

    @classmethod
    def read(cls, folder: Path) -> "CacheEntry":
        """List a folder. What vanishes meanwhile is left out."""
        files = {}
        for path in _content_paths(folder):
            with suppress(FileNotFoundError):
                files[path] = os.lstat(path)
        return cls(folder, files)

    @property
    def size(self) -> int:
        """The bytes of all its copies and partial downloads."""
        return sum(status.st_size for status in self.files.values())

    @property
    def last_used(self) -> int:
        """When a build last wrote, pinned or unpinned a file: each of those sets its ctime."""
        return max((status.st_ctime_ns for status in self.files.values()), default=0)

    @property
    def is_pinned(self) -> bool:
        """Whether a build is reading one of its copies."""
        return any(status.st_nlink > 1 for status in self.files.values())


def entry_folders(cache: Path) -> list[Path]:
    """The folders of all entries. A cache that does not exist has none."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(cache) as children:
        return [
            Path(child.path)
            for child in children
            if _ENTRY_NAME.fullmatch(child.name) and child.is_dir(follow_symlinks=False)
        ]
    return []


def readable_entries(cache: Path) -> Iterator[CacheEntry]:
    """All entries but those of other users."""
    for folder in entry_folders(cache):
        with suppress(OSError):
            yield CacheEntry.read(folder)


def _content_paths(folder: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        for child in children:
            if _CONTENT_NAME.fullmatch(child.name):
                yield child.path
            elif child.name.endswith(STAGING):
                yield from (str(path) for path in Path(child.path).rglob("*") if path.is_file())


def pin(cached: Path, link: Path) -> None:
    """Give a cached file a second name, which keeps it from eviction for as long as it exists.

    Raises FileNotFoundError if the file is not in the cache.
    """
    try:
        link.hardlink_to(cached)
    except OSError:
        # The file system has no hard links, or the cache is on another. A copy is as safe.
        shutil.copyfile(cached, link)
        with suppress(OSError):
            status = cached.stat()
            os.utime(cached, ns=(status.st_atime_ns, status.st_mtime_ns))  # sets the ctime


def delete_entry(folder: Path, *, dry_run: bool = False) -> CacheEntry:
    """Delete an entry, and return what it held. If a build is using it, raise OSError at once."""
    others = [name for name in os.listdir(folder) if _LOCK_NAME.fullmatch(name)]  # noqa: PTH208
    with ExitStack() as stack:
        for name in {"lock", *others}:
            try:
                stack.enter_context(filelock.FileLock(folder / name, blocking=False))
            except filelock.Timeout:
                raise OSError(IN_USE) from None
        entry = CacheEntry.read(folder)
        if entry.is_pinned:
            raise OSError(IN_USE)
        if not dry_run:
            _delete(entry)
    return entry


def _delete(entry: CacheEntry) -> None:
    for file in entry.files:
        Path(file).unlink(missing_ok=True)
    for path in list(entry.folder.iterdir()):
        if path.name.endswith(STAGING):
            shutil.rmtree(path)
        elif _RECORD_NAME.fullmatch(path.name):
            path.unlink(missing_ok=True)
    # The locks go last: without them another build may start a download here, and keep the folder.
    with suppress(OSError):
        for path in list(entry.folder.glob("*lock")):
            path.unlink()
        entry.folder.rmdir()
