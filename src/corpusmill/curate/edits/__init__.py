"""The keys of `[edit]`. To add one, write its file and give it a line here."""

from collections.abc import Collection, Sequence
from pkgutil import resolve_name
from typing import Any

from pydantic import create_model

from corpusmill.curate.step import Step
from corpusmill.errors import UsageError

_CLASSES = {
    "normalize": "normalize:Normalize",
    "mask": "mask:MaskValues",
    "boilerplate": "boilerplate:Boilerplate",
}
"""By the key that turns each one on, in the order in which they run."""

EDITS: dict[str, type[Step]] = {
    key: resolve_name(f"{__package__}.{path}") for key, path in _CLASSES.items()
}

EditTable: Any = create_model("Edit", __base__=tuple(reversed(EDITS.values())))
"""An `[edit]` table. It has the keys of all the edits."""


def edit_steps(tables: Sequence[Step]) -> list[Step]:
    """The steps that some `[edit]` tables ask for."""
    return [
        kind.model_validate(table.model_dump(include=set(kind.model_fields)))
        for key, kind in EDITS.items()
        for table in tables
        if getattr(table, key)
    ]


def check_overlap(tables: Sequence[Step], sources: Collection[str]) -> None:
    """Refuse two values of one key for a source. Lists add up, and so do not clash."""
    for source in sources:
        for key in EDITS:
            values = [getattr(table, key) for table in tables if table.applies_to(source)]
            if sum(bool(value) and not isinstance(value, list) for value in values) > 1:
                raise UsageError(
                    f"Two [[edit]] tables set `{key}` for the source {source}. Give each `sources`."
                )
