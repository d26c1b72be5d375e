"""Propose candidates for near-duplicates: pairs of rows that agree in an LSH band."""

import math

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Hashes
from corpusmill.dedup.exact import remaining_rows
from corpusmill.dedup.fingerprint import Sketches, sketches_of
from corpusmill.dedup.minhash import NUM_PERM
from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.parts import REMOVABLE, Bundle, BundledTable, DedupPart
from corpusmill.dedup.tokens import mix64
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import BAND_KEYS, CANDIDATES

BUCKET_HEAD = 3
"""A row is paired with only this many of a bucket's first rows, so that no bucket is quadratic."""

RECALL_AT_THRESHOLD = 0.99
SCREEN_DEVIATIONS = 3

_CANDIDATES = f"""
    SELECT DISTINCT priority, kept FROM (
        SELECT priority, unnest(head) AS kept
        FROM keys JOIN (
            SELECT band, min(priority, {BUCKET_HEAD}) AS head
            FROM keys
            WHERE band IN (SELECT band FROM keys GROUP BY band HAVING count(*) > 1)
            GROUP BY band
        ) USING (band)
        WHERE priority >= {REMOVABLE}
    )
    WHERE kept < priority
"""
_RANKED_CANDIDATES = f"""
    SELECT DISTINCT priority, other.priority AS kept FROM (
        SELECT priority, precedence, unnest(head) AS other
        FROM keys JOIN (
            SELECT band, min_by(struct_pack(priority, precedence), precedence,
                {BUCKET_HEAD}) AS head
            FROM keys
            WHERE band IN (SELECT band FROM keys GROUP BY band HAVING count(*) > 1)
            GROUP BY band
        ) USING (band)
        WHERE priority >= {REMOVABLE}
    )
    WHERE other.precedence < precedence
"""


def band_width(threshold: float) -> int:
    """The widest bands, and so the fewest false pairs, that still find a pair at the threshold."""
    return max(
        width
        for width in range(1, 17)
        if 1 - (1 - threshold**width) ** (NUM_PERM // width) >= RECALL_AT_THRESHOLD
    )


def min_agreement(threshold: float) -> float:
    """The fewest MinHashes that the sketches of a pair at the threshold will share."""
    deviation = math.sqrt(NUM_PERM * threshold * (1 - threshold))
    return NUM_PERM * threshold - SCREEN_DEVIATIONS * deviation


def bands_of(sketches: Sketches, threshold: float) -> Hashes:
    """For each sketch, a hash of each of its bands."""
    width = band_width(threshold)
    count = NUM_PERM // width
    bands = sketches[:, : count * width].reshape(-1, count, width)
    salts = mix64(np.arange(1, 1 + width + count, dtype=np.uint64))
    return mix64(np.einsum("rbs,s->rb", bands, salts[:width]) + salts[width:])


def emit_bands(
    bundle: Bundle, threshold: float, found: list[BundledTable], store: PartStore
) -> tuple[str, int]:
    """Write a bundle's band hashes for the shuffle. Returns their key and their number."""
    keys = pa.concat_tables(_bands(part, threshold, found, store) for part in bundle.parts)
    store.put_sorted(BAND_KEYS, bundle.name, keys)
    return bundle.name, len(keys)


def _bands(
    part: DedupPart, threshold: float, found: list[BundledTable], store: PartStore
) -> pa.Table:
    priorities, fingerprints = part.prioritized(store)
    rows, sketches = sketches_of(fingerprints)
    remains = np.isin(rows, remaining_rows(part, priorities, "hash", found, store))
    bands = bands_of(sketches[remains], threshold)
    owners = np.repeat(priorities[rows[remains]], bands.shape[1])
    return part.with_precedence(pa.table({"band": bands.ravel(), "priority": owners}), store)


def pair_candidates(
    partition: Partition, keys: list[str], is_ranked: bool, store: PartStore
) -> str:
    """Pair the rows in a range of bands with earlier ones of their buckets. Returns their key."""
    key = f"{keys[0]}-{partition.index}"
    sql = _RANKED_CANDIDATES if is_ranked else _CANDIDATES
    store.put_sorted(CANDIDATES, key, query(sql, partition, BAND_KEYS, keys, store))
    return key
