"""The `[takedown]` table, and the hashes by which listed rows are known."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PrivateAttr, field_validator, model_serializer

from corpusmill.curate.text import hash_texts
from corpusmill.dedup.tokens import Hashes
from corpusmill.errors import UsageError
from corpusmill.schema.census import Indices, present, walk
from corpusmill.schema.types import STRING
from corpusmill.settings import Settings

_URL = r"(?is)^\s*(?:https?://)?(?:www\.)?(?P<host>[^/?#\s]*)(?P<rest>[^#]*?)/*\s*(?:#.*)?$"
_CELLS = [re.compile(cell) for cell in (r'[^\s",;{}]+', r'[^"\t\r\n]+', r"[^,\r\n]+")]
"""Words, the cells of JSON and TSV, and those of CSV."""


class Takedown(Settings):
    urls: list[str] = []  # noqa: RUF012
    ids: list[str] = []  # noqa: RUF012
    file: str | None = None
    """A URL or an id on each line."""
    _lines: list[str] = PrivateAttr(default_factory=list)

    @field_validator("urls", "ids", mode="before")
    @classmethod
    def _as_text(cls, given: object) -> object:
        entries = given if isinstance(given, list) else [given]
        return [str(each) if type(each) is int else each for each in entries]

    @model_serializer
    def _without_the_list(self) -> dict[str, object]:
        """What was taken down may be private, so the manifest does not repeat it."""
        entries = sorted(set(self.entries))
        return {
            "entries": len(entries),
            "sha256": hashlib.sha256(repr(entries).encode()).hexdigest(),
        }

    def load(self, path: Path) -> None:
        try:
            text = re.sub(r"(?m)(^|\s)#.*", "", path.read_text("utf-8-sig"))
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8. Save it so.") from error
        self._lines = [line.strip(' \t",') for line in text.splitlines()]

    @property
    def entries(self) -> list[str]:
        return [each.strip() for each in (*self.urls, *self.ids, *self._lines) if each.strip()]


def either_way(entries: list[str]) -> Hashes:
    """For each entry, its hash as an id and as a URL."""
    texts = pa.array(entries, STRING)
    return np.stack([hash_texts(texts), _hash_urls(texts)], axis=1)


def _hash_urls(urls: pa.Array) -> Hashes:
    """The scheme, www., the host's letter case, a last slash and a fragment do not count."""
    host, rest = pc.extract_regex(urls, _URL).flatten()
    plain = pc.binary_join_element_wise(pc.utf8_lower(host), rest, pa.scalar("", STRING))
    return ~hash_texts(plain.fill_null(""))


def is_name(path: tuple[str | None, ...], kind: pa.DataType) -> bool:
    name = "" if None in path else str(path[-1]).lower()
    if name == "id" and len(path) == 1:
        return bool(kind == STRING or pa.types.is_integer(kind))
    return name == "url" and kind == STRING


def names_in(table: pa.Table) -> tuple[Indices, Hashes]:
    """Rows, and the hashes of their `id` and of each `url`, also one in a struct."""
    rows, hashes = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    for path, _, array, _ in walk(table):
        if is_name(path, array.type):
            texts = pc.utf8_trim_whitespace(array.drop_null().cast(STRING))
            rows.append(np.flatnonzero(present(array)))
            hashes.append(
                _hash_urls(texts) if str(path[-1]).lower() == "url" else hash_texts(texts)
            )
    return np.concatenate(rows), np.concatenate(hashes)


def names_in_raw(raws: Iterable[bytes]) -> tuple[Indices, Hashes]:
    """As `names_in`, for rows that would not parse: any of their words may be the name."""
    texts = (raw.replace(b"\\/", b"/").decode(errors="replace") for raw in raws)
    cells = [[cell.strip() for kind in _CELLS for cell in kind.findall(text)] for text in texts]
    rows = np.repeat(np.arange(len(cells)), [2 * len(each) for each in cells]).astype(np.int64)
    return rows, either_way([cell for each in cells for cell in each]).ravel()
