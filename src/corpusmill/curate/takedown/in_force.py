"""The takedowns that a build obeys: its recipe's, and those of the corpora that it builds on."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from corpusmill.curate.takedown.names import Entries
from corpusmill.curate.takedown.record import entries_in, upgraded
from corpusmill.curate.takedown.settings import Entry, Takedown
from corpusmill.ingest.sources.settings import Parent
from corpusmill.reader.fetch import read_whole
from corpusmill.store import open_store


@dataclass(frozen=True)
class Takedowns:
    """It is false if there are none."""

    listed: list[Entry] = field(default_factory=list)
    inherited: list[pa.Table] = field(default_factory=list)
    """The takedown records of the source corpora."""

    @classmethod
    def of(cls, table: Takedown | None, parents: Iterable[Parent | None]) -> "Takedowns":
        """Read the records of those parents that have one."""
        records = [
            upgraded(read_whole(open_store(parent.location), parent.takedown))
            for parent in parents
            if parent and parent.takedown
        ]
        return cls(table.entries() if table else [], records)

    def __bool__(self) -> bool:
        """Whether there are any."""
        return bool(self.listed or self.inherited)

    def hashed(self) -> Entries:
        """All the entries. The listed ones come first."""
        tables = [Entries.of(self.listed).table] if self.listed else []
        tables += (entries_in(record).table for record in self.inherited)
        return Entries(pa.concat_tables(tables, promote_options="permissive").combine_chunks())
