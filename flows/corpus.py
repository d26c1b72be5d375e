"""The flow `build-corpus`: download → validate → deduplicate → shard → publish."""

from typing import NamedTuple

from corpusmill.dedup.exact import Round
from corpusmill.dedup.job import Job, partitions
from corpusmill.dedup.resolve import Verdict
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.kept import Kept
from corpusmill.lease import Lease
from corpusmill.manifest import Manifest, newest_version
from corpusmill.publish import draft_manifest
from corpusmill.recipe import Recipe
from corpusmill.store import open_store
from corpusmill.tasks.deduplicate import emit_bands, emit_hashes, group, pair, resolve, verify
from corpusmill.tasks.download import find
from corpusmill.tasks.publish import Claim, compare, publish, shard
from corpusmill.tasks.validate import admit
from corpusmill.tokens.columns import Tokenizing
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
            supply = Supply(run, recipe, listings, work, kept)
            supply.download()
            settled = supply.validate()
            run.one(admit, supply.checked, recipe.limits, work, settled.places)
            columns = settled.agreed.schema.columns
            tokens = Tokenizing(recipe.tokenizer, columns) if recipe.tokenizer else None
            parts = [each.part for each in supply.checked]
            verdict = deduplicate(
                run, Job(work, kept, parts, settled.agreed.plan, recipe.dedup), supply
            )
            written = run.each_supplied(
                supply.need_rows, shard, supply.checked, settled, verdict, corpus, tokens
            )
            draft = draft_manifest(
                recipe,
                listings,
                supply.inputs,
                supply.checked,
                settled.agreed,
                written,
                tokens,
            )
            claim = Claim(recipe, listings, base, lease, options.accept_changes)
            return run.one(publish, draft, claim, corpus, kept)


def deduplicate(run: Runner, job: Job, supply: Supply) -> Verdict:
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
    pairs = run.each(pair, partitions(keys, run.workers), job)
    matches = run.each_supplied(supply.need_rows, verify, job.parts, job, near, pairs)
    return Verdict(job, losers, run.one(resolve, job, matches))
