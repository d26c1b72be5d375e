"""Curate a part's good rows: takedowns, edits, filters and decontamination, in turn."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.curate.decontaminate import contaminated
from corpusmill.curate.edits.boilerplate import remove_lines
from corpusmill.curate.edits.mask import check_names
from corpusmill.curate.filters.base import UnfitError
from corpusmill.curate.settings import Curation
from corpusmill.curate.sift import Sifted, sift
from corpusmill.curate.takedown import names_in, names_in_raw
from corpusmill.dedup.hashing import among
from corpusmill.dedup.tokens import Hashes
from corpusmill.errors import UsageError
from corpusmill.parts import Part
from corpusmill.schema.census import Indices
from corpusmill.validate.carve import TRAIN
from corpusmill.validate.good import Good
from corpusmill.work import Work

CONTAMINATED = "contaminated"


@dataclass(frozen=True)
class Curated:
    sifted: Sifted
    names: Hashes
    """With a takedown: the hashes of all its ids and URLs."""
    met: list[int]
    """Those that are listed, of the good rows."""
    withheld: list[int]
    """The rejects that seem to be taken down."""
    passages: pa.Table | None
    """For the contaminated rows, the `_file` and `_line` of what they share a run with."""
    unfit: bool
    """Whether a filter has to wait for the corpus's schema."""


def listed_among(names: Hashes, curation: Curation, work: Work) -> NDArray[np.bool_]:
    return np.isin(names, work.get(curation.listed).column(0).to_numpy() if curation.listed else [])


def common_lines(part: Part, curation: Curation, work: Work) -> Hashes:
    """The boilerplate lines that a part has, in order."""
    if not curation.common:
        return np.empty(0, np.uint64)
    own, common = (
        work.gather([lines_key(part)])[0].to_numpy(),
        work.get(curation.common)[0].to_numpy(),
    )
    return np.asarray(common[among(common, own)])


def lines_key(part: Part) -> str:
    return f"lines-{part.digest}"


def curate(good: Good, part: Part, curation: Curation, work: Work, *, settled: bool) -> Curated:
    # A listed row is spared for now: its duplicates are found by its fingerprint.
    sifted = Sifted(good.table, np.zeros(len(good.table), np.bool_))
    names, met, withheld = np.empty(0, np.uint64), [], []
    if curation.edit.mask:
        check_names(curation.edit.mask, good.census.keys(), part.outlines[0].file)
    if curation.listed:
        rows, own = names_in(good.table)
        listed = listed_among(own, curation, work)
        sifted.spared[rows[listed]], met = True, own[listed].tolist()
        bad = sorted(good.parsed.rejects)
        rows, words = names_in_raw(map(good.parsed.raw, bad))
        withheld = [bad[row] for row in rows[listed_among(words, curation, work)].tolist()]
        names = np.unique(np.concatenate([own, words]))
    curation.edit.apply(sifted, good.used.schema)
    remove_lines(sifted, curation.edit.column, common_lines(part, curation, work))
    unfit = False
    try:
        sift(sifted, curation.filters_for(part.source))
    except UnfitError as error:
        # It may need a column that only other parts have.
        if settled:
            raise UsageError(f"{part.outlines[0].file}: {error}") from error
        unfit = True
    passages = _decontaminate(sifted, good.splits, curation, work)
    return Curated(sifted, names, met, withheld, passages, unfit)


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
