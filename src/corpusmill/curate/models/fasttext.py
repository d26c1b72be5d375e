"""Classify texts with a fastText model. The probabilities are those of fastText's own `predict`."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices
from corpusmill.core.kernel import kernel, read_only
from corpusmill.curate.models.fasttext_file import Loss, Matrix, Model
from corpusmill.curate.models.fasttext_words import Vocabulary, rows_of
from corpusmill.dedup.fingerprint import text_buffers

_EPSILON = 1e-5
"""fastText adds it to every probability, before it takes the logarithm."""
_SIGMOID_STEPS = 512
_SIGMOID_RANGE = 8
_LINE_END = np.frombuffer(b" </s>", np.uint8)


def probabilities(model: Model, texts: pa.Array) -> NDArray[np.float64]:
    """For each text, the probability of each label."""
    data, offsets = text_buffers(pa.chunked_array([texts]))
    logits = _logits(model.vocabulary, model.inputs, read_only(model.outputs), data, offsets)
    outputs = logits.astype(np.float64)
    if model.loss == Loss.HIERARCHICAL:
        return _along_tree(outputs, model.label_counts)
    if model.loss == Loss.SOFTMAX:
        powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True) + _EPSILON)
    # It looks these up in a table.
    step = 2 * _SIGMOID_RANGE / _SIGMOID_STEPS
    rounded = np.floor((logits + np.float32(_SIGMOID_RANGE)) / step) * step - _SIGMOID_RANGE
    inside = _sigmoid(rounded.astype(np.float64))
    return np.where(abs(outputs) > _SIGMOID_RANGE, outputs > 0, inside) + _EPSILON


def _sigmoid(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-np.logaddexp(0, -values)))


def _along_tree(outputs: NDArray[np.float64], counts: list[int]) -> NDArray[np.float64]:
    """Each output is a fork of the labels' Huffman tree. The labels come most frequent first."""
    labels = len(counts)
    weights = [*counts, *[float("inf")] * (labels - 1)]
    children = []
    leaf, fork = labels - 1, labels
    for node in range(labels, 2 * labels - 1):
        pair = []
        for _ in range(2):
            takes_leaf = leaf >= 0 and weights[leaf] < weights[fork]
            pair.append(leaf if takes_leaf else fork)
            leaf, fork = (leaf - 1, fork) if takes_leaf else (leaf, fork + 1)
        weights[node] = weights[pair[0]] + weights[pair[1]]
        children.append(pair)
    reached = np.ones((2 * labels - 1, len(outputs)))
    for fork, (left, right) in reversed(list(enumerate(children))):
        goes_right = _sigmoid(outputs[:, fork])
        reached[left] = reached[labels + fork] * (1 - goes_right + _EPSILON)
        reached[right] = reached[labels + fork] * (goes_right + _EPSILON)
    return reached[:labels].T


@kernel
def _logits(
    vocabulary: Vocabulary, inputs: Matrix, outputs: Matrix, data: Bytes, offsets: Indices
) -> Matrix:
    """The mean of each text's rows, times the outputs. It adds up in fastText's own order."""
    most = np.diff(offsets).max() + len(_LINE_END) + 1
    line = np.empty(most, np.uint8)
    hashes = np.empty(most, np.int64)
    rows = np.empty(most * (2 * vocabulary.longest + vocabulary.word_ngrams + 1), np.int64)
    logits = np.zeros((len(offsets) - 1, len(outputs)), np.float32)
    by_dimension = np.ascontiguousarray(outputs.T)
    mean = np.empty(inputs.shape[1], np.float32)
    for text in range(len(logits)):
        size = offsets[text + 1] - offsets[text]
        for position in range(size + len(_LINE_END)):
            is_own = position < size
            line[position] = (
                data[offsets[text] + position] if is_own else _LINE_END[position - size]
            )
        count = rows_of(vocabulary, line[: size + len(_LINE_END)], rows, hashes)
        mean[:] = 0
        for index in range(count):
            row = rows[index]
            for dimension in range(len(mean)):
                mean[dimension] += inputs[row, dimension]
        scale = np.float32(1 / max(count, 1))
        for dimension in range(len(mean)):
            value = mean[dimension] * scale
            for label in range(len(outputs)):
                logits[text, label] += by_dimension[dimension, label] * value
    return logits
