"""Check the names of columns, once every part has shown its own."""

from collections import Counter, defaultdict

from corpusmill.errors import UsageError
from corpusmill.validate.part import PartSummary
from corpusmill.validate.reshape import folded
from corpusmill.validate.settings import ValidationRules


def unify_spellings(parts: list[PartSummary], rules: ValidationRules) -> tuple[set[str], set[str]]:
    """Find the columns with several spellings, such as `Text` in some rows and `text` in others.

    Returns the spellings to use, and those to replace.
    """
    counts: Counter[str] = Counter()
    for summary in parts:
        stats = summary.findings.stats
        counts.update({name: stats.count((name,)) for name in stats.columns()})
    spellings = defaultdict(list)
    for name in sorted(counts):
        spellings[folded(name)].append(name)
    rows = sum(int(summary.accepted.sum() + summary.rejected.sum()) for summary in parts)
    chosen, replaced = set(), set()
    for plain, names in spellings.items():
        if len(names) > 1 and sum(counts[name] for name in names) <= rows:
            # Not the most common one, which a refresh could change.
            best = max(names, key=lambda name: (name in rules.named, name == plain))
            chosen.add(best)
            replaced |= set(names) - {best}
    return chosen, replaced


def check_names(parts: list[PartSummary], rules: ValidationRules, columns: list[str]) -> None:
    """Refuse a setting that names a column which is not there: it is probably misspelt."""
    for name, source in rules.sources.items():
        own_parts = (summary for summary in parts if summary.source == name)
        seen = frozenset().union(*(summary.findings.column_names for summary in own_parts))
        html = [source.html] if source.html else None
        for setting, wanted in (
            ("rename", source.rename),
            ("html", html),
            ("columns", source.columns),
        ):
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
