"""Common Crawl's lists of files, such as `warc.paths.gz`. Each line is a path on its site."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from corpusmill.errors import DataError
from corpusmill.ingest.sources.compression import DAMAGE
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.remote import read_small
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import COMMON_CRAWL, WEB, is_url, join_url, redacted

FIRST_FOLDER = "crawl-data/"
MOST_LIST_BYTES = 256 << 20
MOST_CACHED_FILES = 8
"""More are a real run and no trial, and would only push everything else out of the cache."""
_ENTRY = re.compile(r"(?!.*(^|/)\.\.(/|$))\w[\w./+=-]*")
_WARC_BYTES = 1 << 30
_WET_BYTES = 100 << 20


def list_crawl(source: Source, list_one: Callable[[str], Listing]) -> Listing:
    """The files that a list names, or the `first` or a `sample` of them."""
    location = source.path or ""
    if source.mirror and is_url(location):
        location = join_url(
            source.mirror, location.partition("?")[0][len(_root_of(location)) + 1 :]
        )
    entries = [entry for entry in _entries(location) if not source.excludes(entry)]
    if source.sample:  # by a hash, so that a larger sample holds a smaller one
        chosen = {
            *sorted(entries, key=lambda e: hashlib.sha256(e.encode()).digest())[: source.sample]
        }
        entries = [entry for entry in entries if entry in chosen]
    entries = entries[: source.first]
    root = source.mirror or _root_for(location, entries)
    listing = Listing(source, location)
    listing.usual_size = _WET_BYTES if "wet.paths" in location else _WARC_BYTES
    for entry in entries:
        address = join_url(root, entry)
        if address.lower().startswith((*WEB, "s3://")):
            # A crawl's files never change, so none of its 90,000 has to be asked about.
            is_cached = len(entries) <= MOST_CACHED_FILES
            found = [FileInfo(address, None, "published", is_crawl=True, is_cached=is_cached)]
        elif not (found := list(list_one(address).files.values())):
            raise DataError(f"{redacted(location)} lists {entry}, which {redacted(root)} lacks.")
        listing.add(entry.removeprefix(FIRST_FOLDER), found[0])
    return listing


def _entries(location: str) -> list[str]:
    shown = redacted(location)
    try:
        data = read_small(location, "a list") if is_url(location) else Path(location).read_bytes()
        codec = "gzip" if shown.lower().endswith(".gz") else None
        with pa.input_stream(pa.py_buffer(data), codec) as stream:
            data = stream.read(MOST_LIST_BYTES + 1)
    except DAMAGE as error:
        raise DataError(
            f"Cannot read {shown}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if len(data) > MOST_LIST_BYTES:
        raise DataError(f"{shown} is over the limit of {MOST_LIST_BYTES >> 20} MiB for a list.")
    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").split("\n")]
    for number, line in enumerate(lines, 1):
        if line and not _ENTRY.fullmatch(line):
            raise DataError(f"{shown}:{number} should be a path such as {FIRST_FOLDER}CC-MAIN-….")
    return list(dict.fromkeys(filter(None, lines)))


def _root_of(url: str) -> str:
    """The folder that holds `crawl-data/`, or else the list's own."""
    before, found, _ = url.partition("?")[0].partition(f"/{FIRST_FOLDER}")
    return before if found else before.rpartition("/")[0]


def _root_for(location: str, entries: list[str]) -> str:
    """Where a list's paths start. For a saved list, that is a folder above it or else the site."""
    if is_url(location):
        return _root_of(location)
    folders = (each for each in Path(location).parents if entries and (each / entries[0]).is_file())
    return str(next(folders, COMMON_CRAWL))
