"""All of a recipe's curation, as a part needs it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from corpusmill.curate.edits import Edit, merge_edits
from corpusmill.curate.filters.base import Filter
from corpusmill.curate.filters.dependencies import Dependencies
from corpusmill.errors import UsageError


@dataclass(frozen=True)
class Curation:
    edits: Sequence[Edit] = ()
    filters: Sequence[Filter] = ()
    listed: str | None = None
    """In the work store: the takedown's entries."""
    listed_columns: frozenset[str] = frozenset()
    """The columns whose values those name."""
    listed_kinds: frozenset[str] = frozenset()
    common: Mapping[str, str] = field(default_factory=dict)
    """In the work store, for each source: the hashes of the boilerplate lines."""
    runs: str | None = None
    """In the work store: the benchmarks' runs of tokens. The key is a digest of them."""
    run_length: int = 0

    def edit_for(self, source: str) -> Edit:
        """All the edits of a source."""
        return merge_edits([each for each in self.edits if each.applies_to(source)], source)

    def filters_for(self, source: str) -> list[Filter]:
        """The filters of a source, in order."""
        return [each for each in self.filters if each.applies_to(source)]

    def dependencies(self, source: str) -> list[Dependencies]:
        """What each filter that runs a user's code has read, for a source."""
        filters = self.filters_for(source)
        return [each.dependencies for each in filters if each.dependencies]

    def hides_rows(self, source: str) -> bool:
        """Whether a duplicate may be changed or dropped before it is compared."""
        return bool(self.edit_for(source) != Edit() or self.filters_for(source) or self.runs)

    def bearing_on(self, source: str) -> list[object]:
        """Without the two lists, of which only what a part itself holds bears on it."""
        filters = [each.cache_key() for each in self.filters_for(source)]
        takedown = bool(self.listed), sorted(self.listed_columns)
        return [self.edit_for(source), filters, takedown, self.runs]

    def check_sources(self, known: Collection[str]) -> None:
        """Refuse a step that names a source which the recipe lacks."""
        steps = [(f"The filter `{each.label}`", each.sources) for each in self.filters]
        steps += [("[edit]", each.sources) for each in self.edits]
        for step, sources in steps:
            if unknown := set(sources or ()).difference(known):
                raise UsageError(
                    f"{step} names the source {min(unknown)!r}, but the sources "
                    f"are: {', '.join(known)}."
                )
        for source in known:
            self.edit_for(source)
