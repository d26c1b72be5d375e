"""Corpora that are sources, and what a recipe inherits from them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from corpusmill import reader
from corpusmill.dedup.plan import Dedup
from corpusmill.errors import CorpusmillError, UsageError
from corpusmill.ingest.sources.settings import Parent
from corpusmill.ingest.sources.urls import is_url
from corpusmill.reader import Corpus
from corpusmill.store import open_store
from corpusmill.write.tokens.files import TokenizerFiles

_COMPARING = ("on", "leak_on", "near", "exact")


def names_corpus(location: str) -> bool:
    """Whether a path is STORE/NAME or STORE/NAME@VERSION."""
    folder, _, version = location.rstrip("/").rpartition("@")
    folder = folder if folder and "/" not in version else location
    if location.startswith("s3://") or (
        not is_url(location) and Path(folder, "manifests").is_dir()
    ):
        with suppress(CorpusmillError):
            return bool(reader.open(folder))
    return False


def open_parent(location: str, own: str) -> Corpus:
    """The version that a source names. `own` is the corpus that is being built."""
    corpus = reader.open(location)
    if "@" not in location.rpartition("/")[2] and corpus.store.url() == open_store(own).url():
        raise UsageError(
            f"{location} is the corpus being built. Give the new one another name, with --name, "
            "or name one of its versions, with @."
        )
    return corpus


def as_parent(corpus: Corpus) -> Parent:
    """All that a source needs of its corpus."""
    return Parent(corpus.store.url(), corpus.manifest)


def inherited_tables(given: dict[str, Any], parents: list[Corpus]) -> dict[str, Any]:
    """The `[dedup]` and `[tokenize]` of a recipe that has these tables and these parents."""
    tables = {}
    dedup = dict(given.get("dedup", {}))
    for key in _COMPARING:
        values = [parent.manifest.recipe.get("dedup", {}).get(key) for parent in parents]
        is_usual = values[0] == Dedup.model_fields[key].default
        if key not in dedup and not is_usual and all(each == values[0] for each in values):
            dedup[key] = values[0]
    if dedup:
        tables["dedup"] = {key: value for key, value in dedup.items() if value is not None}
    tokenized = [parent.manifest for parent in parents if parent.manifest.tokens]
    if tokenized and "tokenize" not in given:
        if len({(m.tokens.sha256, m.tokens.eos) for m in tokenized if m.tokens}) > 1:
            raise UsageError(
                "The source corpora have different tokenizers. Name one in [tokenize]."
            )
        tables["tokenize"] = tokenized[0].recipe["tokenize"]
    return tables


def stored_tokenizer(parents: list[Corpus]) -> TokenizerFiles | None:
    """The tokenizer that the parents were built with, from their store."""
    for parent in parents:
        if entry := parent.manifest.tokens:
            templates = {"default": entry.chat_template, "tool_use": entry.tool_template}
            return TokenizerFiles(
                data=(parent.tokenizer_json() or "").encode(),
                names=dict(entry.special_tokens),
                templates={name: source for name, source in templates.items() if source},
                adds_bos=entry.adds_bos,
                eos=entry.eos,
            )
    return None
