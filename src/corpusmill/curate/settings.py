"""All of a recipe's curation, as a part needs it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from corpusmill.curate.edits import Edit
from corpusmill.curate.filters.base import Filter
from corpusmill.errors import UsageError


@dataclass(frozen=True)
class Curation:
    edit: Edit = field(default_factory=Edit)
    filters: Sequence[Filter] = ()
    listed: str | None = None
    """In the work store: the hashes of what is taken down."""
    common: str | None = None
    """In the work store: the hashes of the boilerplate lines."""
    runs: str | None = None
    """In the work store: the benchmarks' runs of tokens. The key is a digest of them."""
    run_length: int = 0

    def filters_for(self, source: str) -> list[Filter]:
        return [each for each in self.filters if not each.sources or source in each.sources]

    @property
    def hides_rows(self) -> bool:
        """Whether a duplicate may be changed or dropped before it is compared."""
        return bool(self.edit != Edit() or self.filters or self.runs)

    def bearing_on(self, source: str) -> list[object]:
        """Without the two lists, of which only what a part itself holds bears on it."""
        filters = [each.model_dump_json() for each in self.filters_for(source)]
        return [self.edit, filters, bool(self.listed), self.runs]

    def check_sources(self, known: Collection[str]) -> None:
        for each in self.filters:
            if unknown := set(each.sources or ()).difference(known):
                raise UsageError(
                    f"The filter `{each.label}` names the source {min(unknown)!r}, but the sources "
                    f"are: {', '.join(known)}."
                )
