"""Turn a part's lines of the removals table into what a version publishes of them."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, Mask
from corpusmill.core.splits import SPLITS
from corpusmill.curate import excerpts
from corpusmill.curate.part import CuratedPart
from corpusmill.dedup.plan import DedupPlan
from corpusmill.dedup.resolve import LEAKED, NEAR_DUPLICATE
from corpusmill.manifest import Counts
from corpusmill.validate.locator import RowLocator
from corpusmill.work.removals import RemovedBy

_DEDUP_STAGES = (RemovedBy.CARVED_DEDUP, RemovedBy.DEDUP)


def published_removals(removals: pa.Table, part_index: int, locator: RowLocator) -> pa.Table:
    """Removals with files and lines in place of offsets and row ids."""
    kept_ids = removals["kept_row_id"]
    own_files, own_lines = locator.locate(kept_ids.fill_null(0).to_numpy())
    is_ours = pc.and_(kept_ids.is_valid(), removals["kept_file"].is_null())
    columns = {
        "offset": removals["offset"],
        "reason": removals["reason"],
        "kept_file": pc.if_else(is_ours, own_files, removals["kept_file"]),
        "kept_line": pc.if_else(is_ours, own_lines, removals["kept_line"]),
        "similarity": removals["similarity"],
    }
    if removals["threshold"].null_count < len(removals):
        columns |= {name: removals[name] for name in ("value", "threshold")}
    return locator.with_locations(pa.table(columns), part_index)


def unselected_samples(removals: pa.Table, offsets: Indices) -> Indices:
    """The rows that get an excerpt, of those that `[select]` has left out: one is its best."""
    lines = removals.filter(removals["stage"].to_numpy() == RemovedBy.SELECT)
    rows = np.searchsorted(offsets, lines["offset"].to_numpy())
    best = excerpts.closest(lines["value"].to_numpy(), lines["threshold"].to_numpy())
    return excerpts.spread_samples([rows, rows[best]] if len(rows) else [])


def count_rows(
    part: CuratedPart, rejects: pa.Table, removals: pa.Table
) -> tuple[dict[str, Counts], Counter[str]]:
    """Account for each of a part's rows, by split. Also counts the filtered ones by reason."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    filtered: Counter[str] = Counter()
    for split, rows in enumerate(part.kept_counts.sum(axis=0).tolist()):
        counts[split]["published"] = rows
    for split, rows in enumerate(np.bincount(rejects["split"].to_numpy()).tolist()):
        counts[split]["rejected"] = rows
    groups = removals.group_by(["split", "stage", "reason"], use_threads=False)
    for group in groups.aggregate([([], "count_all")]).to_pylist():
        split, stage, reason, rows = group.values()
        if stage in _DEDUP_STAGES:
            counts[split]["leaked" if reason == LEAKED else "duplicates"] += rows
        else:
            counts[split]["filtered"] += rows
            filtered[reason] += rows
        if stage != RemovedBy.CURATION:
            counts[split]["published"] -= rows
    by_split: dict[str, Counts] = {
        SPLITS[split]: Counts(read=own.total(), **own) for split, own in counts.items()
    }
    return by_split, filtered


def duplicate_groups(removals: pa.Table, offsets: Indices) -> tuple[Indices, Indices, Indices]:
    """Choose how much to keep of a part's duplicates, whose rows have these offsets.

    Returns the rows that get a long excerpt, those that get a short one, and the exact duplicates.
    """
    duplicates = removals.filter(np.isin(removals["stage"].to_numpy(), _DEDUP_STAGES))
    rows = np.searchsorted(offsets, duplicates["offset"].to_numpy())
    is_near: Mask = pc.equal(duplicates["reason"], NEAR_DUPLICATE).to_numpy()
    is_near = is_near | (duplicates["similarity"].to_numpy() < 1)
    near = rows[is_near]
    kept = duplicates["kept_row_id"].to_numpy()[is_near]
    _, firsts, sizes = np.unique(kept, return_index=True, return_counts=True)
    largest_groups = np.lexsort((firsts, -sizes))[: excerpts.NEAR_SAMPLES]
    samples = np.sort(near[firsts[largest_groups]])
    return samples, np.setdiff1d(near, samples), rows[~is_near]


def duplicate_excerpts(
    rows: pa.Table, offsets: Indices, groups: tuple[Indices, Indices, Indices], plan: DedupPlan
) -> list[pa.Table]:
    """The excerpts of the three `duplicate_groups`."""
    samples, other_near, exact = groups
    return [
        excerpts.excerpts(rows, samples, offsets, plan, excerpts.NEAR_CHARACTERS),
        excerpts.excerpts(rows, other_near, offsets, plan, excerpts.START_CHARACTERS),
        excerpts.names_only(rows, exact, offsets),
    ]
