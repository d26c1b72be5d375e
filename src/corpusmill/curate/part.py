"""Curate one part and fingerprint what is left, unless an earlier build has done so."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, filtered_by
from corpusmill.core.schema.types import type_name
from corpusmill.curate import excerpts
from corpusmill.curate.apply import Applied, Dropped, apply_steps
from corpusmill.curate.curation import Curation
from corpusmill.curate.edits.mask import MaskValues
from corpusmill.curate.edits.normalize import Normalize
from corpusmill.curate.empty import EMPTY, DropEmpty
from corpusmill.curate.rejects import publishable_rejects, with_rejects_of_steps
from corpusmill.curate.step import Batch, Step, StepError
from corpusmill.curate.takedown.content import content_of
from corpusmill.curate.takedown.matches import (
    TAKEDOWN,
    Matches,
    both_forms,
    find_matches,
    load_entries,
    takedown_tables,
)
from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.layouts import is_text_name
from corpusmill.errors import DataError, UsageError
from corpusmill.validate.part import PartSummary, count_by_piece, load_valid_rows
from corpusmill.validate.rows import ValidRows
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.dependencies import Digests
from corpusmill.work.keys import digest
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy, put_removals, removal_table

_CACHED_PRODUCTS = (
    products.FINGERPRINTS,
    products.REJECTS,
    products.CONTENTS,
    products.TAKEDOWN_RECORD,
)
"""What is cached. Not the rows, which are as large as the input, nor their excerpts, which may yet
be taken down."""


class Outcome(NamedTuple):
    """What curation has found in a part, beside its tables."""

    edits: dict[str, int]
    rejected: list[int]
    """For each piece, the valid rows that a step has rejected."""
    takedown_entries: list[int]
    """The entries of the takedown that could match its rows. No other bears on it."""
    takedown_rejects: list[int]
    """The offsets of its rejects that may be listed."""
    dependencies: list[Digests]
    """For each step that runs a user's code: what that has read."""
    types: dict[str, str]
    """Of the columns that steps have added."""


class LateColumns(NamedTuple):
    """What is known of a part's late columns, without their values."""

    cache_key: str
    types: pa.Schema
    dependencies: Digests


@dataclass(frozen=True)
class CuratedPart:
    """A part after curation. Its tables are in the part store, and `load_rows` gives its rows."""

    summary: PartSummary
    cache_key: str
    outcome: Outcome
    kept_counts: Indices
    """Its remaining rows, for each piece and split."""
    node: str
    """On a cluster, the node that has its rows."""
    late: LateColumns | None = None

    @property
    def key(self) -> str:
        """Identifies its tables, in the part store and in later stages' cache keys."""
        return _key(self.cache_key, self.outcome)

    @property
    def rejected(self) -> int:
        """The number of its rejects."""
        return int(self.summary.rejected.sum()) + sum(self.outcome.rejected)

    @property
    def filtered(self) -> int:
        """The number of its valid rows that a rule leaves out."""
        return int(self.summary.accepted.sum() - self.kept_counts.sum()) - sum(
            self.outcome.rejected
        )

    @property
    def wave(self) -> int:
        """The wave in which its inputs are unpacked."""
        return self.summary.wave


class _CuratedRows(NamedTuple):
    """A part's rows, before one run of the steps and after it."""

    valid: ValidRows
    batch: Batch
    applied: Applied
    matches: Matches | None


def curate_part(
    summary: PartSummary, curation: Curation, store: PartStore, cache: BuildCache
) -> CuratedPart:
    """Apply the steps and the takedown to a part. Its products go to the part store."""
    steps = curation.steps_for(summary, store)
    takedown_columns = sorted(load_entries(store).columns) if curation.has_takedown else None
    cache_key = curation.cache_key(summary, steps, takedown_columns)
    tables = cache.get_tables(cache_key)
    if not (tables and _is_current(tables, steps, store)):
        run = _run(summary, steps, curation, store)
        tables = _tables(run, summary.lines, steps, curation)
        cache.put_tables(cache_key, tables)
        _put_rows(run, summary, _key(cache_key, _outcome_in(tables)), store)

    outcome = _outcome_in(tables)
    key = _key(cache_key, outcome)
    put_removals(store, key, RemovedBy.CURATION, tables[products.REMOVALS.name])
    for product in _CACHED_PRODUCTS:
        if product.name in tables:
            store.put(product, key, tables[product.name])
    kept_counts = count_by_piece(tables[products.FINGERPRINTS.name], summary.lines)
    return CuratedPart(summary, cache_key, outcome, kept_counts, store.scratch.node)


