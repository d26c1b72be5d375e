"""Tell whether a corpus has too many rejects to be published."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.display import describe_rejects
from corpusmill.errors import DataError
from corpusmill.validate.part import PartSummary

REJECTS_SHOWN = 5
MOST_OF_A_FILE = 0.5


class _Excess(NamedTuple):
    """A file, or else a whole source, that has too many rejects."""

    source: str
    file: str | None
    rejected: int
    rows: int


def mostly_rejected(parts: list[PartSummary], max_rate: float) -> dict[str, str]:
    """The files whose rows are mostly rejects, each with a sentence that says so."""
    return {
        file: f"{rejected:,} of its {rows:,} rows are rejects"
        for _, file, rejected, rows in _excesses(parts, max_rate, None)
        if file
    }


def check_reject_rates(
    parts: list[PartSummary],
    by_steps: Sequence[list[int]],
    max_rate: float,
    rejects_of: Callable[[int], pa.Table],
) -> None:
    """Raise DataError, with the first rejects, for a source or a file that has too many.

    For the part with an index, `by_steps` counts what curation has rejected of each piece, and
    `rejects_of` gives all its rejects as they would be published.
    """
    for source, file, rejected, rows in _excesses(parts, max_rate, by_steps):
        own_parts = (each for each in parts if each.source == source)
        tables = (rejects_of(summary.index) for summary in own_parts)
        if file:
            tables = (table.filter(pc.field("file") == file) for table in tables)
            cause = f"Most of {file} is rejected"
            remedy = "Mend the file, or `exclude` it"
            if file in mostly_rejected(parts, max_rate):
                remedy = 'Mend the file, `exclude` it, or set on_bad_file = "skip"'
        else:
            cause = f"Source {source} is above its max_reject_rate of {max_rate:g}"
            remedy = "Mend the rows, or raise max_reject_rate under [validate] in a recipe"
        first = islice(
            (text for table in tables for text in describe_rejects(table)), REJECTS_SHOWN
        )
        raise DataError(
            f"{cause}: {rejected:,} of {rows:,} rows ({rejected / rows:.2%}). "
            "Nothing was published.\n" + "\n".join(first) + f"\n{remedy}."
        )


def _excesses(
    parts: list[PartSummary], max_rate: float, by_steps: Sequence[list[int]] | None
) -> Iterator[_Excess]:
    """Each file, then each source, that has too many rejects."""
    rows: Counter[tuple[str, str | None]] = Counter()
    rejects: Counter[tuple[str, str | None]] = Counter()
    for summary in parts:
        source = summary.source
        totals = summary.accepted + summary.rejected
        rows[source, None] += int(totals.sum())
        bad = summary.rejected + (by_steps[summary.index] if by_steps else 0)
        rejects[source, None] += int(bad.sum())
        if not summary.findings.one_row_per_file:
            counts = zip(summary.part.piece_infos, totals.tolist(), bad.tolist(), strict=True)
            for piece_info, total, rejected in counts:
                rows[source, piece_info.file] += total
                rejects[source, piece_info.file] += rejected
    for source, file in sorted(+rejects, key=lambda key: key[1] is None):
        limit = max(max_rate, MOST_OF_A_FILE) if file else max_rate
        if rejects[source, file] / rows[source, file] > limit:
            yield _Excess(source, file, rejects[source, file], rows[source, file])
