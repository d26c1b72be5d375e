"""Apply steps one by one, and note what each does, for `corpusmill preview`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusmill.core.arrays import Indices
from corpusmill.core.schema.text import as_text
from corpusmill.core.schema.types import family, kind_of
from corpusmill.curate.apply import apply_steps, select_rows
from corpusmill.curate.step import Batch, Step

SAMPLES = 3


class Example(NamedTuple):
    """A row that a step has dropped or changed."""

    row_id: int
    before: str
    after: str | None = None


@dataclass
class Trace:
    """What one step has done to the rows that reached it."""

    label: str
    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    changed: int = 0
    examples: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    """By reason. Those that were changed have an empty one."""
    values: dict[str, list[NDArray[Any]]] = field(default_factory=lambda: defaultdict(list))
    """Of its numeric column, or of what its rules have measured."""
    thresholds: dict[str, float] = field(default_factory=dict)

    def add(self, other: "Trace") -> None:
        """Add what the same step has done to other rows."""
        self.rows += other.rows
        self.dropped += other.dropped
        self.changed += other.changed
        self.thresholds |= other.thresholds
        for reason, examples in other.examples.items():
            self.examples[reason] += examples
        for name, values in other.values.items():
            self.values[name] += values


def trace_steps(steps: Sequence[Step], batch: Batch, row_ids: Indices) -> tuple[list[Trace], Batch]:
    """A trace for each step, and the rows that are left."""
    traces = []
    for step in steps:
        applied = apply_steps([step], batch, keeps_measures=True)
        trace = Trace(step.label, len(batch.rows))
        column = batch.plan.content
        dropped = [(reason, rows) for reason, rows, *_ in applied.dropped]
        dropped += [("rejected", np.fromiter(applied.rejects, np.int64))] * bool(applied.rejects)
        for reason, rows in dropped:
            trace.dropped[reason] += len(rows)
            texts = as_text(batch.rows.take(rows[:SAMPLES]), column).to_pylist()
            trace.examples[reason] += map(Example, row_ids[rows].tolist(), texts)
        own = applied.rows.select(batch.rows.column_names)
        if applied.rows is not batch.rows and not own.equals(batch.rows):
            before, after = as_text(batch.rows, column), as_text(own, column)
            rows = np.flatnonzero(pc.not_equal(before, after).to_numpy(False) & applied.is_kept)
            trace.changed = len(rows)
            pairs = (texts.take(rows[:SAMPLES]).to_pylist() for texts in (before, after))
            trace.examples[""] += map(Example, row_ids[rows].tolist(), *pairs)
        for reason, measures in applied.measures.items():
            trace.values[reason] += [measure.values for measure in measures]
            trace.thresholds[reason] = measures[0].threshold
        for name in step.adds.keys() & applied.rows.column_names:
            if family(kind_of(applied.rows[name].type)) == "number":
                trace.values[name].append(
                    applied.rows[name].cast(pa.float64(), safe=False).to_numpy()
                )
        traces.append(trace)
        edited = replace(batch, rows=applied.rows, schema=applied.schema)
        batch = select_rows(edited, 0, applied.is_kept)
        row_ids = row_ids[applied.is_kept]
    return traces, batch
