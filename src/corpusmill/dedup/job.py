"""What the steps of deduplication share: the parts, and their rows' ranks."""

from collections.abc import Callable
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class Job:
    work: Work
    kept: Kept
    parts: list[Part]
    rows: list[Callable[[], pa.Table]]
    """For each part, what gets its rows on any machine."""
    plan: Plan
    exact: bool
    """Whether a removable row's exact copies are removed too."""
    takedown: bool = False
    """Whether to find the duplicates of the listed rows, in every split, and no others."""
    taken: list[str] = field(default_factory=list)
    """What that job found. Those rows take no part in this one."""

    def key(self, product: str, of: Part | Partition) -> str:
        return f"{'takedown-' * self.takedown}{product}-{of.number}"

    def prints(self, part: Part) -> tuple[Indices, pa.Table]:
        """A part's fingerprints, and the rank of each row; IGNORED for one that takes no part."""
        prints = self.work.get(part.key("prints"))
        places = part.base + prints["at"].to_numpy()
        roles = _ROLE_OF_SPLIT[prints["split"].to_numpy()]
        if "listed" in prints.column_names:
            listed = prints["listed"].to_numpy()
            roles = (
                np.where(listed, 0, REMOVABLE)
                if self.takedown
                else np.where(listed, IGNORED, roles)
            )
        if self.taken:
            gone = place_of(self.found_in(part, self.taken)["rank"].to_numpy())
            roles[np.searchsorted(places, gone)] = IGNORED
        return np.where(roles == IGNORED, IGNORED, roles + places), prints

    def found_in(self, part: Part, keys: list[str]) -> pa.Table:
        """From tables sorted by `rank`, what they say of a part's removable rows."""
        low, high = part.bounds
        return self.work.gather(keys, REMOVABLE + low, REMOVABLE + high)

    def query(self, sql: str, partition: Partition, product: str) -> pa.Table:
        return query(sql, partition, (self.key(product, part) for part in self.parts), self.work)
