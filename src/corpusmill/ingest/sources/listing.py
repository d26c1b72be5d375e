"""What is known of a source's files before any is read."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from corpusmill.ingest.formats.base import PART_BYTES
from corpusmill.ingest.layouts import format_of
from corpusmill.ingest.sources.archives import archive_kind
from corpusmill.ingest.sources.compression import strip_codec
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import is_url, without_user

_HIDDEN = re.compile(r"(^|/)(\.(?!\.?/)|__MACOSX(/|$))")
_ABOUT = re.compile(
    r"(^|/)((readme|licen[cs]e|notice|copying)([._-][^/]*)?\.txt"
    r"|(requirements|labels?|vocab)\.txt"
    r"|dataset_(infos?|dict)\.json)$",
    re.IGNORECASE,
)


class FileInfo(NamedTuple):
    """A file as a listing shows it, before it is downloaded or read."""

    location: str
    """A path or a URL. Show it through `public`."""
    size: int | None
    stamp: str | None
    """What changes whenever the content does, such as an ETag. None if nothing does."""
    checksums: tuple[tuple[str, str], ...] = ()
    """Algorithms, and the digests that they must give."""
    hub_path: str | None = None
    """For a file of the Hugging Face Hub: what it is in any commit."""
    is_crawl: bool = False
    """Whether a crawl's list names it, so that its server is waited for with great patience."""
    is_cached: bool = True
    """Whether its download stays in the cache once the build has read it."""

    @property
    def version(self) -> str | None:
        """A string that is equal only for the same file with the same content. None if unknown."""
        if self.checksums and is_url(self.location):
            return repr(self.checksums)
        place = self.hub_path or without_user(self.location)
        known = repr((place, self.stamp, self.checksums)).encode()
        return self.stamp and hashlib.blake2b(known, digest_size=16).hexdigest()


@dataclass
class Listing:
    """One source's files."""

    source: Source
    root: str
    """The folder or the lone file that the source names."""
    is_one_file: bool = False
    files: dict[str, FileInfo] = field(default_factory=dict)
    """By their paths below the root."""
    skipped: dict[str, str] = field(default_factory=dict)
    name: str = ""
    prefix: str = ""
    """What tells its files from those of other sources in `_file`."""
    usual_size: int = PART_BYTES
    """What to assume of a file whose size is not known."""

    def add(self, name: str, info: FileInfo) -> None:
        """Add a file, or note why it is skipped."""
        if reason := reason_to_skip(name, self.source, self.is_one_file):
            self.skipped[name] = reason
        else:
            self.files[name] = info

    def batch(self, names: Iterable[str]) -> "FileBatch":
        """These files as a batch. A dataset's make sense only together, so it has them all."""
        files = self.files if self.source.dataset else {name: self.files[name] for name in names}
        return FileBatch(self.source, self.name, self.prefix, files)


@dataclass(frozen=True)
class FileBatch:
    """Some of one source's files, with all that it takes to unpack them on any machine."""

    source: Source
    name: str
    prefix: str
    files: dict[str, FileInfo]


def in_folder_order(name: str) -> list[str]:
    """A key that sorts paths as a walk through their folders meets them."""
    return name.split("/")


def is_hidden(name: str) -> bool:
    """Whether a path has a part that starts with a dot, or is macOS's `__MACOSX`."""
    return bool(_HIDDEN.search(name))


def reason_to_skip(name: str, source: Source, asked_for: bool = False) -> str | None:
    """Why a file is not read, or None. One that was `asked_for` by name only has to be readable."""
    if not asked_for and is_hidden(name):
        return "hidden"
    if not asked_for and _ABOUT.search(name):
        return "it describes the data"
    plain = strip_codec(name)[0]
    if source.format or source.dataset or format_of(plain) or archive_kind(plain):
        return None
    return "no known suffix"
