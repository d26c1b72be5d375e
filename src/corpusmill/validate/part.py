"""Validate and curate one part, and fingerprint it while it is in memory."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.schema.census import Census
from corpusmill.core.schema.types import STRING
from corpusmill.core.splits import SPLITS
from corpusmill.curate.edits.mask import masked, without_values
from corpusmill.curate.excerpts import FILTERED_CHARACTERS, FILTERED_SAMPLES, excerpts
from corpusmill.curate.filters.dependencies import Digests
from corpusmill.curate.part import CONTAMINATED, EMPTY, TAKEDOWN, Curated, curate
from corpusmill.curate.takedown.content import content_of, fingerprint_content
from corpusmill.curate.takedown.matches import contents, entries_of, has_own_contents, listed_record
from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.layouts import is_text_name
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import DataError
from corpusmill.ingest.parts import Part
from corpusmill.validate.rows import Good, ResolvedSchema, good_rows, pieces_at, splits_at
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.cache import digest
from corpusmill.work.part_store import Work


@dataclass(frozen=True)
class PartSummary:
    """What a part turned out to hold. Its rows, fingerprints and rejects are in the work store."""

    part: Part
    given: ResolvedSchema | None
    census: Census
    used: ResolvedSchema
    provisional: bool
    """Whether it has to be validated again once the schema is known, whatever that is."""
    filled: frozenset[str]
    """The columns in which some good row has a value."""
    seen: frozenset[str]
    """The names that its columns had, before and after they were renamed and picked."""
    by_file: bool
    edits: dict[str, int]
    listed: list[int]
    """The takedown's entries that bear on it."""
    withheld: list[int]
    """The `at` of its rejects that may be listed."""
    dependencies: list[Digests]
    """For each of its filters that runs a user's code: what that has read."""
    key: str
    """Its entry in what builds keep."""
    lines: Indices
    rejected: Indices
    filtered: Indices
    """These three, for each piece."""
    rows: Indices
    """For each piece and split."""


def stamped(part: Part, key: str, listed: list[int], dependencies: list[Digests]) -> Part:
    return replace(part, stamp=digest(key, listed, dependencies))


def validate_part(
    part: Part, rules: ValidationRules, work: Work, agreed: ResolvedSchema | None, key: str
) -> tuple[PartSummary, dict[str, pa.Table]]:
    """Its rows go to the work store. Its other products are returned, by their names."""
    good, curation = good_rows(part, rules, work, agreed), rules.curation
    curated = curate(good, part, curation, work, settled=bool(agreed))
    names = curated.listed.names if curated.listed else np.empty(0, np.uint64)
    listed = entries_of(curation, work).relevant_to(names) if curated.listed else []
    dependencies = [each.seen() for each in curation.dependencies(part.source)]
    part = stamped(part, key, listed, dependencies)
    stays, lines = curated.sifted.stays, good.parsed.lines
    table, at, splits, plan = _staying(curated), good.at[stays], good.splits[stays], good.used.plan
    work.put(part.key("samples"), _samples(good, curated), private=True)
    work.put(part.key("rows"), table, private=True, tight=not plan.near)
    marks = {"carved": good.carved[stays]} if rules.carve else {}
    compared = _compared(table, curated, part, rules, plan)
    products = {
        "prints": pa.table({"at": at, "split": splits, **marks, **fingerprints(compared, plan)}),
        "contents": pa.table({}),
        "listed": pa.table({}),
        "rejects": _rejects(good, curated, part, rules),
        "filtered": _filtered(good, curated, part),
        "names": pa.table({"name": names}),
    }
    if curated.listed and listed:
        products["listed"] = listed_record(curated.listed, good, curated.sifted.table)
    if curated.listed and has_own_contents(plan, curation, part.source):
        places, content = contents(good, curated.sifted.table)
        known = fingerprint_content(content)
        products["contents"] = known.append_column("at", pa.array(places))

    def by_piece(product: str) -> Indices:
        return np.bincount(pieces_at(products[product]["at"].to_numpy(), lines), None, len(lines))

    rows = np.bincount(pieces_at(at, lines) * len(SPLITS) + splits, None, len(lines) * len(SPLITS))
    checked = PartSummary(
        part=part,
        given=agreed,
        census=good.census,
        used=good.used,
        provisional=good.respelt or curated.unfit,
        filled=good.filled,
        seen=good.seen,
        by_file=good.parsed.by_file,
        edits=dict(+curated.sifted.edits),
        listed=listed,
        withheld=curated.listed.rejects if curated.listed else [],
        dependencies=dependencies,
        key=key,
        lines=lines,
        rejected=by_piece("rejects"),
        filtered=by_piece("filtered"),
        rows=rows.reshape(-1, len(SPLITS)),
    )
    return checked, products


