"""Compare a published shard's rows as a build would."""

from dataclasses import replace

import pyarrow as pa

from corpusmill.dedup.plan import Dedup, DedupKey, DedupPlan, make_plan
from corpusmill.manifest import DedupEntry


def plan_of(rows: pa.Table, dedup: DedupEntry) -> tuple[pa.Table, DedupPlan]:
    """A shard's rows without the columns of other sources, and how a build compares those."""
    filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
    filled += [name for name in dedup.on if dedup.documents and name not in filled]
    rows = rows.select(filled)
    columns = dict(zip(filled, rows.schema.types, strict=True))
    if dedup.documents:
        return rows, make_plan(Dedup(on=dedup.on), columns, ())
    return rows, replace(make_plan(Dedup(), columns, ()), on=DedupKey(tuple(dedup.on)))
