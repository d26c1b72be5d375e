"""Find the rows that share a run of tokens with a benchmark."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator
from xxhash import xxh3_128

from corpusmill.core.arrays import Bytes, Hashes, Indices, as_array
from corpusmill.core.kernel import kernel
from corpusmill.core.settings import Names, Settings
from corpusmill.curate.text import strings_in
from corpusmill.dedup.fingerprint import text_buffers
from corpusmill.dedup.tokens import character_table, max_tokens, tokenize
from corpusmill.errors import DataError
from corpusmill.ingest.sources.settings import Source
from corpusmill.work.cache import pack_table
from corpusmill.work.part_store import Work

MAX_RUNS = 50_000_000
"""About 300 MB of text. Sorting their runs takes 1.4 GB."""

_BASE = np.uint64(0x9E3779B97F4A7C15)


class Decontaminate(Settings):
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


@kernel
def _runs(data: Bytes, start: int, stop: int, length: int, table: Hashes, out: Hashes) -> int:
    """Write a hash of each run of a text's tokens to `out`, and count them."""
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
def _list_runs(
    data: Bytes,
    offsets: Indices,
    length: int,
    room: int,
    table: Hashes,
    out: Hashes,
    counts: Indices,
) -> None:
    runs, written = np.empty(room, np.uint64), 0
    for row in range(len(counts)):
        counts[row] = _runs(data, offsets[row], offsets[row + 1], length, table, runs)
        for i in range(counts[row]):
            out[written + i] = runs[i]
        written += counts[row]


@kernel
def _find_runs(
    data: Bytes,
    offsets: Indices,
    length: int,
    room: int,
    table: Hashes,
    known: Hashes,
    bits: Hashes,
    out: Indices,
) -> None:
    """For each text, where in `known` its first known run is."""
    runs, mask = np.empty(room, np.uint64), np.uint64(len(bits) - 1)
    for row in range(len(out)):
        for i in range(_runs(data, offsets[row], offsets[row + 1], length, table, runs)):
            run = runs[i]
            if bits[run >> np.uint64(32) & mask] & _marks(run) == _marks(run):
                at = np.searchsorted(known, run)
                if at < len(known) and known[at] == run:
                    out[row] = at
                    break


@kernel
def _marks(run: np.uint64) -> np.uint64:
    """A run's three bits in its word of a Bloom filter, which spares most runs a search."""
    one, low = np.uint64(1), np.uint64(63)
    return (
        one << (run >> np.uint64(14) & low)
        | one << (run >> np.uint64(20) & low)
        | one << (run >> np.uint64(26) & low)
    )


@kernel
def _fill(known: Hashes, bits: Hashes) -> None:
    for run in known:
        bits[run >> np.uint64(32) & np.uint64(len(bits) - 1)] |= _marks(run)


def _hashed(table: pa.Table, length: int) -> Iterator[tuple[Hashes, Indices]]:
    """For each string column, its runs and their rows. No run spans two values."""
    for texts, row_of in strings_in(table):
        data, offsets = text_buffers(pa.chunked_array([texts]))
        runs = np.empty(max_tokens(offsets[-1:] - offsets[0]) + len(texts), np.uint64)
        counts = np.empty(len(texts), np.int64)
        _list_runs(
            data, offsets, length, max_tokens(np.diff(offsets)), character_table(), runs, counts
        )
        yield runs[: counts.sum()].copy(), np.repeat(row_of(np.arange(len(texts))), counts)


def index_runs(tables: Iterable[pa.Table], length: int, work: Work) -> tuple[str, int, int]:
    """Index rows that have a `_file` and a `_line`.

    Returns a key that is a digest of the index, the number of rows, and how many had no run.
    """
    hashes, owners, places, rows = [np.empty(0, np.uint64)], [np.empty(0, np.uint32)], [], 0
    for table in tables:
        for runs, own in _hashed(table.drop_columns(["_file", "_line"]), length):
            hashes.append(runs)
            owners.append((rows + own).astype(np.uint32))
        places.append(table.select(["_file", "_line"]))
        rows += len(table)
        if sum(map(len, hashes)) > MAX_RUNS:
            raise DataError(
                f"[decontaminate] has over the limit of {MAX_RUNS:,} tokens to look for, at "
                f"{table['_file'][-1]}. For a training corpus, use `against` under [dedup]."
            )
    known, owner = np.concatenate(hashes), np.concatenate(owners)
    hashes.clear()
    named, content = pa.concat_tables(places), xxh3_128(known.data)
    content.update(owner.data)
    content.update(pack_table(named))
    key = f"runs-{length}-{content.hexdigest()}"
    order = np.argsort(known, kind="stable")
    known, bits = known[order], np.zeros(1 << (len(order) // 4).bit_length(), np.uint64)
    _fill(known, bits)
    work.put(key, pa.table({"run": known, "row": owner[order]}))
    work.put(f"{key}-bits", pa.table({"bits": bits}))
    work.put(f"{key}-places", named)
    return key, rows, int((np.bincount(owner, minlength=rows) == 0).sum())


def contaminated(table: pa.Table, length: int, work: Work, key: str) -> tuple[Indices, pa.Table]:
    """The rows that share a run with the index, and the `_file` and `_line` that has each run."""
    index, found = work.get(key), np.full(len(table), -1)
    known, bits = (as_array(each.column(0)).to_numpy() for each in (index, work.get(f"{key}-bits")))
    for texts, row_of in strings_in(table):
        data, offsets = text_buffers(pa.chunked_array([texts]))
        hits = np.full(len(texts), -1)
        _find_runs(
            data,
            offsets,
            length,
            max_tokens(np.diff(offsets)),
            character_table(),
            known,
            bits,
            hits,
        )
        np.maximum.at(found, row_of(np.flatnonzero(hits >= 0)), hits[hits >= 0])
    rows = np.flatnonzero(found >= 0)
    return rows, work.get(f"{key}-places").take(index["row"].take(found[rows]))
