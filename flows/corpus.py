"""The flow `build-corpus`: download → validate → deduplicate → shard → publish."""

from dataclasses import replace
from typing import NamedTuple

from corpusmill.dedup.against import check_comparable
from corpusmill.dedup.exact import Round
from corpusmill.dedup.job import Job
from corpusmill.dedup.partition import partitions
from corpusmill.dedup.resolve import Verdict
from corpusmill.fates import Fates
from corpusmill.flows.curation import prepared_rules
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.kept import Kept
from corpusmill.lease import Lease
from corpusmill.manifest import Manifest, newest_version
from corpusmill.publish import draft_manifest
from corpusmill.recipe import Recipe
from corpusmill.store import open_store
from corpusmill.tasks.curate import record
from corpusmill.tasks.deduplicate import (
    borrow,
    emit_bands,
    emit_hashes,
    group,
    lend,
    pair,
    resolve,
    screen,
    verify,
)
from corpusmill.tasks.download import find
from corpusmill.tasks.publish import Claim, compare, publish, shard
from corpusmill.tasks.validate import admit
from corpusmill.tokens.columns import Tokenizing
from corpusmill.validate.part import Checked
from corpusmill.work import open_work


class Options(NamedTuple):
    """What a run decides, and not its recipe. None of it changes the result."""

    workers: int | None = None
    memory: str | None = None
    scratch: str | None = None
    accept_changes: bool = False


def build_corpus(recipe: Recipe, options: Options) -> Manifest:
    corpus, kept = open_store(recipe.corpus), Kept(open_store(recipe.work_location))
    base = newest_version(corpus)
    with open_work(options.scratch) as work, Runner(options.workers, options.memory) as run:
        listings = run.one(find, recipe)
        if same := run.one(compare, recipe, listings, corpus, kept):
            return same
        with Lease(corpus, "use") as lease:
            supply = Supply(run, prepared_rules(run, recipe, listings, work), listings, work, kept)
            settled = supply.validate()
            checked, agreed = supply.checked, settled.agreed
            run.one(admit, checked, recipe.limits, work, settled.places)
            columns = agreed.schema.columns
            tokens = Tokenizing(recipe.tokenizer, columns) if recipe.tokenizer else None
            parts = [each.part for each in checked]
            job = Job(work, kept, parts, supply.rows(), agreed.plan, recipe.dedup.exact)
            fates = decide(run, job, recipe, checked, list(columns))
            written = run.each(shard, checked, settled, fates, corpus, tokens)
            entries = recipe.takedown.entries if recipe.takedown else []
            taken = run.one(record, entries, checked, work, corpus) if entries else None
            draft = draft_manifest(
                recipe, listings, supply.inputs, checked, agreed, written, tokens, taken
            )
            claim = Claim(recipe, listings, base, lease, options.accept_changes)
            return run.one(publish, draft, claim, corpus, kept)


def decide(
    run: Runner, job: Job, recipe: Recipe, checked: list[Checked], columns: list[str]
) -> Fates:
    """Takedowns go first, so that no row is removed in favour of one that is taken down."""
    taken = None
    if any(each.listed for each in checked):
        plan = replace(job.plan, leak_on=None)
        taken = deduplicate(run, replace(job, plan=plan, exact=False, takedown=True))
    for prefix, other in recipe.references.against.items():
        check_comparable(prefix[:-1], other.manifest.columns, columns, job.plan)
    foreign = recipe.references.foreign(len(job.parts), job.work)
    run.each(borrow, foreign, job.plan, columns, job.kept)
    parts, rows = job.parts + [f.part for f in foreign], job.rows + [f.rows for f in foreign]
    job = replace(job, parts=parts, rows=rows, taken=taken.losers if taken else [])
    return Fates(deduplicate(run, job), taken)


def deduplicate(run: Runner, job: Job) -> Verdict:
    """Each round meets only the rows that the rounds before it left."""
    losers: list[str] = []
    rounds: list[Round] = ["leak", "hash"] if job.plan.leak_on else ["hash"]
    for name in rounds:
        keys = sum(run.each(emit_hashes, job.parts, job, name, losers))
        losers = losers + run.each(group, partitions(keys, run.workers), job, name)
    near = job.plan.near
    keys = sum(run.each(emit_bands, job.parts, job, near, losers)) if near else 0
    if not near or not keys:
        return Verdict(job, losers, None)
    run.each(screen, job.parts, job, near, run.each(pair, partitions(keys, run.workers), job))
    run.each(lend, job.parts, job)
    return Verdict(job, losers, run.one(resolve, job, run.each(verify, job.parts, job, near)))
