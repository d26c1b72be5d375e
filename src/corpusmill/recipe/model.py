"""Recipes: what to build, from what, by which rules."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

from pydantic import Field, PrivateAttr, field_validator

from corpusmill.core.chat import Shape
from corpusmill.core.schema.column import Column
from corpusmill.core.settings import Settings
from corpusmill.curate.columns import AnyColumn
from corpusmill.curate.columns.base import AddColumn
from corpusmill.curate.curation import Curation
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.curate.edits import EditTable, check_overlap, edit_steps
from corpusmill.curate.edits.mask import MaskValues
from corpusmill.curate.empty import DropEmpty
from corpusmill.curate.filters import AnyFilter
from corpusmill.curate.select import Select
from corpusmill.curate.sql import sort_keys
from corpusmill.curate.step import Step
from corpusmill.curate.takedown.settings import Takedown
from corpusmill.dedup.plan import Dedup
from corpusmill.errors import UsageError
from corpusmill.ingest.sources.settings import Source
from corpusmill.recipe.references import References
from corpusmill.store.locations import own_location
from corpusmill.validate.settings import Carve, Validate, ValidationRules
from corpusmill.write.tokens.columns import TokenColumns
from corpusmill.write.tokens.files import TokenizerFiles
from corpusmill.write.tokens.settings import Tokenize
from corpusmill.write.tokens.tokenizer import Tokenizer


class Recipe(Settings):
    """A recipe's tables. `load_recipe` makes one, with its paths resolved."""

    name: str
    store: str
    work: str | None = None
    """Another store for what builds reuse."""
    sources: list[Source] = Field(alias="source", min_length=1)
    columns: dict[str, Column] = Field({}, alias="schema")
    limits: Validate = Field(default_factory=Validate, alias="validate")
    dedup: Dedup = Field(default_factory=Dedup)
    carve: Carve | None = Field(None, alias="split")
    edits: list[EditTable] | None = Field(None, alias="edit")
    added: list[AnyColumn] | None = Field(None, alias="column")
    filters: list[AnyFilter] | None = Field(None, alias="filter")
    decontaminate: Decontaminate | None = None
    takedown: Takedown | None = None
    select: Select | None = None
    tokenize: Tokenize | None = None
    convert: Shape | None = None
    """For the sources that have none of their own."""

    _written: dict[str, Any] = PrivateAttr()
    _stored_tokenizer: TokenizerFiles | None = PrivateAttr(None)
    _reload: Callable[[], "Recipe"] = PrivateAttr()

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if re.fullmatch(r"\w[\w.+ -]*", name):
            return name
        raise ValueError(f"{name!r} cannot name a corpus. Use letters, digits, - and _")

    @field_validator("sources", "edits", "added", "filters", mode="before")
    @classmethod
    def _one_or_more(cls, sources: object) -> object:
        return [sources] if isinstance(sources, dict) else sources

    @field_validator("dedup")
    @classmethod
    def _an_order(cls, dedup: Dedup) -> Dedup:
        if dedup.prefer is not None:
            try:
                sort_keys(dedup.prefer, "ASC")
            except ValueError as error:
                raise ValueError(f"`prefer`: {error}") from error
        return dedup

    @field_validator("added")
    @classmethod
    def _one_of_each_name(cls, columns: list[AddColumn]) -> list[AddColumn]:
        for one, other in combinations(columns, 2):
            overlap = not (one.sources and other.sources) or {*one.sources} & {*other.sources}
            if one.name.lower() == other.name.lower() and overlap:
                raise ValueError(f"two are named `{one.name}`. Give each a name of its own")
        return columns

    @cached_property
    def orders(self) -> dict[str, list[str]]:
        """The SQL expressions of `prefer` and `[select]`, by their settings."""
        keys = {
            "[dedup] prefer": sort_keys(self.dedup.prefer, "ASC") if self.dedup.prefer else [],
            "[select]": self.select.keys if self.select else [],
        }
        found = {name: [key.expression for key in own] for name, own in keys.items()}
        found["[select]"] += [self.select.per] if self.select and self.select.per else []
        return {name: expressions for name, expressions in found.items() if expressions}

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
        """The tokenizer that `[tokenize]` names, loaded."""
        return Tokenizer(self.tokenize, self._stored_tokenizer) if self.tokenize else None

    @cached_property
    def references(self) -> References:
        """The other corpora and the benchmarks that it names, as they were when first asked for."""
        return References.find(self.dedup.against or [], self.decontaminate, self.corpus)

    def reloaded(self) -> "Recipe":
        """The recipe as its file has it now."""
        return self._reload()

    @cached_property
    def steps(self) -> list[Step]:
        """Its edits, columns and filters. A column is later moved to where it is first read."""
        asked_for = [*edit_steps(self.edits or ()), *(self.added or ()), *(self.filters or ())]
        # An edit or a filter may leave a document empty too.
        return [DropEmpty(), *asked_for, DropEmpty()] if asked_for else [DropEmpty()]

    def rules(self, names: list[str]) -> ValidationRules:
        """What validation goes by. `names` are those that the sources were given."""
        tables = [(f"The filter `{each.label}`", each.sources) for each in self.filters or ()]
        tables += [(f"The column `{each.name}`", each.sources) for each in self.added or ()]
        tables += [("[edit]", each.sources) for each in self.edits or ()]
        for table, sources in tables:
            if unknown := set(sources or ()).difference(names):
                raise UsageError(
                    f"{table} names the source {min(unknown)!r}, but the sources "
                    f"are: {', '.join(names)}."
                )
        check_overlap(self.edits or (), names)
        masks = [step for step in self.steps if isinstance(step, MaskValues)]
        checks = {n: [mask.check_fields for mask in masks if mask.applies_to(n)] for n in names}
        by_name = dict(zip(names, self.sources, strict=True))
        return ValidationRules(by_name, self.columns, self.limits, self.dedup, self.carve, checks)

    def token_columns(self, curation: Curation) -> TokenColumns | None:
        """How curated rows are tokenized, if at all. Raises UsageError if they cannot be."""
        if not self.tokenizer:
            return None
        columns = TokenColumns(self.tokenizer, curation.schema, curation.corpus_schema)
        columns.check(curation.schema)
        return columns

    def resolved(self) -> dict[str, Any]:
        """The recipe as the manifest records it: the same wherever it and the corpus lie."""
        return self._written
