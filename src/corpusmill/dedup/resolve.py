"""Decide which rows go. A row is removed only for a match with a row that stays: no chains."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, isin_sorted
from corpusmill.core.row_ids import offsets_of, part_indices_of
from corpusmill.core.schema.types import STRING
from corpusmill.dedup.parts import REFERENCE, REMOVABLE, BundledTable, DedupPart, row_ids_of
from corpusmill.work import products
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import put_removals, removal_table

DUPLICATE = "duplicate"
NEAR_DUPLICATE = "near-duplicate"
LEAKED = "leaked"


def resolve_matches(parts: list[DedupPart], store: PartStore) -> BundledTable:
    """Choose the matches that remove a row."""
    near_duplicates = (_choose_by_rank if parts[0].is_ranked else _choose_by_part)(parts, store)
    key = parts[0].name
    store.put(products.NEAR_DUPLICATES, key, near_duplicates)
    store.put_sorted(products.NEAR_DUPLICATES, key, near_duplicates)
    return BundledTable(products.NEAR_DUPLICATES, [0], [key])


def _choose_by_rank(parts: list[DedupPart], store: PartStore) -> pa.Table:
    """Under `prefer`, the row that stays may lie in any part, so all matches go in one pass."""
    tables = [store.get(products.MATCHES, part.name) for part in parts]
    pairs = zip(parts, tables, strict=True)
    precedence = [part.precedence(table["priority"].to_numpy(), store) for part, table in pairs]
    matches = pa.concat_tables(tables)
    order = np.argsort(np.concatenate(precedence), kind="stable")
    return matches.take(np.sort(_removing(matches, order)))


def _removing(matches: pa.Table, rows: Indices) -> Indices:
    """Those of some matches that remove a row. A row's own come before any that would keep it."""
    match_of_removed: dict[int, int] = {}
    priorities, kept = (matches[name].to_numpy()[rows].tolist() for name in ("priority", "kept"))
    for row, priority, earlier in zip(rows.tolist(), priorities, kept, strict=True):
        if priority not in match_of_removed and earlier not in match_of_removed:
            match_of_removed[priority] = row
    return np.fromiter(match_of_removed.values(), np.int64)


def _choose_by_part(parts: list[DedupPart], store: PartStore) -> pa.Table:
    """One pass in order of priority, which always knows whether a match's earlier row stays."""
    removed_from: list[Indices] = []
    chosen = []
    for part in parts:
        matches = store.get(products.MATCHES, part.name)
        kept = matches["kept"].to_numpy()

        owners = np.where(kept >= REMOVABLE, part_indices_of(row_ids_of(kept)), part.index)
        may_stay = np.ones(len(kept), np.bool_)
        for owner in np.unique(owners[owners != part.index]).tolist():
            may_stay[owners == owner] = ~isin_sorted(kept[owners == owner], removed_from[owner])

        chosen.append(matches.take(_removing(matches, np.flatnonzero(may_stay))))
        removed_from.append(chosen[-1]["priority"].to_numpy())
    return pa.concat_tables(chosen)


def record_duplicates(
    part: DedupPart,
    parts: list[DedupPart],
    exact: list[BundledTable],
    near: BundledTable | None,
    store: PartStore,
) -> None:
    """Add a part's duplicates and leaks to the removals table."""
    copies = pa.concat_tables(table.about(part, store) for table in exact)
    priorities = copies["priority"].to_numpy()
    kept = copies["kept"].to_numpy().copy()
    similarity = np.ones(len(kept))
    is_near = np.zeros(len(kept), np.bool_)
    if near:
        # If a copy's first copy goes as a near-duplicate, it names the row that stays instead.
        all_near = store.get(near.product, near.keys[0])
        near_priorities = all_near["priority"].to_numpy()
        is_near = isin_sorted(kept, near_priorities)
        inherited = all_near.take(np.searchsorted(near_priorities, kept[is_near]))
        kept[is_near] = inherited["kept"]
        similarity[is_near] = inherited["similarity"]

        own = near.about(part, store)
        priorities = np.append(priorities, own["priority"])
        kept = np.append(kept, own["kept"])
        similarity = np.append(similarity, own["similarity"])
        is_near = np.append(is_near, np.ones(len(own), np.bool_))

    reasons = [DUPLICATE, NEAR_DUPLICATE, LEAKED]
    reason_indices = np.where(kept < REFERENCE, reasons.index(LEAKED), is_near)
    offsets = offsets_of(priorities)
    fingerprints = store.get(products.FINGERPRINTS, part.key)
    splits = fingerprints["split"].take(np.searchsorted(fingerprints["offset"].to_numpy(), offsets))
    removals = removal_table(
        part.stage,
        offsets,
        splits,
        pa.array(reasons, STRING).take(reason_indices),
        kept_row_id=row_ids_of(kept),
        similarity=similarity,
        **_reference_locations(kept, parts, store),
    )
    put_removals(store, part.key, part.stage, removals)


def _reference_locations(
    kept: Indices, parts: list[DedupPart], store: PartStore
) -> dict[str, pa.Array]:
    """`kept_file` and `kept_line` for the kept rows of other corpora, and nulls for our own."""
    files = pa.nulls(len(kept), STRING)
    lines = pa.nulls(len(kept), pa.int64())
    owners = part_indices_of(row_ids_of(kept))
    for owner in np.unique(owners[(kept >= REFERENCE) & (kept < REMOVABLE)]).tolist():
        is_owned = owners == owner
        locations = store.get(products.REFERENCE_LOCATIONS, parts[owner].key)
        locations = locations.take(offsets_of(kept[is_owned])).combine_chunks()
        files = pc.replace_with_mask(files, is_owned, locations["file"].chunk(0))
        lines = pc.replace_with_mask(lines, is_owned, locations["line"].chunk(0))
    return {"kept_file": files, "kept_line": lines}
