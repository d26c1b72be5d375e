"""Let one of many processes do a job while the others wait, but never for ever."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

PATIENCE = 60.0
"""Seconds without a sign of life, after which the holder is taken to be frozen."""


@contextmanager
def lock_folder(folder: Path, on_wait: Callable[[], object]) -> Iterator[bool]:
    """Lock a folder. Yields True once this process has it, or False if a frozen one still does.

    The system frees the lock of a process that dies. One that is stopped or swapped out keeps its
    lock, but no longer touches its pulse. The folder is created if it is missing.
    """
    lock = filelock.FileLock(folder / "lock")
    pulse = folder / "pulse"
    last = None
    since = time.monotonic()
    while True:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(filelock.Timeout):
                lock.acquire(timeout=PATIENCE / 60)
                break
        except (FileNotFoundError, FileExistsError):
            if folder.parent.is_dir() and (folder.is_dir() or not os.path.lexists(folder)):
                continue  # another process has just evicted the folder
            raise
        if last is None:
            on_wait()
        beat = 0
        with suppress(FileNotFoundError):
            beat = pulse.stat().st_mtime_ns
        if beat != last:
            last = beat
            since = time.monotonic()
        elif time.monotonic() - since > PATIENCE:
            yield False
            return
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(PATIENCE / 12):
            with suppress(OSError):
                pulse.touch()

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield True
    finally:
        done.set()
        lock.release()
