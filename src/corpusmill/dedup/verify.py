"""Verify the candidates: sketches rule out most, and the exact Jaccard similarity decides."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Bytes, Hashes, Indices, Mask, isin_sorted
from corpusmill.core.kernel import read_only
from corpusmill.core.row_ids import first_row_id, last_row_id, offsets_of, part_indices_of
from corpusmill.dedup.fingerprint import sketches_of, text_buffers
from corpusmill.dedup.minhash import jaccards
from corpusmill.dedup.near import min_agreement
from corpusmill.dedup.parts import REMOVABLE, BundledTable, DedupPart, row_ids_of
from corpusmill.dedup.tokens import character_table, max_tokens, mix64
from corpusmill.work import products
from corpusmill.work.cache import BuildCache
from corpusmill.work.keys import cache_key
from corpusmill.work.part_store import PartStore

PAIRS_AT_ONCE = 1 << 16


class TextRequest(NamedTuple):
    """On a cluster: a part whose texts parts on other nodes have to be compared with."""

    part: DedupPart
    requesters: list[str]

    @property
    def node(self) -> str:
        """The node that has the texts."""
        return self.part.node


def similarities_key(part: DedupPart) -> str:
    """Where the build cache has a part's measured similarities, by the hashes of both texts."""
    return cache_key("dedup", part.digest, part.stage)


def screen_candidates(
    part: DedupPart,
    parts: list[DedupPart],
    candidates: BundledTable,
    threshold: float,
    store: PartStore,
    cache: BuildCache,
) -> list[int]:
    """Keep a part's candidates that the sketches do not rule out, with any known similarity.

    Returns the indices of the parts on other nodes whose texts it needs.
    """
    pairs = candidates.about(part, store).group_by(["priority", "kept"], use_threads=False)
    priorities, kept = (column.to_numpy() for column in pairs.aggregate([]).columns)
    agreement = np.zeros(len(kept), np.int64)
    pair_hashes = np.zeros(len(kept), np.uint64)
    own = _LongTexts(part, store)
    for part_index, some in _by_part(kept):
        other = _LongTexts(parts[part_index], store)
        left = own.find(priorities[some])
        right = other.find(kept[some])
        agreement[some] = np.count_nonzero(own.sketches[left] == other.sketches[right], axis=1)
        pair_hashes[some] = mix64(own.hashes[left]) ^ other.hashes[right]

    likely = np.flatnonzero(agreement >= min_agreement(threshold))
    likely = likely[np.lexsort((kept[likely], priorities[likely]))]
    similarity = _cached_similarities(pair_hashes[likely], part, cache)
    columns = {"priority": priorities[likely], "kept": kept[likely], "similarity": similarity}
    store.put(products.SCREENED, part.name, pa.table(columns | {"pair_hash": pair_hashes[likely]}))

    needed = np.unique(row_ids_of(kept[likely][np.isnan(similarity)]))
    needed_parts = np.unique(part_indices_of(needed)).tolist()
    remote = [index for index in needed_parts if parts[index].node != part.node]
    if remote:
        store.put_sorted(products.TEXT_REQUESTS, part.name, pa.table({"row_id": needed}))
    return remote


def text_requests(parts: list[DedupPart], needs: list[list[int]]) -> list[TextRequest]:
    """Turn what `screen_candidates` has returned for each part into a request to each owner."""
    requesters = defaultdict(list)
    for part, owners in zip(parts, needs, strict=True):
        for owner in owners:
            requesters[owner].append(part.name)
    return [TextRequest(parts[owner], names) for owner, names in sorted(requesters.items())]


def export_texts(request: TextRequest, store: PartStore) -> None:
    """Share the texts that other nodes have asked for, to spare them parsing the part again."""
    part = request.part
    if store.has(products.ROWS, part.key):
        bounds = first_row_id(part.index), last_row_id(part.index)
        asked = store.gather(products.TEXT_REQUESTS, request.requesters, *bounds)
        row_ids = np.unique(asked["row_id"].to_numpy())
        own = _LongTexts(part, store)
        texts = part.load_rows()[part.plan.text].take(own.rows[own.find(row_ids)])
        exported = pa.table({"offset": offsets_of(row_ids), "text": texts})
        store.put(products.EXPORTED_TEXTS, part.name, exported, compress=True)


