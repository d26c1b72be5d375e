"""Carve splits out of train by a hash of each row, so that a refresh moves none."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.splits import SPLITS
from corpusmill.dedup.fingerprint import hash_key
from corpusmill.dedup.plan import DedupKey, DedupPlan
from corpusmill.validate.settings import Carve

TRAIN, DEV, TEST, QUANT = map(SPLITS.index, ("train", "dev", "test", "quant"))


def carve(
    splits: NDArray[np.uint8], table: pa.Table, shares: Carve, plan: DedupPlan
) -> NDArray[np.uint8]:
    """The rows' new splits. Each share has its own range of hashes, so each can change alone."""
    key = DedupKey(tuple(shares.by)) if shares.by else plan.on
    hashes = hash_key(table, key, stable=True)
    first, second = (hashes >> np.uint64(11)).T / 2.0**53
    # A row with nothing in the key hashes to zero, and stays.
    free = (splits == TRAIN) & hashes.any(axis=1)
    splits = splits.copy()
    splits[free & (second < shares.quant)] = QUANT
    splits[free & (first < shares.dev)] = DEV
    splits[free & (first >= 1 - shares.test)] = TEST
    return splits
