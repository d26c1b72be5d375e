"""Take a file's checksums, and compare them with those that it should have."""

import hashlib
from typing import IO

from corpusmill.errors import DataError
from corpusmill.ingest.sources.compression import chunks
from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.urls import redacted


def checked_sha256(file: IO[bytes], info: FileInfo) -> str:
    """Compute a file's SHA-256. Raises DataError unless it has the checksums that are expected."""
    names = {"sha256", *(name for name, _ in info.checksums)}
    hashes = {name: hashlib.new(name, usedforsecurity=False) for name in names}
    for chunk in chunks(file):
        for each in hashes.values():
            each.update(chunk)
    for name, wanted in info.checksums:
        if (digest := hashes[name].hexdigest()) != wanted:
            raise DataError(
                f"{redacted(info.location)} has the {name} {digest}, but should have {wanted}. It "
                f"is damaged or has changed. If it is right, set `{name}` in its [[source]]"
                + (", or md5 = false." if name == "md5" else ".")
            )
    return hashes["sha256"].hexdigest()
