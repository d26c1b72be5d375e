"""Parts as deduplication sees them, and the priorities of their rows.

A row's *priority* is its row id plus its role. Of two matching rows, the lower priority stays: so
dev and test come before other corpora, those before train, and earlier rows before later ones.
Under `prefer`, a *precedence* does that job: the same, with a rank in the place of the row id.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.row_ids import first_row_id, last_row_id, offsets_of
from corpusmill.core.splits import SPLITS
from corpusmill.dedup.plan import DedupPlan
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import FINGERPRINTS, RANKS, Product
from corpusmill.work.removals import RemovedBy, get_removals

HELD_OUT = 0
"""The role of dev and test rows."""
REFERENCE = 1 << 61
"""The role of another corpus's rows."""
REMOVABLE = 1 << 62
"""The role of train rows, the only ones that may be removed."""
IGNORED = -1
"""The priority of a row that takes no part."""

_ROLES = {"train": REMOVABLE, "dev": HELD_OUT, "test": HELD_OUT, "quant": IGNORED}
_ROLE_OF_SPLIT = np.array([_ROLES[split] for split in SPLITS])

KEYS_PER_BUNDLE = 1 << 21
KEYS_PER_DOCUMENT = 20
"""About how many LSH bands a document has."""


def row_ids_of(priorities: Indices) -> Indices:
    """Priorities without their roles."""
    return priorities & (REFERENCE - 1)


@dataclass(frozen=True)
class DedupPart:
    """A part of this corpus, or a shard of a corpus that it is deduplicated against."""

    index: int
    key: str
    """Its key in the part store."""
    digest: str
    """A hash of its input alone."""
    plan: DedupPlan
    size: int
    """Its number of rows."""
    load_rows: Callable[[], pa.Table]
    node: str = ""
    """On a cluster, the node that has its rows."""
    reference: str | None = None
    """For another corpus's shard: the prefix that `kept_file` gets for its rows."""
    stage: RemovedBy = RemovedBy.DEDUP
    """Which of the two deduplications this is."""
    earlier: tuple[RemovedBy, ...] = ()
    """The stages since curation. The rows that they have removed take no part."""
    is_ranked: bool = False
    """Whether `prefer` decides which rows stay, by the product RANKS."""

    @property
    def name(self) -> str:
        """The key of its intermediate tables."""
        return f"{self.stage.name}-{self.index}"

    def with_precedence(self, keys: pa.Table, store: PartStore) -> pa.Table:
        """Under `prefer`, add to a table about its rows what orders them in place of `priority`."""
        if not self.is_ranked:
            return keys
        return keys.append_column(
            "precedence", [self.precedence(keys["priority"].to_numpy(), store)]
        )

    def precedence(self, priorities: Indices, store: PartStore) -> Indices:
        """The priorities of some of its rows, with ranks for row ids where those are removable."""
        is_removable = priorities >= REMOVABLE
        precedence = priorities.copy()
        if is_removable.any():
            offsets, ranks = (column.to_numpy() for column in store.get(RANKS, self.key).columns)
            own = np.searchsorted(offsets, offsets_of(priorities[is_removable]))
            precedence[is_removable] = REMOVABLE + ranks[own]
        return precedence

    def prioritized(self, store: PartStore) -> tuple[Indices, pa.Table]:
        """The priority of each of its rows, and their fingerprints."""
        fingerprints = store.get(FINGERPRINTS, self.key)
        offsets = fingerprints["offset"].to_numpy()
        row_ids = first_row_id(self.index) + offsets
        if self.reference:
            return REFERENCE + row_ids, fingerprints
        roles = _ROLE_OF_SPLIT[fingerprints["split"].to_numpy()]
        if "carved" in fingerprints.column_names:
            is_carved = fingerprints["carved"].to_numpy()
            roles[is_carved & (roles == IGNORED)] = REMOVABLE  # quant, which goes with train
            if self.stage is RemovedBy.CARVED_DEDUP:
                is_carved_held_out = is_carved & (roles == HELD_OUT)
                roles[roles == REMOVABLE] = IGNORED
                roles[is_carved_held_out] = REMOVABLE
        if self.earlier:
            removed = get_removals(store, self.key, self.earlier)["offset"].to_numpy()
            roles[np.isin(offsets, removed)] = IGNORED
        return np.where(roles == IGNORED, IGNORED, roles + row_ids), fingerprints


class Bundle(NamedTuple):
    """Consecutive parts that emit one table, so that a partition has few to read."""

    parts: Sequence[DedupPart]

    @property
    def name(self) -> str:
        """The key of its intermediate tables."""
        return self.parts[0].name

    @property
    def node(self) -> str:
        """On a cluster, the node that has its first part."""
        return self.parts[0].node


def bundle_parts(parts: list[DedupPart], workers: int) -> list[Bundle]:
    """Group parts into bundles of up to about KEYS_PER_BUNDLE keys, and a few for each worker."""
    sizes = [part.size for part in parts]
    keys_per_row = KEYS_PER_DOCUMENT if any(part.plan.near for part in parts) else 1
    rows = min(KEYS_PER_BUNDLE // keys_per_row, sum(sizes) // (4 * workers)) + 1
    _, firsts = np.unique((np.cumsum(sizes) - sizes) // rows, return_index=True)
    return [Bundle(parts[start:stop]) for start, stop in pairwise([*firsts.tolist(), len(parts)])]


class BundledTable(NamedTuple):
    """A table about removable rows, as one file for each bundle, sorted by `priority`."""

    product: Product
    first_parts: list[int]
    keys: list[str]

    def about(self, part: DedupPart, store: PartStore) -> pa.Table:
        """The lines about one part's rows."""
        key = self.keys[bisect_right(self.first_parts, part.index) - 1]
        return _gather([part], self.product, [key], store)


def regroup(bundle: Bundle, product: Product, keys: list[str], store: PartStore) -> str:
    """Collect what every partition has found about one bundle's rows, and return its key."""
    key = f"{keys[0]}-for-{bundle.name}"
    store.put_sorted(product, key, _gather(bundle.parts, product, keys, store))
    return key


def _gather(
    parts: Sequence[DedupPart], product: Product, keys: list[str], store: PartStore
) -> pa.Table:
    low = REMOVABLE + first_row_id(parts[0].index)
    high = REMOVABLE + last_row_id(parts[-1].index)
    return store.gather(product, keys, low, high)
