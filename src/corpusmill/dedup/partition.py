"""Run SQL over one range of hashes, taken from the tables that all parts have emitted."""

from collections.abc import Iterable
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from corpusmill.core.database import connect
from corpusmill.errors import StoreError
from corpusmill.work.part_store import Work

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


def query(sql: str, partition: Partition, emitted: Iterable[str], work: Work) -> pa.Table:
    """The partition's share is the table `keys`."""
    keys = work.gather(emitted, *partition.bounds)
    try:
        with connect(memory_limit=DUCKDB_MEMORY, temp_directory=str(work.new_file())) as database:
            database.register("keys", keys)
            return database.sql(sql).to_arrow_table()
    except duckdb.IOException as error:
        raise StoreError(f"Cannot spill to {work.root}: {error}") from error
