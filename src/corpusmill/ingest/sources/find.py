"""List the files of each source, in the order that decides which duplicate is kept."""

from collections import Counter
from pathlib import Path

from corpusmill.errors import DataError, UsageError
from corpusmill.ingest.datasets import DATASETS
from corpusmill.ingest.layouts import FORMAT_OF_SUFFIX
from corpusmill.ingest.sources.corpora import ADVICE, SKIP_REASON
from corpusmill.ingest.sources.crawls import list_crawl
from corpusmill.ingest.sources.filelists import follow_file_lists
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.local import list_local
from corpusmill.ingest.sources.remote import remote_for
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import (
    is_crawl_list,
    is_url,
    is_web,
    join_url,
    last_name,
    redacted,
)

SKIPS_SHOWN = 10


def find_files(sources: list[Source], corpus: str) -> list[Listing]:
    """List and name each source. `corpus` is where this build publishes, and is never read."""
    listings = [_list_source(source, corpus) for source in sources]
    _name_sources(listings)
    for listing in listings:
        if not listing.files:
            raise nothing_to_read(listing.source, listing.skipped)
        _add_checksums(listing)
    return listings


def nothing_to_read(source: Source, skipped: dict[str, str]) -> DataError:
    """The error for a source all of whose files were skipped."""
    suffixes = " ".join(FORMAT_OF_SUFFIX)
    some = ", ".join(f"{name} ({why})" for name, why in list(skipped.items())[:SKIPS_SHOWN])
    return DataError(
        f"{redacted(source.path or source.dataset or '')} has no file to read"
        + (f" among the `members` {', '.join(source.members)}" if source.members else "")
        + (f". Skipped: {some}" if some else "")
        + f". Known suffixes: {suffixes}. For another, set `format` in a recipe's [[source]]."
        + (f" {ADVICE}" if SKIP_REASON in skipped.values() else "")
    )


def _list_source(source: Source, corpus: str) -> Listing:
    if not source.corpus:
        return (_list_dataset if source.dataset else _list_path)(source, corpus)
    if not (parent := source.parent):
        raise UsageError("A benchmark that is a corpus goes into `corpora` under [decontaminate].")
    listing = Listing(source, parent.location)
    for name, shard in parent.shards.items():
        if source.split in (None, name.partition("/")[0]):
            checksums = (("sha256", shard.sha256),)
            location = f"{parent.location}/{shard.path}"
            listing.files[name] = FileInfo(location, shard.bytes, shard.sha256, checksums)
    if not listing.files:
        raise UsageError(f"{parent.name} has no split {source.split}.")
    return listing


def _list(source: Source, location: str, corpus: str) -> Listing:
    if is_url(location):
        return remote_for(location).list_files(source, location, corpus)
    return list_local(source, location, Path(corpus).resolve())


def _list_path(source: Source, corpus: str) -> Listing:
    location = source.path or ""
    if is_crawl_list(location):
        return list_crawl(source, lambda address: _list(source, address, corpus))
    if source.mirror and is_web(location):
        location = join_url(source.mirror, redacted(location).rpartition("/")[2])
    listing = _list(source, location, corpus)
    if source.format == "knover":
        follow_file_lists(listing, Path(corpus).resolve())
    return listing


def _list_dataset(source: Source, corpus: str) -> Listing:
    dataset = DATASETS[source.dataset or ""]
    listing = Listing(source, source.dataset or "")
    for name, file in dataset.files.items():
        if source.split is None or source.split in file.splits:
            location = join_url(source.mirror or dataset.home, name)
            for info in _list(source, location, corpus).files.values():
                # The recipe's own checksums, or its `md5 = false`, replace the published one.
                replaced = source.md5 is False or source.checksums(name)
                checksums = () if replaced else (("md5", file.md5),)
                listing.files[name] = info._replace(checksums=checksums)
            if name not in listing.files:
                raise DataError(f"{redacted(location)} does not exist. Check the `mirror`.")
    return listing


def _add_checksums(listing: Listing) -> None:
    source = listing.source
    for key, given in (("sha256", source.sha256), ("md5", source.md5)):
        if isinstance(given, str) and len(listing.files) > 1:
            raise UsageError(
                f"Source {listing.name} has {len(listing.files):,} files, but one `{key}`. Give "
                f'one for each, as in {key} = {{ "{next(iter(listing.files))}" = "…" }}.'
            )
        if isinstance(given, dict) and (unknown := given.keys() - listing.files.keys()):
            raise UsageError(f"`{key}` names {min(unknown)}, which source {listing.name} lacks.")
    for name, info in listing.files.items() if source.sha256 or source.md5 else ():
        listing.files[name] = info._replace(checksums=info.checksums + source.checksums(name))


def _path_parts(root: str) -> list[str]:
    folders = redacted(root).rstrip("/").split("/")[:-1]
    return [*filter(None, folders), last_name(root) or "root"]


def _name_sources(listings: list[Listing]) -> None:
    """Name each source by the end of its path: as little of it as sets it apart."""
    paths = [_path_parts(listing.root) for listing in listings]
    seen: Counter[str] = Counter()
    for listing, path in zip(listings, paths, strict=True):
        depth = 1
        while any(other != path and other[-depth:] == path[-depth:] for other in paths):
            depth += 1
        name = listing.source.name or "/".join(path[-depth:])
        seen[name] += 1
        if seen[name] > 1 and listing.source.name:
            raise UsageError(f"Two sources are named {name!r}. Give each a `name` of its own.")
        listing.name = name if seen[name] == 1 else f"{name}-{seen[name]}"
        if listing.source.name or seen[name] > 1 or (len(listings) > 1 and not listing.is_one_file):
            listing.prefix = f"{listing.name}/"
        elif listing.is_one_file:
            listing.prefix = name.removesuffix(path[-1])
