"""Print a preview: the funnel, the quantiles, and examples."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusmill.cli.rows import cell
from corpusmill.curate.trace import SAMPLES, Example, Trace
from corpusmill.flows.preview import Preview
from corpusmill.history.summary import table

PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
TEXT_SHOWN = 160
CONTEXT = 40


def as_json(found: Preview) -> dict[str, Any]:
    """All of a preview, as JSON values."""
    steps = [
        {
            "step": trace.label,
            "rows": trace.rows,
            "dropped": dict(trace.dropped),
            "changed": trace.changed,
            "thresholds": trace.thresholds,
            "quantiles": {name: _quantiles(values) for name, values in trace.values.items()},
        }
        for trace in found.traces
    ]
    return {
        "rows": found.rows,
        "estimated_rows": found.estimated_rows,
        "rejected_share": found.rejected_share,
        "steps": steps,
        "cutoff": _cutoff(found),
    }


def preview_lines(found: Preview) -> Iterator[str]:
    """All of a preview, for a person."""
    yield f"A sample of {found.rows:,} of about {found.estimated_rows:,} rows. None is published."
    if found.rejected_share:
        yield f"{found.rejected_share:.1%} of the rows are rejects."
    if found.unread_share:
        yield f"{found.unread_share:.1%} are left out as they are read, as pages with no text are."
    yield ""
    yield from table(["step", "rows", "dropped", "share", "changed"], list(_funnel(found)))
    if spreads := list(_spreads(found)):
        yield ""
        yield from table(["quantiles", "limit", *(f"{each}%" for each in PERCENTILES)], spreads)
    if (cutoff := _cutoff(found)) is not None:
        yield f"\n[select] would cut at about {cutoff:.4g}, before duplicates are counted."
    for trace in found.traces:
        for reason, examples in trace.examples.items():
            if examples:
                yield f"\nDropped for {reason}:" if reason else f"\nChanged by {trace.label}:"
            for example in examples[:: max(len(examples) // SAMPLES, 1)][:SAMPLES]:
                yield f"  {found.places[example.row_id]}"
                yield from _shown(example)


def _funnel(found: Preview) -> Iterator[list[str]]:
    def share(count: int) -> list[str]:
        return [f"{count:,}", f"{count / max(found.rows, 1):.1%}"]

    for trace in found.traces:
        if trace.label == "drop empty" and not trace.dropped:
            continue
        yield [trace.label, f"{trace.rows:,}", *share(trace.dropped.total()), f"{trace.changed:,}"]
        for reason, count in trace.dropped.most_common():
            if reason != trace.label:
                yield [f"  {reason.removeprefix(f'{trace.label}: ')}", "", *share(count), ""]
    left = found.rows - sum(trace.dropped.total() for trace in found.traces)
    yield ["left for deduplication", f"{left:,}", "", "", ""]


def _spreads(found: Preview) -> Iterator[list[str]]:
    select = Trace("select", values={"[select] by": [found.scores.to_numpy()]})
    for trace in [*found.traces, select]:
        for name, values in trace.values.items():
            if quantiles := _quantiles(values):
                limit = f"{trace.thresholds[name]:g}" if name in trace.thresholds else ""
                yield [name, limit, *(f"{each:.4g}" for each in quantiles.values())]


def _quantiles(values: list[NDArray[Any]]) -> dict[str, float]:
    numbers = np.concatenate(values, dtype=np.float64)
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return {}
    found = np.percentile(numbers, PERCENTILES, method="nearest").tolist()
    return dict(zip(map(str, PERCENTILES), found, strict=True))


def _cutoff(found: Preview) -> float | None:
    """Of `top`, where there are no groups."""
    select = found.recipe.select
    if not (select and select.top and not select.per and select.keys):
        return None
    scores = np.sort(found.scores.drop_null().to_numpy())
    scores = scores if select.keys[0].direction.startswith("ASC") else scores[::-1]
    kept = scores[: int(select.top * len(found.scores))]
    return float(kept[-1]) if len(kept) else None


def _shown(example: Example) -> Iterator[str]:
    """A text's start, or both texts from just before their first difference."""
    if example.after is None:
        yield f"    {cell(example.before, TEXT_SHOWN)}"
        return
    start = max(len(commonprefix([example.before, example.after])) - CONTEXT, 0)
    for mark, text in (("-", example.before), ("+", example.after)):
        yield f"    {mark} {'…' * bool(start)}{cell(text[start:], TEXT_SHOWN)}"
