"""Knover's file lists: files that name other files, one on each line."""

import re
from pathlib import Path

from corpusmill.errors import DataError
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.local import list_local
from corpusmill.ingest.sources.names import split_of
from corpusmill.ingest.sources.urls import is_url

is_file_list = re.compile(r"file_?list(\.txt)?$", re.IGNORECASE).search


def follow_file_lists(listing: Listing, corpus: Path) -> None:
    """Add the files that the lists name. Each is labelled as a member of its list."""
    files: dict[str, FileInfo] = {}
    listed: set[Path] = set()
    for name, info in listing.files.items():
        files[name] = info
        if not is_file_list(name) or is_url(info.location):
            continue
        text = Path(info.location).read_text("utf-8-sig", "surrogateescape")
        entries = {line.strip(): number for number, line in enumerate(text.split("\n"), 1)}
        for entry in sorted(filter(None, entries)):
            path = _locate(entry, Path(info.location), f"{name}:{entries[entry]}")
            listed.add(path.resolve())
            # The list's name gives the split, as its place in Knover's configuration would.
            label = f"{name}/{split_of(name, entry)}/{entry.removeprefix('./').lstrip('/')}"
            for each in list_local(listing.source, str(path), corpus).files.values():
                files[label] = each
    own = listing.files.keys()
    listing.files = {
        name: info
        for name, info in files.items()
        if name not in own or not listed or Path(info.location).resolve() not in listed
    }


def _locate(entry: str, file_list: Path, place: str) -> Path:
    """Knover starts at the working directory, which is usually a folder above the list."""
    for folder in (Path.cwd(), *file_list.parents):
        if (folder / entry).is_file():
            return folder / entry
    raise DataError(
        f"{place}: there is no file {entry} in the working directory, or beside or above the list."
    )
