"""Find the copies of listed rows in the parts of a build."""

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.curate.curation import Curation
from corpusmill.curate.part import CuratedPart, load_contents
from corpusmill.curate.takedown.index import TakedownIndex, best_matches
from corpusmill.curate.takedown.names import RowHashes
from corpusmill.curate.takedown.record import UNKNOWN_ENTRY, Kind, record_rows
from corpusmill.curate.takedown.salvage import salvage
from corpusmill.dedup.plan import DEFAULT_NEAR
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key
from corpusmill.work.part_store import PartStore
from corpusmill.work.removals import RemovedBy, put_removals, removal_table

COPY = "takedown: duplicate"
"""The reason of a listed row's copy."""

_INDEX_TABLES = (products.TAKEDOWN_HASHES, products.TAKEDOWN_RECORD, products.TAKEDOWN_BANDS)
_WHOLE_ROWS = "rows"
_FRAGMENTS = "fragments"


def put_indices(record: pa.Table, curation: Curation, has_rejects: bool, store: PartStore) -> None:
    """Index the takedown record, for `find_copies`."""
    indices = {_WHOLE_ROWS: TakedownIndex.of_rows(record, _threshold(curation))}
    if has_rejects:
        indices[_FRAGMENTS] = TakedownIndex.of_fragments(record)
    for key, index in indices.items():
        for product, table in zip(_INDEX_TABLES, vars(index).values(), strict=True):
            store.put(product, key, table)


def find_copies(
    part: CuratedPart, curation: Curation, store: PartStore, cache: BuildCache
) -> tuple[pa.Table, str]:
    """Add a part's copies to the removals table. Returns their record, and a cache key."""
    index = _load_index(_WHOLE_ROWS, store)
    fingerprints = store.get(products.FINGERPRINTS, part.key)
    has_contents = store.has(products.CONTENTS, part.key)
    contents = store.get(products.CONTENTS, part.key) if has_contents else fingerprints
    hashes = contents["stable_hash"].to_numpy()
    exact = index.exact(hashes)
    known_rows = exact.rows[exact.hashes != UNKNOWN_ENTRY]

    # A part is parsed again only for pairs that no earlier build has judged.
    threshold = _threshold(curation)
    pairs = index.candidates(contents, threshold)
    listed = index.texts.select(["entry", "hash"]).take(pairs.listed).to_pydict()
    key = cache_key("curate", "copies", part.key, pairs.rows.tolist(), listed, threshold)
    if np.isin(pairs.rows, known_rows).all():
        near = RowHashes.concat([])
    elif cached := cache.get_tables(key):
        near = RowHashes(*(column.to_numpy() for column in cached["near"].columns))
    else:
        near = index.confirm(pairs, lambda: load_contents(part, curation, store)["text"], threshold)
        cache.put_tables(key, {"near": pa.table(near._asdict())})
    matches = best_matches([exact, near])

    # `[dedup] on` may name other columns than the content.
    by_key = index.exact(fingerprints["stable_hash"].to_numpy())
    rejects = _rejected_copies(part, store)
    if len(rejects):
        cache.delete(part.cache_key)  # it holds their bytes
    copies = [
        contents["offset"].to_numpy()[matches.rows],
        fingerprints["offset"].to_numpy()[by_key.rows],
        rejects,
        np.array(part.outcome.takedown_rejects, np.int64),
    ]
    _record_removals(part, np.unique(np.concatenate(copies)), fingerprints, store)
    is_new = ~np.isin(hashes[matches.rows], hashes[known_rows])
    return record_rows(Kind.COPY, matches.hashes[is_new], hash=hashes[matches.rows[is_new]]), key


def _record_removals(
    part: CuratedPart, offsets: Indices, fingerprints: pa.Table, store: PartStore
) -> None:
    store.put(products.TAKEDOWN_COPIES, part.key, pa.table({"offset": offsets}))
    # The others are rejects, or have been dropped already.
    remaining = fingerprints.select(["offset", "split"])
    offsets, splits = remaining.filter(np.isin(remaining["offset"].to_numpy(), offsets)).columns
    removals = removal_table(RemovedBy.TAKEDOWN, offsets, splits, COPY)
    put_removals(store, part.key, RemovedBy.TAKEDOWN, removals)


def _rejected_copies(part: CuratedPart, store: PartStore) -> Indices:
    if not part.summary.rejected.any():
        return np.empty(0, np.int64)
    rejects = store.get(products.REJECTS, part.key).select(["offset", "raw"]).drop_null()
    is_copy = _load_index(_FRAGMENTS, store).holds_text(salvage(rejects["raw"].to_pylist()).texts)
    return np.asarray(rejects["offset"].to_numpy()[is_copy])


def _load_index(key: str, store: PartStore) -> TakedownIndex:
    return TakedownIndex(*(store.get(product, key) for product in _INDEX_TABLES))


def _threshold(curation: Curation) -> float:
    return curation.rules.dedup.near or DEFAULT_NEAR
