"""Permutations that are the same on every platform and with every release of NumPy.

NumPy keeps the right to change what its generators draw, and a changed order would make a resumed
job repeat some rows and miss others. So these rest on two fixed hashes alone.
"""

from hashlib import blake2b

import numpy as np

from corpusmill.core.arrays import Indices


def derive(*path: int | str) -> int:
    """A 64-bit key. Different paths give unrelated keys."""
    digest = blake2b("/".join(map(str, path)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def subkey(key: int | None, *path: int | str) -> int | None:
    """A key of its own for each path, or None where nothing is to be permuted."""
    return None if key is None else derive(key, *path)


def permutation(size: int, key: int | None) -> Indices:
    """The numbers below `size` in an order that `key` picks, or ascending if it is None."""
    if key is None:
        return np.arange(size)
    # SplitMix64 (Steele, Lea and Flood, 2014). Each step is a bijection, so there are no ties,
    # and the result does not depend on the sorting algorithm.
    draws = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    draws += np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        draws ^= draws >> np.uint64(shift)
        draws *= np.uint64(factor)
    draws ^= draws >> np.uint64(31)
    return np.argsort(draws)
