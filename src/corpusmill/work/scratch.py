"""Scratch folders, which outlive their process only until the next one looks."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from corpusmill.errors import StoreError

DOWNLOADS = "downloads"
"""The download cache, in the folder that holds the scratch folders."""


@contextmanager
def writing_scratch(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to the scratch folder {folder}: {error.strerror or error}. "
            "Make room, or name another with --scratch."
        ) from error


@contextmanager
def open_scratch(scratch: str | None) -> Iterator[Path]:
    """An empty folder that is deleted afterwards, or by the next build if this is killed."""
    parent = scratch_folder(scratch)
    root = parent / f"corpusmill-{uuid.uuid4().hex}.work"
    lock = _lock(root)
    with writing_scratch(parent):
        parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(parent)
        # The lock comes first, so a folder without a held lock has no living owner.
        lock.acquire()
        root.mkdir(mode=0o700)
    try:
        yield root
    finally:
        remove(root)
        lock.release()


def scratch_folder(scratch: str | None) -> Path:
    # Not the system's temporary folder, which is often held in memory.
    parent = Path(scratch).expanduser() if scratch else platformdirs.user_cache_path("corpusmill")
    return parent.absolute()


def clear_abandoned(parent: Path) -> None:
    for other in parent.glob("corpusmill-*.work"):
        with suppress(OSError), _lock(other):
            remove(other)


def _lock(root: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(root.with_suffix(".lock"), blocking=False, thread_local=False)


def remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    root.with_suffix(".lock").unlink(missing_ok=True)
