"""Propose pairs of near-duplicates: rows that agree in an LSH band."""

import math

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Hashes
from corpusmill.dedup.exact import rivals
from corpusmill.dedup.fingerprint import Sketches, sketches_of
from corpusmill.dedup.job import REMOVABLE, Bundle, Findings, Job
from corpusmill.dedup.partition import Partition
from corpusmill.dedup.tokens import NUM_PERM, mix64
from corpusmill.ingest.parts import Part

BUCKET_HEAD = 3
"""A row meets this many of a bucket's first rows, so that no bucket is quadratic."""

FOUND_AT_THRESHOLD = 0.99
SCREEN_DEVIATIONS = 3

_PAIRS = f"""
    SELECT DISTINCT rank, other FROM (
        SELECT rank, unnest(earliest) AS other
        FROM keys JOIN (
            SELECT band, min(rank, {BUCKET_HEAD}) AS earliest
            FROM keys
            WHERE band IN (SELECT band FROM keys GROUP BY band HAVING count(*) > 1)
            GROUP BY band
        ) USING (band)
        WHERE rank >= {REMOVABLE}
    )
    WHERE other < rank
"""


def slots_per_band(threshold: float) -> int:
    """The widest bands, and so the fewest false pairs, that still find a pair at the threshold."""
    return max(
        width
        for width in range(1, 17)
        if 1 - (1 - threshold**width) ** (NUM_PERM // width) >= FOUND_AT_THRESHOLD
    )


def min_agreement(threshold: float) -> float:
    """Two sketches that agree in fewer slots are all but sure to be below the threshold."""
    deviation = math.sqrt(NUM_PERM * threshold * (1 - threshold))
    return NUM_PERM * threshold - SCREEN_DEVIATIONS * deviation


def bands_of(sketches: Sketches, threshold: float) -> Hashes:
    """For each sketch, a hash of each of its bands."""
    width = slots_per_band(threshold)
    count = NUM_PERM // width
    slots = sketches[:, : count * width].reshape(-1, count, width)
    salts = mix64(np.arange(1, 1 + width + count, dtype=np.uint64))
    return mix64(np.einsum("rbs,s->rb", slots, salts[:width]) + salts[width:])


def emit_bands(bundle: Bundle, job: Job, threshold: float, settled: list[Findings]) -> int:
    keys = pa.concat_tables(_bands(part, job, threshold, settled) for part in job.parts_of(bundle))
    job.work.put_sorted(job.key("bands", bundle), keys)
    return len(keys)


def _bands(part: Part, job: Job, threshold: float, settled: list[Findings]) -> pa.Table:
    ranks, prints = job.prints(part)
    rows, sketches = sketches_of(prints)
    playing = np.isin(rows, rivals(job, part, ranks, settled))
    bands = bands_of(sketches[playing], threshold)
    return pa.table(
        {"band": bands.ravel(), "rank": np.repeat(ranks[rows[playing]], bands.shape[1])}
    )


def pair(partition: Partition, job: Job) -> str:
    """The key of a table of `rank` and `other`: rows, and winners that they may be near."""
    job.work.put_sorted(key := job.key("pairs", partition), job.query(_PAIRS, partition, "bands"))
    return key
