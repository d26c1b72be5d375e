"""Find near-duplicates: LSH bands propose pairs, and exact Jaccard similarity decides."""

import math

import numpy as np
import pyarrow as pa

from corpusmill.dedup.exact import rivals
from corpusmill.dedup.fingerprint import sketches_of, text_buffers
from corpusmill.dedup.job import REMOVABLE, Job, Partition
from corpusmill.dedup.tokens import SLOTS, characters, jaccards, mixed, room_for
from corpusmill.kernel import read_only
from corpusmill.parts import AT_BITS, Part
from corpusmill.schema.census import Indices

EARLIEST = 3
"""A row meets this many of a bucket's first rows, so that no bucket is quadratic."""

FOUND_AT_THRESHOLD = 0.99
SCREEN_DEVIATIONS = 3
PAIRS_AT_ONCE = 1 << 16

_PAIRS = f"""
    SELECT DISTINCT rank, other FROM (
        SELECT rank, unnest(earliest) AS other
        FROM keys JOIN (
            SELECT band, min(rank, {EARLIEST}) AS earliest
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
        if 1 - (1 - threshold**width) ** (SLOTS // width) >= FOUND_AT_THRESHOLD
    )


def emit_bands(part: Part, job: Job, threshold: float, settled: list[str]) -> int:
    ranks, prints = job.prints(part)
    rows, sketches = sketches_of(prints)
    playing = np.isin(rows, rivals(job, part, ranks, settled))
    width = slots_per_band(threshold)
    count = SLOTS // width
    slots = sketches[playing, : count * width].reshape(-1, count, width)
    salts = mixed(np.arange(1, 1 + width + count, dtype=np.uint64))
    bands = mixed(np.einsum("rbs,s->rb", slots, salts[:width]) + salts[width:])
    keys = pa.table({"band": bands.ravel(), "rank": np.repeat(ranks[rows[playing]], count)})
    job.put_sorted(part.key("bands"), keys)
    return len(keys)


def pair(partition: Partition, job: Job) -> str:
    """The key of a table of `rank` and `other`: rows, and winners that they may be near."""
    key = f"pairs-{partition.number}"
    job.put_sorted(key, job.query(_PAIRS, partition, "bands"))
    return key


def verify(part: Part, job: Job, threshold: float, pairs: list[str]) -> str:
    """The key of a table of `rank`, `kept` and `similarity`: a part's pairs that are near."""
    proposed = job.found_in(part, pairs).group_by(["rank", "other"], use_threads=False)
    ranks, others = (column.to_numpy() for column in proposed.aggregate([]).columns)
    homes = (others & (REMOVABLE - 1)) >> AT_BITS
    order = np.lexsort((ranks, homes))
    similarity = np.zeros(len(ranks))
    mine = _Texts(job, part)
    for shared in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
        if len(shared):
            theirs = _Texts(job, job.parts[homes[shared[0]]])
            for start in range(0, len(shared), PAIRS_AT_ONCE):
                some = shared[start : start + PAIRS_AT_ONCE]
                similarity[some] = mine.compare(ranks[some], theirs, others[some], threshold)
    near = np.flatnonzero(similarity >= threshold)
    near = near[np.lexsort((others[near], ranks[near]))]
    matches = pa.table({"rank": ranks[near], "kept": others[near], "similarity": similarity[near]})
    job.work.put(part.key("matches"), matches)
    return part.key("matches")


class _Texts:
    """A part's long texts, mapped from the work store."""

    def __init__(self, job: Job, part: Part) -> None:
        prints = job.work.get(part.key("prints"))
        self.rows, self.sketches = sketches_of(prints)
        self.at = prints["at"].to_numpy()[self.rows]
        self.buffers = text_buffers(job.work.get(part.key("rows"))[job.plan.text])
        self.room = room_for(np.diff(self.buffers[1]))

    def compare(
        self, ranks: Indices, theirs: "_Texts", others: Indices, threshold: float
    ) -> np.typing.NDArray[np.float64]:
        """Each pair's exact similarity, or 0 where the sketches show that it is too low."""
        left = np.searchsorted(self.at, ranks & ((1 << AT_BITS) - 1))
        right = np.searchsorted(theirs.at, others & ((1 << AT_BITS) - 1))
        agreeing = np.count_nonzero(self.sketches[left] == theirs.sketches[right], axis=1)
        deviation = math.sqrt(SLOTS * threshold * (1 - threshold))
        likely = np.flatnonzero(agreeing >= SLOTS * threshold - SCREEN_DEVIATIONS * deviation)
        exact = np.empty(len(likely))
        jaccards(
            *self.buffers,
            read_only(self.rows[left[likely]]),
            *theirs.buffers,
            read_only(theirs.rows[right[likely]]),
            max(self.room, theirs.room),
            characters(),
            exact,
        )
        similarity = np.zeros(len(ranks))
        similarity[likely] = exact
        return similarity
