"""Keep published corpora out of sources.

Read as plain data, a corpus's files would put its manifests, its rejects, its dev rows and the
taken-down rows of its older versions into train. So a corpus below a source's folder is skipped,
and a source that leads into a corpus is refused.

A corpus is known by the names of its files, which no other folder has by chance. That takes only
listings, so one rule serves disks, buckets, the Hub and archives. Paths here use `/`, and those of
folders end with it or are empty.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.errors import UsageError
from corpusmill.ingest.formats.spans import Span
from corpusmill.ingest.sources.urls import redacted
from corpusmill.manifest import PROVENANCE
from corpusmill.store.locations import OWN_FOLDER_NAME

NamesIn = Callable[[str], Iterable[str]]
"""Gives the names of the files and folders in a folder, and none if that cannot be listed."""

SKIP_REASON = "a corpus, not a source"
ADVICE = (
    'To build on its rows, name it as corpus = "STORE/NAME" in a [[source]], or write them out '
    "with `corpusmill export`. To remove its rows from a build, name it in `[dedup] against`, or "
    "in `[decontaminate] corpora` if it is a benchmark. Each takes a corpus in a folder or on S3."
)

_DATA_NAME = re.compile(r"[0-9a-f]{64}\.(?:parquet|json)")
_MANIFEST_NAME = re.compile(r"\d{6,}\.json")
_LEASE_NAME = re.compile(r"[a-z]+-(?:\w+-\d+-)?[0-9a-f]{32}")
_KEPT_NAME = re.compile(r"[0-9a-f]{40}")
_BEFORE_OWN_FILE = re.compile(
    rf"/(?=work/|(?:data/{_DATA_NAME.pattern}|manifests/{_MANIFEST_NAME.pattern}"
    r"|cards/\d{6,}\.md|tags/[^/]+\.json)$)"
)
_VERSIONED = re.compile(r"(?P<corpus>.+)@[^/@]+/*")
_MANIFEST_START = b'{"format_version":'
_LOCATION_COLUMNS = ({*PROVENANCE}, {"file", "line"})
"""Shards have the first pair. Rejects, removals and excerpts have the second."""


class CorpusFinder:
    """Recognises the corpora of one file system."""

    def __init__(self, names_in: NamesIn, origin: str = "") -> None:
        """`origin` goes before a path in messages, such as `s3://bucket/`."""
        self._names_in = names_in
        self.origin = origin
        self._verdicts: dict[str, bool] = {}

    def is_corpus(self, folder: str) -> bool:
        """Whether a folder is a corpus, be it one whose first build has not finished."""
        if folder not in self._verdicts:
            self._verdicts[folder] = self._has_layout(folder)
        return self._verdicts[folder]

    def _has_layout(self, folder: str) -> bool:
        def holds(subfolder: str, name: re.Pattern[str]) -> bool:
            return any(map(name.fullmatch, self._names_in(folder + subfolder)))

        work = set(self._names_in(f"{folder}work/"))
        has_leases = "leases" in work
        if has_leases and holds("work/leases/", _LEASE_NAME):
            return True
        if any(map(OWN_FOLDER_NAME.fullmatch, work)):
            return True
        if "kept" in work and holds("work/kept/inputs/", _KEPT_NAME):
            return True
        return (has_leases or holds("manifests/", _MANIFEST_NAME)) and holds("data/", _DATA_NAME)

    def refuse_own_files(self, paths: Iterable[str], source: str) -> None:
        """Raise UsageError if one of these files, which `source` leads to, belongs to a corpus."""
        for path in paths:
            for folder in filter(self.is_corpus, _possible_owners(path)):
                raise self._refusal(source, folder)

    def refuse_version(self, path: str, source: str) -> None:
        """Raise UsageError if a path at which nothing exists is STORE/NAME@VERSION."""
        match = _VERSIONED.fullmatch(path)
        if match and self.is_corpus(folder := f"{match['corpus']}/"):
            raise self._refusal(source, folder)

    def _refusal(self, source: str, folder: str) -> UsageError:
        corpus = (self.origin + folder).rstrip("/")
        return UsageError(
            f"{redacted(source)} leads to the files of the corpus {corpus}. They are no source: "
            f"they mix its splits, its versions and its records. {ADVICE}"
        )


def _possible_owners(path: str) -> Iterator[str]:
    """The folders that, if they are corpora, would have this file as one of their own."""
    return (path[: slash.start()] for slash in _BEFORE_OWN_FILE.finditer(f"/{path}"))


def corpora_among(paths: Collection[str]) -> tuple[str, ...]:
    """The corpora in a complete listing, such as an archive's. "" is its top folder."""
    candidates = {folder for path in paths for folder in _possible_owners(path)}
    if not candidates:
        return ()
    names: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        folder = ""
        for name in path.split("/"):
            names[folder].add(name)
            folder += f"{name}/"
    return tuple(sorted(filter(CorpusFinder(names.__getitem__).is_corpus, candidates)))


def refuse_stray_file(name: str, span: Span) -> None:
    """Raise UsageError for a corpus's file that was found where no listing shows its corpus.

    It may lie behind a web address, or have been copied out. Its name and its content both tell.
    """
    file_name = name.rpartition("/")[2]
    is_stray = False
    if _MANIFEST_NAME.fullmatch(file_name):
        is_stray = span.within(0, len(_MANIFEST_START)).read() == _MANIFEST_START
    elif _DATA_NAME.fullmatch(file_name):
        with suppress(pa.ArrowException, OSError), span.open() as file:
            columns = set(pq.read_schema(file).names)
            is_stray = any(pair <= columns for pair in _LOCATION_COLUMNS)
    if is_stray:
        raise UsageError(f"{name} is a file of a published corpus, and no source. {ADVICE}")