def load_rows(part: CuratedPart, curation: Curation, store: PartStore) -> pa.Table:
    """A curated part's rows. If this machine lacks them, they are parsed and curated again."""

    def curate_again() -> None:
        run = _run(part.summary, curation.steps_for(part.summary, store), curation, store)
        offsets = run.valid.positions["offset"].filter(run.applied.is_kept)
        if not offsets.equals(store.get(products.FINGERPRINTS, part.key)["offset"]):
            raise DataError(
                f"{part.summary.part.piece_infos[0].file}: the filters kept other rows than the "
                "last time. A Python filter has to go by its rows alone. Mend it, or change its "
                "file to start anew."
            )
        _put_rows(run, part.summary, part.key, store)

    store.ensure(products.ROWS, part.key, curate_again)
    return store.get(products.ROWS, part.key)


def load_contents(part: CuratedPart, curation: Curation, store: PartStore) -> pa.Table:
    """The content of each row of a part's CONTENTS, or if it has none, of its FINGERPRINTS."""
    if not store.has(products.CONTENTS, part.key):
        plan = curation.corpus_schema.plans[part.summary.source]
        return content_of(load_rows(part, curation, store), plan)
    run = _run(part.summary, curation.steps_for(part.summary, store), curation, store)
    _, contents = both_forms(run.valid, _own_columns(run), run.batch.plan)
    return contents


def _run(
    summary: PartSummary, steps: list[Step], curation: Curation, store: PartStore
) -> _CuratedRows:
    valid = load_valid_rows(summary, curation.rules, store)
    batch = curation.batch(summary, valid, store)
    matches = find_matches(valid, load_entries(store)) if curation.has_takedown else None
    # A listed row is edited like any other, since its copies are known by the result too.
    is_listed = np.zeros(len(valid.rows), np.bool_)
    if matches:
        is_listed[matches.rows.rows] = True
    try:
        applied = apply_steps(steps, batch, protected=is_listed)
    except StepError as error:
        raise UsageError(f"{summary.part.piece_infos[0].file}: {error}") from error
    dropped = [*applied.dropped, Dropped(TAKEDOWN, np.flatnonzero(is_listed))]
    applied = applied._replace(is_kept=applied.is_kept & ~is_listed, dropped=dropped)
    return _CuratedRows(valid, batch, applied, matches)


def _tables(
    run: _CuratedRows, lines: Indices, steps: list[Step], curation: Curation
) -> dict[str, pa.Table]:
    """All that the build cache keeps of a run."""
    valid, batch, applied, matches = run
    positions = valid.positions if curation.rules.carve else valid.positions.drop_columns("carved")
    compared = _kept(_with_unmasked_keys(run, steps, curation), applied)
    columns = fingerprints(compared, batch.plan, stable=curation.has_takedown)
    positions = _kept(positions, applied)
    refused = valid.positions.take(np.fromiter(applied.rejects, np.int64))
    outcome = Outcome(
        edits=dict(applied.edits),
        rejected=count_by_piece(refused, lines).sum(axis=1).tolist(),
        takedown_entries=matches.entries if matches else [],
        takedown_rejects=matches.rejects if matches else [],
        dependencies=[step.dependencies.seen() for step in steps if step.dependencies],
        types={
            name: type_name(applied.schema.columns[name])
            for step in steps
            for name in step.adds
            if applied.is_kept.any()
        },
    )
    rejects = with_rejects_of_steps(valid, applied.rejects, batch.schema)
    tables = {
        "outcome": pa.table({"json": [msgspec.json.encode(outcome)]}),
        products.FINGERPRINTS.name: pa.table(
            dict(zip(positions.column_names, positions.columns, strict=True)) | columns
        ),
        products.REMOVALS.name: _removals(run),
        products.REJECTS.name: publishable_rejects(rejects, steps, outcome.takedown_rejects),
    }
    if matches:
        has_steps = not all(isinstance(step, DropEmpty) for step in steps)
        tables |= takedown_tables(matches, valid, _own_columns(run), batch.plan, has_steps)
    return tables


