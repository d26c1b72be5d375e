"""Remove the lines that many documents share.

Parts list their lines, partitions count the documents of each, and parts then drop those that
too many have. Copies of one document count once, so a page is not emptied for being copied.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.curate.sift import Sifted
from corpusmill.curate.text import Lines, hash_texts, matching
from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.tokens import Hashes
from corpusmill.schema.census import whole
from corpusmill.schema.text import string_column
from corpusmill.schema.types import STRING
from corpusmill.work import Work

_WORDED = r"[\p{L}\p{N}]"
"""Other lines, such as a closing brace or an empty one, are layout."""


def list_lines(table: pa.Table, column: str) -> pa.Table:
    """Each pair of the hashes `line` and `document`, in order."""
    name = string_column(column, table)
    texts = whole(table[name]) if name else pa.array([], STRING)
    lines = Lines.of(texts).trimmed()
    lines = lines.where(matching(lines.values, _WORDED))
    hashes = hash_texts(lines.values)
    # By its lines, so that copies which differ in white space are one document.
    documents = np.zeros(len(texts), np.uint64)
    np.add.at(documents, lines.rows, hashes)
    documents = (documents >> np.uint64(32)).astype(np.uint32)
    order = np.lexsort((documents := documents[lines.rows], hashes))
    hashes, documents = hashes[order], documents[order]
    new = np.ones(len(order), np.bool_)
    new[1:] = (hashes[1:] != hashes[:-1]) | (documents[1:] != documents[:-1])
    return pa.table({"line": hashes[new], "document": documents[new]})


def enough_of(lines: pa.Table, least: int) -> pa.Table:
    """No more documents of a line than prove it common, so that none swamps its partition."""
    hashes, needed = lines["line"].to_numpy(), np.ones(len(lines), np.bool_)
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


def remove_lines(sifted: Sifted, column: str, common: Hashes) -> None:
    """A document that has nothing else is dropped."""
    if not len(common) or not (name := string_column(column, sifted.table)):
        return
    texts = whole(sifted.table[name])
    lines = Lines.of(texts)
    hashes = hash_texts(lines.trimmed().values)
    gone = common[np.minimum(np.searchsorted(common, hashes), len(common) - 1)] == hashes
    touched, rest = lines.total(gone) > 0, lines.where(~gone).joined()
    emptied = touched & ~matching(rest, _WORDED)
    sifted.drop(np.flatnonzero(emptied), "boilerplate")
    sifted.replace(name, pc.if_else(touched & ~emptied, rest, texts))
    sifted.edits["boilerplate"] += int(gone.sum())
