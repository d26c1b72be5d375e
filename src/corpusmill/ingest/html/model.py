"""Choose a page's main blocks.

A small neural network scores each block. Decision trees then look again, with its scores for all
the others in view, and the two opinions are averaged. `scripts/train_extractor.py` trains both.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Mask
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.features import FIRST_HINT_ROW, Page, add_context, first_features
from corpusmill.ingest.html.measure import Floats
from corpusmill.ingest.html.vocabulary import COOKIE

WEIGHTS = Path(__file__).with_name("model.npz")
LEAST_SCORE = 0.2
"""No block with a lower one is main text, even if the page has nothing better."""
_BLOCKS_AT_ONCE = 256


class Network(NamedTuple):
    """A perceptron with one hidden layer. It takes a feature `x` as `x / (|x| + scale)`."""

    scales: Floats
    weights: Floats
    """By hidden unit and feature."""
    biases: Floats
    outputs: Floats
    """The weight of each hidden unit, and last the bias of the output."""


class Trees(NamedTuple):
    """Trees that ask the same question all across a level, so that all blocks go at once."""

    features: NDArray[np.uint8]
    thresholds: Floats
    """Both by tree and level."""
    leaves: Floats
    """By tree and answers: bit `n` is set if the feature of level `n` is above its threshold."""


@cache
def trained() -> tuple[Network, Trees]:
    """The model that comes with the package."""
    with np.load(WEIGHTS) as saved:
        return Network(*map(saved.get, Network._fields)), Trees(*map(saved.get, Trees._fields))


@kernel
def apply_network(network: Network, features: Floats) -> Floats:
    """For each block, how likely it is to be main text."""
    count = features.shape[1]
    sums = np.full(count, network.outputs[-1])
    # Not by BLAS, whose sums differ from machine to machine. A build has to be the same on all.
    for start in range(0, count, _BLOCKS_AT_ONCE):
        size = min(_BLOCKS_AT_ONCE, count - start)
        inputs = np.empty((len(network.scales), size), np.float32)
        hidden = np.empty(size, np.float32)
        for feature in range(len(inputs)):
            for block in range(size):
                value = features[feature, start + block]
                inputs[feature, block] = value / (abs(value) + network.scales[feature])
        for unit in range(len(network.biases)):
            hidden[:] = network.biases[unit]
            for feature in range(len(inputs)):
                weight = network.weights[unit, feature]
                for block in range(size):
                    hidden[block] += weight * inputs[feature, block]
            for block in range(size):
                sums[start + block] += network.outputs[unit] * max(hidden[block], np.float32(0))
    return _logistic(sums)


@kernel
def apply_trees(trees: Trees, features: Floats) -> Floats:
    """For each block, how likely it is to be main text."""
    count = features.shape[1]
    sums = np.zeros(count, np.float32)
    answers = np.empty(count, np.uint32)
    for tree in range(len(trees.leaves)):
        answers[:] = 0
        for level in range(trees.features.shape[1]):
            values = features[trees.features[tree, level]]
            threshold = trees.thresholds[tree, level]
            bit = np.uint32(1 << level)
            for block in range(count):
                answers[block] |= bit if values[block] > threshold else np.uint32(0)
        leaves = trees.leaves[tree]
        for block in range(count):
            sums[block] += leaves[answers[block]]
    return _logistic(sums)


@kernel
def _logistic(sums: Floats) -> Floats:
    for block in range(len(sums)):
        sums[block] = 1 / (1 + np.exp(-sums[block]))
    return sums


def score_blocks(page: Page, network: Network, trees: Trees) -> Floats:
    """For each block, how likely it is to be main text, after both looks."""
    features, row = first_features(page)
    first = apply_network(network, features)
    add_context(page, first, features, row)
    scores: Floats = np.mean([first, apply_trees(trees, features)], axis=0)
    # A cookie notice reads like prose. A page about baking may have the word on all its content.
    scores[features[FIRST_HINT_ROW + COOKIE] > 0.5] = 0
    return scores


def most_likely(scores: Floats, sizes: Floats) -> Mask:
    """The blocks that give the highest expected F1, which are those above some score."""
    order = np.argsort(-scores, kind="stable")
    found = np.cumsum((scores * sizes)[order])
    best = np.argmax(found / (np.cumsum(sizes[order]) + found[-1]))
    return np.asarray(scores >= max(scores[order[best]], LEAST_SCORE))
