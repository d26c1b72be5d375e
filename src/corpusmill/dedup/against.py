"""Let another corpus's shards take part in deduplication, as parts whose rows always stay."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.job import OTHER_CORPUS
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import UsageError
from corpusmill.ingest.parts import Part
from corpusmill.work.cache import BuildCache, key_for, pack_table, unpack_table
from corpusmill.work.part_store import Work


@dataclass(frozen=True)
class Foreign:
    """One shard."""

    part: Part
    size: int
    read: Callable[[], pa.Table]
    """Its user's columns, `_file` and `_line`."""
    work: Work
    plan: DedupPlan
    compared: list[str]

    def rows(self) -> pa.Table:
        return self.work.made(self.part.key("rows"), self.read)


def comparable(
    name: str, theirs: Collection[str], ours: Mapping[DedupPlan, list[str]]
) -> dict[DedupPlan, list[str]]:
    """Those of our plans whose compared columns another corpus has. There has to be one."""
    fitting = {plan: names for plan, names in ours.items() if set(names) <= set(theirs)}
    if not fitting:
        missing = next(
            column for names in ours.values() for column in names if column not in theirs
        )
        raise UsageError(
            f"[dedup] against: rows are compared on `{missing}`, which {name} lacks. Its columns "
            f"are: {', '.join(theirs)}. Name some that both have with `on`, or `rename` ours."
        )
    return fitting


def borrow(foreign: Foreign, kept: BuildCache) -> None:
    """Fingerprint it as this corpus's rows are, unless an earlier build has."""
    part, plan, compared = foreign.part, foreign.plan, foreign.compared
    key = key_for("against", part.digest)
    if blobs := kept.get(key):
        prints = unpack_table(blobs[0])
    else:
        rows = foreign.read()
        prints = pa.table(
            {
                "at": np.arange(len(rows)),
                "split": np.full(len(rows), OTHER_CORPUS, np.uint8),
                "file": rows["_file"].dictionary_encode(),
                "line": rows["_line"],
                **fingerprints(rows.select(compared), plan),
            }
        )
        kept.put(key, pack_table(prints))
    foreign.work.put(part.key("prints"), prints)
