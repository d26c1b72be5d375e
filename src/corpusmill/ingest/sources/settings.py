"""The `[[source]]` table."""

import codecs
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import (
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from corpusmill.core.chat import Shape
from corpusmill.core.settings import Names
from corpusmill.core.splits import SPLITS, Split, split_named
from corpusmill.ingest.datasets import DATASETS
from corpusmill.ingest.formats.base import ReadOptions
from corpusmill.ingest.html.extractor import Extractor
from corpusmill.ingest.layouts import FORMATS
from corpusmill.ingest.sources.names import matches_anywhere
from corpusmill.ingest.sources.urls import is_crawl_list, redacted
from corpusmill.manifest import Manifest
from corpusmill.work.user_code import UserCode

OnBadFile = Literal["fail", "skip"]

_DIGITS = {"sha256": 64, "md5": 32}
_FORMAT_SYNONYMS = {"json": "jsonl", "ndjson": "jsonl", "txt": "text", "htm": "html"}


def _among(name: str, known: Collection[str], what: str) -> str:
    if name.lower() in known:
        return name.lower()
    raise ValueError(f"{name!r} is not a {what}. Use one of: {', '.join(known)}")


class Parent:
    """A version of a corpus that is a source."""

    def __init__(self, location: str, manifest: Manifest) -> None:
        self.location = location
        self.name = f"{location}@{manifest.version}"
        self.columns = manifest.columns
        self.takedown = manifest.takedown
        self.shards = {
            f"{split}/{shard.sha256[:16]}": shard
            for split, entry in manifest.splits.items()
            for shard in entry.shards
        }
        """By the names that they have as inputs."""
        compared = {name for each in manifest.sources for name in manifest.dedup_of(each.name).on}
        self.uncompared = tuple(name for name in self.columns if name not in compared)
        """Such as those that a `[[column]]` has added."""
        self.bookkeeping = self.uncompared if manifest.dedup.documents else ()
        """Its columns that do not turn documents into records."""


class Source(ReadOptions):
    """One `[[source]]` of a recipe: where its files are, and how they are read and reshaped."""

    path: str | None = None
    dataset: str | None = None
    corpus: str | None = None
    mirror: str | None = None
    name: str | None = None
    sha256: str | dict[str, str] | None = None
    md5: str | dict[str, str] | Literal[False] | None = None
    exclude: Names | None = None
    format: str | None = None
    first: PositiveInt | None = None
    sample: PositiveInt | None = None
    """How many of the files in a crawl's list are read."""
    html: str | None = None
    extractor: str | None = Field(None, pattern=r"^.+\.py:\w+$")
    rename: dict[str, str] | None = None
    convert: Shape | None = None
    columns: Names | None = None
    set: dict[str, str | bool | int | float] | None = None
    on_bad_file: OnBadFile | None = None

    _extractor: Extractor = PrivateAttr(Extractor())

    _parent: Parent | None = PrivateAttr(None)

    def set_parent(self, parent: Parent) -> None:
        """Note the version that its `corpus` names."""
        self._parent = parent

    @property
    def parent(self) -> Parent | None:
        """The version that its `corpus` names."""
        return self._parent

    def load_extractor(self, path: Path) -> None:
        """Read and run the file of its `extractor`, which lies at this path."""
        function = (self.extractor or "").rpartition(":")[2]
        self._extractor = Extractor(UserCode.load(path, self.extractor or ""), function)

    @property
    def page_extractor(self) -> Extractor:
        """What gives its pages their text."""
        return self._extractor

    def cache_key(self) -> str:
        """All the settings that decide what becomes of a file, wherever it was found."""
        own = self.model_dump_json(
            exclude={"path", "corpus", "mirror", "sha256", "md5", "first", "sample"}
        )
        code = self._extractor.code
        return f"{own} {code.path} {code.sha256}" if code else own

    def excludes(self, path: str) -> bool:
        """Whether `exclude` covers a file, a folder or an archive's member."""
        return matches_anywhere(path, self.exclude or [])

    def checksums(self, file: str) -> tuple[tuple[str, str], ...]:
        """The algorithms and digests that the recipe gives for a file."""
        given = {"sha256": self.sha256, "md5": self.md5}
        digests = {key: v.get(file) if isinstance(v, dict) else v for key, v in given.items()}
        return tuple((key, digest.lower()) for key, digest in digests.items() if digest)

    @field_serializer("path", "corpus", "mirror", when_used="json-unless-none")
    def _without_credentials(self, location: str) -> str:
        return redacted(location)

    @field_validator("split", mode="before")
    @classmethod
    def _known_split(cls, name: object) -> Split:
        if split := split_named(str(name)):
            return split
        raise ValueError(f"{name!r} is not a split. Use one of: {', '.join(SPLITS)}")

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        return _among(_FORMAT_SYNONYMS.get(name.lower(), name), FORMATS, "format")

    @field_validator("dataset")
    @classmethod
    def _known_dataset(cls, name: str) -> str:
        return _among(name, DATASETS, "dataset")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f'{name!r} is not an encoding. Try "gb18030" or "utf-16"') from None
        return codecs.lookup(name).name

    @field_validator("sha256", "md5")
    @classmethod
    def _hexadecimal(cls, given: object, info: ValidationInfo) -> object:
        digits = _DIGITS[info.field_name or ""]
        for digest in given.values() if isinstance(given, dict) else [given]:
            if digest is not False and not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", str(digest)):
                raise ValueError(f"it should be {digits} hexadecimal digits")
        return given

    @model_validator(mode="after")
    def _one_origin(self) -> "Source":
        if sum(map(bool, (self.path, self.dataset, self.corpus))) != 1:
            raise ValueError("give it either a `path` or a `dataset`, or else a `corpus`")
        if self.corpus and (
            self.format or self.members or self.encoding or self.exclude or self.mirror
        ):
            raise ValueError(
                "a `corpus` has no files to choose among or to decode. Use a [[filter]]"
            )
        if (self.first or self.sample) and not is_crawl_list(self.path or ""):
            raise ValueError("`first` and `sample` are for a crawl's list, such as warc.paths.gz")
        known = DATASETS[self.dataset].languages if self.dataset else ()
        if not known and (self.languages or self.aligned is not None):
            raise ValueError('`languages` and `aligned` are for datasets such as "xnli"')
        for language in self.languages or []:
            _among(language, [*known, "all"], "language of this dataset")
        if self.dataset and (self.format or self.members or self.encoding):
            raise ValueError("a `dataset` has its own `format`, `members` and `encoding`")
        return self
