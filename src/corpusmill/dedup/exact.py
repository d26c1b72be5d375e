"""Group rows by their hashes. Each row that loses is paired with the winner of its group."""

from typing import Literal

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.dedup.job import FOREIGN, IGNORED, REMOVABLE, Bundle, Findings, Job
from corpusmill.dedup.partition import Partition
from corpusmill.ingest.parts import Part

Round = Literal["leak", "hash"]

_LOSERS = f"""
    SELECT rank, kept
    FROM keys JOIN (
        SELECT high, low, min(rank) AS kept FROM keys GROUP BY high, low HAVING count(*) > 1
    ) USING (high, low)
    WHERE rank >= {REMOVABLE} AND rank != kept
"""


def contenders(job: Job, part: Part, ranks: Indices, settled: list[Findings]) -> Indices:
    """The rows still in play, once those in the `settled` tables are gone."""
    playing = ranks != IGNORED
    for each in settled:
        playing &= ~np.isin(ranks, each.about(part, job.work)["rank"].to_numpy())
    return np.flatnonzero(playing)


def rivals(job: Job, part: Part, ranks: Indices, settled: list[Findings]) -> Indices:
    """The contenders under `on`. With a `leak_on` of its own, dev and test are not among them."""
    rows = contenders(job, part, ranks, settled)
    return rows[ranks[rows] >= FOREIGN] if job.plans[part.number].has_own_leak_key else rows


def emit_hashes(bundle: Bundle, job: Job, name: Round, settled: list[Findings]) -> int:
    keys = pa.concat_tables(_hashes(part, job, name, settled) for part in job.parts_of(bundle))
    job.work.put_sorted(job.key(name, bundle), keys)
    return len(keys)


def _hashes(part: Part, job: Job, name: Round, settled: list[Findings]) -> pa.Table:
    ranks, prints = job.prints(part)
    rows = (contenders if name == "leak" else rivals)(job, part, ranks, settled)
    if f"{name}_high" not in prints.column_names:  # these rows have no such key
        name, rows = "hash", rows[:0]
    high, low = (prints[f"{name}_{half}"].to_numpy() for half in ("high", "low"))
    rows = rows[(high[rows] | low[rows]) != 0]
    return pa.table({"high": high[rows], "low": low[rows], "rank": ranks[rows]})


def group(partition: Partition, job: Job, name: Round) -> str:
    """The key of a table of `rank` and `kept`."""
    leaks_only = name == "leak" or not job.exact
    sql = f"{_LOSERS} AND kept < {REMOVABLE}" if leaks_only else _LOSERS
    key = job.key(f"{name}-losers", partition)
    job.work.put_sorted(key, job.query(sql, partition, name))
    return key
