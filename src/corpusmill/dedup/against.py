"""Let another corpus's shards take part in deduplication, as parts whose rows always stay."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.job import OTHER_CORPUS
from corpusmill.dedup.plan import Plan
from corpusmill.errors import UsageError
from corpusmill.kept import Kept, key_for, pack, unpacked
from corpusmill.parts import Part
from corpusmill.work import Work


@dataclass(frozen=True)
class Foreign:
    """One shard."""

    part: Part
    size: int
    read: Callable[[], pa.Table]
    """Its user's columns, `_file` and `_line`."""
    work: Work

    def rows(self) -> pa.Table:
        return self.work.made(self.part.key("rows"), self.read)


def check_comparable(name: str, theirs: Collection[str], ours: Collection[str], plan: Plan) -> None:
    if missing := [column for column in plan.on.among(ours) if column not in theirs]:
        raise UsageError(
            f"[dedup] against: rows are compared on `{missing[0]}`, which {name} lacks. Its "
            f"columns are: {', '.join(theirs)}. Name those to compare with `on`."
        )


def borrow(foreign: Foreign, plan: Plan, columns: list[str], kept: Kept) -> None:
    """Fingerprint it as this corpus's rows are, unless an earlier build has."""
    part, compared = foreign.part, plan.on.among(columns)
    key = key_for("against", part.digest, compared, msgspec.to_builtins(plan))
    if blobs := kept.get(key):
        prints = unpacked(blobs[0])
    else:
        rows = foreign.read()
        prints = pa.table(
            {
                "at": np.arange(len(rows)),
                "split": np.full(len(rows), OTHER_CORPUS, np.uint8),
                "file": rows["_file"].dictionary_encode(),
                "line": rows["_line"],
                **fingerprints(rows.select(compared), Plan(plan.on, plan.near, None)),
            }
        )
        kept.put(key, pack(prints))
    foreign.work.put(part.key("prints"), prints)
