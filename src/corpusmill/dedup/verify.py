"""Decide on the proposed pairs: sketches rule out most, and exact Jaccard settles the rest."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices, isin_sorted
from corpusmill.core.kernel import read_only
from corpusmill.dedup.fingerprint import sketches_of, text_buffers
from corpusmill.dedup.job import REMOVABLE, Findings, Job, home_of, place_of
from corpusmill.dedup.near import min_agreement
from corpusmill.dedup.tokens import character_table, jaccards, max_tokens, mix64
from corpusmill.ingest.parts import AT_BITS, Part
from corpusmill.work.cache import key_for

PAIRS_AT_ONCE = 1 << 16

_AT = (1 << AT_BITS) - 1


class Wish(NamedTuple):
    """On a cluster: the other parts whose texts a part has to be compared with."""

    node: int
    homes: list[int]


class Loan(NamedTuple):
    part: Part
    wanted: list[str]


def screen(part: Part, job: Job, threshold: float, pairs: Findings) -> Wish:
    """Note a part's pairs that the sketches do not rule out, with any similarity already known."""
    proposed = (
        pairs.about(part, job.work).group_by(["rank", "other"], use_threads=False).aggregate([])
    )
    ranks, others = (column.to_numpy() for column in proposed.select(["rank", "other"]).columns)
    least = min_agreement(threshold)
    likely, texts = np.zeros(len(ranks), np.bool_), np.zeros(len(ranks), np.uint64)
    mine = _Sketched(job, part)
    for home, some in _by_home(others):
        theirs = _Sketched(job, job.parts[home])
        left, right = mine.find(ranks[some]), theirs.find(others[some])
        likely[some] = (
            np.count_nonzero(mine.sketches[left] == theirs.sketches[right], axis=1) >= least
        )
        texts[some] = mix64(mine.hashes[left]) ^ theirs.hashes[right]
    order = np.flatnonzero(likely)[np.lexsort((others[likely], ranks[likely]))]
    ranks, others, texts = ranks[order], others[order], texts[order]
    similarity = np.full(len(ranks), np.nan)
    if len(ranks) and (blobs := job.kept.get(_kept_key(part, job))):
        known, values = np.frombuffer(blobs[0], "<u8"), np.frombuffer(blobs[1], "<f8")
        at = np.minimum(np.searchsorted(known, texts), len(known) - 1)
        similarity = np.where(known[at] == texts, values[at], np.nan)
    columns = {"rank": ranks, "kept": others, "similarity": similarity, "texts": texts}
    job.work.put(job.key("likely", part), pa.table(columns))
    wanted = np.unique(place_of(others[np.isnan(similarity)])) if job.work.node else others[:0]
    if len(wanted := wanted[home_of(wanted) != part.number]):
        job.work.put_sorted(job.key("wanted", part), pa.table({"place": wanted}))
    return Wish(job.work.node, np.unique(home_of(wanted)).tolist())


def loans(job: Job, wishes: list[Wish]) -> list[Loan]:
    """`wishes` has one for each part."""
    asking = defaultdict(list)
    for part, wish in zip(job.parts, wishes, strict=True):
        for home in wish.homes:
            if wishes[home].node != wish.node:
                asking[home].append(job.key("wanted", part))
    return [Loan(job.parts[home], keys) for home, keys in sorted(asking.items())]


def lend(loan: Loan, job: Job) -> None:
    """Share those of a part's texts that other nodes have to compare, to spare them parsing it."""
    if job.work.is_here((part := loan.part).key("rows")):
        places = np.unique(job.work.gather(loan.wanted, *part.bounds)["place"].to_numpy())
        mine = _Sketched(job, part)
        texts = job.rows[part.number]()[job.plans[part.number].text].take(
            mine.rows[mine.find(places)]
        )
        job.work.put(
            job.key("lent", part), pa.table({"at": places & _AT, "text": texts}), tight=True
        )


