"""The part of the flow that finds duplicates."""

from dataclasses import replace

from corpusmill.dedup.against import check_comparable
from corpusmill.dedup.exact import Round
from corpusmill.dedup.job import Findings, Job, bundled
from corpusmill.dedup.partition import partitions
from corpusmill.dedup.resolve import Verdict
from corpusmill.dedup.verify import loans
from corpusmill.fates import Fates
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.kept import Kept
from corpusmill.recipe import Recipe
from corpusmill.tasks import deduplicate as tasks
from corpusmill.validate.good import Agreement
from corpusmill.validate.part import original_rows
from corpusmill.work import Work


def deduplicate(
    run: Runner, recipe: Recipe, supply: Supply, agreed: Agreement, work: Work, kept: Kept
) -> Fates:
    """Takedowns go first, so that no row is removed in favour of one that is taken down."""
    plan, columns = agreed.plan, list(agreed.schema.columns)
    parts, sizes = [c.part for c in supply.checked], [int(c.rows.sum()) for c in supply.checked]
    bundles = bundled(sizes, plan, run.workers)
    job, taken = Job(work, kept, parts, supply.rows(), bundles, plan, recipe.dedup.exact), []
    if any(each.met for each in supply.checked):
        # Edits make some rows alike, and hide the likeness of others, so look before and after.
        listed = replace(job, plan=replace(plan, leak_on=None), exact=False, takedown="prints")
        taken = [_rounds(run, listed)]
        if supply.rules.curation.hides_rows:
            before = replace(listed, takedown="originals", rows=supply.rows(original_rows))
            taken.append(_rounds(run, before))
        job = replace(job, taken=[found for verdict in taken for found in verdict.losers])
    for prefix, other in recipe.references.against.items():
        check_comparable(prefix[:-1], other.manifest.columns, columns, plan)
    if foreign := recipe.references.foreign(len(parts), work):
        run.each(tasks.borrow, foreign, plan, columns, kept)
        job = replace(
            job,
            parts=parts + [each.part for each in foreign],
            rows=job.rows + [each.rows for each in foreign],
            bundles=bundled(sizes + [each.size for each in foreign], plan, run.workers),
        )
    return Fates(_rounds(run, job), taken)


def _rounds(run: Runner, job: Job) -> Verdict:
    """Each round meets only the rows that the rounds before it left."""

    def regrouped(keys: list[str]) -> Findings:
        return Findings(job.bundles, run.each(tasks.regroup, job.bundles, job, keys))

    losers: list[Findings] = []
    rounds: list[Round] = ["leak", "hash"] if job.plan.leak_on else ["hash"]
    for name in rounds:
        keys = sum(run.each(tasks.emit_hashes, job.bundles, job, name, losers))
        found = run.each(tasks.group, partitions(keys, run.workers), job, name)
        losers = [*losers, regrouped(found)]
    near = job.plan.near
    keys = sum(run.each(tasks.emit_bands, job.bundles, job, near, losers)) if near else 0
    if not near or not keys:
        return Verdict(job, losers, None)
    pairs = regrouped(run.each(tasks.pair, partitions(keys, run.workers), job))
    wishes = run.each(tasks.screen, job.parts, job, near, pairs)
    run.each(tasks.lend, loans(job, wishes), job)
    matches = run.each(tasks.verify, job.parts, job, near)
    return Verdict(job, losers, run.one(tasks.resolve, job, matches))
