"""Keep what models have computed, by model and input, so that no text is scored twice.

The build cache has an entry for each model and part. When a part's input changes, its entry becomes
an *orphan*, in which the new parts look before they ask the model.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Hashes, Indices, as_array, concat_promoted, walk_fields
from corpusmill.core.schema.types import STRING
from corpusmill.work.cache import BuildCache
from corpusmill.work.dependencies import Dependencies
from corpusmill.work.keys import cache_key, digest
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import ORPHANED_SCORES

_NO_SCORES = pa.table({"hash": pa.array([], pa.uint64()), "value": pa.nulls(0)})


def entry_key(model: str, part_digest: str) -> str:
    """Where the build cache has a model's results for a part."""
    return cache_key("scores", model, part_digest)


def orphans_of(model: str, part_digests: Iterable[str], cache: BuildCache) -> list[str]:
    """The model's entries of the last build that belong to none of these parts."""
    listed = cache.get(entry_key(model, "index"))
    current = {entry_key(model, each) for each in part_digests}
    return [key for key in json.loads(listed[0] if listed else "[]") if key not in current]


def note_entries(model: str, part_digests: Iterable[str], cache: BuildCache) -> set[str]:
    """List a build's entries for the next. Returns the cache keys that `gc` has to spare."""
    keys = [entry_key(model, each) for each in part_digests]
    cache.put(entry_key(model, "index"), json.dumps(keys).encode())
    return {*keys, entry_key(model, "index")}


class Scores:
    """The results of models for one part's rows. It is for one thread."""

    def __init__(
        self,
        part_digest: str,
        orphans: Mapping[str, Sequence[str]],
        store: PartStore,
        cache: BuildCache,
    ) -> None:
        self._part_digest = part_digest
        self._orphans = orphans
        self._store = store
        self._cache = cache
        self._known: dict[str, pa.Table] = {}
        """For each model: `hash` and `value`, sorted by the hash."""
        self._unsaved: dict[str, Dependencies | None] = {}

    def values(
        self,
        model: str,
        hashes: Hashes,
        compute: Callable[[Indices], pa.Array],
        dependencies: Dependencies | None = None,
    ) -> pa.Array:
        """A model's value for each input. `compute` is given the rows that it has never seen.

        A user's code has `dependencies`. Any text that it gives is not saved: it may be taken down.
        """
        if model not in self._known:
            self._known[model] = self._read(entry_key(model, self._part_digest), dependencies)
        distinct, firsts = np.unique(hashes, return_index=True)
        is_new = _rows_of(distinct, self._known[model]) < 0
        if is_new.any():
            orphaned = self._orphaned(model, dependencies)
            found = _rows_of(distinct, orphaned)
            tables = [self._known[model], orphaned.take(found[is_new & (found >= 0)])]
            if len(rows := np.sort(firsts[is_new & (found < 0)])):
                tables.append(pa.table({"hash": hashes[rows], "value": compute(rows)}))
            self._known[model] = _sorted(tables)
            self._unsaved[model] = dependencies
        known = self._known[model]
        return as_array(known["value"].take(_rows_of(hashes, known)))

    def save(self) -> None:
        """Write the new results to the build cache."""
        for model, dependencies in self._unsaved.items():
            table = self._known[model]
            kinds = {array.type for _, _, array, _ in walk_fields(table.slice(0, 0))}
            if not (dependencies and kinds & {STRING, pa.large_binary()}):
                seen = pa.table({"json": [json.dumps(dependencies.seen() if dependencies else {})]})
                key = entry_key(model, self._part_digest)
                self._cache.put_tables(key, {"scores": table, "seen": seen})

    def _read(self, key: str, dependencies: Dependencies | None) -> pa.Table:
        if not (tables := self._cache.get_tables(key)):
            return _NO_SCORES
        return tables["scores"] if _accept(tables["seen"], dependencies) else _NO_SCORES

    def _orphaned(self, model: str, dependencies: Dependencies | None) -> pa.Table:
        """All of a model's orphans in one table, which each machine makes once."""
        if not (keys := self._orphans.get(model)):
            return _NO_SCORES
        name = digest(keys)

        def merge() -> None:
            table = _sorted([self._read(key, dependencies) for key in keys])
            seen = json.dumps(dependencies.seen() if dependencies else {})
            self._store.put(ORPHANED_SCORES, name, table.replace_schema_metadata({"seen": seen}))

        self._store.ensure(ORPHANED_SCORES, name, merge)
        table = self._store.get(ORPHANED_SCORES, name)
        if dependencies:
            dependencies.add(json.loads(table.schema.metadata[b"seen"]))
        return table


def _accept(seen: pa.Table, dependencies: Dependencies | None) -> bool:
    """Whether a result still holds. If so, whatever is made of it depends on the same things."""
    recorded = json.loads(seen["json"][0].as_py())
    if not dependencies:
        return True
    if is_current := dependencies.are_current(recorded):
        dependencies.add(recorded)
    return is_current


def _sorted(tables: list[pa.Table]) -> pa.Table:
    hashes = np.concatenate([table["hash"].to_numpy() for table in tables])
    values = concat_promoted([as_array(table["value"]) for table in tables])
    order = np.argsort(hashes, kind="stable")
    return pa.table({"hash": hashes[order], "value": values.take(order)})


def _rows_of(hashes: Hashes, table: pa.Table) -> Indices:
    """Where a sorted table has each hash, or -1."""
    if not len(table):
        return np.full(len(hashes), -1)
    known = table["hash"].to_numpy()
    rows = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
    return np.where(known[rows] == hashes, rows, -1)
