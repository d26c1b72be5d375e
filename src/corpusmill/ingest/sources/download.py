"""Download into the cache that builds share. `cache` describes its layout."""

import hashlib
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import filelock

from corpusmill.errors import DataError
from corpusmill.ingest.sources.cache import DIGEST, WHOLE, pin
from corpusmill.ingest.sources.checksums import checked_sha256
from corpusmill.ingest.sources.draft import Draft
from corpusmill.ingest.sources.evict import evictor_for
from corpusmill.ingest.sources.listing import Found
from corpusmill.ingest.sources.remote import remote_of
from corpusmill.ingest.sources.remote.base import retrying
from corpusmill.ingest.sources.turns import turn
from corpusmill.ingest.sources.urls import public
from corpusmill.work.scratch import Scratch, writing_scratch

log = logging.getLogger(__name__)

SPARE_SECONDS = 24 * 3600
"""How long a replaced version is kept, for builds that listed it before it was replaced."""


def download(found: Found, scratch: Scratch) -> str:
    """The path of a whole, current copy of a remote file, which lasts until `scratch.release()`.

    Of racing builds, one downloads and the others wait.
    """
    key = repr(found)
    if not (copy := scratch.noted(key)):
        copy = str(_download(found, scratch))
        scratch.note(key, copy)
    return str(copy)


def _download(found: Found, scratch: Scratch) -> Path:
    shown = public(found.location)
    # A checksum says what the file is, whatever signature its URL has today.
    address = found.hub_path or (shown if found.checksums else found.location)
    folder = scratch.downloads / _short_hash(address)
    copy = scratch.new_file()
    evictor = evictor_for(scratch.downloads)
    with writing_scratch(folder):
        if _pin_current(folder, found, scratch.started, copy):
            return copy
        with _draft_path(folder, shown) as path:
            if _pin_current(folder, found, scratch.started, copy):
                return copy
            with evictor.room_for(found.size or 0):
                _fetch(found, Draft(path, found), copy)
        if found.size is None:
            evictor.count(copy.stat().st_size)
    return copy


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _versioned_name(found: Found) -> str | None:
    return found.version and _short_hash(found.version) + WHOLE


def _pin_current(folder: Path, found: Found, since: float, copy: Path) -> bool:
    """Pin the current version of the file as `copy`, and return whether the cache had it."""
    if name := _versioned_name(found):
        candidates = [folder / name]
    else:
        # Nothing tells of a change upstream, so only what came during this build is current.
        candidates = [path for arrived, path in _versions(folder) if arrived > since]
    for cached in candidates:
        try:
            pin(cached, copy)
            if found.checksums:
                with copy.open("rb") as file:
                    checked_sha256(file, found)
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
def _draft_path(folder: Path, shown: str) -> Iterator[Path]:
    """Wait for other builds' downloads of this URL, and give the path to download to."""
    with turn(folder, lambda: log.info("Waiting for another build to download %s.", shown)) as mine:
        if mine:
            yield folder / "draft"
            return
    # The frozen build may wake up and write on, so this one needs a draft of its own.
    path = folder / f"{uuid.uuid4().hex}.draft"
    with filelock.FileLock(path.with_suffix(".lock")):
        yield path


def _fetch(found: Found, draft: Draft, copy: Path) -> None:
    """Complete the draft, make it a whole copy in the cache, and pin that as `copy`."""
    remote = remote_of(found)
    retrying(found.location, lambda: remote.complete(found, draft), draft.size)
    draft.check()
    folder = draft.path.parent
    for (_, replaced), (successor_arrived, _) in pairwise(_versions(folder)):
        if successor_arrived < time.time() - SPARE_SECONDS:
            replaced.unlink(missing_ok=True)
            replaced.with_suffix(DIGEST).unlink(missing_ok=True)
    # A file without a version is named by its content, so that downloading it again takes no room.
    whole = folder / (_versioned_name(found) or draft.sha256() + WHOLE)
    draft.path.touch()
    pin(draft.path, copy)
    draft.path.replace(whole)
    draft.discard()
    log.info("Downloaded %s, %s MB.", public(found.location), f"{copy.stat().st_size / 1e6:,.1f}")
