"""Load a recipe from its TOML file, or make one up for a bare path."""

import posixpath
import re
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from corpusmill.core.settings import Settings
from corpusmill.curate.filters.block_list import BlockList
from corpusmill.curate.filters.function import Function
from corpusmill.errors import UsageError
from corpusmill.ingest.sources.compression import strip_codec
from corpusmill.ingest.sources.names import split_glob
from corpusmill.ingest.sources.remote import read_small
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import (
    is_crawl_list,
    is_url,
    is_web,
    join_url,
    last_name,
    redacted,
)
from corpusmill.recipe.messages import explain
from corpusmill.recipe.model import Recipe
from corpusmill.recipe.parents import (
    as_parent,
    inherited_tables,
    names_corpus,
    open_parent,
    stored_tokenizer,
)
from corpusmill.write.tokens.settings import Tokenize

DEFAULT_STORE = "corpora"


def load_recipe(
    target: str, *, store: str | None = None, name: str | None = None, format: str | None = None
) -> Recipe:
    """Load a TOML file or its URL, or make a recipe for a data file, folder, glob or URL."""
    here = str(Path.cwd())
    if redacted(target).lower().endswith(".toml"):
        if format:
            raise UsageError("--format is for a path. In a recipe, set `format` in the [[source]].")
        folder = redacted(_absolute(target, here)).rpartition("/")[0] or "/"
        content = _read_toml(target)
    else:
        folder = here
        source = {"path": _absolute(target, here)} | ({"format": format} if format else {})
        if is_corpus := not format and names_corpus(source["path"]):
            source = {"corpus": source["path"]}
        content = {"source": [source]}
        if not (is_corpus or is_url(target)) and not any(
            Path(path).expanduser().exists() for path in (target, split_glob(target)[0])
        ):
            raise UsageError(f"{target} does not exist. Name a recipe, a data file or a folder.")
    defaults = {"name": _default_name(target), "store": _absolute(DEFAULT_STORE, here)}
    given = {"name": name, "store": store and _absolute(store, here)}
    tables = defaults | content | {key: value for key, value in given.items() if value}
    written = _validated(tables, target)
    own = f"{_absolute(written.store, folder).rstrip('/')}/{written.name}"
    parents = {
        s.corpus: open_parent(_absolute(s.corpus, folder), own) for s in written.sources if s.corpus
    }
    if parents:
        written = _validated(tables | inherited_tables(tables, list(parents.values())), target)
        for child in filter(lambda each: each.corpus, written.sources):
            child.set_parent(as_parent(parents[child.corpus or ""]))
    if written.select and written.select.tokens and not written.tokenize:
        raise UsageError(f"{redacted(target)}: [select] `tokens` needs a [tokenize] to count them.")
    locations = {
        "store": _absolute(written.store, folder),
        "work": written.work and _absolute(written.work, folder),
    }
    for given_source in written.sources:
        if given_source.extractor:
            given_source.load_extractor(_local(given_source.extractor.rpartition(":")[0], folder))
    sources = [_anchored(each, folder, written) for each in written.sources]
    for each in written.filters or ():
        if isinstance(each, Function):
            each.load_code(str(_local(each.file, folder)))
        elif isinstance(each, BlockList):
            each.load([_local(file, folder) for file in each.block_list])
    for column in written.added or ():
        column.load(lambda path: str(_local(path, folder)))
    if written.takedown and written.takedown.file:
        written.takedown.load(_local(written.takedown.file, folder))
    recipe = written.model_copy(
        update=locations
        | _with_references(written, folder)
        | {
            "sources": sources,
            "tokenize": written.tokenize and _with_paths(written.tokenize, folder),
        }
    )
    recipe._written = written.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={*locations}
    )
    if len(recipe._written.get("edit", ())) == 1:
        (recipe._written["edit"],) = recipe._written["edit"]
    if "tokenize" not in tables:
        recipe._stored_tokenizer = stored_tokenizer(list(parents.values()))
    recipe._reload = partial(load_recipe, target, store=store, name=name, format=format)
    return recipe


def _validated(tables: dict[str, Any], target: str) -> Recipe:
    try:
        return Recipe.model_validate(tables)
    except ValidationError as error:
        faults = (f"{redacted(target)}: {explain(fault, Recipe)}" for fault in error.errors())
        raise UsageError("\n".join(dict.fromkeys(faults))) from None


def _anchored(source: Source, folder: str, recipe: Recipe) -> Source:
    path, mirror = source.path, source.mirror and _absolute(source.mirror, folder)
    if path and mirror and not is_url(path) and not is_crawl_list(path):
        path, mirror = join_url(mirror, path), None
    inherited = {
        "convert": source.convert or recipe.convert,
        "on_bad_file": source.on_bad_file or recipe.limits.on_bad_file,
    }
    return source.model_copy(
        update={"path": path and _absolute(path, folder), "mirror": mirror, **inherited}
    )


def _local(path: str, folder: str) -> Path:
    if is_url(location := _absolute(path, folder)):
        raise UsageError(
            f"{redacted(location)} has to be a file on this machine. Give its absolute path."
        )
    return Path(location)


def _with_references(recipe: Recipe, folder: str) -> dict[str, Settings]:
    def absolute(names: list[str] | None) -> list[str] | None:
        return names and [_absolute(name, folder) for name in names]

    tables: dict[str, Settings] = {
        "dedup": recipe.dedup.model_copy(update={"against": absolute(recipe.dedup.against)})
    }
    if given := recipe.decontaminate:
        plain = Recipe.model_construct()  # a benchmark inherits nothing
        benchmarks = [_anchored(each, folder, plain) for each in given.benchmarks]
        update = {"benchmarks": benchmarks, "corpora": absolute(given.corpora)}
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
    shown = redacted(target)
    try:
        data = (
            read_small(target, "a recipe")
            if is_url(target)
            else Path(target).expanduser().read_bytes()
        )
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
    stem = name.partition("@")[0] if "@" in name and names_corpus(root) else stem
    return re.sub(r"[^\w.+ -]+", "-", stem).lstrip(".+ -") or "corpus"
