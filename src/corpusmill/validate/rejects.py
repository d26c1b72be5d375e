"""The rejected rows: where they were, and whether there are too many to publish."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices
from corpusmill.core.display import describe_rejects
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.mask import without_values
from corpusmill.errors import DataError
from corpusmill.ingest.parts import Part, RowLocator
from corpusmill.validate.part import PartSummary
from corpusmill.validate.settings import Validate
from corpusmill.work.part_store import Work

SHOWN = 5


def located_rejects(
    part: Part, work: Work, places: RowLocator, withheld: Indices | None = None
) -> pa.Table:
    """Columns: file, line, reason and raw. Those whose `at` is `withheld` show nothing of a row."""
    rejects = work.get(part.key("rejects"))
    if withheld is not None and (hidden := np.isin(rejects["at"].to_numpy(), withheld)).any():
        bare = pa.array(map(without_values, rejects["reason"].to_pylist()), STRING)
        reasons, raws = (
            pc.if_else(hidden, bare, rejects["reason"]),
            pc.if_else(hidden, None, rejects["raw"]),
        )
        rejects = pa.table({"at": rejects["at"], "reason": reasons, "raw": raws})
    files, lines = places.locate(part.base + rejects["at"].to_numpy())
    return pa.table({"file": files, "line": lines, **{n: rejects[n] for n in ("reason", "raw")}})


def _excesses(
    parts: list[PartSummary], limits: Validate
) -> Iterator[tuple[str, str | None, int, int]]:
    """Each file, then each source, that has too many rejects; with its rejects and its rows."""
    read: Counter[tuple[str, str | None]] = Counter()
    bad: Counter[tuple[str, str | None]] = Counter()
    for each in parts:
        source, totals = each.part.source, each.rows.sum(axis=1) + each.rejected + each.filtered
        read[source, None] += int(totals.sum())
        bad[source, None] += int(each.rejected.sum())
        counts = zip(each.part.outlines, totals.tolist(), each.rejected.tolist(), strict=True)
        for outline, total, rejected in () if each.by_file else counts:
            read[source, outline.file] += total
            bad[source, outline.file] += rejected
    rate = limits.max_reject_rate
    for (source, file), rejected in sorted((+bad).items(), key=lambda item: item[0][1] is None):
        if rejected / read[source, file] > (max(rate, 0.5) if file else rate):
            yield source, file, rejected, read[source, file]


def mostly_rejected(parts: list[PartSummary], limits: Validate) -> dict[str, str]:
    excesses = _excesses(parts, limits)
    return {
        file: f"{bad:,} of its {rows:,} rows are rejects" for _, file, bad, rows in excesses if file
    }


def check_limits(
    parts: list[PartSummary], limits: Validate, work: Work, places: RowLocator
) -> None:
    """Raises DataError, with the first rejects, for a source or a file that has too many."""
    rate = limits.max_reject_rate
    for source, file, rejected, total in _excesses(parts, limits):
        tables = (
            located_rejects(each.part, work, places)
            for each in parts
            if each.part.source == source and each.rejected.any()
        )
        mine = (t.filter(pc.field("file") == file) if file else t for t in tables)
        first = islice((text for table in mine for text in describe_rejects(table)), SHOWN)
        cause, remedy = (
            (
                f"Most of {file} is rejected",
                'Mend the file, `exclude` it, or set on_bad_file = "skip"',
            )
            if file
            else (
                f"Source {source} is above its max_reject_rate of {rate:g}",
                "Mend the rows, or raise max_reject_rate under [validate] in a recipe",
            )
        )
        raise DataError(
            f"{cause}: {rejected:,} of {total:,} rows ({rejected / total:.2%}). "
            "Nothing was published.\n" + "\n".join(first) + f"\n{remedy}."
        )


def admit(parts: list[PartSummary], limits: Validate, work: Work, places: RowLocator) -> None:
    """Raises DataError unless the parts have good rows, and few enough rejects."""
    check_limits(parts, limits, work, places)
    if not any(each.rows.any() or each.filtered.any() for each in parts):
        raise DataError("The sources hold no good rows. Nothing was published.")
