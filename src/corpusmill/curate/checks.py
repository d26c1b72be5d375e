"""Refuse curation that would pass over rows or overwrite a column in silence."""

from collections.abc import Sequence

from corpusmill.core.schema.infer import by_path
from corpusmill.core.schema.text import column_named
from corpusmill.core.schema.types import STRING
from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.edits.boilerplate import Boilerplate
from corpusmill.curate.step import Step
from corpusmill.curate.takedown.names import is_id_field, is_url_field, value_column
from corpusmill.curate.takedown.settings import Entry
from corpusmill.errors import UsageError
from corpusmill.validate.resolve import CorpusSchema


def check_columns(steps: Sequence[Step], entries: list[Entry], corpus: CorpusSchema) -> None:
    """Raise UsageError if the corpus lacks a column that is needed, or has one that is added."""
    columns = corpus.schema.columns
    listing = ", ".join(columns)
    for step in steps:
        if not isinstance(step, AddColumn) and (taken := columns.keys() & step.adds.keys()):
            raise UsageError(
                f"A step adds `{min(taken)}`, which the data has. `rename` that column."
            )
        if isinstance(step, Boilerplate):
            plans = (plan for source, plan in corpus.plans.items() if step.applies_to(source))
            names = (column_named(step.column_in(plan), columns) for plan in plans)
            if not any(columns.get(name or "") == STRING for name in names):
                raise UsageError(
                    f"[edit] boilerplate reads `{step.column}`, which is no string column. Name "
                    f"one with `column`. The columns are: {listing}."
                )

    fields = by_path(columns).items()
    named = {entry.column for entry in entries if entry.column}
    if unknown := named.difference(value_column(*field) for field in fields):
        raise UsageError(f"[takedown] names `{min(unknown)}`, but the columns are: {listing}.")
    kinds = {entry.kind for entry in entries}
    has_id = any(is_id_field(*field) for field in fields)
    needs_url = kinds & {"domain", "prefix"} or ("name" in kinds and not has_id)
    if needs_url and not any(is_url_field(*field) for field in fields):
        raise UsageError(
            "[takedown] goes by the columns `id` and `url`, but the columns are: "
            f"{listing}. `rename` one in its [[source]], or list its `values`."
        )
