"""Find near-duplicates: LSH bands propose pairs, and exact Jaccard similarity decides."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from corpusmill.dedup.exact import rivals
from corpusmill.dedup.fingerprint import sketches_of, text_buffers
from corpusmill.dedup.job import REMOVABLE, Job, Partition
from corpusmill.dedup.tokens import SLOTS, Hashes, characters, jaccards, mixed, room_for
from corpusmill.formats.lines import Bytes
from corpusmill.kept import key_for
from corpusmill.kernel import read_only
from corpusmill.parts import AT_BITS, Lacking, Part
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


def verify(part: Part, job: Job, threshold: float, pairs: list[str]) -> str | Lacking:
    """The key of a table of `rank`, `kept` and `similarity`: a part's pairs that are near."""
    ranks, others, texts = _likely_pairs(part, job, threshold, pairs)
    # Similarities are kept by the hashes of both texts, so they hold wherever those turn up again.
    key, similarity = key_for("pairs", part.digest), np.full(len(ranks), np.nan)
    if len(ranks) and (blobs := job.kept.get(key)):
        known, values = np.frombuffer(blobs[0], "<u8"), np.frombuffer(blobs[1], "<f8")
        at = np.minimum(np.searchsorted(known, texts), len(known) - 1)
        similarity = np.where(known[at] == texts, values[at], np.nan)
    if len(unknown := np.flatnonzero(np.isnan(similarity))):
        needed = {part.number, *_homes(others[unknown]).tolist()}
        if lacking := {n for n in needed if not job.work.has(job.parts[n].key("rows"))}:
            return Lacking(lacking)
        mine = _Sketched(job, part)
        for home, some in _by_home(others[unknown]):
            some = unknown[some]
            similarity[some] = mine.jaccards(
                ranks[some], _Sketched(job, job.parts[home]), others[some]
            )
        order = np.argsort(texts)
        job.kept.put(key, texts[order].tobytes(), similarity[order].tobytes())
    near = np.flatnonzero(similarity >= threshold)
    near = near[np.lexsort((others[near], ranks[near]))]
    matches = pa.table({"rank": ranks[near], "kept": others[near], "similarity": similarity[near]})
    job.work.put(part.key("matches"), matches)
    return part.key("matches")


def _homes(ranks: Indices) -> Indices:
    return (ranks & (REMOVABLE - 1)) >> AT_BITS


def _by_home(others: Indices) -> Iterator[tuple[int, Indices]]:
    """Each part that holds some of these rows, and which. Their order is kept."""
    homes = _homes(others)
    order = np.argsort(homes, kind="stable")
    for shared in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
        for start in range(0, len(shared), PAIRS_AT_ONCE):
            yield int(homes[shared[0]]), shared[start : start + PAIRS_AT_ONCE]


def _likely_pairs(
    part: Part, job: Job, threshold: float, pairs: list[str]
) -> tuple[Indices, Indices, Hashes]:
    """The pairs that the sketches do not rule out, by rank, and a hash of each pair's texts."""
    proposed = job.found_in(part, pairs).group_by(["rank", "other"], use_threads=False)
    ranks, others = (c.to_numpy() for c in proposed.aggregate([]).sort_by("rank").columns)
    deviation = math.sqrt(SLOTS * threshold * (1 - threshold))
    likely, texts = np.zeros(len(ranks), np.bool_), np.zeros(len(ranks), np.uint64)
    mine = _Sketched(job, part)
    for home, some in _by_home(others):
        theirs = _Sketched(job, job.parts[home])
        left, right = mine.find(ranks[some]), theirs.find(others[some])
        agreeing = np.count_nonzero(mine.sketches[left] == theirs.sketches[right], axis=1)
        likely[some] = agreeing >= SLOTS * threshold - SCREEN_DEVIATIONS * deviation
        texts[some] = mixed(mine.hashes[left]) ^ theirs.hashes[right]
    return ranks[likely], others[likely], texts[likely]


class _Sketched:
    """A part's long texts, mapped from the work store."""

    def __init__(self, job: Job, part: Part) -> None:
        self._job, self._part = job, part
        prints = job.work.get(part.key("prints"))
        self.rows, self.sketches = sketches_of(prints)
        self.at, self.hashes = (prints[n].to_numpy()[self.rows] for n in ("at", "hash_high"))

    def find(self, ranks: Indices) -> Indices:
        return np.searchsorted(self.at, ranks & ((1 << AT_BITS) - 1))

    def jaccards(
        self, ranks: Indices, theirs: "_Sketched", others: Indices
    ) -> np.typing.NDArray[np.float64]:
        left, right = self._texts(ranks), theirs._texts(others)
        room = max(room_for(np.diff(offsets)) for _, offsets, _ in (left, right))
        jaccards(*left, *right, room, characters(), exact := np.empty(len(ranks)))
        return exact

    def _texts(self, ranks: Indices) -> tuple[Bytes, Indices, Indices]:
        column = self._job.work.get(self._part.key("rows"))[self._job.plan.text]
        return *text_buffers(column), read_only(self.rows[self.find(ranks)])