def verify(part: Part, job: Job, threshold: float) -> str:
    """The key of a table of `rank`, `kept` and `similarity`: a part's pairs that are near."""
    likely = job.work.get(job.key("likely", part))
    ranks, others, known, texts = (column.to_numpy() for column in likely.columns)
    similarity, mine = known.copy(), _Sketched(job, part)

    def measure(pairs: Indices) -> None:
        unknown = pairs[np.isnan(similarity[pairs])]
        for home, some in _by_home(others[unknown]):
            theirs, some = _Sketched(job, job.parts[home]), unknown[some]
            similarity[some] = mine.jaccards(ranks[some], theirs, others[some])

    # A row whose first candidate is near and sure to stay needs no other.
    firsts = np.flatnonzero(np.diff(ranks, prepend=-1))
    measure(firsts)
    done = (similarity[firsts] >= threshold) & _sure_to_stay(others[firsts], job)
    measure(np.flatnonzero(~np.repeat(done, np.diff(firsts, append=len(ranks)))))
    if np.isnan(known).sum() > np.isnan(similarity).sum():
        order = np.argsort(texts)
        job.kept.put(_kept_key(part, job), texts[order].tobytes(), similarity[order].tobytes())
    matches = pa.table({"rank": ranks, "kept": others, "similarity": similarity})
    job.work.put(key := job.key("matches", part), matches.filter(similarity >= threshold))
    return key


def _kept_key(part: Part, job: Job) -> str:
    """Similarities are kept by the hashes of both texts, so they hold wherever those turn up."""
    return key_for("pairs", part.digest, job.carved_only)


def _sure_to_stay(ranks: Indices, job: Job) -> NDArray[np.bool_]:
    sure = ranks < REMOVABLE
    for home, some in _by_home(ranks):
        if not sure[some].all():
            doubted = job.work.get(job.key("likely", job.parts[home]))["rank"].to_numpy()
            sure[some] = ~isin_sorted(ranks[some], doubted)
    return sure


def _by_home(others: Indices) -> Iterator[tuple[int, Indices]]:
    """Each part that holds some of these rows, and which. Their order is kept."""
    homes = home_of(others)
    order = np.argsort(homes, kind="stable")
    for shared in np.split(order, np.flatnonzero(np.diff(homes[order])) + 1):
        for start in range(0, len(shared), PAIRS_AT_ONCE):
            yield int(homes[shared[0]]), shared[start : start + PAIRS_AT_ONCE]


class _Sketched:
    """A part's long texts, mapped from the work store."""

    def __init__(self, job: Job, part: Part) -> None:
        self._job, self._part = job, part
        prints = job.fingerprints(part)
        self.rows, self.sketches = sketches_of(prints)
        self.at, self.hashes = (prints[n].to_numpy()[self.rows] for n in ("at", "hash_high"))

    def find(self, ranks: Indices) -> Indices:
        return np.searchsorted(self.at, ranks & _AT)

    def jaccards(self, ranks: Indices, theirs: "_Sketched", others: Indices) -> NDArray[np.float64]:
        left, right = self._texts(ranks), theirs._texts(others)
        room = max(
            max_tokens(offsets[rows + 1] - offsets[rows]) for _, offsets, rows in (left, right)
        )
        jaccards(*left, *right, room, character_table(), exact := np.empty(len(ranks)))
        return exact

    def _texts(self, ranks: Indices) -> tuple[Bytes, Indices, Indices]:
        job, part = self._job, self._part
        if not job.work.is_here(part.key("rows")) and job.work.has(job.key("lent", part)):
            lent = job.work.get(job.key("lent", part))
            if isin_sorted(ranks & _AT, at := lent["at"].to_numpy()).all():
                return *text_buffers(lent["text"]), read_only(np.searchsorted(at, ranks & _AT))
        column = job.rows[part.number]()[job.plans[part.number].text]
        return *text_buffers(column), read_only(self.rows[self.find(ranks)])
