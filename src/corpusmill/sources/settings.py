"""The `[[source]]` table."""

from pydantic import field_validator

from corpusmill.formats import FORMATS
from corpusmill.formats.base import Reading
from corpusmill.settings import Names
from corpusmill.splits import SPLITS, Split, split_named


class Source(Reading):
    path: str
    name: str | None = None
    split: Split | None = None
    format: str | None = None
    exclude: Names | None = None

    @field_validator("split", mode="before")
    @classmethod
    def _known_split(cls, name: object) -> Split:
        if split := split_named(str(name)):
            return split
        raise ValueError(f"{name!r} is not a split. Use one of: {', '.join(SPLITS)}")

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        if name.lower() in FORMATS:
            return name.lower()
        raise ValueError(f"{name!r} is not a format. Use one of: {', '.join(FORMATS)}")
