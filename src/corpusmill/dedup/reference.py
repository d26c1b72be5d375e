"""Let the shards of other corpora take part in deduplication, as parts whose rows always stay."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.schema.types import STRING
from corpusmill.dedup.fingerprint import fingerprints
from corpusmill.dedup.parts import DedupPart
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import UsageError
from corpusmill.manifest import PROVENANCE
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key, digest
from corpusmill.work.part_store import PartStore

Comparisons = Mapping[DedupPlan, list[str]]
"""The ways in which this corpus's rows are compared, each with its columns."""


def prefixed(prefix: str, files: pa.ChunkedArray) -> pa.ChunkedArray:
    """The files of another corpus's rows, as `kept_file` names them."""
    start, separator = pa.array([prefix, ""], STRING)
    return pc.binary_join_element_wise(start, files, separator)


def comparable(prefix: str, corpus: Corpus, comparisons: Comparisons) -> Comparisons:
    """Those of our comparisons whose columns another corpus has. There has to be one."""
    theirs = corpus.manifest.columns
    fitting = {plan: names for plan, names in comparisons.items() if set(names) <= set(theirs)}
    if not fitting:
        missing = next(
            name for names in comparisons.values() for name in names if name not in theirs
        )
        raise UsageError(
            f"[dedup] against: rows are compared on `{missing}`, which {prefix[:-1]} lacks. Its "
            f"columns are: {', '.join(theirs)}. Name some that both have with `on`, or `rename` "
            "ours."
        )
    return fitting


def reference_parts(
    corpora: Mapping[str, Corpus], comparisons: Comparisons, first_index: int, store: PartStore
) -> Iterator[DedupPart]:
    """The shards to deduplicate against, once for each comparison."""
    index = first_index
    for prefix, corpus in corpora.items():
        for plan, columns in comparable(prefix, corpus, comparisons).items():
            for shard in corpus.manifest.shards():
                content = digest(shard.sha256, plan, columns)
                key = digest(content, prefix)
                read = partial(read_whole, corpus.store, shard, [*columns, *PROVENANCE])
                load = partial(_load_rows, key, read, store)
                yield DedupPart(index, key, content, plan, shard.rows, load, reference=prefix)
                index += 1


def fingerprint_reference(part: DedupPart, store: PartStore, cache: BuildCache) -> str:
    """Fingerprint a shard as this corpus's rows are, unless it is cached. Returns its cache key."""
    key = cache_key("dedup", part.digest)
    tables = cache.get_tables(key)
    if not tables:
        rows = part.load_rows()
        positions = {"offset": np.arange(len(rows)), "split": np.zeros(len(rows), np.uint8)}
        compared = rows.drop_columns(PROVENANCE)
        tables = {
            "fingerprints": pa.table(positions | fingerprints(compared, part.plan)),
            "locations": rows.select(PROVENANCE),
        }
        cache.put_tables(key, tables)
    files, lines = tables["locations"].columns
    locations = {"file": prefixed(part.reference or "", files), "line": lines}
    store.put(products.REFERENCE_LOCATIONS, part.key, pa.table(locations))
    store.put(products.FINGERPRINTS, part.key, tables["fingerprints"])
    return key


def _load_rows(key: str, read: Callable[[], pa.Table], store: PartStore) -> pa.Table:
    store.ensure(products.ROWS, key, lambda: store.put(products.ROWS, key, read()))
    return store.get(products.ROWS, key)
