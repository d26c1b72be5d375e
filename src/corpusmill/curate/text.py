"""Find the text in rows, and take it apart into lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Hashes, Indices, Mask, RowOf, bytes_and_offsets, walk_fields
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.dedup.layouts import BOOKKEEPING
from corpusmill.dedup.stable_hash import hash_spans
from corpusmill.dedup.tokens import mix64

_NEVER_CONTENT = frozenset({"id", "url", "meta", "metadata"})


def strings_in(table: pa.Table) -> Iterator[tuple[pa.Array, RowOf]]:
    """The strings at any depth, with their way back to rows. Bookkeeping is left out."""
    # Without a `text`, a column such as `source` or `title` may be the content.
    skipped = BOOKKEEPING if column_named("text", table.column_names) else _NEVER_CONTENT
    for path, _, array, row_of in walk_fields(table):
        if array.type == STRING and str(path[0]).lower() not in skipped:
            yield array, row_of


def hash_texts(texts: pa.Array) -> Hashes:
    """A stable 64-bit hash of each text."""
    return hash_spans(*bytes_and_offsets(texts))[:, 0].copy()


def matching(texts: pa.Array, pattern: str) -> Mask:
    """Which texts have a match for an RE2 pattern. A null has none."""
    mask: Mask = pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(False)
    return mask


@dataclass(frozen=True)
class Lines:
    """The lines or paragraphs of some texts, end to end."""

    values: pa.Array
    rows: Indices
    """The text that each comes from."""
    texts: int

    @classmethod
    def of(cls, texts: pa.Array, separator: str = "\n") -> "Lines":
        """Split texts at a separator."""
        lists = pc.split_pattern(texts, separator)
        return cls(lists.flatten(), pc.list_parent_indices(lists).to_numpy(), len(texts))

    def where(self, mask: Mask) -> "Lines":
        """The lines that a mask marks."""
        return Lines(self.values.filter(mask), self.rows[mask], self.texts)

    def trimmed(self) -> "Lines":
        """The lines without the white space at their ends."""
        return Lines(pc.utf8_trim_whitespace(self.values), self.rows, self.texts)

    def total(self, weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """For each text: the sum over its lines, or their number."""
        return np.bincount(self.rows, weights, self.texts)

    def share(self, mask: Mask) -> NDArray[Any]:
        """For each text: the share of its lines that a mask marks."""
        return ratio(self.total(mask), self.total())

    def repeated(self) -> Mask:
        """Which lines their text has had before."""
        keys = hash_texts(self.values) + mix64(self.rows.astype(np.uint64))
        mask = np.ones(len(keys), np.bool_)
        mask[np.unique(keys, return_index=True)[1]] = False
        return mask

    def joined(self) -> pa.Array:
        """The texts that these lines make."""
        offsets = np.concatenate([[0], np.cumsum(self.total())])
        lists = pa.LargeListArray.from_arrays(offsets, self.values)
        return pc.binary_join(lists, pa.scalar("\n", STRING))


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    """Divide element by element. A share of nothing is zero."""
    shares: NDArray[Any] = part / np.where(whole, whole, 1)
    return shares
