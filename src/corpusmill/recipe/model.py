"""Recipes: what to build, from what, by which rules."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import Field, PrivateAttr, field_validator

from corpusmill.core.chat import Shape
from corpusmill.core.schema.column import Column
from corpusmill.core.settings import Settings
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.curate.edits import Edit
from corpusmill.curate.filters import AnyFilter
from corpusmill.curate.settings import Curation
from corpusmill.curate.takedown.settings import Takedown
from corpusmill.dedup.plan import Dedup
from corpusmill.ingest.sources.settings import Source
from corpusmill.recipe.references import References
from corpusmill.store.locations import own_location
from corpusmill.validate.settings import Carve, Validate, ValidationRules
from corpusmill.write.tokens.settings import Tokenize
from corpusmill.write.tokens.tokenizer import Tokenizer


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

    def rules(self, names: list[str]) -> ValidationRules:
        """`names` are those that the sources were given."""
        sources = dict(zip(names, self.sources, strict=True))
        curation = Curation(self.edits or (), self.filters or ())
        curation.check_sources(names)
        return ValidationRules(sources, self.columns, self.limits, self.dedup, self.carve, curation)

    def resolved(self) -> dict[str, Any]:
        """As the manifest records it. It is the same wherever the recipe and the corpus lie."""
        return self._written
