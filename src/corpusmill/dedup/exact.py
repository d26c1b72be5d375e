"""Find exact duplicates: group rows by their hashes, and keep the first of each group."""

from typing import Literal

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.dedup.partition import Partition, query
from corpusmill.dedup.parts import IGNORED, REFERENCE, REMOVABLE, Bundle, BundledTable, DedupPart
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import EXACT_DUPLICATES, HASH_KEYS

HashName = Literal["leak", "hash"]
"""Which hash of a fingerprint: that of `leak_on`, or that of `on`."""

_DUPLICATES = f"""
    SELECT priority, kept
    FROM keys JOIN (
        SELECT high, low, {{first}} AS kept FROM keys GROUP BY high, low HAVING count(*) > 1
    ) USING (high, low)
    WHERE priority >= {REMOVABLE} AND priority != kept
"""


def remaining_rows(
    part: DedupPart,
    priorities: Indices,
    hash_name: HashName,
    found: list[BundledTable],
    store: PartStore,
) -> Indices:
    """The rows of a part that are still to be compared, once the duplicates `found` are gone."""
    remains = priorities != IGNORED
    for duplicates in found:
        remains &= ~np.isin(priorities, duplicates.about(part, store)["priority"].to_numpy())
    if hash_name == "hash" and part.plan.has_own_leak_key:
        remains &= priorities >= REFERENCE  # dev and test have been matched by that key
    return np.flatnonzero(remains)


def emit_hashes(
    bundle: Bundle, hash_name: HashName, found: list[BundledTable], store: PartStore
) -> tuple[str, int]:
    """Write a bundle's hashes for the shuffle. Returns their key and their number."""
    tables = (p.with_precedence(_hashes(p, hash_name, found, store), store) for p in bundle.parts)
    keys = pa.concat_tables(tables)
    key = f"{hash_name}-{bundle.name}"
    store.put_sorted(HASH_KEYS, key, keys)
    return key, len(keys)


def _hashes(
    part: DedupPart, hash_name: HashName, found: list[BundledTable], store: PartStore
) -> pa.Table:
    priorities, fingerprints = part.prioritized(store)
    if f"{hash_name}_high" not in fingerprints.column_names:  # its source has no such columns
        return pa.schema(HASH_KEYS.columns).empty_table()
    rows = remaining_rows(part, priorities, hash_name, found, store)
    high = fingerprints[f"{hash_name}_high"].to_numpy()
    low = fingerprints[f"{hash_name}_low"].to_numpy()
    rows = rows[(high[rows] | low[rows]) != 0]  # a row with nothing to compare matches no other
    return pa.table({"high": high[rows], "low": low[rows], "priority": priorities[rows]})


def group_hashes(
    partition: Partition, keys: list[str], leaks_only: bool, is_ranked: bool, store: PartStore
) -> str:
    """Pair each duplicate in a range of hashes with the first of its group. Returns their key."""
    sql = _DUPLICATES.format(first="min_by(priority, precedence)" if is_ranked else "min(priority)")
    sql = f"{sql} AND kept < {REMOVABLE}" if leaks_only else sql
    key = f"{keys[0]}-{partition.index}"
    store.put_sorted(EXACT_DUPLICATES, key, query(sql, partition, HASH_KEYS, keys, store))
    return key
