"""A stream as Paddle's data loader.

Paddle's loader takes a batch without a tensor for the end of the data, takes a string that starts
with `_paddle_field_` for a tensor, and hangs on an error in its thread. So batches and errors
travel in an envelope that it does not open, beside a token tensor.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import to_tensor
from paddle.io import DataLoader, IterableDataset, get_worker_info

from corpusmill.reader.loaders import Batches, checked_options, with_tensors
from corpusmill.reader.stream import Stream


@dataclass
class _Envelope:
    batch: Any = None
    error: Exception | None = None


class _Dataset(Batches, IterableDataset):  # type: ignore[misc]
    collate: Callable[[Any], Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        try:
            for batch in super().__iter__():
                yield [np.zeros(1), _Envelope(self.collate(batch) if self.collate else batch)]
        except Exception as error:
            yield [np.zeros(1), _Envelope(error=error)]


def _to_tensor(array: NDArray[Any]) -> Any:
    """Paddle reads uint16 as bfloat16, and has no wider unsigned types."""
    if array.dtype == np.uint64:
        return array  # No tensor holds all of its values.
    if array.dtype in (np.uint16, np.uint32):
        array = array.astype(np.int64)
    return to_tensor(array)


class Loader(DataLoader):  # type: ignore[misc]
    """A Paddle `DataLoader` that gives a stream's batches, and moves its state on."""

    def __init__(self, stream: Stream, **options: Any) -> None:
        dataset = _Dataset(stream, get_worker_info)
        dataset.collate = options.pop("collate_fn", None)
        options.setdefault("use_shared_memory", False)
        super().__init__(dataset, batch_size=None, **checked_options(options))

    def __len__(self) -> int:
        return len(self.dataset.stream)

    def __iter__(self) -> Iterator[Any]:
        yield from self.dataset.follow(self._unwrapped)

    def _unwrapped(self) -> Iterator[Any]:
        for _, envelope in super().__iter__():
            if envelope.error:
                raise envelope.error
            yield with_tensors(envelope.batch, _to_tensor)
