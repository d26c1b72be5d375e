"""What a named dataset knows: where its files are, and how they make rows."""

from collections.abc import Callable
from typing import NamedTuple

from corpusmill.core.splits import Split
from corpusmill.ingest.formats.base import Format, Piece, ReadOptions
from corpusmill.ingest.formats.spans import Spool

Members = dict[str, list[Piece]]
"""For each downloaded file, a piece for each whole plain file in it."""

Arranged = tuple[list[Piece], dict[str, str]]
"""The pieces to parse, and the members that were left out, each with the reason."""


class DatasetFile(NamedTuple):
    """One of a dataset's files: its published checksum, and the splits that need it."""

    md5: str
    splits: tuple[Split, ...]


class Dataset(NamedTuple):
    """A public dataset that a recipe can name: where its files are, and how they become rows."""

    home: str
    files: dict[str, DatasetFile]
    """By their names below `home`, or below a mirror."""
    members: Callable[[ReadOptions], list[str]]
    """Globs for what is needed from the archives."""
    arrange: Callable[[Members, ReadOptions, Spool], Arranged]
    format: Format
    languages: tuple[str, ...] = ()
