"""Read a fastText classifier from its `.bin` or `.ftz` (Joulin et al., 2016).

fastText's own package holds the GIL and reads a model into each process, which for DCLM's is 2.4 GB
for each core. Here the file is mapped, and all threads share it.
"""

import struct
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from threading import Condition
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import read_only
from corpusmill.curate.models.fasttext_words import Vocabulary, index_words

Matrix = NDArray[np.float32]

_MAGIC = 793712314
_SUPERVISED = 3
_CENTROIDS = 256
_LAST_WITHOUT_SUBWORDS = 11


class Loss(IntEnum):
    """How a model turns its outputs into probabilities."""

    HIERARCHICAL = 1
    NEGATIVE_SAMPLING = 2
    SOFTMAX = 3
    ONE_VERSUS_ALL = 4


class Model(NamedTuple):
    """A classifier."""

    vocabulary: Vocabulary
    inputs: Matrix
    """A row for each word, and then for each bucket of n-grams."""
    outputs: Matrix
    loss: Loss
    labels: list[str]
    label_counts: list[int]


class _Reader:
    """Takes one value after another from a file's bytes."""

    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data.data, self.position)
        self.position += struct.calcsize(f"<{layout}")
        return values

    def array(self, dtype: Any, *shape: int) -> NDArray[Any]:
        values = np.frombuffer(self.data, dtype, int(np.prod(shape)), self.position)
        self.position += values.nbytes
        return values.reshape(shape)

    def matrix(self, is_quantized: bool) -> Matrix:
        if not is_quantized:
            return self.array(np.float32, *self.take("2q"))
        has_norms, rows, _, size = self.take("?2qi")
        matrix = self._decoded(self.array(np.uint8, rows, size // rows))
        return matrix * self._decoded(self.array(np.uint8, rows, 1)) if has_norms else matrix

    def _decoded(self, codes: Bytes) -> Matrix:
        """Product quantization: each code picks a centroid for a few of the columns."""
        _, count, width, last_width = self.take("4i")
        widths = [*[width] * (count - 1), last_width]
        return np.hstack(
            [self.array(np.float32, _CENTROIDS, w)[codes[:, n]] for n, w in enumerate(widths)]
        )


@cached(LRUCache(8), key=lambda path, sha256: (path, sha256), condition=Condition())
def read_model(path: Path, sha256: str) -> Model:
    """The model in a file, whose checksum tells if it has been read. Raises ValueError."""
    try:
        reader = _Reader(np.asarray(np.memmap(path, np.uint8, "r")))
        magic, version = reader.take("2i")
    except (ValueError, struct.error):
        magic = version = 0
    if magic != _MAGIC:
        raise ValueError("is no fastText model")
    *_, word_ngrams, loss, kind, buckets, shortest, longest, _, _ = reader.take("12id")
    if kind != _SUPERVISED:
        raise ValueError("holds word vectors, and no classifier")
    try:
        entries, words, _, _, kept = reader.take("3i2q")
        starts, slots = index_words(reader.data, reader.position, entries)
        reader.position = int(starts[-1])
        longest = 0 if version <= _LAST_WITHOUT_SUBWORDS else longest
        rows = _bucket_rows(reader, buckets, kept)
        settings = word_ngrams, buckets, shortest, longest
        vocabulary = Vocabulary(reader.data, starts, slots, words, rows, *settings)
        (is_quantized,) = reader.take("?")
        inputs = reader.matrix(is_quantized)
        outputs = reader.matrix(reader.take("?")[0] and is_quantized)
        if len(inputs) != words + (buckets if kept < 0 else kept):
            raise ValueError("its sizes disagree")
    except (ValueError, IndexError, struct.error) as error:
        raise ValueError("is cut off or damaged") from error
    labels = [reader.data[a:b].tobytes() for a, b in pairwise(starts[words:].tolist())]
    names = [label.partition(b"\0")[0].decode(errors="replace") for label in labels]
    counts = [int.from_bytes(label[-9:-1], "little") for label in labels]
    return Model(vocabulary, read_only(inputs), outputs, Loss(loss), names, counts)


def _bucket_rows(reader: _Reader, buckets: int, kept: int) -> Indices:
    """For a pruned model, each bucket's row or -1. An empty array if it has all its buckets."""
    if kept < 0:
        return np.empty(0, np.int64)
    pairs = reader.array(np.int32, kept, 2)
    rows = np.full(max(buckets, 1), -1)
    rows[pairs[:, 0]] = pairs[:, 1]
    return rows
