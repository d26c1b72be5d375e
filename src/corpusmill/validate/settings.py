"""The `[validate]` and `[split]` tables, and all else that validation follows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import model_validator

from corpusmill.core.arrays import FieldPath
from corpusmill.core.schema.column import Column
from corpusmill.core.schema.infer import Declared, by_path
from corpusmill.core.schema.types import parse_type
from corpusmill.core.settings import Names, Settings, Share
from corpusmill.dedup.plan import Dedup, DedupPlan
from corpusmill.ingest.layouts import FORMATS
from corpusmill.ingest.sources.settings import OnBadFile, Source

FieldCheck = Callable[[Collection[FieldPath], str], None]
"""Is given the fields of a part, and its first file."""


class Validate(Settings):
    """The `[validate]` table."""

    max_reject_rate: Share = 0.01
    on_bad_file: OnBadFile | None = None
    """For the sources that have none of their own."""


class Carve(Settings):
    """The `[split]` table: shares of train that become other splits."""

    dev: Share = 0
    test: Share = 0
    quant: Share = 0
    by: Names | None = None

    @model_validator(mode="after")
    def _leaves_train(self) -> "Carve":
        if self.dev + self.test + self.quant >= 1:
            raise ValueError("its shares leave nothing for train. 0.01 means one row in a hundred")
        return self


@dataclass(frozen=True)
class ValidationRules:
    """All of a recipe that validation follows."""

    sources: dict[str, Source]
    schema: dict[str, Column]
    limits: Validate
    dedup: Dedup
    carve: Carve | None
    field_checks: Mapping[str, Sequence[FieldCheck]]
    """For each source, what may refuse its fields' names before they reach the build cache."""
    spellings: frozenset[str] = frozenset()
    """How to spell the columns that the data spells in several ways."""

    def checks(self, source: str) -> dict[str, Column]:
        """The columns declared for a source: by its format, and by the recipe."""
        settings = self.sources[source]
        own = FORMATS[settings.format].columns if settings.format else {}
        renamed = {(settings.rename or {}).get(name, name): each for name, each in own.items()}
        picked = settings.columns or renamed
        return {name: each for name, each in renamed.items() if name in picked} | self.schema

    def needed(self, source: str, plan: DedupPlan | None) -> set[str]:
        """The columns that a source's rows are given even where they all lack them."""
        names = {name for name, each in self.checks(source).items() if each.required or each.values}
        names.update(self.carve.by or () if self.carve else ())
        if plan:
            names.update(plan.on.columns or (), filter(None, [plan.content]))
            names.update(plan.leak_on.columns or () if plan.leak_on else ())
        return names

    def skips_bad_files(self, source: str) -> bool:
        """Whether a file that cannot be read is left out, and does not fail the build."""
        return self.sources[source].on_bad_file == "skip"

    def cache_key(self, source: str) -> list[object]:
        """All that can change the valid rows of a part of that source."""
        dedup = self.dedup.on, self.dedup.leak_on, self.dedup.near
        names = sorted(self.spellings), sorted(self.constants)
        return [
            self.sources[source].cache_key(),
            self.checks(source),
            self.columns,
            dedup,
            self.carve,
            names,
            self.field_checks.get(source),
        ]

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The columns that are declared for any source."""
        return {name: each for source in self.sources for name, each in self.checks(source).items()}

    @cached_property
    def declared(self) -> Declared:
        """The types of those columns, and of all that is nested in them."""
        return by_path({name: parse_type(column.type) for name, column in self.columns.items()})

    @cached_property
    def constants(self) -> frozenset[str]:
        """The columns that `set` makes, and those that other corpora have beside their texts."""
        sources = self.sources.values()
        inherited = (source.parent.bookkeeping for source in sources if source.parent)
        return frozenset(name for source in sources for name in source.set or {}).union(*inherited)

    def uncompared(self, source: str) -> tuple[str, ...]:
        """If a source is a corpus, the columns that did not tell its rows apart."""
        parent = self.sources[source].parent
        return parent.uncompared if parent else ()

    @cached_property
    def named(self) -> frozenset[str]:
        """The columns that the recipe names for all sources."""
        lists = (self.dedup.on, self.dedup.leak_on, self.carve.by if self.carve else None)
        return self.spellings.union(self.columns, *filter(None, lists))
