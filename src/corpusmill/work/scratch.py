"""Scratch folders, which outlive their process only until the next one looks."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs
from xxhash import xxh3_128_hexdigest

from corpusmill.errors import StoreError

DOWNLOADS = "downloads"
"""The download cache, in the folder that holds the scratch folders."""


class Scratch:
    """One build's folder on this machine, for unpacked inputs and other temporary files."""

    node = ""
    """On a cluster, the id of the node that has this folder."""

    def __init__(self, root: Path, downloads: Path, started: float | None = None) -> None:
        self.root = root
        self.downloads = downloads
        """The download cache."""
        self.started = started or time.time()
        """When the build began."""
        self._temporary = root / "temporary"
        self._notes: dict[str, Any] = {}

    def new_file(self) -> Path:
        """An unused path for a file that lasts until `release`."""
        with writing_scratch(self.root):
            self._temporary.mkdir(exist_ok=True)
        return self._temporary / uuid.uuid4().hex

    def note(self, key: str, value: object) -> None:
        """Remember something about the temporary files, until `release`."""
        self._notes[key] = value

    def noted(self, key: str) -> Any:
        """What `note` was told, or None."""
        return self._notes.get(key)

    def release(self) -> None:
        """Delete the temporary files and their notes."""
        self._notes.clear()
        shutil.rmtree(self._temporary, ignore_errors=True)

    def share_file(self, location: str) -> None:
        """Make a file of this machine available to `local_file` on every other."""

    def local_file(self, location: str) -> Path:
        """The path on this machine of a file that the driver has at `location`."""
        return Path(location)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Hold a lock against the other threads and processes of this machine."""
        lock = filelock.FileLock(self.root / f"{xxh3_128_hexdigest(name.encode())}.lock")
        with writing_scratch(self.root):
            lock.acquire(poll_interval=0.005)
        try:
            yield
        finally:
            lock.release()


@contextmanager
def writing_scratch(folder: Path) -> Iterator[None]:
    """Turn a failure to write into a StoreError that names the folder and the way out."""
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to the scratch folder {folder}: {error.strerror or error}. "
            "Make room, or name another with --scratch."
        ) from error


@contextmanager
def open_scratch(location: str | None) -> Iterator[Scratch]:
    """An empty folder that is deleted afterwards, or by the next build if this one is killed."""
    parent = scratch_folder(location)
    root = parent / f"corpusmill-{uuid.uuid4().hex}.work"
    lock = _lock(root)
    with writing_scratch(parent):
        parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(parent)
        # The lock comes first, so a folder without a held lock has no living owner.
        lock.acquire()
        root.mkdir(mode=0o700)
    try:
        yield Scratch(root, parent / DOWNLOADS)
    finally:
        remove(root)
        lock.release()


def scratch_folder(location: str | None) -> Path:
    """The folder that holds all scratch folders: `--scratch`, or else the user's cache folder."""
    # Not the system's temporary folder, which is often held in memory.
    default = platformdirs.user_cache_path("corpusmill")
    return Path(location or default).expanduser().absolute()


def clear_abandoned(parent: Path) -> None:
    """Delete the scratch folders of builds that were killed."""
    for other in parent.glob("corpusmill-*.work"):
        with suppress(OSError), _lock(other):
            remove(other)


def remove(root: Path) -> None:
    """Delete a scratch folder and its lock."""
    shutil.rmtree(root, ignore_errors=True)
    root.with_suffix(".lock").unlink(missing_ok=True)


def _lock(root: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(root.with_suffix(".lock"), blocking=False, thread_local=False)
