"""Delete the cached downloads that hold taken-down text."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from corpusmill.ingest.sources.cache import DIGEST, WHOLE, CacheEntry, delete_entry, entry_folders
from corpusmill.work.scratch import clear_abandoned


@dataclass
class DeletedDownloads:
    """The outcome of `delete_downloads`."""

    deleted: dict[Path, int] = field(default_factory=dict)
    """The files that were deleted, or would be, with their sizes."""
    remaining: dict[Path, str] = field(default_factory=dict)
    """The files that stay, and the folders that could not be searched, with the reasons."""


def delete_downloads(
    cache_folder: Path, files: Mapping[str, int], *, apply: bool
) -> DeletedDownloads:
    """Delete every cached copy of these files, with all else that is cached for its URL.

    `cache_folder` is `downloads/` in a scratch folder, and `files` maps each file's SHA-256 to its
    size. Without `apply`, it only reports. Only copies of a listed size are read, and each of them
    only once, so a call costs little more than listing the cache.

    A URL that is in use keeps all its files, so that a later call finds them again. That goes for
    the caller's own build too, until it has released its work.
    """
    outcome = DeletedDownloads()
    if not files:
        return outcome
    sizes = set(files.values())
    try:
        folders = entry_folders(cache_folder)
    except OSError as error:
        return DeletedDownloads(remaining={cache_folder: error.strerror or str(error)})
    for folder in folders:
        entry = CacheEntry(folder, {})
        try:
            entry = CacheEntry.read(folder)
            if any(
                status.st_size in sizes and _sha256(Path(path), status) in files
                for path, status in entry.files.items()
            ):
                outcome.deleted |= _forget(entry, apply)
        except OSError as error:
            left = [Path(path) for path in entry.files or [folder] if os.path.lexists(path)]
            outcome.remaining |= dict.fromkeys(left, error.strerror or str(error))
    return outcome


def _forget(entry: CacheEntry, apply: bool) -> dict[Path, int]:
    if entry.is_pinned:
        clear_abandoned(entry.folder.parents[1])  # a killed build leaves its pins behind
    deleted = delete_entry(entry.folder, dry_run=not apply)
    return {Path(path): status.st_size for path, status in deleted.files.items()}


def _sha256(path: Path, status: os.stat_result) -> str | None:
    """None if the file has gone. That of a whole copy is remembered beside it."""
    record = path.with_suffix(DIGEST)
    identity = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    with suppress(OSError, ValueError):
        digest, recorded_identity = record.read_text("ascii").splitlines()
        if recorded_identity == identity:
            return digest
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
    if path.suffix == WHOLE:
        with suppress(OSError):
            # The digest comes first, so a record that is cut short never has the right identity.
            record.write_text(f"{digest}\n{identity}", "ascii")
    return digest