def verify_candidates(
    part: DedupPart, parts: list[DedupPart], threshold: float, store: PartStore, cache: BuildCache
) -> None:
    """Measure a part's screened candidates, and keep those at or above the threshold."""
    screened = store.get(products.SCREENED, part.name)
    priorities, kept, known, pair_hashes = (column.to_numpy() for column in screened.columns)
    similarity = known.copy()
    own = _LongTexts(part, store)

    def measure(pairs: Indices) -> None:
        unknown = pairs[np.isnan(similarity[pairs])]
        for part_index, positions in _by_part(kept[unknown]):
            some = unknown[positions]
            other = _LongTexts(parts[part_index], store)
            similarity[some] = _jaccards(own.texts(priorities[some]), other.texts(kept[some]))

    # A row whose first candidate is near and sure to stay needs no other.
    firsts = np.flatnonzero(np.diff(priorities, prepend=-1))
    measure(firsts)
    is_decided = (similarity[firsts] >= threshold) & _sure_to_stay(kept[firsts], parts, store)
    measure(np.flatnonzero(~np.repeat(is_decided, np.diff(firsts, append=len(priorities)))))

    if np.isnan(known).sum() > np.isnan(similarity).sum():
        order = np.argsort(pair_hashes)
        cache.put(similarities_key(part), pair_hashes[order].tobytes(), similarity[order].tobytes())
    measured = pa.table({"priority": priorities, "kept": kept, "similarity": similarity})
    store.put(products.MATCHES, part.name, measured.filter(similarity >= threshold))


def _cached_similarities(pair_hashes: Hashes, part: DedupPart, cache: BuildCache) -> np.ndarray:
    """NaN for the pairs that no earlier build has measured."""
    cached = cache.get(similarities_key(part)) if len(pair_hashes) else None
    if not cached:
        return np.full(len(pair_hashes), np.nan)
    known = np.frombuffer(cached[0], "<u8")
    values = np.frombuffer(cached[1], "<f8")
    positions = np.minimum(np.searchsorted(known, pair_hashes), len(known) - 1)
    return np.where(known[positions] == pair_hashes, values[positions], np.nan)


def _sure_to_stay(priorities: Indices, parts: list[DedupPart], store: PartStore) -> Mask:
    """Which rows cannot be removed, or have no candidate of their own."""
    is_sure = priorities < REMOVABLE
    for part_index, some in _by_part(priorities):
        if not is_sure[some].all():
            in_doubt = store.get(products.SCREENED, parts[part_index].name)["priority"].to_numpy()
            is_sure[some] = ~isin_sorted(priorities[some], in_doubt)
    return is_sure


def _by_part(priorities: Indices) -> Iterator[tuple[int, Indices]]:
    """The index of each part that holds some of these rows, and their positions, in order."""
    part_indices = part_indices_of(row_ids_of(priorities))
    order = np.argsort(part_indices, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(part_indices[order])) + 1):
        for start in range(0, len(positions), PAIRS_AT_ONCE):
            yield int(part_indices[positions[0]]), positions[start : start + PAIRS_AT_ONCE]


class _Texts(NamedTuple):
    """Some rows of a string column, as a kernel takes them."""

    data: Bytes
    offsets: Indices
    rows: Indices


def _jaccards(left: _Texts, right: _Texts) -> np.ndarray:
    sizes = (offsets[rows + 1] - offsets[rows] for _, offsets, rows in (left, right))
    similarities = np.empty(len(left.rows))
    jaccards(*left, *right, max(map(max_tokens, sizes)), character_table(), similarities)
    return similarities


class _LongTexts:
    """The rows of a part that have a sketch, mapped from the part store."""

    def __init__(self, part: DedupPart, store: PartStore) -> None:
        self._part = part
        self._store = store
        fingerprints = store.get(products.FINGERPRINTS, part.key)
        self.rows, self.sketches = sketches_of(fingerprints)
        self.offsets = fingerprints["offset"].to_numpy()[self.rows]
        self.hashes = fingerprints["hash_high"].to_numpy()[self.rows]

    def find(self, priorities: Indices) -> Indices:
        """The positions of these rows among the long texts."""
        return np.searchsorted(self.offsets, offsets_of(priorities))

    def texts(self, priorities: Indices) -> _Texts:
        """The texts of these rows: from what their node has exported, or else from the part."""
        part, store = self._part, self._store
        if not store.has(products.ROWS, part.key) and store.has(products.EXPORTED_TEXTS, part.name):
            exported = store.get(products.EXPORTED_TEXTS, part.name)
            available = exported["offset"].to_numpy()
            if isin_sorted(offsets_of(priorities), available).all():
                rows = np.searchsorted(available, offsets_of(priorities))
                return _Texts(*text_buffers(exported["text"]), read_only(rows))
        column = part.load_rows()[part.plan.text]
        return _Texts(*text_buffers(column), read_only(self.rows[self.find(priorities)]))