def _is_current(tables: dict[str, pa.Table], steps: list[Step], store: PartStore) -> bool:
    """Whether a cached result holds for today's takedown, and for what users' code reads today."""
    outcome = _outcome_in(tables)
    if "names" in tables:
        names = tables["names"].column(0).to_numpy()
        if load_entries(store).relevant_to(names) != outcome.takedown_entries:
            return False
    watched = (step.dependencies for step in steps if step.dependencies)
    return all(
        now.are_current(then) for now, then in zip(watched, outcome.dependencies, strict=True)
    )


def _outcome_in(tables: dict[str, pa.Table]) -> Outcome:
    return msgspec.json.decode(tables["outcome"]["json"][0].as_py(), type=Outcome)


def _key(cache_key: str, outcome: Outcome) -> str:
    return digest(cache_key, outcome.takedown_entries, outcome.dependencies)


def _kept(table: pa.Table, applied: Applied) -> pa.Table:
    return filtered_by(table, applied.is_kept)


def _own_columns(run: _CuratedRows) -> pa.Table:
    """The edited rows without the columns that steps have added, which are never compared."""
    edited, valid = run.applied.rows, run.valid.rows
    return edited if edited is valid else edited.select(valid.column_names)


def _with_unmasked_keys(run: _CuratedRows, steps: list[Step], curation: Curation) -> pa.Table:
    """A key such as `url` is compared unmasked, or all rows with an address in it would be one."""
    table = _own_columns(run)
    if not any(isinstance(step, MaskValues) for step in steps):
        return table
    dedup, content = curation.rules.dedup, run.batch.plan.content
    texts = {getattr(step, "column", "text").lower() for step in curation.steps}
    if content and is_text_name(content):
        texts.add(content.lower())
    normalizing = [step for step in steps if isinstance(step, Normalize)]
    for name in {*(dedup.on or ()), *(dedup.leak_on or ())}:
        if name in table.column_names and name.lower() not in texts:
            original = replace(run.batch, rows=run.valid.rows.select([name]))
            unmasked = apply_steps(normalizing, original).rows[name]
            table = table.set_column(table.column_names.index(name), name, unmasked)
    return table


def _removals(run: _CuratedRows) -> pa.Table:
    tables = [run.valid.removals]
    for reason, rows, matches, measure in run.applied.dropped:
        offsets, splits, _ = run.valid.positions.take(rows).columns
        kept = dict(zip(matches.column_names, matches.columns, strict=True)) if matches else {}
        if measure:
            kept["value"] = pa.array(measure.values, pa.float64(), from_pandas=True)
            kept["threshold"] = np.full(len(rows), measure.threshold)
        tables.append(removal_table(RemovedBy.CURATION, offsets, splits, reason, **kept))
    return pa.concat_tables(tables)


def _put_rows(run: _CuratedRows, summary: PartSummary, key: str, store: PartStore) -> None:
    """Replace a part's valid rows with those that are left, and samples of the others."""
    valid, batch, applied, _ = run
    by_reason = defaultdict(list)
    for reason, rows, _, measure in applied.dropped:
        if reason not in (TAKEDOWN, EMPTY):
            by_reason[reason].append(rows)
        if measure:
            by_reason[f"{reason}\nclosest"].append(rows[excerpts.closest(*measure)])
    samples = excerpts.spread_samples(map(np.concatenate, by_reason.values()))
    offsets = valid.positions["offset"].to_numpy()
    size = excerpts.FILTERED_CHARACTERS
    table = excerpts.excerpts(applied.rows, samples, offsets, batch.plan, size, valid.rows)
    store.put(products.EXCERPTS, key, table)
    if applied.tokens:
        store.put(products.TOKENS, key, _kept(applied.tokens, applied))
    if applied.rows is valid.rows and applied.is_kept.all():
        store.move(products.VALID_ROWS, summary.key, products.ROWS, key)
    else:
        store.put(products.ROWS, key, _kept(applied.rows, applied), compress=not batch.plan.near)
        store.discard(products.VALID_ROWS, summary.key)
