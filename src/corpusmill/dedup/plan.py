"""The `[dedup]` table, and the choice of which columns to compare in each source."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import Field, field_validator

from corpusmill.core.schema.types import STRING, type_name
from corpusmill.core.settings import Names, Settings, Share, toml_string
from corpusmill.dedup.layouts import BOOKKEEPING, record_columns, text_column
from corpusmill.errors import UsageError
from corpusmill.manifest import DedupEntry

DEFAULT_NEAR = 0.8


class Dedup(Settings):
    """The `[dedup]` table."""

    on: Names | None = None
    near: Annotated[float, Field(ge=0.5, le=1)] | Literal[False] = DEFAULT_NEAR
    exact: bool = True
    leak_on: Names | None = None
    max_leak_rate: Share = 0.5
    against: Names | None = None
    prefer: str | None = None
    """An ORDER BY. Of rows that match, the first in that order stays."""

    @field_validator("near", mode="before")
    @classmethod
    def _threshold(cls, near: object) -> object:
        if near is False or (isinstance(near, int | float) and 0.5 <= near <= 1):
            return DEFAULT_NEAR if near is True else near
        raise ValueError("it should be a Jaccard threshold from 0.5 to 1, or false")


@dataclass(frozen=True)
class DedupKey:
    """The columns whose values make two rows equal."""

    columns: tuple[str, ...] | None
    """None means all but `id`, whichever they turn out to be."""
    is_text: bool = False
    """Whether it is one string column, in which white space does not count."""
    ignored: tuple[str, ...] = ()
    """More columns that "all" leaves out."""

    def among(self, names: Collection[str]) -> list[str]:
        """Those of these columns that belong to the key."""
        if self.columns is None:
            return [name for name in names if name.lower() != "id" and name not in self.ignored]
        return [name for name in self.columns if name in names]


@dataclass(frozen=True)
class DedupPlan:
    """How one source's rows are compared, and which column holds their text."""

    on: DedupKey
    near: float | None = None
    leak_on: DedupKey | None = None
    content: str | None = None
    """The string column that filters and edits read by default. Records may have one too."""
    documents: bool = False
    """Whether a row is nothing without its `content`."""
    note: str | None = field(default=None, compare=False)
    """For the summary: why a text got no near-deduplication."""

    @property
    def text(self) -> str | None:
        """The compared column, if that is one string column."""
        return self.on.columns[0] if self.on.columns and self.on.is_text else None

    @property
    def has_own_leak_key(self) -> bool:
        """Whether leaks are matched on other columns than duplicates."""
        return self.leak_on not in (None, self.on)


def make_plan(
    settings: Dedup,
    columns: Mapping[str, pa.DataType],
    constants: Collection[str],
    incomplete: Collection[str] = (),
    ignored: tuple[str, ...] = (),
) -> DedupPlan:
    """The plan for a source with these columns, of which some rows lack the `incomplete` ones.

    `on` and `leak_on` do not apply to a source that has none of the columns that they name.
    By default, records are compared on all but their `ignored` columns.
    """
    content = text_column(columns)
    variable = [name for name in columns if name == content or name not in constants]
    others = record_columns(variable, content) if content else []
    documents = bool(content) and columns[content or ""] == STRING and not others
    named_key = _named_key(settings.on, columns)
    note = None
    if named_key:
        on = named_key
    elif content and documents:
        on = DedupKey((content,), is_text=True)
    else:
        on = DedupKey(None, ignored=ignored)
        if content and settings.near:
            note = _why_records(content, columns[content], others, incomplete)
    if content and (columns[content] != STRING or not (documents or content.lower() == "text")):
        content = None
    if on.is_text and on.columns:
        (compared,) = on.columns
        if not content and compared.lower() not in BOOKKEEPING:
            content = compared
        documents = documents or compared == content
    near = (settings.near or None) if on.is_text else None
    return DedupPlan(on, near, _named_key(settings.leak_on, columns), content, documents, note)


def _named_key(names: list[str] | None, columns: Mapping[str, pa.DataType]) -> DedupKey | None:
    distinct = sorted(set(names or ()))
    if not any(name in columns for name in distinct):
        return None
    return DedupKey(tuple(distinct), is_text=[columns.get(name) for name in distinct] == [STRING])


def _why_records(
    text: str, kind: pa.DataType, others: list[str], incomplete: Collection[str]
) -> str | None:
    start = f"`{text}` got no near-deduplication:"
    if kind != STRING:
        return f"{start} it is {type_name(kind)}." if text.lower() == "text" else None
    if text in incomplete:
        advice = (
            f"Some rows have no `{text}`. Give the files of documents a [[source]] of their own."
        )
    else:
        advice = f"To compare them as documents, put on = [{toml_string(text)}] under [dedup]."
    return f"{start} `{others[0]}` makes these rows records. {advice}"


def check_plans(
    settings: Dedup, plans: Collection[DedupPlan], columns: Mapping[str, pa.DataType]
) -> None:
    """Refuse a `near` that no source's columns can honour."""
    if not settings.near or "near" not in settings.model_fields_set:
        return
    if any(plan.near for plan in plans):
        return
    compared = dict.fromkeys(name for plan in plans for name in plan.on.among(columns))
    strings = [name for name in compared if columns[name] == STRING]
    advice = "Leave `near` out"
    if strings:
        advice += (
            f", or name the column, as in on = [{toml_string(text_column(strings) or strings[0])}]"
        )
    raise UsageError(
        "[dedup] near works on one string column, but these rows are compared on "
        f"{', '.join(compared)}. {advice}."
    )


def describe(
    settings: Dedup, plan: DedupPlan, columns: Collection[str], against: dict[str, str]
) -> DedupEntry:
    """A plan as the manifest records it."""
    return DedupEntry(
        on=plan.on.among(columns),
        documents=plan.on.is_text,
        near=plan.near,
        exact=settings.exact,
        leak_on=(plan.leak_on or plan.on).among(columns),
        note=plan.note,
        against=against,
    )
