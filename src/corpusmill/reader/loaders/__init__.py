"""Streams as the data loaders of Paddle and PyTorch. Each is imported only when it is asked for.

Workers take turns at whole batches, and a loader collects from them in turn, so the batches and
their order are the stream's own with any number of workers.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusmill.errors import UsageError
from corpusmill.reader.stream import Stream

_SET_BY_STREAM = {"batch_size", "batch_sampler", "sampler", "shuffle", "drop_last"}


def checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return a loader's options, unless one would change the stream's batches or their order."""
    if clash := sorted(_SET_BY_STREAM & options.keys()):
        raise UsageError(f"`{clash[0]}` is not for the loader: the stream makes the batches.")
    if options.get("persistent_workers") or options.get("in_order") is False:
        raise UsageError("With persistent_workers or in_order=False, a stream could not resume.")
    return options


def with_tensors(value: Any, to_tensor: Callable[[NDArray[Any]], Any]) -> Any:
    """Turn a batch's arrays of numbers into tensors. A masked array stays: no tensor has nulls."""
    if isinstance(value, np.ndarray):
        is_numeric = value.dtype.kind in "biuf"
        return to_tensor(value) if is_numeric and not np.ma.isMaskedArray(value) else value
    if isinstance(value, dict):
        return {key: with_tensors(each, to_tensor) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_tensors(each, to_tensor) for each in value)
    return value


class Batches:
    """A loader's dataset. It reads from a copy of the stream, since loaders read ahead."""

    def __init__(self, stream: Stream, worker_info: Callable[[], Any]) -> None:
        self.stream = stream
        self._worker_info = worker_info
        self._start = copy(stream)

    def __iter__(self) -> Iterator[Any]:
        info = self._worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return copy(self._start)._batches(worker, workers)

    def follow(self, start_loading: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """The loader's batches. The stream's state moves on as each is handed over."""
        stream = self.stream
        progress = stream._progress
        with stream._loop():
            while True:
                self._start = copy(stream)
                batches = start_loading() if progress.steps_left else ()
                # Batches first, so that a step counts only once its batch has arrived.
                for batch, (epoch, step) in zip(batches, progress.advance(), strict=True):
                    stream._note_repeat(epoch, step)
                    reached = progress.cursor
                    yield batch
                    if progress.cursor != reached:  # it was told to skip, so the workers start anew
                        break
                else:
                    return
