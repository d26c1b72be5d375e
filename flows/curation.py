"""Prepare what curation compares rows with."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from corpusmill.core.schema.types import STRING
from corpusmill.curate.settings import Curation
from corpusmill.curate.takedown.salvage import unescaped
from corpusmill.dedup.plan import Dedup
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.ingest.sources.listing import Listing
from corpusmill.manifest import PROVENANCE
from corpusmill.recipe.model import Recipe
from corpusmill.tasks import log
from corpusmill.tasks.curate import index_benchmarks, list_takedowns
from corpusmill.tasks.validate import admit
from corpusmill.validate.rejects import located_rejects
from corpusmill.validate.settings import Validate, ValidationRules
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work


def prepared_rules(
    run: Runner, recipe: Recipe, listings: list[Listing], work: Work
) -> ValidationRules:
    rules = recipe.rules([listing.name for listing in listings])
    curation, references = rules.curation, recipe.references
    if entries := recipe.takedown.entries() if recipe.takedown else []:
        columns = frozenset(entry.column for entry in entries if entry.column)
        key = run.one(list_takedowns, entries, work)
        curation = replace(
            curation,
            listed=key,
            listed_columns=columns,
            listed_kinds=frozenset(entry.kind for entry in entries),
        )
    if recipe.decontaminate:
        benchmarks = enumerate(references.benchmarks)
        files = [table for n, each in benchmarks for table in _rows(n, each, work)]
        length = recipe.decontaminate.tokens
        runs = run.one(
            index_benchmarks, lambda: chain(files, references.corpus_rows()), length, work
        )
        curation = replace(curation, runs=runs, run_length=length)
    return replace(rules, curation=curation)


def _rows(number: int, listing: Listing, outer: Work) -> Iterator[pa.Table]:
    """A benchmark is read as a source is, with a schema of its own.

    Only its words matter, so a row that does not fit is searched for by its bytes.
    """
    limits, work = Validate(max_reject_rate=0.5), outer.below(f"benchmark-{number}")
    rules = ValidationRules(
        {listing.name: listing.source}, {}, limits, Dedup(near=False), None, Curation()
    )
    log.info("Reading the benchmark %s.", listing.name)
    with Runner(1, None, bars=False) as run:
        supply = Supply(run, rules, [listing], work, BuildCache(None))
        places = supply.validate().places
        run.one(admit, supply.checked, limits, work, places)
    for checked, rows in zip(supply.checked, supply.rows(), strict=True):
        part = checked.part
        yield places.added_to(rows(), part.base + work.get(part.key("prints"))["at"].to_numpy())
        if len(bad := located_rejects(part, work, places)):
            texts = pa.array(
                (unescaped(raw.decode(errors="replace")) for raw in bad["raw"].to_pylist()), STRING
            )
            yield pa.table([texts, bad["file"], bad["line"]], ["text", *PROVENANCE])
