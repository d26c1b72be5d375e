"""Curate a part's good rows: takedowns, edits, filters and decontamination, in turn."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Hashes, Indices, as_array, isin_sorted
from corpusmill.core.schema.types import STRING
from corpusmill.curate.decontaminate import contaminated
from corpusmill.curate.edits.boilerplate import remove_lines
from corpusmill.curate.edits.mask import check_names
from corpusmill.curate.filters.base import StepError
from corpusmill.curate.settings import Curation
from corpusmill.curate.sift import Sifted, sift
from corpusmill.curate.takedown.matches import Listed, find_listed
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import UsageError
from corpusmill.ingest.parts import Part
from corpusmill.validate.carve import TRAIN
from corpusmill.validate.rows import Good, pieces_at
from corpusmill.work.part_store import Work

CONTAMINATED, EMPTY, TAKEDOWN = "contaminated", "empty", "takedown"


@dataclass(frozen=True)
class Curated:
    sifted: Sifted
    listed: Listed | None
    """With a takedown: what it finds in this part."""
    passages: pa.Table | None
    """For the contaminated rows, the `_file` and `_line` of what they share a run with."""
    unfit: bool
    """Whether a filter has to wait for the corpus's schema."""


def common_lines(part: Part, curation: Curation, work: Work) -> Hashes:
    """The boilerplate lines that a part has, in order."""
    if part.source not in curation.common:
        return np.empty(0, np.uint64)
    own = work.gather([lines_key(part)])[0].to_numpy()
    common = work.get(curation.common[part.source])[0].to_numpy()
    return np.asarray(common[isin_sorted(common, own)])


def lines_key(part: Part) -> str:
    return f"lines-{part.digest}"


def file_names(good: Good, part: Part) -> pa.Array | None:
    """Each row's file, where a file is one row."""
    if not good.parsed.by_file:
        return None
    files = pa.array((outline.file for outline in part.outlines), STRING)
    return files.take(pieces_at(good.at, good.parsed.lines))


def curate(good: Good, part: Part, curation: Curation, work: Work, *, settled: bool) -> Curated:
    edit, plan = curation.edit_for(part.source), good.used.plan
    sifted = Sifted(good.table, np.zeros(len(good.table), np.bool_))
    if edit.mask:
        check_names(edit.mask, good.census.keys(), part.outlines[0].file)
    # A listed row is edited like any other, since its copies are known by the result too.
    listed = find_listed(good, curation, work) if curation.listed else None
    if listed:
        sifted.spared[listed.rows.rows] = True
    _drop_empty(sifted, plan)
    edit.apply(sifted, good.used.schema)
    if len(common := common_lines(part, curation, work)):
        remove_lines(sifted, edit.column_in(plan), common, file_names(good, part))
    unfit = False
    try:
        filters = [each.reading(plan.content) for each in curation.filters_for(part.source)]
        sift(sifted, filters, good.all_columns)
    except StepError as error:
        # It may need a column that only other parts have.
        if settled:
            raise UsageError(f"{part.outlines[0].file}: {error}") from error
        unfit = True
    if sifted.table is not good.table:
        _drop_empty(sifted, plan)
    passages = _decontaminate(sifted, good.splits, curation, work)
    sifted.drop_spared(TAKEDOWN)
    return Curated(sifted, listed, passages, unfit)


def _drop_empty(sifted: Sifted, plan: DedupPlan) -> None:
    """Drop the documents that have nothing but white space."""
    if plan.documents:
        texts = as_array(sifted.table[plan.content])
        is_empty = pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts))
        sifted.drop(np.flatnonzero(is_empty.fill_null(False).to_numpy(False)), EMPTY)


def _decontaminate(
    sifted: Sifted, splits: NDArray[np.uint8], curation: Curation, work: Work
) -> pa.Table | None:
    if not curation.runs:
        return None
    open_to_it: Indices = np.flatnonzero(sifted.stays & ~sifted.spared & (splits == TRAIN))
    table = sifted.table if len(open_to_it) == len(splits) else sifted.table.take(open_to_it)
    rows, passages = contaminated(table, curation.run_length, work, curation.runs)
    sifted.drop(open_to_it[rows], CONTAMINATED)
    return passages
