"""The `[takedown]` table."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, PrivateAttr, model_serializer, model_validator

from corpusmill.core.settings import Settings
from corpusmill.errors import UsageError

_KEYED_LINE = re.compile(
    r"(?i)(?P<key>[\w.-]+)(?:\s+=|=\s|(?<=^domain|^prefix)[:=]|(?<=^id):\s|(?<=^url):\s)\s*(?P<value>.+)"
)
_DOMAIN = re.compile(r"(?i)(?:https?://)?(?:\*?\.)?(?P<host>[^/?#\s:@*]+?)\.?(?::\d+)?/?\*?")


class Entry(NamedTuple):
    """One thing that is listed."""

    kind: Literal["name", "domain", "prefix", "value"]
    """A name is an id or a URL."""
    text: str
    column: str | None = None
    """For a value."""

    def __str__(self) -> str:
        key = self.column or self.kind
        return self.text if self.kind == "name" else f"{key} = {self.text}"


def _as_texts(given: object) -> object:
    entries = given if isinstance(given, list) else [given]
    return [str(each) if type(each) is int else each for each in entries]


def _with_dotted_keys(given: object) -> object:
    """TOML reads `meta.repo = "x"` as a table in a table."""
    if not isinstance(given, dict):
        return given
    flat: dict[str, object] = {}
    for key, value in given.items():
        inner = _with_dotted_keys(value)
        if isinstance(inner, dict):
            flat |= {f"{key}.{name}": each for name, each in inner.items()}
        else:
            flat[key] = inner
    return flat


Texts = Annotated[list[str], BeforeValidator(_as_texts)]


class Takedown(Settings):
    """The `[takedown]` table."""

    urls: Texts = []  # noqa: RUF012
    ids: Texts = []  # noqa: RUF012
    domains: Texts = []  # noqa: RUF012
    prefixes: Texts = []  # noqa: RUF012
    values: Annotated[dict[str, Texts], BeforeValidator(_with_dotted_keys)] = {}  # noqa: RUF012
    file: str | None = None
    _from_file: list[Entry] = PrivateAttr(default_factory=list)

    @model_validator(mode="after")
    def _entries_are_sound(self) -> "Takedown":
        self.entries()
        return self

    @model_serializer
    def _without_the_list(self) -> dict[str, object]:
        """What was taken down may be private, so the manifest does not repeat it."""
        entries = sorted(set(map(str, self.entries())))
        return {
            "entries": len(entries),
            "sha256": hashlib.sha256(repr(entries).encode()).hexdigest(),
        }

    def load(self, path: Path) -> None:
        """Read the entries of `file`, which lies at this path."""
        try:
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8. Save it so.") from error
        self._from_file = []
        for number, line in enumerate(text.splitlines(), 1):
            if content := re.sub(r"(^|\s)#.*", "", line).strip(' \t",'):
                try:
                    self._from_file.append(_parse_line(content))
                except ValueError as error:
                    raise UsageError(f"{path}:{number}: {error}.") from None

    def entries(self) -> list[Entry]:
        """All that is listed, in the table and in its file."""
        entries = [Entry("name", text.strip()) for text in (*self.urls, *self.ids)]
        entries += map(_domain, self.domains)
        entries += map(_prefix, self.prefixes)
        for column, texts in self.values.items():
            entries += (Entry("value", text.strip(), column.lower()) for text in texts)
        return [entry for entry in entries + self._from_file if entry.text]


def _parse_line(line: str) -> Entry:
    if keyed := _KEYED_LINE.fullmatch(line):
        key, value = keyed["key"].lower(), keyed["value"].strip('" ')
        if key == "domain":
            return _domain(value)
        if key == "prefix":
            return _prefix(value)
        return Entry("name", value) if key in ("id", "url") else Entry("value", value, key)
    if line.startswith("*."):
        return _domain(line)
    return _prefix(line) if line.endswith("*") and "/" in line else Entry("name", line)


def _domain(text: str) -> Entry:
    if not (match := _DOMAIN.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is no domain, such as example.org. A path makes it a prefix")
    return Entry("domain", match["host"].lower())


def _prefix(text: str) -> Entry:
    prefix = text.strip().removesuffix("*")
    if not re.match(r"(?i)(https?://)?+[^/?#\s]", prefix):
        raise ValueError(f"{text!r} is no start of a URL, such as example.org/blog/")
    return Entry("prefix", prefix)
