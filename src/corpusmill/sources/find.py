"""List the files of each source, in the order that decides which duplicate is kept."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from corpusmill.errors import DataError, UsageError
from corpusmill.formats import FORMATS, format_of
from corpusmill.sources.compression import strip_codec
from corpusmill.sources.names import matches, matches_anywhere, split_glob
from corpusmill.sources.settings import Source

log = logging.getLogger(__name__)

SKIPS_SHOWN = 10


@dataclass
class Listing:
    """One source's files."""

    source: Source
    root: Path
    lone: bool = False
    """Whether the source names one file."""
    files: dict[str, int] = field(default_factory=dict)
    """The size of each, by its path below the root."""
    skipped: dict[str, str] = field(default_factory=dict)
    name: str = ""
    prefix: str = ""
    """What tells its files from those of other sources in `_file`."""


def find_files(sources: list[Source], corpus: str) -> list[Listing]:
    """`corpus` is where this build publishes, which is never read as a source."""
    listings = [_list(source, Path(corpus).resolve()) for source in sources]
    _name(listings)
    for listing in listings:
        for path, reason in list(listing.skipped.items())[:SKIPS_SHOWN]:
            log.warning("Skipped %s%s: %s.", listing.prefix, path, reason)
        if (more := len(listing.skipped) - SKIPS_SHOWN) > 0:
            log.warning("Skipped %s more files of %s; the manifest lists them.", more, listing.name)
        if not listing.files:
            raise DataError(f"{listing.source.path} has no file to read. {_KNOWN}")
    return listings


_KNOWN = (
    f"Known suffixes: {' '.join(s for entry in FORMATS.values() for s in entry.suffixes)}. "
    "For another, set `format` in a recipe's [[source]]."
)


def _list(source: Source, corpus: Path) -> Listing:
    path = Path(source.path)
    root, pattern = (source.path, None) if path.exists() else split_glob(source.path)
    if Path(root).resolve().is_relative_to(corpus):
        raise UsageError(f"{source.path} is inside the corpus being built. Use another --name.")
    try:
        if pattern is None and not path.is_dir():
            listing = Listing(source, path.parent, lone=True)
            _add(listing, path.name, path.stat().st_size, path.is_file())
            return listing
        listing = Listing(source, Path(root))
        for name, entry in _walk(listing, "", pattern, corpus, {listing.root.resolve()}):
            _add(listing, name, entry.stat().st_size, entry.is_file())
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return listing


def _add(listing: Listing, name: str, size: int, regular: bool) -> None:
    if not regular:
        listing.skipped[name] = "not a regular file"
    elif listing.source.format or format_of(strip_codec(name)[0]):
        listing.files[name] = size
    else:
        listing.skipped[name] = "no known suffix"


def _walk(
    listing: Listing, below: str, pattern: str | None, corpus: Path, above: set[Path]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(listing.root / below) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        name = below + entry.name
        wanted = pattern is None or matches(name, pattern)
        if matches_anywhere(name, listing.source.exclude or []):
            continue
        if not wanted and not (pattern and entry.is_dir() and _may_hold(name, pattern)):
            continue
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            listing.skipped[name] = "hidden"
        elif not entry.is_dir():
            yield name, entry
        elif (folder := Path(entry.path).resolve()) in above:
            listing.skipped[name] = "a link to a folder above it"
        elif folder == corpus or _is_corpus(folder):
            listing.skipped[name] = "a corpus, not a source"
        else:
            yield from _walk(listing, f"{name}/", pattern, corpus, above | {folder})


def _may_hold(folder: str, pattern: str) -> bool:
    steps = pattern.split("/")[: folder.count("/") + 1]
    return any("**" in step for step in steps) or matches(folder, "/".join(steps))


def _is_corpus(folder: Path) -> bool:
    return (folder / "data").is_dir() and any(folder.glob(f"manifests/{'[0-9]' * 6}.json"))


def _name(listings: list[Listing]) -> None:
    """Name each source by the end of its path: as little of it as sets it apart."""
    paths = [
        (each.root / next(iter(each.files), "") if each.lone else each.root).absolute().parts
        for each in listings
    ]
    seen: Counter[str] = Counter()
    for listing, mine in zip(listings, paths, strict=True):
        depth = 1
        while any(other != mine and other[-depth:] == mine[-depth:] for other in paths):
            depth += 1
        name = listing.source.name or "/".join(mine[-depth:])
        seen[name] += 1
        if seen[name] > 1 and listing.source.name:
            raise UsageError(f"Two sources are named {name!r}. Give each a `name` of its own.")
        listing.name = name if seen[name] == 1 else f"{name}-{seen[name]}"
        if listing.source.name or seen[name] > 1 or (len(listings) > 1 and not listing.lone):
            listing.prefix = f"{listing.name}/"
        elif listing.lone:
            listing.prefix = name.removesuffix(mine[-1])
