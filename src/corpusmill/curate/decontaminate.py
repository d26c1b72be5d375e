"""Find the rows that share an n-gram of tokens with a benchmark."""

import logging
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator
from xxhash import xxh3_128

from corpusmill.core.arrays import Bytes, Hashes, Indices, as_array
from corpusmill.core.kernel import kernel
from corpusmill.core.schema.types import STRING
from corpusmill.core.settings import Names, Settings
from corpusmill.core.splits import SPLITS
from corpusmill.curate.step import Batch, Step, StepResult
from corpusmill.curate.text import strings_in
from corpusmill.dedup.fingerprint import text_buffers
from corpusmill.dedup.tokens import character_table, max_tokens, tokenize
from corpusmill.errors import DataError
from corpusmill.ingest.sources.settings import Source
from corpusmill.manifest import PROVENANCE
from corpusmill.work.cache import pack_table
from corpusmill.work.part_store import PartStore
from corpusmill.work.products import HASH, INT, Product

log = logging.getLogger(__name__)

MAX_NGRAMS = 50_000_000
"""About 300 MB of text. Sorting its n-grams takes 1.4 GB."""

_NGRAMS = Product("benchmark-ngrams", {"ngram": HASH, "row": pa.uint32()})
_BLOOM_FILTER = Product("benchmark-bloom-filter", {"bits": HASH})
_LOCATIONS = Product("benchmark-locations", {"kept_file": STRING, "kept_line": INT})

_BASE = np.uint64(0x9E3779B97F4A7C15)


class Decontaminate(Settings):
    """The `[decontaminate]` table."""

    benchmarks: list[Source] = []  # noqa: RUF012
    corpora: Names | None = None
    tokens: Annotated[int, Field(ge=3, le=200)] = 13

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _paths_or_tables(cls, given: object) -> object:
        entries = given if isinstance(given, list) else [given]
        return [{"path": each} if isinstance(each, str) else each for each in entries]

    @model_validator(mode="after")
    def _names_something(self) -> "Decontaminate":
        if not self.benchmarks and not self.corpora:
            raise ValueError("give it `benchmarks` or `corpora`")
        return self


class DropContaminated(Step):
    """Drops the train rows that share an n-gram with a benchmark row."""

    index: str
    """The key of the benchmarks' n-grams in the part store, and a hash of them."""
    tokens: int

    def apply(self, batch: Batch) -> StepResult:
        """Find each row's first n-gram that a benchmark has, and the benchmark row that has it."""
        index = batch.store.get(_NGRAMS, self.index)
        known = as_array(index["ngram"]).to_numpy()
        bits = as_array(batch.store.get(_BLOOM_FILTER, self.index)["bits"]).to_numpy()
        found = np.full(len(batch.rows), -1)
        for texts, row_of in strings_in(batch.rows):
            data, offsets = text_buffers(pa.chunked_array([texts]))
            hits = np.full(len(texts), -1)
            token_limit = max_tokens(np.diff(offsets))
            _find_ngrams(
                data, offsets, self.tokens, token_limit, character_table(), known, bits, hits
            )
            np.maximum.at(found, row_of(np.flatnonzero(hits >= 0)), hits[hits >= 0])
        is_contaminated = (found >= 0) & (batch.splits == SPLITS.index("train"))
        benchmark_rows = index["row"].take(pa.array(found, mask=found < 0))
        matches = batch.store.get(_LOCATIONS, self.index).take(benchmark_rows)
        return StepResult(drop={"contaminated": is_contaminated}, matches=matches)


@kernel
def _ngrams(data: Bytes, start: int, stop: int, length: int, table: Hashes, out: Hashes) -> int:
    """Write a hash of each of a text's n-grams to `out`, and count them."""
    count, total, shift = tokenize(data, start, stop, table, out), np.uint64(0), np.uint64(1)
    if count < length:
        return 0
    for i in range(1, length):
        total, shift = total * _BASE + out[i], shift * _BASE
    for first in range(count - length + 1):
        total = total * _BASE + out[first + length]
        out[first] = (total ^ total >> np.uint64(32)) * _BASE
        total -= out[first + 1] * shift
    return count - length + 1