def rows_of(
    part: Part, given: ResolvedSchema | None, rules: ValidationRules, work: Work
) -> pa.Table:
    """A validated part's rows. One that was recalled, or is another node's, is parsed again."""

    def again() -> pa.Table:
        good = good_rows(part, rules, work, given)
        curated = curate(good, part, rules.curation, work, settled=bool(given))
        before = work.get(part.key("prints"))["at"].to_numpy()
        if not np.array_equal(good.at[curated.sifted.stays], before):
            raise DataError(
                f"{part.outlines[0].file}: the filters kept other rows than the last time. A "
                "Python filter has to go by its rows alone. Mend it, or "
                "change its file to start anew."
            )
        work.put(part.key("samples"), _samples(good, curated), private=True)
        return _staying(curated)

    return work.made(part.key("rows"), again)


def content_rows(checked: PartSummary, rules: ValidationRules, work: Work) -> pa.Table:
    """The rows that a part's `contents` are of, or else its `prints`."""
    part, given, plan = checked.part, checked.given, checked.used.plan
    if not has_own_contents(plan, rules.curation, part.source):
        return content_of(rows_of(part, given, rules, work), plan)
    good = good_rows(part, rules, work, given)
    curated = curate(good, part, rules.curation, work, settled=bool(given))
    return contents(good, curated.sifted.table)[1]


def _compared(
    table: pa.Table, curated: Curated, part: Part, rules: ValidationRules, plan: DedupPlan
) -> pa.Table:
    """A key such as `url` is compared unmasked, or all rows with an address in it would be one."""
    curation, sifted = rules.curation, curated.sifted
    texts = {
        curation.edit_for(part.source).column.lower(),
        *(each.column.lower() for each in curation.filters),
    }
    texts.update(name.lower() for name in [plan.content] if name and is_text_name(name))
    for name in {*(rules.dedup.on or ()), *(rules.dedup.leak_on or ())} & sifted.unmasked.keys():
        if name.lower() not in texts:
            values = sifted.unmasked[name].filter(sifted.stays)
            table = table.set_column(table.column_names.index(name), name, values)
    return table


def _staying(curated: Curated) -> pa.Table:
    table, stays = curated.sifted.table, curated.sifted.stays
    return table if stays.all() else table.filter(stays)


def _rejects(good: Good, curated: Curated, part: Part, rules: ValidationRules) -> pa.Table:
    parsed, mask = good.parsed, rules.curation.edit_for(part.source).mask
    withheld = set(curated.listed.rejects if curated.listed else ())
    bad = np.array(sorted(parsed.rejects), np.int64)
    # Bytes that would not parse cannot be masked with any certainty.
    hidden = {at: bool(mask) or at in withheld for at in bad.tolist()}
    raws = (None if hide else parsed.raw(at) for at, hide in hidden.items())
    said = ((without_values if hide else str)(parsed.rejects[at]) for at, hide in hidden.items())
    reasons = pa.array(said, STRING)
    return pa.table(
        {
            "at": bad,
            "split": splits_at(bad, part, parsed.lines),
            "reason": masked(mask, Counter(), reasons) if mask else reasons,
            "raw": pa.array(raws, pa.large_binary()),
        }
    )


def _filtered(good: Good, curated: Curated, part: Part) -> pa.Table:
    early = np.fromiter(good.parsed.filtered, np.int64)
    reasons = pa.array(good.parsed.filtered.values(), STRING)
    splits = splits_at(early, part, good.parsed.lines)
    tables = [pa.table({"at": early, "split": splits, "reason": reasons})]
    for reason, some in curated.sifted.reasons.items():
        rows = np.concatenate(some)
        reasons = pa.repeat(pa.scalar(reason, STRING), len(rows))
        columns = {"at": good.at[rows], "split": good.splits[rows], "reason": reasons}
        if reason == CONTAMINATED and curated.passages:
            columns |= zip(("kept_file", "kept_line"), curated.passages.columns, strict=True)
        tables.append(pa.table(columns))
    return pa.concat_tables(tables, promote_options="default").sort_by("at")


def _samples(good: Good, curated: Curated) -> pa.Table:
    chosen = [np.empty(0, np.int64)]
    for reason, some in curated.sifted.reasons.items():
        if reason in (TAKEDOWN, EMPTY):
            continue
        rows = np.concatenate(some)
        chosen.append(rows[np.linspace(0, len(rows) - 1, FILTERED_SAMPLES).astype(int)])
    rows, plan = np.unique(np.concatenate(chosen)), good.used.plan
    return excerpts(curated.sifted.table, rows, good.at, plan, FILTERED_CHARACTERS, good.table)
