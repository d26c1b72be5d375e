"""Remove the lines that many documents share.

Parts list their lines, partitions count the documents of each, and parts then drop those that
too many have. Copies of one document count once, so a page is not emptied for being copied.
Code is neither counted nor removed: every program has its `else:`.
"""

from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr, field_validator
from xxhash import xxh3_128_hexdigest

from corpusmill.core.arrays import Hashes, Mask, as_array, bytes_and_offsets, isin_sorted
from corpusmill.core.schema.text import string_column
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.code import code_lines, named_as_source
from corpusmill.curate.step import Batch, CorpusStep, StepResult
from corpusmill.curate.text import Lines, hash_texts, matching
from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.plan import DedupPlan
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import HASH, Product

DEFAULT_DOCUMENTS = 100

_WORDED = r"[\p{L}\p{N}]"
"""Other lines, such as a closing brace or an empty one, are layout."""
_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_HALF = np.uint64(32)
"""The bits in half of a hash."""


class Boilerplate(CorpusStep):
    """`[edit] boilerplate`: removes the lines that at least so many different documents have."""

    gathered = Product("lines", {"line": HASH, "document": pa.uint32()})
    reduced = Product("common-lines", {"line": HASH})

    boilerplate: Annotated[int, Field(ge=2)] | None = None
    column: str = "text"
    _common: Hashes = PrivateAttr(default_factory=lambda: np.empty(0, np.uint64))

    @field_validator("boilerplate", mode="before")
    @classmethod
    def _documents(cls, count: object) -> object:
        return DEFAULT_DOCUMENTS if count is True else count or None

    def column_in(self, plan: DedupPlan) -> str:
        """The column that loses its boilerplate, in a source with this plan."""
        return self.column if self.column != "text" else plan.content or "text"

    def gather(self, batch: Batch) -> pa.Table:
        """List the lines of a part's documents."""
        lines = list_lines(batch.rows, self.column_in(batch.plan), batch.files)
        return _at_most(lines, self.boilerplate or 1)

    def reduce(self, partition: Partition, keys: list[str], store: PartStore) -> pa.Table:
        """Find the lines that enough documents have, in order."""
        sql = f"""
            SELECT line FROM keys WHERE line IN (
                SELECT line FROM keys GROUP BY line HAVING count(*) >= {self.boilerplate}
            )
            GROUP BY line HAVING count(DISTINCT document) >= {self.boilerplate} ORDER BY line
        """
        return query(sql, partition, self.gathered, keys, store)

    def for_part(self, gathered: pa.Table, reduced: pa.Table) -> Self:
        """This step with the common lines that a part has."""
        common = reduced["line"].to_numpy()
        step = self.model_copy()
        step._common = common[isin_sorted(common, gathered["line"].to_numpy())]
        return step

    def cache_key(self) -> list[object]:
        """Its settings, and the lines that it removes."""
        return [*super().cache_key(), xxh3_128_hexdigest(self._common.tobytes())]

    def apply(self, batch: Batch) -> StepResult:
        """Remove the common lines."""
        return remove_lines(batch.rows, self.column_in(batch.plan), self._common, batch.files)


def list_lines(table: pa.Table, column: str, file_names: pa.Array | None = None) -> pa.Table:
    """The distinct pairs of the hashes `line` and `document`, in order. Code is left out.

    `file_names` has a string for each row: the name of the file that it is the whole of, or null.
    """
    name = string_column(column, table)
    texts = as_array(table[name]) if name else pa.array([], STRING)
    if name:
        texts = _without(texts, named_as_source(table, file_names))
    lines = Lines.of(texts)
    trimmed = lines.trimmed()
    prose = trimmed.where(~code_lines(lines, trimmed))
    worded = _worded(prose.values)
    hashes = hash_texts(prose.values)[worded]
    rows = prose.rows[worded]
    # A document is known by its lines, so that copies which differ in white space are one.
    documents = np.zeros(len(texts), np.uint64)
    np.add.at(documents, rows, hashes)
    # One sort of packed pairs is several times faster than a sort by two keys.
    distinct, ranks = np.unique(hashes, return_inverse=True)
    pairs = np.sort(ranks.astype(np.uint64) << _HALF | documents[rows] >> _HALF)
    is_new = np.ones(len(pairs), np.bool_)
    is_new[1:] = pairs[1:] != pairs[:-1]
    pairs = pairs[is_new]
    return pa.table({"line": distinct[pairs >> _HALF], "document": pairs.astype(np.uint32)})


def _worded(lines: pa.Array) -> Mask:
    """Which lines have a letter or a digit. Most start with one, and need no search."""
    data, offsets = bytes_and_offsets(lines)
    filled = np.diff(offsets) > 0
    worded = np.zeros(len(lines), np.bool_)
    worded[filled] = _ALPHANUMERIC[data[offsets[:-1][filled]]]
    others = filled & ~worded
    worded[others] = matching(lines.filter(others), _WORDED)
    return worded


def _without(texts: pa.Array, rows: Mask) -> pa.Array:
    """The texts, with nulls for some rows."""
    return pc.if_else(rows, None, texts) if rows.any() else texts


def _at_most(lines: pa.Table, documents: int) -> pa.Table:
    """No more documents of a line than prove it common, so that none swamps its partition."""
    hashes = lines["line"].to_numpy()
    is_needed = np.ones(len(lines), np.bool_)
    is_needed[documents:] = hashes[documents:] != hashes[:-documents]
    return lines.filter(is_needed)


def remove_lines(
    table: pa.Table, column: str, common: Hashes, file_names: pa.Array | None = None
) -> StepResult:
    """Remove the common lines, unless they are code, and drop a document that has no others.

    `file_names` is as for `list_lines`.
    """
    name = string_column(column, table)
    if not name or not len(common):
        return StepResult()
    texts = as_array(table[name])
    lines = Lines.of(_without(texts, named_as_source(table, file_names)))
    trimmed = lines.trimmed()
    goes = pc.is_in(pa.array(hash_texts(trimmed.values)), pa.array(common)).to_numpy(False)
    # Only the rows that stand to lose a line are searched for code.
    is_at_risk = (lines.total(goes) > 0)[lines.rows]
    lines = lines.where(is_at_risk)
    goes = goes[is_at_risk] & ~code_lines(lines, trimmed.where(is_at_risk))
    is_changed = lines.total(goes) > 0
    rest = lines.where(~goes).joined()
    is_emptied = is_changed & ~matching(rest, _WORDED)
    return StepResult(
        drop={"boilerplate": is_emptied},
        columns={name: pc.if_else(is_changed & ~is_emptied, rest, texts)},
        counts={"boilerplate": int(goes.sum())},
    )
