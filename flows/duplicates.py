"""The part of the flow that finds duplicates."""

from dataclasses import replace

from corpusmill.dedup.exact import Round
from corpusmill.dedup.job import Findings, Job, bundled
from corpusmill.dedup.partition import partitions
from corpusmill.dedup.resolve import Verdict
from corpusmill.dedup.verify import loans
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import deduplicate as tasks
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work
from corpusmill.write.removals import Fates


def deduplicate(
    run: Runner, recipe: Recipe, supply: Supply, settled: CorpusSchema, work: Work, kept: BuildCache
) -> Fates:
    """Carved rows go first, so that no train row leaks to one that is itself removed."""
    parts, sizes = [c.part for c in supply.checked], [int(c.rows.sum()) for c in supply.checked]
    plans = [settled.plans[part.source] for part in parts]
    foreign = recipe.references.foreign(len(parts), settled.compared(), work)
    run.each(tasks.borrow, foreign, kept)
    near = any(plan.near for plan in plans)
    job = Job(
        work,
        kept,
        parts + [each.part for each in foreign],
        supply.rows() + [each.rows for each in foreign],
        bundled(sizes + [each.size for each in foreign], near, run.workers),
        plans + [each.plan for each in foreign],
        recipe.dedup.exact,
        has_copies=bool(supply.rules.curation.listed),
    )
    verdicts = []
    if recipe.carve and (recipe.carve.dev or recipe.carve.test):
        verdicts.append(_rounds(run, replace(job, carved_only=True)))
        job = replace(job, earlier=verdicts[0].losers)
    return Fates([*verdicts, _rounds(run, job)])


def _rounds(run: Runner, job: Job) -> Verdict:
    """Each round meets only the rows that the rounds before it left."""

    def regrouped(keys: list[str]) -> Findings:
        return Findings(job.bundles, run.each(tasks.regroup, job.bundles, job, keys))

    losers: list[Findings] = []
    rounds: list[Round] = ["leak", "hash"] if any(plan.leak_on for plan in job.plans) else ["hash"]
    for name in rounds:
        keys = sum(run.each(tasks.emit_hashes, job.bundles, job, name, losers))
        found = run.each(tasks.group, partitions(keys, run.workers), job, name)
        losers = [*losers, regrouped(found)]
    near = max(plan.near or 0 for plan in job.plans)
    keys = sum(run.each(tasks.emit_bands, job.bundles, job, near, losers)) if near else 0
    if not near or not keys:
        return Verdict(job, losers, None)
    pairs = regrouped(run.each(tasks.pair, partitions(keys, run.workers), job))
    wishes = run.each(tasks.screen, job.parts, job, near, pairs)
    run.each(tasks.lend, loans(job, wishes), job)
    matches = run.each(tasks.verify, job.parts, job, near)
    return Verdict(job, losers, run.one(tasks.resolve, job, matches))
