"""Recipes: what to build, from what, by which rules."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from corpusmill.dedup.plan import Dedup
from corpusmill.errors import UsageError
from corpusmill.layouts.chat import Shape
from corpusmill.schema.column import Column
from corpusmill.settings import Settings
from corpusmill.sources.compression import strip_codec
from corpusmill.sources.names import split_glob
from corpusmill.sources.settings import Source
from corpusmill.sources.urls import below, is_url, is_web, last_name, public
from corpusmill.validate.settings import Carve, Rules, Validate

DEFAULT_STORE = "corpora"


class Recipe(Settings):
    name: str
    store: str
    sources: list[Source] = Field(alias="source", min_length=1)
    columns: dict[str, Column] = Field({}, alias="schema")
    limits: Validate = Field(default_factory=Validate, alias="validate")
    dedup: Dedup = Field(default_factory=Dedup)
    carve: Carve | None = Field(None, alias="split")
    convert: Shape | None = None
    """For the sources that have none of their own."""

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if re.fullmatch(r"\w[\w.+ -]*", name):
            return name
        raise ValueError(f"{name!r} cannot name a corpus. Use letters, digits, - and _")

    @field_validator("sources", mode="before")
    @classmethod
    def _one_or_more(cls, sources: object) -> object:
        return [sources] if isinstance(sources, dict) else sources

    @property
    def corpus(self) -> str:
        """Where its versions are kept."""
        return f"{self.store.rstrip('/')}/{self.name}"

    def rules(self, names: list[str]) -> Rules:
        """`names` are those that the sources were given."""
        sources = dict(zip(names, self.sources, strict=True))
        return Rules(sources, self.columns, self.limits, self.dedup, self.carve)

    def resolved(self) -> dict[str, Any]:
        """As the manifest records it. The store is left out, since a corpus may be moved."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"store"})


_TABLES: dict[str | None, type[Settings]] = {
    None: Recipe,
    "source": Source,
    "schema": Column,
    "validate": Validate,
    "dedup": Dedup,
    "split": Carve,
}


def load_recipe(
    target: str, *, store: str | None = None, name: str | None = None, format: str | None = None
) -> Recipe:
    """From a TOML file, or for a data file, folder or glob that needs none."""
    if target.lower().endswith(".toml"):
        if format:
            raise UsageError("--format is for a path. In a recipe, set `format` in the [[source]].")
        folder, content = Path(target).expanduser().absolute().parent, _read_toml(target)
    else:
        folder, content = (
            Path.cwd(),
            {"source": [{"path": target} | ({"format": format} if format else {})]},
        )
        if not is_url(target) and not any(
            Path(path).expanduser().exists() for path in (target, split_glob(target)[0])
        ):
            raise UsageError(f"{target} does not exist. Name a recipe, a data file or a folder.")
    defaults = {"name": _default_name(target), "store": _absolute(DEFAULT_STORE, Path.cwd())}
    given = {"name": name, "store": store and _absolute(store, Path.cwd())}
    try:
        recipe = Recipe.model_validate(defaults | content | {k: v for k, v in given.items() if v})
    except ValidationError as error:
        faults = dict.fromkeys(f"{public(target)}: {_explain(fault)}" for fault in error.errors())
        raise UsageError("\n".join(faults)) from None
    sources = [_anchored(source, folder, recipe.convert) for source in recipe.sources]
    return recipe.model_copy(update={"store": _absolute(recipe.store, folder), "sources": sources})


def _anchored(source: Source, folder: Path, convert: Shape | None) -> Source:
    path, mirror = source.path, source.mirror and _absolute(source.mirror, folder)
    if path and mirror and not is_url(path):
        path, mirror = below(mirror, path), None
    path = path and _absolute(path, folder)
    return source.model_copy(
        update={"path": path, "mirror": mirror, "convert": source.convert or convert}
    )


def _read_toml(target: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(target).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {target}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{target} is not UTF-8, as TOML must be. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{target} is not valid TOML: {error}.") from error


def _absolute(path: str, folder: Path) -> str:
    if is_url(path):
        return path
    joined = folder / Path(path).expanduser()
    # A link keeps its own name, which says its format and split, so only `..` is resolved.
    return str(joined.resolve() if joined.name == ".." else joined.parent.resolve() / joined.name)


def _default_name(target: str) -> str:
    root = target if is_web(target) else _absolute(split_glob(target)[0] or ".", Path.cwd())
    name = last_name(root)
    is_folder = root.endswith("/") or (not is_url(root) and Path(root).is_dir())
    stem = name if is_folder else Path(strip_codec(name)[0]).stem
    return re.sub(r"[^\w.+ -]+", "-", stem).lstrip(".+ -") or "corpus"


def _explain(fault: ErrorDetails) -> str:
    steps = fault["loc"]
    table = str(steps[0]) if len(steps) > 1 else None
    place = ""
    if table == "source":
        place, steps = f"[[source]] {int(steps[1]) + 1}: ", steps[2:]
    elif table:
        place, steps = f"[{table}] ", steps[1:]
    # Past the key, pydantic names the arms of a union.
    key = ".".join(map(str, steps[: 2 if table == "schema" else 1]))
    if fault["type"] == "extra_forbidden":
        fields = _TABLES[table].model_fields
        keys = [field.alias or name for name, field in fields.items()]
        close = difflib.get_close_matches(str(steps[-1]).lower(), keys, 1)
        advice = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(keys)}."
        return f"{place}unknown key `{key}`. {advice}"
    if fault["type"] == "missing":
        return "it has no [[source]]." if key == "source" else f"{place}`{key}` is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{place}{f'`{key}`: ' if key else ''}{message}."
