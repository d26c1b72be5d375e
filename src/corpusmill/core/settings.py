"""The base of every table of a recipe."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Union

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag


class Settings(BaseModel):
    """A table of a recipe.

    An unknown key is an error, so a misspelt setting never passes for a default.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
"""One or more strings; a lone one needs no brackets."""

Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class ForSources(Settings):
    """A table that may be limited to some sources."""

    sources: Names | None = None

    def applies_to(self, source: str) -> bool:
        """Whether this source is among its own."""
        return not self.sources or source in self.sources


def toml_string(text: str) -> str:
    """Quote a string for TOML. JSON's escapes serve, but TOML wants one for DEL too."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    """Spell a name as a TOML key, with quotes only if it needs them."""
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_string(name)


def one_of(
    kinds: Mapping[str, type], kind_of: Callable[[Any], str | None], name: str, advice: str
) -> Any:
    """The type of a table that is one of several kinds. `advice` is the error for any other."""
    members = tuple(Annotated[kind, Tag(tag)] for tag, kind in kinds.items())
    chooser = Discriminator(kind_of, custom_error_type=name, custom_error_message=advice)
    return Annotated[Union[members], chooser]  # noqa: UP007
