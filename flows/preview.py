"""Run a recipe's steps on a sample of its sources, and publish nothing."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.row_ids import first_row_id, part_indices_of
from corpusmill.core.splits import SPLITS
from corpusmill.curate.apply import select_rows
from corpusmill.curate.curation import Curation
from corpusmill.curate.sql import evaluate
from corpusmill.curate.step import StepError
from corpusmill.curate.takedown.in_force import Takedowns
from corpusmill.curate.trace import Trace, trace_steps
from corpusmill.errors import DataError, UsageError
from corpusmill.flows.executors import Options, open_executor, open_part_store
from corpusmill.ingest.parts import Part, cut_into_parts
from corpusmill.ingest.sources.inputs import Input
from corpusmill.ingest.sources.unpack import Wave
from corpusmill.ingest.thin import Sample, sample_sources
from corpusmill.recipe.load import load_recipe
from corpusmill.recipe.model import Recipe
from corpusmill.tasks.curate import plan_curation
from corpusmill.tasks.download import download
from corpusmill.tasks.prepare import compile_recipe
from corpusmill.tasks.sources import list_sources
from corpusmill.tasks.validate import ValidCorpus, validate_parts, without_broken_files
from corpusmill.validate.part import PartSummary, load_valid_rows
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import PartStore

MOST_PARTS = 8
"""Of one source."""


@dataclass(frozen=True)
class Preview:
    """What a recipe does to a sample."""

    recipe: Recipe
    estimated_rows: int
    rows: int
    rejected_share: float
    unread_share: float
    """Of the rows that a format leaves out, such as pages with no main text."""
    traces: list[Trace]
    scores: pa.ChunkedArray
    """What `[select]` goes by, for the train rows that are left."""
    places: dict[int, str]
    """Of the traces' examples."""


class _Traced(NamedTuple):
    traces: dict[int, Trace]
    """By the positions of their steps."""
    rows: int
    scores: pa.Array


def preview(target: str, rows: int, options: Options) -> Preview:
    """Validate and curate about so many rows, from each source in proportion to its size."""
    recipe = load_recipe(target)
    cache = BuildCache(None)
    with open_executor(options) as run, open_part_store(run, recipe, options) as store:
        samples = sample_sources(run.call(list_sources, recipe), rows, store.scratch)
        listings = [sample.listing for sample in samples]
        prepared = compile_recipe(run, recipe, listings, store)
        wave = Wave(0, {listing.name: list(listing.files) for listing in listings})
        inputs = run.call(download, listings, wave, None, store.scratch, cache)
        results = validate_parts(run, _some_parts(inputs), prepared.rules, {}, store, cache)
        valid = without_broken_files(
            run, inputs, results, _some_parts, prepared.rules, store, cache
        )
        curation, _ = plan_curation(run, valid, prepared.steps, Takedowns(), store, cache)

        weights = _weights(samples, valid)
        totals = sum(part.counts[:, 1:].sum(axis=0) * weights[part.source] for part in valid.parts)
        rejected, accepted = np.broadcast_to(totals, 2).tolist()
        if not accepted:
            raise DataError("The sample holds no good rows. `corpusmill check` lists the rejects.")
        shares = {source: min(rows / accepted * weight, 1) for source, weight in weights.items()}
        trace = partial(_trace_part, shares=shares, recipe=recipe, curation=curation, store=store)
        parts = run.map(trace, valid.parts)
        unread = sum(
            len(load_valid_rows(part, valid.rules, store).removals) * weights[part.source]
            for part in valid.parts
        )

    merged: dict[int, Trace] = {}
    for position, own in (pair for part in parts for pair in part.traces.items()):
        merged.setdefault(position, Trace(own.label)).add(own)
    traces = [merged[position] for position in sorted(merged)]
    total = accepted + rejected
    return Preview(
        recipe=recipe,
        estimated_rows=round(total),
        rows=sum(part.rows for part in parts),
        rejected_share=rejected / total,
        unread_share=unread / total,
        traces=traces,
        scores=pa.chunked_array([part.scores for part in parts], pa.float64()),
        places=_places(traces, samples, valid),
    )


def _some_parts(inputs: list[Input]) -> list[Part]:
    chosen = []
    for _, group in groupby(cut_into_parts(inputs), lambda part: part.source):
        parts = list(group)
        spaced = np.unique(np.linspace(0, len(parts) - 1, MOST_PARTS).round().astype(int))
        chosen += [parts[index] for index in spaced]
    return chosen


def _weights(samples: list[Sample], valid: ValidCorpus) -> dict[str, float]:
    """For each source, how many of its rows one row of the validated parts stands for."""
    unpacked: Counter[str] = Counter()
    validated: Counter[str] = Counter()
    for each in valid.inputs:
        unpacked[each.source] += sum(piece.size for piece in each.piece_infos)
    for part in valid.parts:
        validated[part.source] += sum(piece.size for piece in part.part.piece_infos)
    names = {sample.listing.name: sample.share for sample in samples}
    return {name: unpacked[name] / max(validated[name], 1) / share for name, share in names.items()}


def _trace_part(
    part: PartSummary,
    shares: dict[str, float],
    recipe: Recipe,
    curation: Curation,
    store: PartStore,
) -> _Traced:
    valid = load_valid_rows(part, curation.rules, store)
    steps_of_share = np.floor(np.arange(len(valid.rows) + 1) * shares[part.source] + 0.5)
    is_sampled = np.diff(steps_of_share) > 0
    batch = select_rows(curation.batch(part, valid, store), 0, is_sampled)
    row_ids = first_row_id(part.index) + valid.positions["offset"].to_numpy()[is_sampled]
    every = [*curation.steps, *curation.late]
    positions = [n for n, step in enumerate(every) if step.applies_to(part.source)]
    late = [step for step in curation.late if step.applies_to(part.source)]
    scores = pa.array([], pa.float64())
    try:
        traces, left = trace_steps([*curation.steps_for(part, store), *late], batch, row_ids)
        rows = left.padded(left.schema.columns).filter(left.splits == SPLITS.index("train"))
        for expressions in recipe.orders.values() if len(rows) else ():
            evaluate(rows, expressions)
        if recipe.select and recipe.select.by and len(rows):
            (scores,) = evaluate(
                rows, [f"TRY_CAST(({recipe.select.keys[0].expression}) AS DOUBLE)"]
            )
    except StepError as error:
        raise UsageError(f"{part.part.piece_infos[0].file}: {error}") from error
    return _Traced(dict(zip(positions, traces, strict=True)), len(row_ids), scores)


def _places(traces: list[Trace], samples: list[Sample], valid: ValidCorpus) -> dict[int, str]:
    """A row's file, with its line if the sample has that."""
    has_lines = {sample.listing.name: sample.has_true_lines for sample in samples}
    places = {}
    for row_id, *_ in (each for t in traces for some in t.examples.values() for each in some):
        place = valid.locator.name(row_id)
        source = valid.parts[int(part_indices_of(np.array(row_id)))].source
        places[row_id] = place if has_lines[source] else place.rpartition(":")[0]
    return places
