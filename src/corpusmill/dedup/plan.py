"""The `[dedup]` table, and the choice of which columns to compare."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import Field, field_validator

from corpusmill.errors import UsageError
from corpusmill.manifest import DedupEntry
from corpusmill.schema.types import STRING, type_name
from corpusmill.settings import Names, Settings, Share

DEFAULT_NEAR = 0.8

BOOKKEEPING = frozenset(
    """
    id url title source date timestamp meta metadata lang language
    dump file_path language_score language_script token_count score int_score
    minhash_cluster_size top_langs added created version attributes input_ids
    """.split()  # noqa: SIM905
)
"""Columns that say where a text came from: those of C4, FineWeb, Dolma and Wikipedia."""


class Dedup(Settings):
    on: Names | None = None
    near: Annotated[float, Field(ge=0.5, le=1)] | Literal[False] = DEFAULT_NEAR
    exact: bool = True
    leak_on: Names | None = None
    max_leak_rate: Share = 0.5
    against: Names | None = None

    @field_validator("near", mode="before")
    @classmethod
    def _threshold(cls, near: object) -> object:
        if near is False or (isinstance(near, int | float) and 0.5 <= near <= 1):
            return DEFAULT_NEAR if near is True else near
        raise ValueError("it should be a Jaccard threshold from 0.5 to 1, or false")


@dataclass(frozen=True)
class Key:
    """What makes two rows equal."""

    columns: tuple[str, ...] | None
    """None means all but `id`, whichever they turn out to be."""
    is_text: bool = False
    """Whether it is one string column, in which white space does not count."""

    def among(self, names: Collection[str]) -> list[str]:
        if self.columns is None:
            return [name for name in names if name.lower() != "id"]
        return [name for name in self.columns if name in names]


@dataclass(frozen=True)
class Plan:
    """Parts that were fingerprinted under equal plans can be compared."""

    on: Key
    near: float | None
    leak_on: Key | None
    note: str | None = field(default=None, compare=False)

    @property
    def text(self) -> str | None:
        """The column that holds the documents, if the rows are documents."""
        return self.on.columns[0] if self.on.columns and self.on.is_text else None


def make_plan(
    settings: Dedup, columns: Mapping[str, pa.DataType], constants: Collection[str]
) -> Plan:
    def key(names: list[str]) -> Key:
        return Key(tuple(sorted(set(names))), [columns.get(name) for name in {*names}] == [STRING])

    on, note = key(settings.on) if settings.on else Key(None), None
    text = next((name for name in sorted(columns)[::-1] if name.lower() == "text"), None)
    if text and not settings.on:
        others = [
            n for n in columns if n not in (text, *constants) and n.lower() not in BOOKKEEPING
        ]
        if columns[text] != STRING:
            note = f"`{text}` got no near-deduplication: it is {type_name(columns[text])}."
        elif others:
            note = (
                f"`{text}` got no near-deduplication: `{others[0]}` makes these rows records. "
                f'To compare them as documents, put on = ["{text}"] under [dedup].'
            )
        else:
            on = key([text])
    leak_on = key(settings.leak_on) if settings.leak_on else on
    near = (settings.near or None) if on.is_text else None
    return Plan(on, near, None if leak_on == on else leak_on, note if settings.near else None)


def check_plan(settings: Dedup, plan: Plan, columns: Collection[str]) -> None:
    """Refuse settings that the corpus's columns cannot honour."""
    if settings.near and "near" in settings.model_fields_set and not plan.on.is_text:
        raise UsageError(
            "[dedup] near works on one string column, but these rows are compared on "
            f'{", ".join(plan.on.among(columns))}. Name the column, as in on = ["text"].'
        )


def describe(
    settings: Dedup, plan: Plan, columns: Collection[str], against: dict[str, str]
) -> DedupEntry:
    return DedupEntry(
        on=plan.on.among(columns),
        documents=plan.on.is_text,
        near=plan.near,
        exact=settings.exact,
        leak_on=(plan.leak_on or plan.on).among(columns),
        note=plan.note,
        against=against,
    )