@kernel
def _list_ngrams(
    data: Bytes,
    offsets: Indices,
    length: int,
    token_limit: int,
    table: Hashes,
    out: Hashes,
    counts: Indices,
) -> None:
    ngrams, written = np.empty(token_limit, np.uint64), 0
    for row in range(len(counts)):
        counts[row] = _ngrams(data, offsets[row], offsets[row + 1], length, table, ngrams)
        for i in range(counts[row]):
            out[written + i] = ngrams[i]
        written += counts[row]


@kernel
def _find_ngrams(
    data: Bytes,
    offsets: Indices,
    length: int,
    token_limit: int,
    table: Hashes,
    known: Hashes,
    bits: Hashes,
    out: Indices,
) -> None:
    """For each text, where in `known` its first known n-gram is."""
    ngrams, mask = np.empty(token_limit, np.uint64), np.uint64(len(bits) - 1)
    for row in range(len(out)):
        for i in range(_ngrams(data, offsets[row], offsets[row + 1], length, table, ngrams)):
            ngram = ngrams[i]
            if bits[ngram >> np.uint64(32) & mask] & _bloom_bits(ngram) == _bloom_bits(ngram):
                position = np.searchsorted(known, ngram)
                if position < len(known) and known[position] == ngram:
                    out[row] = position
                    break


@kernel
def _bloom_bits(ngram: np.uint64) -> np.uint64:
    """An n-gram's three bits in its word of a Bloom filter, which spares most n-grams a search."""
    one, low = np.uint64(1), np.uint64(63)
    return (
        one << (ngram >> np.uint64(14) & low)
        | one << (ngram >> np.uint64(20) & low)
        | one << (ngram >> np.uint64(26) & low)
    )


@kernel
def _fill(known: Hashes, bits: Hashes) -> None:
    for ngram in known:
        bits[ngram >> np.uint64(32) & np.uint64(len(bits) - 1)] |= _bloom_bits(ngram)


def _ngrams_in(table: pa.Table, length: int) -> Iterator[tuple[Hashes, Indices]]:
    """For each string column, its n-grams and their rows. No n-gram spans two values."""
    for texts, row_of in strings_in(table):
        data, offsets = text_buffers(pa.chunked_array([texts]))
        ngrams = np.empty(max_tokens(offsets[-1:] - offsets[0]) + len(texts), np.uint64)
        counts = np.empty(len(texts), np.int64)
        token_limit = max_tokens(np.diff(offsets))
        _list_ngrams(data, offsets, length, token_limit, character_table(), ngrams, counts)
        yield ngrams[: counts.sum()].copy(), np.repeat(row_of(np.arange(len(texts))), counts)


def index_benchmarks(tables: Iterable[pa.Table], length: int, store: PartStore) -> DropContaminated:
    """Index benchmark rows, which have a `_file` and a `_line`. Returns the step that uses them."""
    hashes = [np.empty(0, np.uint64)]
    owners = [np.empty(0, np.uint32)]
    locations = []
    rows = 0
    for table in tables:
        for ngrams, own_rows in _ngrams_in(table.drop_columns(PROVENANCE), length):
            hashes.append(ngrams)
            owners.append((rows + own_rows).astype(np.uint32))
        locations.append(table.select(PROVENANCE).rename_columns(["kept_file", "kept_line"]))
        rows += len(table)
        if sum(map(len, hashes)) > MAX_NGRAMS:
            raise DataError(
                f"[decontaminate] has over the limit of {MAX_NGRAMS:,} tokens to look for, at "
                f"{table['_file'][-1]}. For a training corpus, use `against` under [dedup]."
            )
    known = np.concatenate(hashes)
    hashes.clear()
    owner = np.concatenate(owners)
    located = pa.concat_tables(locations)
    content = xxh3_128(known.data)
    content.update(owner.data)
    content.update(pack_table(located))
    key = f"{length}-{content.hexdigest()}"

    order = np.argsort(known, kind="stable")
    known = known[order]
    bits = np.zeros(1 << (len(order) // 4).bit_length(), np.uint64)
    _fill(known, bits)
    store.put(_NGRAMS, key, pa.table({"ngram": known, "row": owner[order]}))
    store.put(_BLOOM_FILTER, key, pa.table({"bits": bits}))
    store.put(_LOCATIONS, key, located)

    short = np.count_nonzero(np.bincount(owner, minlength=rows) == 0)
    log.info("Looking for %s benchmark rows.", f"{rows - short:,}")
    if short:
        log.warning("%s more have no text of %s tokens, and cannot be found.", f"{short:,}", length)
    return DropContaminated(index=key, tokens=length)
