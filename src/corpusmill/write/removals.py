"""Gather what became of a part's unpublished rows, from filters, takedowns and deduplication."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices
from corpusmill.core.schema.types import STRING
from corpusmill.core.splits import SPLITS
from corpusmill.curate import excerpts
from corpusmill.dedup.job import Job, home_of
from corpusmill.dedup.resolve import Verdict
from corpusmill.ingest.parts import Part, RowLocator
from corpusmill.manifest import Counts, Shard

REMOVAL_COLUMNS = ["file", "line", "reason", "kept_file", "kept_line", "similarity"]

_REASONS = pa.array(["duplicate", "near-duplicate", "leaked"], STRING)
_COUNTED_AS = {"duplicate": "duplicates", "near-duplicate": "duplicates", "leaked": "leaked"}


@dataclass(frozen=True)
class Losses:
    table: pa.Table
    """In order: the REMOVAL_COLUMNS, `at`, `split`, and whether it is `deduplicated`."""
    rows: Indices
    """Which of the fingerprinted rows these are."""
    near: Indices
    shown: Indices
    """The near-duplicates among those, and the ones that get a long excerpt."""
    exact: Indices
    """The exact duplicates among them."""
    filtered: dict[str, int]
    withheld: Indices
    """The `at` of the duplicates of what is taken down, also those that a filter has dropped."""


@dataclass(frozen=True)
class Fates:
    verdicts: list[Verdict]

    @property
    def job(self) -> Job:
        return self.verdicts[-1].job

    def losses(self, part: Part, places: RowLocator) -> Losses:
        work = self.job.work
        prints = work.get(part.key("prints"))
        removals = pa.concat_tables(each.removals(part) for each in self.verdicts).sort_by("place")
        at, splits = prints["at"].to_numpy(), prints["split"].to_numpy()

        def described(found: pa.Table, reasons: Indices) -> pa.Table:
            own = found["place"].to_numpy() - part.base
            columns = {"at": own, "split": splits[np.searchsorted(at, own)]}
            kept = self._locate(found["kept"].to_numpy(), places)
            return pa.table(
                columns
                | kept
                | {"reason": _REASONS.take(reasons), "similarity": found["similarity"]}
            )

        near = removals["near"].to_numpy()
        lost = [described(removals, np.where(removals["leaked"].to_numpy(), 2, near))]
        withheld = self.job.copies(part)
        copies = prints.select(["at", "split"]).filter(np.isin(at, withheld))
        reason = pa.scalar("takedown: duplicate", STRING)
        lost.append(copies.append_column("reason", pa.repeat(reason, len(copies))))
        rows = np.searchsorted(at, np.concatenate([each["at"].to_numpy() for each in lost]))
        table = pa.concat_tables([*lost, work.get(part.key("filtered"))], promote_options="default")
        reasons = pc.value_counts(table["reason"][len(removals) :]).to_pylist()
        files, lines = places.locate(part.base + table["at"].to_numpy())
        added = {
            "file": files,
            "line": lines,
            "deduplicated": np.arange(len(table)) < len(removals),
        }
        for name, column in added.items():
            table = table.append_column(name, pa.array(column))
        close = rows[: len(removals)][near]
        _, firsts, sizes = np.unique(
            removals["kept"].to_numpy()[near], return_index=True, return_counts=True
        )
        shown = close[firsts[np.lexsort((firsts, -sizes))[: excerpts.NEAR_SAMPLES]]]
        filtered = {each["values"]: each["counts"] for each in reasons}
        exact = rows[: len(removals)][~near]
        return Losses(table.sort_by("at"), rows, close, np.sort(shown), exact, filtered, withheld)

    def counts(
        self, part: Part, shards: dict[str, list[Shard]], losses: Losses
    ) -> dict[str, Counts]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for split, some in shards.items():
            counts[split]["published"] = sum(shard.rows for shard in some)
        rejects = self.job.work.get(part.key("rejects"))["split"].to_numpy()
        for number in np.unique(rejects).tolist():
            counts[SPLITS[number]]["rejected"] = int((rejects == number).sum())
        groups = losses.table.group_by(["split", "reason", "deduplicated"], use_threads=False)
        for each in groups.aggregate([([], "count_all")]).to_pylist():
            fate = _COUNTED_AS[each["reason"]] if each["deduplicated"] else "filtered"
            counts[SPLITS[each["split"]]][fate] += each["count_all"]
        return {split: Counts(read=own.total(), **own) for split, own in counts.items()}

    def excerpts(
        self, part: Part, rows: pa.Table, at: Indices, losses: Losses, places: RowLocator
    ) -> pa.Table:
        job, others = self.job, np.setdiff1d(losses.near, losses.shown)
        plan = job.plans[part.number]
        samples = job.work.get(part.key("samples"))
        table = pa.concat_tables(
            [
                samples.filter(~np.isin(samples["at"].to_numpy(), losses.withheld)),
                excerpts.excerpts(rows, losses.shown, at, plan, excerpts.NEAR_CHARACTERS),
                excerpts.excerpts(rows, others, at, plan, excerpts.START_CHARACTERS),
                excerpts.names_only(rows, losses.exact, at),
            ]
        ).sort_by("at")
        files, lines = places.locate(part.base + table["at"].to_numpy())
        return table.drop_columns("at").add_column(0, "line", lines).add_column(0, "file", files)

    def _locate(self, kept: Indices, places: RowLocator) -> dict[str, pa.Array]:
        """Another corpus's rows keep their own file and line, behind that corpus's name."""
        job, homes = self.job, home_of(kept)
        files, lines = places.locate(kept)
        for home in np.unique(homes).tolist():
            if not (other := job.parts[home]).outlines:
                mask = homes == home
                theirs = job.work.get(other.key("prints")).select(["file", "line"])
                theirs = theirs.take(kept[mask] - other.base).combine_chunks()
                prefix, nothing = pa.scalar(other.source, STRING), pa.scalar("", STRING)
                named = pc.binary_join_element_wise(prefix, theirs["file"].cast(STRING), nothing)
                files = pc.replace_with_mask(files, mask, named.chunk(0))
                lines = pc.replace_with_mask(lines, mask, theirs["line"].chunk(0))
        return {"kept_file": files, "kept_line": lines}
