"""Large inputs whose right counts are known. Each row is a function of its number alone."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill.core.arrays import bytes_and_offsets
from corpusmill.dedup.tokens import mix64

TEXT = pa.large_string()
BAD_ROWS = (
    '{"text": "cut off\n',
    '{"text": "no record", "task": "text"}\n',
    '{"text": "a", "record": "b", "task": "no such task"}\n',
)
Rows = Callable[[np.ndarray], pa.Array]


@cache
def vocabulary() -> pa.Array:
    syllables = [a + b for a in "bdfghklmnprstvwz" for b in "aeiouyxq"]
    words = [a + b + c for a in syllables for b in syllables for c in "lnrs"]
    return pa.array(words, TEXT)


def draw(numbers: np.ndarray, salt: int | np.ndarray, below: int | np.ndarray) -> np.ndarray:
    hashes = mix64(numbers.astype(np.uint64) * np.uint64(1009) + np.uint64(salt))
    return (hashes >> np.uint64(1)).astype(np.int64) % below


def joined(*pieces: str | pa.Array) -> pa.Array:
    given = (pa.scalar(each, TEXT) if isinstance(each, str) else each for each in (*pieces, ""))
    return pc.binary_join_element_wise(*given)


def originals(numbers: np.ndarray) -> np.ndarray:
    """One row in a hundred repeats an earlier one, from anywhere before it."""
    return np.where(numbers % 100 == 51, 100 * draw(numbers, 1, numbers // 100 + 1) + 3, numbers)


def uie_rows(numbers: np.ndarray) -> pa.Array:
    """Three tasks in turn. One row in 10,000 is bad."""
    own, words = originals(numbers), vocabulary()
    a, b, c = (words.take(each) for each in (own & 0xFFFF, own >> 16, draw(own, 2, 500)))
    label = pa.array(["person", "place", "group"], TEXT).take(draw(own, 3, 3))
    text = joined('{"text":"', a, " ", b, " ", c, '","tokens":["', a, '","', b, '","', c, '"]')
    record = joined(',"record":"<extra_id_0> ', label, " <extra_id_5> ", a, '"')
    entity = joined('{"type":"', label, '","offset":[0],"text":"', a, '"}')
    spots = joined(',"spot":["', label, '"],"asoc":[],"spot_asoc":[{"span":"', a, '","label":"')
    spots = joined(spots, label, '","asoc":[["near","', c, '"]]}]')
    relation = joined(',"relation":[{"type":"near","args":[', entity, "]}]")
    relation = pc.if_else(own % 30 == 0, relation, pa.scalar(',"relation":[]', TEXT))
    tasks = (
        joined(
            record, ',"entity":[', entity, "]", relation, ',"event":[]', spots, ',"task":"pair"}\n'
        ),
        joined(record, ',"entity":[],"spot":["', label, '"],"task":"record"}\n'),
        pa.scalar(',"record":"","entity":[],"task":"text"}\n', TEXT),
    )
    rows = joined(text, pc.choose(own % 3, *tasks))
    return pc.if_else(numbers % 10_000 == 7, pa.array(BAD_ROWS, TEXT).take(numbers % 3), rows)


def texts(seeds: np.ndarray, sizes: np.ndarray, last: np.ndarray) -> pa.Array:
    """Texts of one seed differ only in their two last words, which spell `last`."""
    ends = np.cumsum(sizes)
    words = draw(
        np.repeat(seeds, sizes), np.arange(ends[-1]) - np.repeat(ends - sizes, sizes), 4096
    )
    words[ends - 2], words[ends - 1] = last & 0xFFFF, last >> 16
    lists = pa.LargeListArray.from_arrays(np.append(0, ends), vocabulary().take(words))
    return pc.binary_join(lists, pa.scalar(" ", TEXT))


def documents(seeds: np.ndarray, sizes: np.ndarray | int, last: np.ndarray) -> pa.Array:
    return joined('{"text":"', texts(seeds, np.broadcast_to(sizes, seeds.shape), last), '"}\n')


def short_documents(numbers: np.ndarray) -> pa.Array:
    """A fifth have 60 words, and the others 15. The repeats are near-copies of long ones."""
    own = originals(numbers)
    return documents(own, np.where(own % 5 == 3, 60, 15), numbers)


def write(folder: Path, rows: Rows, count: int, per_file: int, suffix: str = ".jsonl.zst") -> None:
    def one(first: int) -> None:
        with pa.output_stream(folder / f"part-{first // per_file:04}{suffix}") as file:
            for start in range(first, stop := min(first + per_file, count), 20_000):
                data, offsets = bytes_and_offsets(rows(np.arange(start, min(start + 20_000, stop))))
                file.write(data[offsets[0] : offsets[-1]].data)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(one, range(0, count, per_file)))


def write_wide(folder: Path, count: int) -> None:
    """One Parquet row group, in which a string column and a list column each pass 2 GiB."""
    numbers = np.array_split(np.arange(count), 50)
    strings = pa.chunked_array(texts(each, np.full(len(each), 400), each) for each in numbers)
    items = pa.array(np.arange(count * 300) % 50_021)
    table = pa.table(
        {"text": strings, "ids": pa.LargeListArray.from_arrays(np.arange(count + 1) * 300, items)}
    )
    assert min(column.nbytes for column in table.columns) > 1 << 31
    pq.write_table(table, folder / "wide.parquet", row_group_size=count, compression="zstd")
