"""One published version, and the ways to read it."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from corpusmill.errors import UsageError
from corpusmill.manifest import PROVENANCE, Manifest, Shard
from corpusmill.reader.fetch import Fetcher, read_whole
from corpusmill.reader.locate import locate
from corpusmill.reader.order import Order
from corpusmill.reader.stream import Format, Stream, whole_number
from corpusmill.splits import split_named
from corpusmill.store import Store

log = logging.getLogger(__name__)


def open(ref: str | os.PathLike[str]) -> "Corpus":
    """Open `STORE/NAME` (its newest version), `STORE/NAME@3`, or a manifest's path or URL."""
    return Corpus(*locate(os.fspath(ref)))


class Corpus:
    """One version of a corpus. Versions that are published later do not change it."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store = store
        """Rooted at `STORE/NAME`, as the manifest's paths are."""
        self.manifest = manifest

    def __repr__(self) -> str:
        return f"<Corpus {self.store.url()}@{self.version} {self.splits}>"

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def splits(self) -> dict[str, int]:
        """The number of rows in each split."""
        return {name: split.rows for name, split in self.manifest.splits.items()}

    def files(self, split: str = "train") -> list[str]:
        """The absolute paths or `s3://` URLs of a split's shards, in file order."""
        return [self.store.url(shard.path) for shard in self._shards(split)]

    def stream(
        self,
        split: str = "train",
        *,
        batch_size: int,
        seed: int = 0,
        columns: Sequence[str] | None = None,
        shuffle: bool = True,
        epochs: int = 1,
        drop_last: bool = False,
        format: Format = "python",
    ) -> Stream:
        """Batches that hold every row once an epoch, in an order set by the version and the seed.

        A batch is a dict of lists (`"python"`), a dict of arrays (`"numpy"`) or a `pyarrow.Table`
        (`"arrow"`). `columns` defaults to the user's own; `_file` and `_line` may be asked for.
        Each epoch has its own order, and its last batch may be short unless `drop_last` is set.
        Memory does not grow with the corpus. Wrong arguments fail here, not in the loop.
        """
        return Stream(
            self.store,
            self._shards(split),
            self._columns(columns),
            batch_size=batch_size,
            seed=seed,
            shuffle=shuffle,
            epochs=epochs,
            drop_last=drop_last,
            format=format,
        )

    def head(
        self, split: str = "train", n: int = 10, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """The first `n` rows in file order. It reads only the row groups that hold them."""
        n = whole_number("n", n, least=0)
        shards, names = self._shards(split), self._columns(columns)
        groups = []
        with closing(Fetcher(self.store, shards, names)) as fetcher:
            for visit in Order(shards, seed=None).visits():
                groups.append(fetcher.read(visit))
                if visit.position + len(visit.rows) >= n:
                    break
        if not groups:
            return pa.table({name: [] for name in names})
        return pa.concat_tables(groups).slice(0, n)

    def rejects(self) -> Iterator[pa.Table]:
        """The rows that failed validation, as tables of `file, line, reason, raw`."""
        return (read_whole(self.store, file) for file in self.manifest.rejects)

    def removed(self) -> Iterator[pa.Table]:
        """The removals, as tables of `file, line, reason, kept_file, kept_line, similarity`."""
        return (read_whole(self.store, file) for file in self.manifest.removed)

    def _shards(self, split: str) -> list[Shard]:
        splits, name = self.manifest.splits, split_named(split) or split
        if name == "quant" and name not in splits and "train" in splits:
            log.warning("%s@%s has no quant split, so train stands in.", self.name, self.version)
            name = "train"
        entry = splits.get(name)
        if entry is None:
            raise UsageError(
                f"{self.name}@{self.version} has no split {split!r}. "
                f"It has: {', '.join(self.splits) or 'none'}."
            )
        return entry.shards

    def _columns(self, columns: Sequence[str] | None) -> list[str]:
        if columns is None:
            return list(self.manifest.columns)
        names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
        known = [*self.manifest.columns, *PROVENANCE]
        if not names:
            raise UsageError(f"columns is empty. Leave it out, or choose from: {', '.join(known)}.")
        for name in names:
            if name not in known:
                raise UsageError(
                    f"{self.name}@{self.version} has no column {name!r}. "
                    f"It has: {', '.join(known)}."
                )
        return names
