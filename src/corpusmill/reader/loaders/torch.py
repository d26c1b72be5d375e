"""A stream as PyTorch's data loader."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from corpusmill.reader.loaders import Batches, checked_options, with_tensors
from corpusmill.reader.stream import Stream


class _Dataset(Batches, IterableDataset):  # type: ignore[misc]
    pass


class Loader(DataLoader):  # type: ignore[misc]
    """A PyTorch `DataLoader` that gives a stream's batches, and moves its state on."""

    def __init__(self, stream: Stream, **options: Any) -> None:
        if options.get("collate_fn") is None:
            # PyTorch's own conversion fails on dates.
            options["collate_fn"] = partial(with_tensors, to_tensor=torch.as_tensor)
        super().__init__(
            _Dataset(stream, get_worker_info), batch_size=None, **checked_options(options)
        )

    def __len__(self) -> int:
        return len(self.dataset.stream)

    def __iter__(self) -> Iterator[Any]:
        yield from self.dataset.follow(super().__iter__)
