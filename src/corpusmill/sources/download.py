"""Download into a cache that any number of builds share.

Each URL has a folder. A file gets its `.whole` name only when it is complete, checked and on the
disk, and that name says which version it is.
"""

import hashlib
import logging
import os
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

from corpusmill.errors import DataError
from corpusmill.scratch import writing_scratch
from corpusmill.sources.checksums import checked_sha256
from corpusmill.sources.listing import Found
from corpusmill.sources.remote import remote_for
from corpusmill.sources.remote.base import TransientError, retrying
from corpusmill.sources.turns import turn
from corpusmill.sources.urls import last_name, public
from corpusmill.work import Work

log = logging.getLogger(__name__)

REPORT_SECONDS = 5
SPARE_SECONDS = 24 * 3600
"""How long a replaced version is kept, for builds that are still reading it."""

_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?(\s|<!--.*?-->|<\?xml[^>]*>)*+<(!doctype\s+html|html|head|body|title|h1|meta|script|error)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def download(found: Found, work: Work) -> str:
    """The path of a whole, current copy. Of racing builds, one downloads and the others wait."""
    if not (copy := work.noted(key := repr(found))):
        work.note(key, copy := _download(found, work))
    return str(copy)


def _download(found: Found, work: Work) -> str:
    shown = public(found.location)
    # A checksum says what the file is, whatever signature its URL has today.
    address = found.hub_path or (shown if found.checksums else found.location)
    folder = work.downloads / _short(address)
    with writing_scratch(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if copy := _current(folder, found, work.started):
            return str(copy)
        with turn(
            folder, lambda: log.info("Waiting for another build to download %s.", shown)
        ) as mine:
            return str(_current(folder, found, work.started) or _fetch(folder, found, mine))


def _version(found: Found) -> str | None:
    return found.version and f"{_short(found.version)}.whole"


def _current(folder: Path, found: Found, since: float) -> Path | None:
    if not (version := _version(found)):
        # Nothing tells of a change upstream, so only what came during this build is current.
        return next((path for path in folder.glob("*.whole") if path.stat().st_mtime > since), None)
    with suppress(FileNotFoundError, DataError), (folder / version).open("rb") as file:
        if found.checksums:
            checked_sha256(file, found)
        return folder / version
    return None


def _fetch(folder: Path, found: Found, resumable: bool) -> Path:
    draft = _Draft(folder / ("draft" if resumable else f"{uuid.uuid4().hex}.draft"), found)
    try:
        retrying(found.location, draft.complete, draft.size)
        draft.check()
    except DataError:
        draft.discard()
        raise
    older = sorted(folder.glob("*.whole"), key=lambda path: path.stat().st_mtime)
    for path, successor in zip(older, older[1:], strict=False):  # noqa: RUF007
        if successor.stat().st_mtime < time.time() - SPARE_SECONDS:
            path.unlink(missing_ok=True)
    # A file without a version is named by its content, so that downloading it again takes no room.
    whole = folder / (_version(found) or f"{draft.digest()}.whole")
    if _version(found) or not whole.exists():
        draft.path.replace(whole)
    draft.discard()
    os.utime(whole)
    log.info("Downloaded %s, %s MB.", public(found.location), f"{whole.stat().st_size / 1e6:,.1f}")
    return whole


class _Draft:
    """A download in progress. It outlives its process, so that another can resume it."""

    def __init__(self, path: Path, found: Found) -> None:
        self.path, self._found, self._validator = path, found, path.with_suffix(".validator")

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return checked_sha256(file, self._found)

    def discard(self) -> None:
        self._validator.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def complete(self) -> None:
        if self._receive() or self._found.checksums or self.size() == self._found.size:
            return
        # The body ended with its connection, as a cut one would. Only a second copy can tell.
        first = self.digest()
        self.discard()
        if self._found.size is not None or (not self._receive() and self.digest() != first):
            raise TransientError("the body was cut off")

    def _receive(self) -> bool:
        """Whether the end of the body was certain."""
        url, validator = self._found.location, ""
        with suppress(FileNotFoundError):
            validator = self._validator.read_text("utf-8")
        with remote_for(url).get(self._found, self.size(), validator) as reply:
            if not reply.start:
                self.discard()
                self._validator.write_text(reply.validator, "utf-8")
            with self.path.open("ab") as file:
                reported = time.monotonic()
                for chunk in reply.chunks:
                    file.write(chunk)
                    file.flush()
                    if time.monotonic() - reported > REPORT_SECONDS:
                        reported, total = time.monotonic(), f" of {(reply.size or 0) / 1e6:,.0f}"
                        done = f"{file.tell() / 1e6:,.0f}{total if reply.size else ''}"
                        log.info("Downloading %s: %s MB.", public(url), done)
                os.fsync(file.fileno())
        if reply.size not in (None, self.size()):
            raise TransientError("the body was cut off")
        return reply.framed

    def check(self) -> None:
        url = self._found.location
        with self.path.open("rb") as file:
            is_page = _PAGE.match(file.read(4096))
        try:
            vouched = self._found.checksums and self.digest()
        except DataError:
            if not is_page:
                raise
            vouched = ""
        if is_page and not vouched and not re.search(r"\.(x?html?|xml)$", last_name(url), re.I):
            raise DataError(
                f"{public(url)} gave a web page, not the file: probably an error, a login or a "
                "preview. Use the address of the raw file."
            )
