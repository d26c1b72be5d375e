"""The manifest: all that one version of a corpus consists of. docs/store.md has the format."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1
PROVENANCE = ("_file", "_line")
"""The columns that every shard has beside the user's own."""
TOKEN_COLUMNS = ("input_ids", "loss_mask")
PAIR_TOKEN_COLUMNS = tuple(
    f"{side}_{name}" for side in ("chosen", "rejected") for name in TOKEN_COLUMNS
)


class Entry(BaseModel):
    """Base of the models that are stored as JSON."""

    model_config = ConfigDict(defer_build=True, serialize_by_alias=True, validate_by_name=True)


class Counts(Entry):
    """What became of the rows: read = published + rejected + duplicates + leaked + filtered."""

    read: int = 0
    published: int = 0
    rejected: int = 0
    duplicates: int = 0
    leaked: int = 0
    filtered: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count + getattr(other, name) for name, count in self})


class File(Entry):
    """A stored file, named by its SHA-256. Its path is relative to `STORE/NAME`."""

    path: str = Field(pattern=r"^data/[0-9a-f]{64}\.(parquet|json)$")
    bytes: int
    sha256: str


class TokensEntry(File):
    """The tokenizer.json that made `input_ids`."""

    vocab_size: int
    eos: int
    masked: bool
    """Whether there are dialogues, so that every row has a `loss_mask` and its own end tokens."""
    pairs: bool = False
    """Whether the rows are preference pairs, with ids and a mask for each side."""
    chat_template: str | None
    tool_template: str | None = None
    special_tokens: dict[str, str] = {}
    adds_bos: bool = False
    """With these, a corpus that is built on this one tokenizes as it did."""

    @property
    def columns(self) -> list[str]:
        """The columns that tokenizing added to the shards."""
        if self.pairs:
            return list(PAIR_TOKEN_COLUMNS)
        return list(TOKEN_COLUMNS) if self.masked else ["input_ids"]


Location = tuple[str, int]
"""Where a row came from: its input file, and its line there."""
LocationRange = tuple[Location, Location]


def location_order(location: Location) -> tuple[list[str], int]:
    """The sort key of a location: by the names in its file's path, then by line."""
    file, line = location
    return file.split("/"), line


class DataFile(File):
    """A Parquet file of rows: a shard, or rejects, removals or excerpts."""

    rows: int
    covers: LocationRange | None = None
    """No row's file and line come before the first or after the second, by `location_order`."""

    def may_hold(self, location: Location) -> bool:
        """Whether a row from this location can be in the file."""
        first, last = map(location_order, self.covers or (location, location))
        return first <= location_order(location) <= last

    def may_hold_file(self, file: str) -> bool:
        """Whether it may hold rows of an input, or of that archive's members."""
        if not self.covers:
            return True
        path = file.split("/")
        first, last = (name.split("/")[: len(path)] for name, _ in self.covers)
        return first <= path <= last


class Shard(DataFile):
    """A file of published rows, all of one split and one source."""

    source: str
    row_groups: list[int]
    """The rows in each row group, so that a reader plans an epoch without opening a shard."""
    arrow_bytes: int
    """Its size once decoded, so that a reader can budget its memory."""
    footer_bytes: int
    footer_sha256: str
    """Of the file's last `footer_bytes`: the checksums of its chunks, and its footer."""
    tokens: list[int] | None = None
    """For each row group: the length of its `input_ids`, or else the bytes of its `text`."""
    index_bytes: int | None = None
    index_sha256: str | None = None
    """Of the index of its tokens, which lies just before the last `footer_bytes`."""


class SplitEntry(Entry):
    """A split's size, and its shards in file order."""

    rows: int
    tokens: int | None = None
    shards: list[Shard]


class InputEntry(Entry):
    """A file as it was fetched: before it was decompressed or unpacked."""

    file: str
    bytes: int
    sha256: str
    splits: list[str]
    takedown: bool | None = None
    """Whether it holds text that is taken down. None if the version does not say."""


class DedupEntry(Entry):
    """How rows were compared."""

    on: list[str]
    documents: bool
    near: float | None
    exact: bool
    leak_on: list[str]
    note: str | None = None
    against: dict[str, str] = {}
    """The other corpora whose rows were removed, by the prefix that `kept_file` has for them."""


class SourceEntry(Entry):
    """One of the recipe's sources: its files, and what became of their rows."""

    name: str
    corpus: str | None = None
    """The version that it read, if it is another corpus."""
    counts: Counts
    inputs: list[InputEntry]
    skipped: dict[str, str]
    """Files that were found but not read, each with the reason."""
    splits: dict[str, Counts] = {}
    filtered: dict[str, int] = {}
    """By reason."""
    edits: dict[str, int] = {}
    dedup: DedupEntry | None = None
    """How its rows were compared, if not as the manifest's own `dedup` says."""


class Manifest(Entry):
    """One version of a corpus: its files, its counts and the recipe that made it."""

    format_version: int = FORMAT_VERSION
    name: str
    version: int
    created: datetime
    counts: Counts
    columns: dict[str, str] = Field(alias="schema")
    """The user's columns in order, with their types as `[schema]` spells them."""
    splits: dict[str, SplitEntry]
    rejects: list[DataFile]
    removed: list[DataFile]
    dedup: DedupEntry
    sources: list[SourceEntry]
    recipe: dict[str, Any]
    work: str | None = None
    """Where builds keep what they reuse, if not in `work/`."""
    tokens: TokensEntry | None = None
    excerpts: list[DataFile] = []
    """Some of the text of removed rows, for `why` and `report`."""
    takedown: DataFile | None = None
    """Hashes of what was taken down, by which `gc --purge` knows it in older versions."""
    cutoffs: dict[str, float] = {}
    """For each group of `[select]`, the score of the last row that it kept."""

    @property
    def token_columns(self) -> list[str]:
        """The columns that tokenizing added to the shards."""
        return self.tokens.columns if self.tokens else []

    def dedup_of(self, source: str) -> DedupEntry:
        """How a source's rows were compared."""
        own = (each.dedup for each in self.sources if each.name == source and each.dedup)
        return next(own, self.dedup)

    def shards(self) -> list[Shard]:
        """The shards of all splits."""
        return [shard for split in self.splits.values() for shard in split.shards]

    def files(self) -> list[File]:
        """Every stored file that the version needs."""
        single: list[File | None] = [self.tokens, self.takedown]
        return [*self.shards(), *self.rejects, *self.removed, *self.excerpts, *filter(None, single)]
