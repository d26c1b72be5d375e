"""Download into the cache that builds share. `cache` describes its layout."""

import hashlib
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import filelock

from corpusmill.errors import DataError
from corpusmill.ingest.sources.cache import DIGEST, WHOLE, pin
from corpusmill.ingest.sources.checksums import checked_sha256
from corpusmill.ingest.sources.evict import evictor_for
from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.locking import lock_folder
from corpusmill.ingest.sources.partial_file import PartialFile
from corpusmill.ingest.sources.remote import remote_of
from corpusmill.ingest.sources.remote.base import retrying
from corpusmill.ingest.sources.urls import redacted
from corpusmill.work.scratch import Scratch, writing_scratch

log = logging.getLogger(__name__)

SPARE_SECONDS = 24 * 3600
"""How long a replaced version is kept, for builds that listed it before it was replaced."""


def download(info: FileInfo, scratch: Scratch) -> str:
    """The path of a whole, current copy of a remote file, which lasts until `scratch.release()`.

    Of racing builds, one downloads and the others wait.
    """
    key = repr(info)
    if not (copy := scratch.noted(key)):
        copy = str(_download(info, scratch))
        scratch.note(key, copy)
    return str(copy)


def _download(info: FileInfo, scratch: Scratch) -> Path:
    shown = redacted(info.location)
    # A checksum says what the file is, whatever signature its URL has today.
    address = info.hub_path or (shown if info.checksums else info.location)
    folder = scratch.downloads / _short_hash(address)
    copy = scratch.new_file()
    evictor = evictor_for(scratch.downloads)
    with writing_scratch(folder):
        if _pin_current(folder, info, scratch.started, copy):
            return copy
        with _partial_path(folder, shown) as path:
            if _pin_current(folder, info, scratch.started, copy):
                return copy
            with evictor.room_for(info.size or 0):
                _fetch(info, PartialFile(path, info), copy)
        if info.size is None:
            evictor.count(copy.stat().st_size)
    return copy


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _versioned_name(info: FileInfo) -> str | None:
    return info.version and _short_hash(info.version) + WHOLE


def _pin_current(folder: Path, info: FileInfo, since: float, copy: Path) -> bool:
    """Pin the current version of the file as `copy`, and return whether the cache had it."""
    if name := _versioned_name(info):
        candidates = [folder / name]
    else:
        # Nothing tells of a change upstream, so only what came during this build is current.
        candidates = [path for arrived, path in _versions(folder) if arrived > since]
    for cached in candidates:
        try:
            pin(cached, copy)
            if info.checksums:
                with copy.open("rb") as file:
                    checked_sha256(file, info)
            return True
        except (FileNotFoundError, DataError):
            copy.unlink(missing_ok=True)
    return False


def _versions(folder: Path) -> list[tuple[float, Path]]:
    """The whole copies of a URL with the times of their arrival, oldest first."""
    with suppress(FileNotFoundError):  # evicted just now
        return sorted((path.stat().st_mtime, path) for path in folder.glob(f"*{WHOLE}"))
    return []


@contextmanager
def _partial_path(folder: Path, shown: str) -> Iterator[Path]:
    """Wait for other builds' downloads of this URL, and give the path to download to."""
    announce = partial(log.info, "Waiting for another build to download %s.", shown)
    with lock_folder(folder, announce) as is_locked:
        if is_locked:
            yield folder / "draft"
            return
    # The frozen build may wake up and write on, so this one needs a partial file of its own.
    path = folder / f"{uuid.uuid4().hex}.draft"
    with filelock.FileLock(path.with_suffix(".lock")):
        yield path


def _fetch(info: FileInfo, partial_file: PartialFile, copy: Path) -> None:
    """Complete the partial file, make it a whole copy in the cache, and pin that as `copy`."""
    remote = remote_of(info)
    attempt = partial(remote.complete, info, partial_file)
    retrying(info.location, attempt, partial_file.size, is_crawl=info.is_crawl)
    partial_file.check()
    folder = partial_file.path.parent
    for (_, replaced), (successor_arrived, _) in pairwise(_versions(folder)):
        if successor_arrived < time.time() - SPARE_SECONDS:
            replaced.unlink(missing_ok=True)
            replaced.with_suffix(DIGEST).unlink(missing_ok=True)
    # A file without a version is named by its content, so that downloading it again takes no room.
    whole = folder / (_versioned_name(info) or partial_file.sha256() + WHOLE)
    partial_file.path.touch()
    pin(partial_file.path, copy)
    if info.is_cached:
        partial_file.path.replace(whole)
    partial_file.discard()
    log.info("Downloaded %s, %s MB.", redacted(info.location), f"{copy.stat().st_size / 1e6:,.1f}")
