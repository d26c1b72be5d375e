"""The base of every table of a recipe."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """An unknown key is an error, so a misspelt setting never passes for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
"""One or more strings; a lone one needs no brackets."""

Share = Annotated[float, Field(ge=0, le=1, strict=True)]
