"""Recipes: what to build, from what, by which rules."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr, ValidationError, field_validator

from corpusmill.chat import Shape
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.curate.edits import Edit
from corpusmill.curate.filters import AnyFilter
from corpusmill.curate.filters.function import Function
from corpusmill.curate.settings import Curation
from corpusmill.curate.takedown.settings import Takedown
from corpusmill.dedup.plan import Dedup
from corpusmill.errors import UsageError
from corpusmill.recipe_faults import explain
from corpusmill.references import References
from corpusmill.schema.column import Column
from corpusmill.settings import Settings
from corpusmill.sources.compression import strip_codec
from corpusmill.sources.names import split_glob
from corpusmill.sources.remote import read_small
from corpusmill.sources.settings import Source
from corpusmill.sources.urls import below, is_url, is_web, last_name, public
from corpusmill.store.locations import own_location
from corpusmill.tokens.settings import Tokenize
from corpusmill.tokens.tokenizer import Tokenizer
from corpusmill.validate.settings import Carve, Rules, Validate

DEFAULT_STORE = "corpora"


class Recipe(Settings):
    name: str
    store: str
    work: str | None = None
    """Another store for what builds reuse."""
    sources: list[Source] = Field(alias="source", min_length=1)
    columns: dict[str, Column] = Field({}, alias="schema")
    limits: Validate = Field(default_factory=Validate, alias="validate")
    dedup: Dedup = Field(default_factory=Dedup)
    carve: Carve | None = Field(None, alias="split")
    edits: list[Edit] | None = Field(None, alias="edit")
    filters: list[AnyFilter] | None = Field(None, alias="filter")
    decontaminate: Decontaminate | None = None
    takedown: Takedown | None = None
    tokenize: Tokenize | None = None
    convert: Shape | None = None
    """For the sources that have none of their own."""

    _written: dict[str, Any] = PrivateAttr()
    _reload: Callable[[], "Recipe"] = PrivateAttr()

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if re.fullmatch(r"\w[\w.+ -]*", name):
            return name
        raise ValueError(f"{name!r} cannot name a corpus. Use letters, digits, - and _")

    @field_validator("sources", "edits", "filters", mode="before")
    @classmethod
    def _one_or_more(cls, sources: object) -> object:
        return [sources] if isinstance(sources, dict) else sources

    @property
    def corpus(self) -> str:
        """Where its versions are kept."""
        return f"{self.store.rstrip('/')}/{self.name}"

    @property
    def work_location(self) -> str:
        """Where its builds keep what they reuse. No other corpus uses the same place."""
        if not self.work:
            return f"{self.corpus}/work"
        return own_location(f"{self.work.rstrip('/')}/{self.name}/work", self.corpus)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return Tokenizer(self.tokenize) if self.tokenize else None

    @cached_property
    def references(self) -> References:
        return References.find(self.dedup.against or [], self.decontaminate, self.corpus)

    def reloaded(self) -> "Recipe":
        return self._reload()

    def rules(self, names: list[str]) -> Rules:
        """`names` are those that the sources were given."""
        sources = dict(zip(names, self.sources, strict=True))
        curation = Curation(self.edits or (), self.filters or ())
        curation.check_sources(names)
        return Rules(sources, self.columns, self.limits, self.dedup, self.carve, curation)

    def resolved(self) -> dict[str, Any]:
        """As the manifest records it. It is the same wherever the recipe and the corpus lie."""
        return self._written


def load_recipe(
    target: str, *, store: str | None = None, name: str | None = None, format: str | None = None
) -> Recipe:
    """From a TOML file or its URL, or for a data file, folder, glob or URL that needs none."""
    here = str(Path.cwd())
    if public(target).lower().endswith(".toml"):
        if format:
            raise UsageError("--format is for a path. In a recipe, set `format` in the [[source]].")
        folder, content = (
            public(_absolute(target, here)).rpartition("/")[0] or "/",
            _read_toml(target),
        )
    else:
        folder, content = (
            here,
            {
                "source": [
                    {"path": _absolute(target, here)} | ({"format": format} if format else {})
                ]
            },
        )
        if not is_url(target) and not any(
            Path(path).expanduser().exists() for path in (target, split_glob(target)[0])
        ):
            raise UsageError(f"{target} does not exist. Name a recipe, a data file or a folder.")
    defaults = {"name": _default_name(target), "store": _absolute(DEFAULT_STORE, here)}
    given = {"name": name, "store": store and _absolute(store, here)}
    try:
        written = Recipe.model_validate(defaults | content | {k: v for k, v in given.items() if v})
    except ValidationError as error:
        faults = dict.fromkeys(
            f"{public(target)}: {explain(fault, Recipe)}" for fault in error.errors()
        )
        raise UsageError("\n".join(faults)) from None
    places = {
        "store": _absolute(written.store, folder),
        "work": written.work and _absolute(written.work, folder),
    }
    sources = [_anchored(source, folder, written) for source in written.sources]
    for each in written.filters or ():
        if isinstance(each, Function):
            each.load(_local(each.file, folder))
    if written.takedown and written.takedown.file:
        written.takedown.load(_local(written.takedown.file, folder))
    recipe = written.model_copy(
        update=places
        | _with_references(written, folder)
        | {
            "sources": sources,
            "tokenize": written.tokenize and _with_paths(written.tokenize, folder),
        }
    )
    recipe._written = written.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={*places}
    )
    if len(recipe._written.get("edit", ())) == 1:
        (recipe._written["edit"],) = recipe._written["edit"]
    recipe._reload = partial(load_recipe, target, store=store, name=name, format=format)
    return recipe


def _anchored(source: Source, folder: str, recipe: Recipe) -> Source:
    path, mirror = source.path, source.mirror and _absolute(source.mirror, folder)
    if path and mirror and not is_url(path):
        path, mirror = below(mirror, path), None
    inherited = {
        "convert": source.convert or recipe.convert,
        "on_bad_file": source.on_bad_file or recipe.limits.on_bad_file,
    }
    return source.model_copy(
        update={"path": path and _absolute(path, folder), "mirror": mirror, **inherited}
    )


def _local(path: str, folder: str) -> Path:
    if is_url(place := _absolute(path, folder)):
        raise UsageError(
            f"{public(place)} has to be a file on this machine. Give its absolute path."
        )
    return Path(place)


def _with_references(recipe: Recipe, folder: str) -> dict[str, Settings]:
    def placed(names: list[str] | None) -> list[str] | None:
        return names and [_absolute(name, folder) for name in names]

    tables: dict[str, Settings] = {
        "dedup": recipe.dedup.model_copy(update={"against": placed(recipe.dedup.against)})
    }
    if given := recipe.decontaminate:
        plain = Recipe.model_construct()  # a benchmark inherits nothing
        benchmarks = [_anchored(each, folder, plain) for each in given.benchmarks]
        update = {"benchmarks": benchmarks, "corpora": placed(given.corpora)}
        tables["decontaminate"] = given.model_copy(update=update)
    return tables


def _with_paths(settings: Tokenize, folder: str) -> Tokenize:
    """A tokenizer is a file if one exists or it ends in .json, and else a name on the Hub."""
    name, template = settings.tokenizer, settings.chat_template
    if name.endswith(".json") or Path(_absolute(name, folder)).exists():
        name = _absolute(name, folder)
    if isinstance(template, str) and "{" not in template:
        template = _absolute(template, folder)
    return settings.model_copy(update={"tokenizer": name, "chat_template": template})


def _read_toml(target: str) -> dict[str, Any]:
    shown = public(target)
    try:
        data = read_small(target) if is_url(target) else Path(target).expanduser().read_bytes()
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {shown}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{shown} is not UTF-8, as TOML must be. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{shown} is not valid TOML: {error}.") from error


def _absolute(path: str, folder: str) -> str:
    if is_url(path):
        return path
    if is_url(folder) and not path.startswith(("/", "~")):
        scheme, _, rest = folder.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}"
    joined = Path(folder) / Path(path).expanduser()
    # A link keeps its own name, which says its format and split, so only `..` is resolved.
    return str(joined.resolve() if joined.name == ".." else joined.parent.resolve() / joined.name)


def _default_name(target: str) -> str:
    root = target if is_web(target) else _absolute(split_glob(target)[0] or ".", str(Path.cwd()))
    name = last_name(root)
    is_folder = root.endswith("/") or (not is_url(root) and Path(root).is_dir())
    stem = name if is_folder else Path(strip_codec(name)[0]).stem
    return re.sub(r"[^\w.+ -]+", "-", stem).lstrip(".+ -") or "corpus"
