"""What the steps of deduplication share: rows' ranks, the partitions, and DuckDB."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from corpusmill.dedup.plan import Dedup, Plan
from corpusmill.errors import StoreError
from corpusmill.kept import Kept
from corpusmill.parts import Part
from corpusmill.schema.census import Indices
from corpusmill.splits import SPLITS
from corpusmill.work import Work

REMOVABLE = 1 << 62
"""A row's *rank* is its place, plus this if it may be removed. Of two rows, the lower rank wins."""

IGNORED = -1
_ROLES = {"train": REMOVABLE, "dev": 0, "test": 0, "quant": IGNORED}
_ROLE_OF_SPLIT = np.array([_ROLES[split] for split in SPLITS])

KEYS_PER_PARTITION = 1 << 20
"""About 150 MB in DuckDB. A larger corpus has more partitions, not larger ones."""

DUCKDB_MEMORY = "256MB"


@dataclass(frozen=True)
class Partition:
    """A range of hashes. What is found does not depend on how many there are."""

    number: int
    of: int

    @property
    def bounds(self) -> tuple[int, int]:
        return (self.number << 64) // self.of, ((self.number + 1) << 64) // self.of - 1


def partitions(keys: int, workers: int) -> list[Partition]:
    count = max(1, -(-keys // KEYS_PER_PARTITION), min(workers, keys >> 16))
    return [Partition(number, count) for number in range(count)]


@dataclass(frozen=True)
class Job:
    work: Work
    kept: Kept
    parts: list[Part]
    plan: Plan
    settings: Dedup

    def prints(self, part: Part) -> tuple[Indices, pa.Table]:
        """A part's fingerprints, and the rank of each row; IGNORED for one that takes no part."""
        prints = self.work.get(part.key("prints"))
        roles = _ROLE_OF_SPLIT[prints["split"].to_numpy()]
        ranks = roles + part.base + prints["at"].to_numpy()
        return np.where(roles == IGNORED, IGNORED, ranks), prints

    def found_in(self, part: Part, keys: list[str]) -> pa.Table:
        """From tables sorted by `rank`, what they say of a part's removable rows."""
        low, high = part.bounds
        return self.work.gather(keys, REMOVABLE + low, REMOVABLE + high)

    def query(self, sql: str, partition: Partition, product: str) -> pa.Table:
        """Run SQL over `keys`: a partition's share of what every part has emitted."""
        keys = self.work.gather((part.key(product) for part in self.parts), *partition.bounds)
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": 1,
            "memory_limit": DUCKDB_MEMORY,
            "temp_directory": str(self.work.new_file()),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        try:
            with duckdb.connect(config=config) as database:
                database.register("keys", keys)
                return database.sql(sql).to_arrow_table()
        except duckdb.IOException as error:
            raise StoreError(f"Cannot spill to {self.work.root}: {error}") from error

    def put_sorted(self, key: str, table: pa.Table) -> None:
        """Write a table in the order of its first column, as `Work.gather` needs it."""
        self.work.put(key, table.take(np.argsort(table.column(0).to_numpy())))
