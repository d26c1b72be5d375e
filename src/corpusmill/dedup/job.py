"""What the steps of deduplication share: the parts, and their rows' ranks."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.plan import Plan
from corpusmill.kept import Kept
from corpusmill.parts import AT_BITS, Part
from corpusmill.schema.census import Indices
from corpusmill.splits import SPLITS
from corpusmill.work import Work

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


def bundled(rows: list[int], plan: Plan, workers: int) -> list[Bundle]:
    """`rows` has the number in each part."""
    size = min(KEYS_PER_BUNDLE // (BANDS if plan.near else 1), sum(rows) // (4 * workers)) + 1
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
    kept: Kept
    parts: list[Part]
    rows: list[Callable[[], pa.Table]]
    """For each part, what gets its rows on any machine."""
    bundles: list[Bundle]
    plan: Plan
    exact: bool
    """Whether a removable row's exact copies are removed too."""
    takedown: Literal["prints", "originals"] | None = None
    """To find just the duplicates of the listed rows, in every split: by which fingerprints."""
    taken: list[Findings] = field(default_factory=list)
    """What those jobs found. Those rows take no part in this one."""

    def key(self, product: str, of: Part | Bundle | Partition) -> str:
        return f"{self.takedown or 'dedup'}-{product}-{of.number}"

    def fingerprints(self, part: Part) -> pa.Table:
        return self.work.get(part.key(self.takedown or "prints"))

    def prints(self, part: Part) -> tuple[Indices, pa.Table]:
        """A part's fingerprints, and the rank of each row; IGNORED for one that takes no part."""
        prints = self.fingerprints(part)
        places = part.base + prints["at"].to_numpy()
        roles = _ROLE_OF_SPLIT[prints["split"].to_numpy()]
        if "listed" in prints.column_names:
            listed = prints["listed"].to_numpy()
            roles = (
                np.where(listed, 0, REMOVABLE)
                if self.takedown
                else np.where(listed, IGNORED, roles)
            )
        for each in self.taken:
            gone = place_of(each.about(part, self.work)["rank"].to_numpy())
            roles[np.isin(places, gone)] = IGNORED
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
