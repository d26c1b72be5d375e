"""How each numeric column is distributed, where the recipe has cut it, and the rows at that cut."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb

from corpusmill.core.schema.types import family
from corpusmill.curate.sql import sort_keys, threshold_in
from corpusmill.insight.lookup import find_published, find_records
from corpusmill.manifest import Manifest
from corpusmill.reader import Corpus

BINS = 24
MOST_COLUMNS = 12
ROWS_SHOWN = 3
CANDIDATES = 200
"""Of the dropped rows nearest to a cut-off, only a few have an excerpt."""


class Distribution(NamedTuple):
    """One column's values, in the first split and in the rows that were dropped for them."""

    name: str
    low: float
    high: float
    bins: list[tuple[int, int]]
    """The published rows and the dropped ones in each."""
    cutoff: float | None
    """None if there is none, or one for each group."""
    sides: dict[str, list[tuple[str, float, str]]]
    """The place, the value and the text of the nearest rows that were `kept` and `dropped`."""


def distributions(corpus: Corpus, database: duckdb.DuckDBPyConnection) -> Iterator[Distribution]:
    """Those of the numeric columns, first the ones that the recipe cuts by."""
    manifest = corpus.manifest
    reasons = _reasons(manifest) if "value" in database.table("removed").columns else {}
    names = [name for name, kind in manifest.columns.items() if family(kind) == "number"]
    split = next(iter(manifest.splits))
    for name in sorted(names, key=lambda name: name.lower() not in reasons)[:MOST_COLUMNS]:
        column = name.replace('"', '""')
        rows = f"""SELECT _file AS file, _line AS line, "{column}"::DOUBLE AS value,
            true AS is_kept, NULL::DOUBLE AS threshold FROM {split}"""
        if own := reasons.get(name.lower(), []):
            rows += """ UNION ALL SELECT file, line, value, false, threshold FROM removed
                WHERE list_contains($reasons, reason)"""

        def query(sql: str, rows: str = rows, own: list[str] = own) -> list[Any]:
            finite = f"WITH rows AS (FROM ({rows}) WHERE isfinite(value)) {sql}"
            return database.execute(finite, {"reasons": own} if own else None).fetchall()

        ((low, high, cutoffs),) = query(
            "SELECT min(value), max(value), min(DISTINCT threshold, 2) FROM rows"
        )
        if low is None:
            continue
        width = (high / BINS - low / BINS) or 1
        number = f"least(floor(value / {width!r} - {low / width!r})::INT, {BINS - 1})"
        counts = query(
            f"SELECT greatest({number}, 0), count_if(is_kept), count_if(NOT is_kept) "
            "FROM rows GROUP BY 1"
        )
        by_number = {number: (kept, dropped) for number, kept, dropped in counts}
        bins = [by_number.get(number, (0, 0)) for number in range(BINS)]
        sides = {}
        if cutoffs:
            cutoff = f"coalesce(threshold, '{cutoffs[0]!r}'::DOUBLE)"  # it may be infinite
            nearest = f"ORDER BY abs(value - {cutoff}), file, line"
            kept = query(
                f"SELECT file, line, value FROM rows WHERE is_kept {nearest} LIMIT {ROWS_SHOWN}"
            )
            dropped = query(
                f"SELECT file, line, value FROM rows WHERE NOT is_kept {nearest} LIMIT {CANDIDATES}"
            )
            sides["kept"] = _with_texts(kept, find_published(corpus, [row[:2] for row in kept]))
            excerpts = find_records(corpus, manifest.excerpts, [row[:2] for row in dropped])
            sides["dropped"] = _with_texts(dropped, excerpts)
        yield Distribution(
            name, low, high, bins, cutoffs[0] if len(cutoffs or ()) == 1 else None, sides
        )


def _with_texts(rows: list[Any], found: dict[Any, Any]) -> list[tuple[str, float, str]]:
    texts = (
        (file, line, value, found.get((file, line), {}).get("text")) for file, line, value in rows
    )
    return [(f"{file}:{line}", value, text) for file, line, value, text in texts if text][
        :ROWS_SHOWN
    ]


def _reasons(manifest: Manifest) -> dict[str, list[str]]:
    """For each column in lower case, the reasons of the rows that were dropped for its value."""
    reasons: dict[str, list[str]] = {}
    for settings in manifest.recipe.get("filter", ()):
        if threshold := threshold_in(settings.get("where", "")):
            reasons.setdefault(threshold[0].lower(), []).append(
                settings.get("name", settings["where"])
            )
    if by := manifest.recipe.get("select", {}).get("by"):
        column = re.sub('^"|"$', "", sort_keys(by, "DESC")[0].expression)
        reasons.setdefault(column.lower(), []).append("select")
    return reasons
