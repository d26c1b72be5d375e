"""Run SQL over one range of hashes, taken from the sorted tables that all parts have emitted."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from corpusmill.core.database import connect
from corpusmill.errors import StoreError
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import Product

KEYS_PER_PARTITION = 1 << 20
"""About 150 MB in DuckDB. A larger corpus has more partitions, not larger ones."""
FEWEST_KEYS = 1 << 16
"""Fewer than this are not worth a worker of their own."""

DUCKDB_MEMORY = "256MB"


@dataclass(frozen=True)
class Partition:
    """One of `count` equal ranges of hashes. What is found does not depend on their number."""

    index: int
    count: int


def partitions(keys: int, workers: int) -> list[Partition]:
    """Divide the hashes into as many ranges as this many keys need."""
    count = max(1, math.ceil(keys / KEYS_PER_PARTITION), min(workers, keys // FEWEST_KEYS))
    return [Partition(index, count) for index in range(count)]


def query(
    sql: str, partition: Partition, product: Product, keys: Iterable[str], store: PartStore
) -> pa.Table:
    """Run SQL in which the table `keys` is a partition's share of these sorted tables."""
    low = (partition.index << 64) // partition.count
    high = ((partition.index + 1) << 64) // partition.count - 1
    share = store.gather(product, keys, low, high)
    spill = str(store.scratch.new_file())
    try:
        with connect(memory_limit=DUCKDB_MEMORY, temp_directory=spill) as database:
            database.register("keys", share)
            return database.sql(sql).to_arrow_table()
    except duckdb.IOException as error:
        raise StoreError(f"Cannot spill to {store.scratch.root}: {error}") from error
