"""Decide which rows go. A row is removed only for a match with a row that stays: no chains."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices, isin_sorted
from corpusmill.dedup.job import FOREIGN, REMOVABLE, Bundle, Findings, Job, home_of, place_of
from corpusmill.ingest.parts import Part


def resolve(job: Job, matches: list[str]) -> Findings:
    """One pass in rank order, so the fate of a match's earlier row is always known.

    `matches` has a key for each part. Returns the matches that remove a row.
    """
    gone: list[Indices] = []
    chosen = []
    for part, key in zip(job.parts, matches, strict=True):
        table = job.work.get(key)
        ranks, kept = table["rank"].to_numpy(), table["kept"].to_numpy()
        homes = np.where(kept >= REMOVABLE, home_of(kept), part.number)
        standing = np.ones(len(kept), np.bool_)
        for home in np.unique(homes[homes != part.number]).tolist():
            standing[homes == home] = ~isin_sorted(kept[homes == home], gone[home])
        rows = np.flatnonzero(standing)
        removed: dict[int, int] = {}
        pairs = zip(rows.tolist(), ranks[rows].tolist(), kept[rows].tolist(), strict=True)
        for row, rank, other in pairs:
            if rank not in removed and other not in removed:
                removed[rank] = row
        chosen.append(table.take(np.fromiter(removed.values(), np.int64)))
        gone.append(chosen[-1]["rank"].to_numpy())
    everything = Bundle(0, 0, len(job.parts) - 1)
    job.work.put(key := job.key("near-losers", everything), losers := pa.concat_tables(chosen))
    job.work.put_sorted(key, losers)
    return Findings([everything], [key])


@dataclass(frozen=True)
class Verdict:
    """Where the work store has the rows that lost."""

    job: Job
    exact: list[Findings]
    near: Findings | None

    @property
    def losers(self) -> list[Findings]:
        return [*self.exact, *filter(None, [self.near])]

    def removals(self, part: Part) -> pa.Table:
        """A part's removed rows, in order: `place`, `kept`, `similarity`, `near` and `leaked`."""
        copies = pa.concat_tables(each.about(part, self.job.work) for each in self.exact)
        ranks, kept = copies["rank"].to_numpy(), copies["kept"].to_numpy().copy()
        similarity, near = np.ones(len(ranks)), np.zeros(len(ranks), np.bool_)
        if self.near:
            # A copy shares the fate of its first copy, so that it too names a row that stays.
            everyone = self.job.work.get(self.near.keys[0])
            near = isin_sorted(kept, everyone["rank"].to_numpy())
            fates = everyone.take(np.searchsorted(everyone["rank"].to_numpy(), kept[near]))
            kept[near], similarity[near] = fates["kept"], fates["similarity"]
            own = self.near.about(part, self.job.work)
            ranks, kept = np.append(ranks, own["rank"]), np.append(kept, own["kept"])
            similarity = np.append(similarity, own["similarity"])
            near = np.append(near, np.ones(len(own), np.bool_))
        columns = {
            "place": ranks - REMOVABLE,
            "kept": place_of(kept),
            "similarity": similarity,
            "near": near,
            "leaked": kept < FOREIGN,
        }
        return pa.table(columns).take(np.argsort(ranks))
