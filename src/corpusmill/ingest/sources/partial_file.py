"""A download in progress. It outlives its process, so that another can resume it."""

import io
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from corpusmill.errors import DataError
from corpusmill.ingest.sources.checksums import checked_sha256
from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.urls import last_name, redacted

log = logging.getLogger(__name__)

REPORT_SECONDS = 5
PAGE_HEAD_BYTES = 4096
"""How much of a body it takes to tell whether it is a web page."""

_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?(\s|<!--.*?-->|<\?xml[^>]*>)*+<(!doctype\s+html|html|head|body|title|h1|meta|script|error)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_PAGE_SUFFIX = re.compile(r"\.(x?html?|xml)$", re.IGNORECASE)


class PartialFile:
    """The first bytes of one version of a remote file.

    They are deleted only when they prove to be wrong or out of date, and survive any other fault.
    """

    def __init__(self, path: Path, info: FileInfo) -> None:
        self.path = path
        self._info = info
        self._validator_path = path.with_suffix(".validator")

    def size(self) -> int:
        """The number of bytes that have arrived."""
        return self.path.stat().st_size if self.path.exists() else 0

    def validator(self) -> str:
        """What identifies the version that is being downloaded, such as an ETag. May be empty."""
        with suppress(FileNotFoundError):
            return self._validator_path.read_text("utf-8")
        return ""

    def sha256(self) -> str:
        """Compute its SHA-256. Raises DataError unless it has the checksums that are expected."""
        with self.path.open("rb") as file:
            return checked_sha256(file, self._info)

    def discard(self) -> None:
        """Delete the partial file."""
        self._validator_path.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def restart(self, validator: str, head: bytes = b"") -> None:
        """Begin again with another version, whose body starts with `head`.

        A proxy's error page is no new version, so it leaves the partial file as it is.
        """
        if self.size() and self._is_page(head) and not self._is_page(self._head()):
            raise self._page_error()
        self.discard()
        self._validator_path.write_text(validator, "utf-8")

    @contextmanager
    def appending(self, total: int | None) -> Iterator[io.BufferedWriter]:
        """Open it for the next bytes, and log the progress towards `total` bytes."""
        with _ReportingWriter(self.path, redacted(self._info.location), total) as file:
            yield file
            os.fsync(file.fileno())

    def check(self) -> None:
        """Once it is complete, discard it and raise DataError if it is not the wanted file."""
        error = self._page_error() if self._is_page(self._head()) else None
        if self._info.checksums:
            try:
                self.sha256()
                return
            except DataError as mismatch:
                error = error or mismatch
        if error:
            self.discard()
            raise error

    def _head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(PAGE_HEAD_BYTES)

    def _is_page(self, head: bytes) -> bool:
        """Whether this is a web page where none is expected."""
        is_expected = _PAGE_SUFFIX.search(last_name(self._info.location))
        return not is_expected and bool(_PAGE.match(head[:PAGE_HEAD_BYTES]))

    def _page_error(self) -> DataError:
        return DataError(
            f"{redacted(self._info.location)} gave a web page, not the file: probably an error, a "
            "login or a preview. Use the address of the raw file."
        )


class _ReportingWriter(io.BufferedWriter):
    """Appends to a file, and logs its size every few seconds."""

    def __init__(self, path: Path, url: str, total: int | None) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._url = url
        self._of_total = f" of {total / 1e6:,.0f}" if total else ""
        self._reported = time.monotonic()

    def write(self, data: Any) -> int:
        written = super().write(data)
        self.flush()  # so that a killed build loses nothing
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._reported = time.monotonic()
            megabytes = f"{self.tell() / 1e6:,.0f}"
            log.info("Downloading %s: %s%s MB.", self._url, megabytes, self._of_total)
        return written
