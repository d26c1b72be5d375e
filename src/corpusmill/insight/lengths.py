"""How long the published rows are."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, walk_fields
from corpusmill.core.schema.text import lengths
from corpusmill.core.schema.types import STRING
from corpusmill.insight.lookup import text_column
from corpusmill.manifest import Shard
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole

READ_BYTES = 2_500_000_000
"""Of a larger split, evenly spaced shards are read, up to about this much once decoded."""
THREADS = 4


@dataclass(frozen=True)
class Lengths:
    """The distribution of the lengths of a split's rows."""

    rows: int
    """How many were measured."""
    percentiles: dict[int, int]
    bins: list[tuple[int, int]]
    """The least length of each bin, and its rows. Each is twice as wide as the one before."""


def lengths_of(corpus: Corpus, split: str) -> Lengths:
    """Measure a split's rows in characters: a document's text, or all of a record's strings."""
    shards = corpus.manifest.splits[split].shards

    def measure(shard: Shard) -> Indices:
        text = text_column(corpus, shard.source)
        columns = [text] if text else list(corpus.manifest.columns)
        return _characters(read_whole(corpus.store, shard, columns))

    step = sum(shard.arrow_bytes for shard in shards) // READ_BYTES + 1
    with ThreadPoolExecutor(THREADS) as pool:
        sizes = np.concatenate(list(pool.map(measure, shards[::step])))
    counts = np.bincount(np.frexp(sizes)[1]).tolist()
    first = next(bits for bits, count in enumerate(counts) if count)
    marks = (5, 50, 95, 100)
    values = np.percentile(sizes, marks, method="nearest").tolist()
    bins = [((1 << bits) >> 1, counts[bits]) for bits in range(first, len(counts))]
    return Lengths(len(sizes), dict(zip(marks, values, strict=True)), bins)


def _characters(table: pa.Table) -> Indices:
    sizes = np.zeros(len(table), np.int64)
    for _, _, array, row_of in walk_fields(table):
        if array.type == STRING:
            np.add.at(sizes, row_of(np.arange(len(array))), lengths(array))
    return sizes
