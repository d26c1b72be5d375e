"""The part of the flow that takes down copies, and keeps the record of what is down."""

import pyarrow as pa

from corpusmill.curate.takedown.matches import entries_of
from corpusmill.curate.takedown.record import carried_over, merged, record_entries
from corpusmill.curate.takedown.search import (
    new_entries,
    previous_record,
    put_indices,
    record_removed,
    shards_gone_upstream,
)
from corpusmill.flows.runner import Runner
from corpusmill.flows.supply import Supply
from corpusmill.store import Store
from corpusmill.tasks import curate as tasks
from corpusmill.work.cache import BuildCache
from corpusmill.work.part_store import Work


def take_down(run: Runner, supply: Supply, corpus: Store, work: Work, kept: BuildCache) -> pa.Table:
    """Note each part's copies of listed rows, and return the next version's takedown record."""
    checked, rules = supply.checked, supply.rules
    entries, previous = entries_of(rules.curation, work), previous_record(corpus)
    records = [record_entries(entries), carried_over(previous, entries)]
    records += (work.get(each.part.key("listed")) for each in checked if each.listed)
    # A page is often deleted upstream before it is listed. Then an older version still has it.
    if len((added := new_entries(entries, previous)).table):
        shards = shards_gone_upstream(corpus, supply.inputs)
        records += run.each(tasks.record_published, shards, added, corpus)
        records.append(record_removed(corpus, supply.inputs, added))
    put_indices(record := merged(records), checked, rules, work)
    return merged([record, *run.each(tasks.find_copies, checked, rules, work, kept)])
