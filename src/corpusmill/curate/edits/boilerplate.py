"""Remove the lines that many documents share.

Parts list their lines, partitions count the documents of each, and parts then drop those that
too many have. Copies of one document count once, so a page is not emptied for being copied.
Code is neither counted nor removed: every program has its `else:`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Hashes, Mask, as_array, bytes_and_offsets
from corpusmill.core.schema.text import string_column
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.code import code_lines, named_as_source
from corpusmill.curate.sift import Sifted
from corpusmill.curate.text import Lines, hash_texts, matching
from corpusmill.dedup.partition import Partition, query
from corpusmill.work.part_store import Work

_WORDED = r"[\p{L}\p{N}]"
"""Other lines, such as a closing brace or an empty one, are layout."""
_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_HALF = np.uint64(32)
"""The bits in half of a hash."""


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


def enough_of(lines: pa.Table, least: int) -> pa.Table:
    """No more documents of a line than prove it common, so that none swamps its partition."""
    hashes = lines["line"].to_numpy()
    needed = np.ones(len(lines), np.bool_)
    needed[least:] = hashes[least:] != hashes[:-least]
    return lines.filter(needed)


def count_lines(partition: Partition, listed: list[str], least: int, work: Work) -> Hashes:
    """The lines, in order, that at least so many documents have."""
    sql = f"""
        SELECT line FROM keys
        WHERE line IN (SELECT line FROM keys GROUP BY line HAVING count(*) >= {least})
        GROUP BY line HAVING count(DISTINCT document) >= {least} ORDER BY line
    """
    return np.asarray(query(sql, partition, listed, work)["line"].to_numpy())


def remove_lines(
    sifted: Sifted, column: str, common: Hashes, file_names: pa.Array | None = None
) -> None:
    """Remove the common lines, unless they are code, and drop a document that has no others.

    `file_names` is as for `list_lines`.
    """
    name = string_column(column, sifted.table)
    if not name:
        return
    texts = as_array(sifted.table[name])
    lines = Lines.of(_without(texts, named_as_source(sifted.table, file_names)))
    trimmed = lines.trimmed()
    gone = pc.is_in(pa.array(hash_texts(trimmed.values)), pa.array(common)).to_numpy(False)
    # Only the rows that stand to lose a line are searched for code.
    at_risk = (lines.total(gone) > 0)[lines.rows]
    lines = lines.where(at_risk)
    gone = gone[at_risk] & ~code_lines(lines, trimmed.where(at_risk))
    touched = lines.total(gone) > 0
    rest = lines.where(~gone).joined()
    emptied = touched & ~matching(rest, _WORDED)
    sifted.drop(np.flatnonzero(emptied), "boilerplate")
    sifted.replace(name, pc.if_else(touched & ~emptied, rest, texts))
    sifted.edits["boilerplate"] += int(gone.sum())
