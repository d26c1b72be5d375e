"""Best-fit-decreasing bin packing, as in Ding et al., 2024 (arXiv:2404.10830)."""

from bisect import bisect_left, insort

import numpy as np

from corpusmill.core.arrays import Indices
from corpusmill.reader.permute import permutation

JITTER = 16
"""A size is ranked as up to 1/16 more than it is, so that each seed gives other neighbours."""

_BIN_BITS = 32


def best_fit(sizes: Indices, capacity: int, key: int | None) -> Indices:
    """A bin for each size. Bins are numbered from 0, in the order of their first items."""
    ranks = sizes * (JITTER * len(sizes) + (0 if key is None else permutation(len(sizes), key)))
    order = np.argsort(-ranks, kind="stable")
    useless_below = int(sizes.min(initial=capacity)) << _BIN_BITS
    # Each open bin is one integer, its free room above its number, so that a sorted list finds it.
    open_bins: list[int] = []
    next_bin = capacity << _BIN_BITS
    chosen = []
    for size in (sizes[order] << _BIN_BITS).tolist():
        if open_bins and open_bins[-1] >= size:
            left = open_bins.pop(bisect_left(open_bins, size)) - size
        else:
            left = next_bin - size
            next_bin += 1
        chosen.append(left)
        if left >= useless_below:
            insort(open_bins, left)
    bins = np.empty(len(sizes), np.int64)
    bins[order] = np.array(chosen, np.int64) & ((1 << _BIN_BITS) - 1)
    _, first_items = np.unique(bins, return_index=True)
    return np.asarray(np.argsort(np.argsort(first_items))[bins])
