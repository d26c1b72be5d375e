"""Batches of a split, epoch after epoch."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from corpusmill.errors import UsageError
from corpusmill.manifest import Shard
from corpusmill.reader.fetch import Fetcher
from corpusmill.reader.interleave import interleave
from corpusmill.reader.order import Order
from corpusmill.reader.prefetch import prefetch
from corpusmill.store import Store

Format = Literal["python", "arrow", "numpy"]


def _to_numpy(batch: pa.Table) -> dict[str, Any]:
    # Arrow lends its memory read-only, which tensor libraries warn about or refuse.
    return {
        name: np.require(column.to_numpy(), requirements="W")
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    }


_FORMATS: dict[Format, Callable[[pa.Table], Any]] = {
    "python": lambda batch: batch.to_pydict(),
    "arrow": lambda batch: batch,
    "numpy": _to_numpy,
}


class Stream:
    """The batches of `Corpus.stream`. Each loop over it starts at the first; `len` counts them."""

    def __init__(
        self,
        store: Store,
        shards: Sequence[Shard],
        columns: Sequence[str],
        *,
        batch_size: int,
        seed: int,
        shuffle: bool,
        epochs: int,
        drop_last: bool,
        format: Format,
    ) -> None:
        if format not in _FORMATS:
            raise UsageError(f"format is {format!r}, but must be one of: {', '.join(_FORMATS)}.")
        self._store = store
        self._shards = shards
        self._columns = columns
        self._batch_size = whole_number("batch_size", batch_size, least=1)
        self._seed = whole_number("seed", seed) if shuffle else None
        self._epochs = whole_number("epochs", epochs, least=1)
        self._drop_last = drop_last
        self._convert = _FORMATS[format]

    def __len__(self) -> int:
        full, left = divmod(sum(shard.rows for shard in self._shards), self._batch_size)
        return self._epochs * (full + (left > 0 and not self._drop_last))

    def __iter__(self) -> Iterator[Any]:
        with closing(Fetcher(self._store, self._shards, self._columns)) as fetcher:
            for epoch in range(self._epochs):
                order = Order(self._shards, self._seed, epoch)
                with closing(prefetch(fetcher.read, order.visits(), fetcher.cost)) as loaded:
                    yield from map(self._convert, self._batches(interleave(order, loaded)))

    def _batches(self, windows: Iterable[pa.Table]) -> Iterator[pa.Table]:
        pieces: list[pa.Table] = []
        missing = self._batch_size
        for window in windows:
            start = 0
            while window.num_rows - start >= missing:
                piece = window.slice(start, missing)
                yield pa.concat_tables([*pieces, piece]) if pieces else piece
                start += missing
                pieces, missing = [], self._batch_size
            if start < window.num_rows:
                pieces.append(window.slice(start))
                missing -= window.num_rows - start
        if pieces and not self._drop_last:
            yield pa.concat_tables(pieces)


def whole_number(name: str, value: int, least: int | None = None) -> int:
    """An argument as a plain `int`, or a `UsageError` that names it."""
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} is {value!r}, but must be a whole number.") from None
    if least is not None and number < least:
        raise UsageError(f"{name} is {number}, but must be at least {least}.")
    return number
