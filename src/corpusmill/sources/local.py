"""List the files of a source on the local disk."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from corpusmill.errors import DataError, UsageError
from corpusmill.sources.listing import Found, Listing, is_hidden
from corpusmill.sources.names import matches, matches_anywhere, may_hold, printable, split_glob
from corpusmill.sources.settings import Source


def list_local(source: Source, location: str, corpus: Path) -> Listing:
    """`corpus` is where this build publishes, which is never read as a source."""
    path = Path(location)
    root, pattern = (location, None) if path.exists() else split_glob(location)
    if Path(root).resolve().is_relative_to(corpus):
        raise UsageError(f"{location} is inside the corpus being built. Use another --name.")
    try:
        listing = Listing(source, root, lone=pattern is None and not path.is_dir())
        above = {Path(root).resolve()}
        found = (
            [(path.name, location)] if listing.lone else _walk(listing, "", pattern, corpus, above)
        )
        for name, place in found:
            status = os.stat(place)  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                listing.add(printable(name), Found(place, status.st_size, _stamp(status)))
            else:
                listing.skipped[printable(name)] = "not a regular file"
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return listing


def _stamp(status: os.stat_result) -> str | None:
    # Where times are whole seconds, a fresh file could change again and keep its time.
    if status.st_ctime_ns % 10**9 == 0 and time.time() - status.st_ctime < 2:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _walk(
    listing: Listing, below: str, pattern: str | None, corpus: Path, above: set[Path]
) -> Iterator[tuple[str, str]]:
    with os.scandir(Path(listing.root, below)) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        name = below + entry.name
        wanted = pattern is None or matches(name, pattern)
        if matches_anywhere(name, listing.source.exclude or []):
            continue
        if not wanted and not (pattern and entry.is_dir() and may_hold(name, pattern)):
            continue
        if is_hidden(entry.name):
            listing.skipped[printable(name)] = "hidden"
        elif not entry.is_dir():
            yield name, entry.path
        elif (folder := Path(entry.path).resolve()) in above:
            listing.skipped[printable(name)] = "a link to a folder above it"
        elif folder == corpus or _is_corpus(folder):
            listing.skipped[printable(name)] = "a corpus, not a source"
        else:
            yield from _walk(listing, f"{name}/", pattern, corpus, above | {folder})


def _is_corpus(folder: Path) -> bool:
    if (folder / "work" / "leases").is_dir():  # its first build may have failed
        return True
    return (folder / "data").is_dir() and any(folder.glob(f"manifests/{'[0-9]' * 6}.json"))
