"""An entry of the `[schema]` table."""

import pyarrow as pa
from pydantic import field_validator, model_validator

from corpusmill.core.schema.types import parse_type, stored
from corpusmill.core.settings import Settings


class Column(Settings):
    """A column's declared type, the values that it may take, and whether it may be null."""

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
        """The allowed values in the column's type, or None if any value is allowed."""
        if self.values is None:
            return None
        return pa.array(self.values).cast(stored(parse_type(self.type)))
