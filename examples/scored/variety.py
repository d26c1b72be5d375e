"""A score that needs no model."""

from itertools import pairwise

import pyarrow as pa


def score(batch: pa.RecordBatch) -> list[float]:
    """The share of each text's character pairs that are distinct."""
    return [len(set(pairwise(text))) / max(len(text), 1) for text in batch["text"].to_pylist()]
