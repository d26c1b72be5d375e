"""The removals table: whatever drops a valid row adds a line to it.

The manifest's counts, `why` and the report all come from this table.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import REMOVALS

SCHEMA = pa.schema(REMOVALS.columns)


class RemovedBy(IntEnum):
    """The stage that dropped a row."""

    CURATION = 0
    TAKEDOWN = 1
    CARVED_DEDUP = 2
    """The deduplication of the splits that were carved out of train."""
    DEDUP = 3
    SELECT = 4


def removal_table(
    stage: RemovedBy, offsets: Indices, splits: Any, reason: Any, **others: Any
) -> pa.Table:
    """Lines of the table. `reason` may be one string for all. Columns not given are null."""
    count = len(offsets)
    columns = others | {
        "offset": offsets,
        "split": splits,
        "stage": pa.repeat(pa.scalar(stage, pa.uint8()), count),
        "reason": pa.repeat(reason, count) if isinstance(reason, str) else reason,
    }
    arrays = [columns.get(field.name, pa.nulls(count, field.type)) for field in SCHEMA]
    return pa.table(arrays, SCHEMA.names).cast(SCHEMA)


def put_removals(store: PartStore, part_key: str, stage: RemovedBy, removals: pa.Table) -> None:
    """Record all the rows that a stage drops from a part."""
    store.put(REMOVALS, f"{stage.name}-{part_key}", removals)


def get_removals(store: PartStore, part_key: str, stages: Iterable[RemovedBy]) -> pa.Table:
    """The rows that these stages have dropped from a part."""
    tables = (store.get(REMOVALS, f"{stage.name}-{part_key}") for stage in stages)
    return pa.concat_tables([SCHEMA.empty_table(), *tables])
