"""The `[schema]` and `[validate]` tables."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pydantic import field_validator, model_validator

from corpusmill.dedup.plan import Dedup
from corpusmill.schema.choose import Declared, by_path
from corpusmill.schema.types import parse_type, stored
from corpusmill.settings import Settings, Share
from corpusmill.sources.settings import Source


class Column(Settings):
    type: str
    values: list[str] | list[int] | list[float] | list[bool] | None = None
    required: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_type_alone(cls, entry: object) -> object:
        return {"type": entry} if isinstance(entry, str) else entry

    @field_validator("type")
    @classmethod
    def _known_type(cls, spelling: str) -> str:
        parse_type(spelling)
        return spelling

    @model_validator(mode="after")
    def _values_fit(self) -> "Column":
        try:
            self.allowed()
        except pa.ArrowException:
            raise ValueError(f"its `values` are not all of type {self.type}") from None
        return self

    def allowed(self) -> pa.Array | None:
        if self.values is None:
            return None
        return pa.array(self.values).cast(stored(parse_type(self.type)))


class Validate(Settings):
    max_reject_rate: Share = 0.01


@dataclass(frozen=True)
class Rules:
    """All of a recipe that validation follows."""

    sources: dict[str, Source]
    columns: dict[str, Column]
    limits: Validate
    dedup: Dedup

    @cached_property
    def declared(self) -> Declared:
        return by_path({name: parse_type(column.type) for name, column in self.columns.items()})
