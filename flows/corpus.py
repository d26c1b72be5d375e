"""The flow `build-corpus`: download → validate → deduplicate → shard → publish."""

from corpusmill.dedup.exact import Round
from corpusmill.dedup.job import Job, partitions
from corpusmill.dedup.resolve import Verdict
from corpusmill.flows.runner import Runner
from corpusmill.manifest import Manifest, newest_version
from corpusmill.parts import cut_into_parts
from corpusmill.publish import draft_manifest
from corpusmill.recipe import Recipe, load_recipe
from corpusmill.sources.listing import Listing
from corpusmill.sources.unpack import Input, batches, report_skipped
from corpusmill.sources.urls import is_url
from corpusmill.store import open_store
from corpusmill.tasks.deduplicate import emit_bands, emit_hashes, group, pair, resolve, verify
from corpusmill.tasks.download import download, find, unpack
from corpusmill.tasks.publish import publish, shard
from corpusmill.tasks.validate import admit, settle, spell, validate
from corpusmill.validate.part import Checked
from corpusmill.validate.settle import Settled
from corpusmill.work import Work, open_work


def build_corpus(
    recipe_path: str,
    store: str | None = None,
    name: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scratch: str | None = None,
) -> Manifest:
    recipe = load_recipe(recipe_path, store=store, name=name)
    corpus = open_store(recipe.corpus)
    newest_version(corpus)  # a store that is out of reach fails now, not after the work
    with open_work(scratch) as work, Runner(workers, memory) as run:
        listings = run.one(find, recipe)
        inputs = fetch(run, listings, work)
        checked, settled = validate_all(run, recipe, listings, inputs, work)
        run.one(admit, checked, recipe.limits, work, settled.places)
        parts = [each.part for each in checked]
        verdict = deduplicate(run, Job(work, parts, settled.agreed.plan, recipe.dedup))
        written = run.each(shard, parts, settled, verdict, corpus)
        draft = draft_manifest(recipe, listings, inputs, checked, settled.agreed, written)
        return run.one(publish, draft, recipe, corpus)


def fetch(run: Runner, listings: list[Listing], work: Work) -> list[Input]:
    found = (each for listing in listings for each in listing.files.values())
    remote = {each.location: each for each in found if is_url(each.location)}
    copies = dict(zip(remote, run.each(download, remote.values(), work), strict=True))
    inputs = [each for some in run.each(unpack, batches(listings), copies, work) for each in some]
    report_skipped(listings, inputs)
    return inputs


def validate_all(
    run: Runner, recipe: Recipe, listings: list[Listing], inputs: list[Input], work: Work
) -> tuple[list[Checked], Settled]:
    """Each part goes by its own rows at first. Only those that guessed wrong run again."""
    rules = recipe.rules([listing.name for listing in listings])
    checked = run.each(validate, cut_into_parts(inputs), rules, work, None)
    rules, stale = run.one(spell, checked, rules)
    agreed = None
    while True:
        for again in run.each(validate, stale, rules, work, agreed):
            checked[again.part.number] = again
        settled = run.one(settle, checked, rules)
        if not settled.stale:
            return checked, settled
        stale, agreed = settled.stale, settled.agreed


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
    pairs = run.each(pair, partitions(keys, run.workers), job)
    matches = run.each(verify, job.parts, job, near, pairs)
    return Verdict(job, losers, run.one(resolve, job, matches))
