"""Check the names of columns, once every part has shown its own."""

from collections import Counter, defaultdict
from dataclasses import replace

from corpusmill.core.schema.choose import by_path
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.curate.settings import Curation
from corpusmill.curate.takedown.names import is_id_field, is_url_field, value_column
from corpusmill.errors import UsageError
from corpusmill.ingest.parts import Part
from corpusmill.validate.part import PartSummary
from corpusmill.validate.reshape import folded
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.validate.settings import ValidationRules


def unify_spellings(
    parts: list[PartSummary], rules: ValidationRules
) -> tuple[ValidationRules, list[Part]]:
    """`Text` in some rows and `text` in the others is one column.

    Returns rules that say how to spell it, and the parts that have to be read again by them.
    """
    counts: Counter[str] = Counter()
    for each in parts:
        counts.update({name: each.census.count((name,)) for name in each.census.columns()})
    spellings = defaultdict(list)
    for name in sorted(counts):
        spellings[folded(name)].append(name)
    rows = sum(int(each.rows.sum() + each.rejected.sum() + each.filtered.sum()) for each in parts)
    usual, others = set(), set()
    for plain, names in spellings.items():
        if len(names) > 1 and sum(counts[name] for name in names) <= rows:
            # Not the most common one, which a refresh could change.
            usual.add(best := max(names, key=lambda name: (name in rules.named, name == plain)))
            others |= set(names) - {best}
    again = [each.part for each in parts if others & each.census.columns()]
    return replace(rules, spellings=frozenset(usual)), again


def check_names(parts: list[PartSummary], rules: ValidationRules, columns: list[str]) -> None:
    """Refuse a setting that names a column which is not there: it is probably misspelt."""
    for name, source in rules.sources.items():
        seen = frozenset().union(*(each.seen for each in parts if each.part.source == name))
        for setting, wanted in (("rename", source.rename), ("columns", source.columns)):
            for column in wanted or ():
                if seen and column not in seen and column not in (source.set or ()):
                    raise UsageError(
                        f"Source {name}: `{setting}` names `{column}`, but its columns are: "
                        f"{', '.join(sorted(seen))}."
                    )
    lists = {
        "[dedup] on": rules.dedup.on,
        "[dedup] leak_on": rules.dedup.leak_on,
        "[split] by": rules.carve.by if rules.carve else None,
    }
    for setting, names in lists.items():
        for column in names or []:
            if columns and column not in columns:
                raise UsageError(
                    f"{setting} names `{column}`, but the columns are: {', '.join(columns)}."
                )


def check_curated_columns(curation: Curation, settled: CorpusSchema) -> None:
    """Refuse curation that would pass over the rows in silence."""
    columns = settled.schema.columns
    listing = ", ".join(columns)
    for edit in curation.edits:
        plans = (plan for source, plan in settled.plans.items() if edit.applies_to(source))
        names = (column_named(edit.column_in(plan), columns) for plan in plans)
        if edit.boilerplate and not any(columns.get(name or "") == STRING for name in names):
            raise UsageError(
                f"[edit] boilerplate reads `{edit.column}`, which is no string column. Name one "
                f"with `column`. The columns are: {listing}."
            )
    fields = by_path(columns).items()
    has_url = any(is_url_field(*field) for field in fields)
    has_id = any(is_id_field(*field) for field in fields)
    if unknown := curation.listed_columns.difference(value_column(*field) for field in fields):
        raise UsageError(f"[takedown] names `{min(unknown)}`, but the columns are: {listing}.")
    if ("name" in curation.listed_kinds and not (has_id or has_url)) or (
        curation.listed_kinds & {"domain", "prefix"} and not has_url
    ):
        raise UsageError(
            "[takedown] goes by the columns `id` and `url`, but the columns are: "
            f"{listing}. `rename` one in its [[source]], or list its `values`."
        )
