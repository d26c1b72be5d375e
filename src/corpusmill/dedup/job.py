"""What the steps of deduplication share: the parts, and their rows' ranks."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.splits import SPLITS
from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.plan import DedupPlan
from corpusmill.ingest.parts import AT_BITS, Part
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work

REMOVABLE = 1 << 62
"""A row's *rank* is its place, plus this if it may be removed. Of two rows, the lower rank wins."""
FOREIGN = 1 << 61
"""Or plus this, if it is another corpus's."""

KEYS_PER_BUNDLE = 1 << 21
BANDS = 20
"""About how many keys a document has."""

IGNORED = -1
_ROLES = {"train": REMOVABLE, "dev": 0, "test": 0, "quant": IGNORED}
_ROLE_OF_SPLIT = np.array([*(_ROLES[split] for split in SPLITS), FOREIGN])
OTHER_CORPUS = len(SPLITS)
"""The split of a foreign row."""


def place_of(ranks: Indices) -> Indices:
    return ranks & (FOREIGN - 1)


def home_of(ranks: Indices) -> Indices:
    """The numbers of their parts."""
    return place_of(ranks) >> AT_BITS


class Bundle(NamedTuple):
    """Consecutive parts that emit one table, so that partitions have few to read."""

    number: int
    first: int
    last: int


def bundled(rows: list[int], near: bool, workers: int) -> list[Bundle]:
    """`rows` has the number in each part."""
    size = min(KEYS_PER_BUNDLE // (BANDS if near else 1), sum(rows) // (4 * workers)) + 1
    firsts = np.unique((np.cumsum(rows) - rows) // size, return_index=True)[1].tolist()
    return [Bundle(n, a, b - 1) for n, (a, b) in enumerate(pairwise([*firsts, len(rows)]))]


@dataclass(frozen=True)
class Findings:
    """Something about removable rows: for each bundle, a table sorted by `rank`."""

    bundles: list[Bundle]
    keys: list[str]

    def about(self, part: Part, work: Work) -> pa.Table:
        key = self.keys[bisect_right(self.bundles, part.number, key=lambda each: each.first) - 1]
        return work.gather([key], *(REMOVABLE + place for place in part.bounds))


@dataclass(frozen=True)
class Job:
    work: Work
    kept: BuildCache
    parts: list[Part]
    rows: list[Callable[[], pa.Table]]
    """For each part, what gets its rows on any machine."""
    bundles: list[Bundle]
    plans: list[DedupPlan]
    """For each part."""
    exact: bool
    """Whether a removable row's exact copies are removed too."""
    has_copies: bool = False
    """Whether parts have copies of rows that are taken down. Those take no part."""
    carved_only: bool = False
    """Whether this job deduplicates just the rows that were carved into dev and test."""
    earlier: list[Findings] = field(default_factory=list)
    """What that job found. Those rows take no part in this one."""

    def key(self, product: str, of: Part | Bundle | Partition) -> str:
        return f"{'carved' if self.carved_only else 'dedup'}-{product}-{of.number}"

    def fingerprints(self, part: Part) -> pa.Table:
        return self.work.get(part.key("prints"))

    def copies(self, part: Part) -> Indices:
        """The `at` of a part's copies of rows that are taken down."""
        if not (self.has_copies and part.outlines):
            return np.empty(0, np.int64)
        return np.asarray(self.work.get(part.key("copies"))["at"].to_numpy())

    def prints(self, part: Part) -> tuple[Indices, pa.Table]:
        """A part's fingerprints, and the rank of each row; IGNORED for one that takes no part."""
        prints = self.fingerprints(part)
        places = part.base + prints["at"].to_numpy()
        roles = _ROLE_OF_SPLIT[prints["split"].to_numpy()]
        if "carved" in prints.column_names:
            carved = prints["carved"].to_numpy()
            roles[carved & (roles == IGNORED)] = REMOVABLE  # quant, which goes with train
            if self.carved_only:
                held_out = carved & (roles != REMOVABLE)
                roles[roles == REMOVABLE] = IGNORED
                roles[held_out] = REMOVABLE
        gone = [place_of(each.about(part, self.work)["rank"].to_numpy()) for each in self.earlier]
        if len(gone_places := np.concatenate([part.base + self.copies(part), *gone])):
            roles[np.isin(places, gone_places)] = IGNORED
        return np.where(roles == IGNORED, IGNORED, roles + places), prints

    def query(self, sql: str, partition: Partition, product: str) -> pa.Table:
        return query(sql, partition, (self.key(product, each) for each in self.bundles), self.work)

    def parts_of(self, bundle: Bundle) -> list[Part]:
        return self.parts[bundle.first : bundle.last + 1]


def regroup(bundle: Bundle, job: Job, keys: list[str]) -> str:
    """From what each partition found, sorted by `rank`, all that concerns one bundle."""
    low, high = job.parts[bundle.first].bounds[0], job.parts[bundle.last].bounds[1]
    found = job.work.gather(keys, REMOVABLE + low, REMOVABLE + high)
    job.work.put_sorted(key := f"{keys[0]}-for-{bundle.number}", found)
    return key
