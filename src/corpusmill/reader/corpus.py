"""One published version, and the ways to read it."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import pyarrow as pa

from corpusmill.core.splits import split_named
from corpusmill.errors import UsageError
from corpusmill.manifest import PAIR_TOKEN_COLUMNS, PROVENANCE, TOKEN_COLUMNS, DataFile, Manifest
from corpusmill.reader.arguments import positive_weights, whole_number
from corpusmill.reader.blocks.cells import BYTE_END
from corpusmill.reader.blocks.choose import Blocks, Pack, TooLong, holds_dialogues
from corpusmill.reader.cache import DiskCache
from corpusmill.reader.feed import Feed
from corpusmill.reader.fetch import read_checked, read_whole
from corpusmill.reader.locate import locate
from corpusmill.reader.order import Share
from corpusmill.reader.plan import Plan, Source
from corpusmill.reader.ranks import resolve_rank
from corpusmill.reader.rows import Rows
from corpusmill.reader.stream import FORMATS, Batching, Format, Stream, global_size
from corpusmill.store import Store
from corpusmill.store.leases import ReadLease

log = logging.getLogger(__name__)

_ADDED_COLUMNS = {
    "_file": "string",
    "_line": "int64",
    **{
        name: "list<int32>" if name.endswith("input_ids") else "list<bool>"
        for name in TOKEN_COLUMNS + PAIR_TOKEN_COLUMNS
    },
}
"""The types of the columns that a build adds to the user's own."""


def open(
    ref: str | os.PathLike[str],
    *,
    state: Mapping[str, Any] | None = None,
    pin: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    cache_size: int | str = "20GB",
) -> "Corpus":
    """Open `STORE/NAME` (its newest version), `STORE/NAME@3` or `@TAG`, or a manifest.

    With a stream's `state`, it is the version that the state was saved from. All ranks of a job
    get one version. `pin` tags it, so that `gc` spares it even while no stream reads it; if that
    tag exists, it is its version.
    `cache` is a folder that keeps up to `cache_size` of what streams fetch.
    """
    disk = None if cache is None else DiskCache(cache, cache_size)
    return Corpus(*locate(os.fspath(ref), state, pin), disk)


class Corpus:
    """One version of a corpus. Versions that are published later do not change it."""

    def __init__(self, store: Store, manifest: Manifest, cache: DiskCache | None = None) -> None:
        self.store = store
        """Rooted at `STORE/NAME`, as the manifest's paths are."""
        self.manifest = manifest
        self._cache = cache

    def __repr__(self) -> str:
        return f"<Corpus {self.store.url()}@{self.version} {self.splits}>"

    @property
    def name(self) -> str:
        """The corpus's name in its store."""
        return self.manifest.name

    @property
    def version(self) -> int:
        """The version's number, from 1."""
        return self.manifest.version

    @property
    def splits(self) -> dict[str, int]:
        """The number of rows in each split."""
        return {name: split.rows for name, split in self.manifest.splits.items()}

    @property
    def vocab_size(self) -> int:
        """The number of token ids in blocks: 256 without a tokenizer, when tokens are bytes."""
        return self.manifest.tokens.vocab_size if self.manifest.tokens else BYTE_END + 1

    @property
    def has_dialogues(self) -> bool:
        """Whether the rows are dialogues, whose blocks are trained only on the answers."""
        return holds_dialogues(self.manifest)

    @property
    def has_pairs(self) -> bool:
        """Whether the rows are tokenized preference pairs, which stream as padded pairs."""
        return bool(self.manifest.tokens and self.manifest.tokens.pairs)

    def tokenizer_json(self) -> str | None:
        """The version's tokenizer, for `tokenizers.Tokenizer.from_str`, or None if it has none."""
        tokens = self.manifest.tokens
        return read_checked(self.store, tokens).decode() if tokens else None

    def files(self, split: str = "train") -> list[str]:
        """The absolute paths or `s3://` URLs of a split's shards, in file order."""
        return [self.store.url(shard.path) for shard in self._source(split, None).shards]

    def stream(
        self,
        split: str = "train",
        *,
        batch_size: int | None = None,
        global_batch_size: int | None = None,
        seed: int = 0,
        columns: Sequence[str] | None = None,
        sources: Mapping[str, float] | None = None,
        shuffle: bool = True,
        epochs: int | Literal["per_loop"] | None = "per_loop",
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        format: Format = "python",
        seq_len: int | None = None,
        pack: Pack | None = None,
        pad: bool = False,
        too_long: TooLong | None = None,
        as_bytes: bool = False,
    ) -> Stream:
        """This rank's batches. The ranks together get every row once an epoch.

        Each loop gives the next epoch, or as many as `epochs` says; with None it never ends.
        For one version, seed and global batch size, each step holds the same rows on any number of
        ranks. Rank and world size are the launcher's unless they are given. `sources` mixes the
        recipe's sources by weight, as `mix` does.

        With `seq_len`, it gives blocks of tokens in the place of rows. `pack` is "whole", which
        cuts no row that fits and is the default for dialogues, or "cut"; with `pad`, each row has a
        block of its own. `too_long` says whether to "skip" or "cut" a dialogue that does not fit.
        `as_bytes` takes the UTF-8 bytes of a corpus that has no tokens.
        """
        blocks = None
        if seq_len is not None:
            if columns is not None or format == "arrow":
                raise UsageError(
                    "With seq_len, batches are NumPy blocks: leave out columns and format."
                )
            seq_len = whole_number("seq_len", seq_len, least=1)
            blocks = Blocks(self.manifest, seq_len, bool(pad), pack, too_long, bool(as_bytes))
            columns = blocks.columns
            format = "numpy"
        elif pad or pack or too_long or as_bytes:
            raise UsageError("pad, pack, too_long and as_bytes are for blocks, and need a seq_len.")
        is_open_ended = epochs == "per_loop"
        epochs = 1 if epochs == "per_loop" else epochs
        whole = replace(
            self._source(split, columns),
            seed=whole_number("seed", seed) if shuffle else None,
            epochs=None if epochs is None else whole_number("epochs", epochs, least=1),
            is_open_ended=is_open_ended,
        )
        chosen = [whole] if sources is None else _by_weight(whole, sources)
        if format not in FORMATS:
            raise UsageError(f"format is {format!r}, but must be one of: {', '.join(FORMATS)}.")
        rank, world_size = resolve_rank(rank, world_size)
        size = global_size(batch_size, global_batch_size, world_size)
        plan = Plan(blocks.lay_out(chosen) if blocks else chosen)
        return Stream(plan, Batching(size, rank, world_size, bool(drop_last), format))

    def head(
        self, split: str = "train", n: int = 10, columns: Sequence[str] | None = None
    ) -> pa.Table:
        """The first `n` rows in file order. It reads only the row groups that hold them."""
        plan = Plan([self._source(split, columns)])
        if not (n := min(whole_number("n", n, least=0), plan.rows)):
            return pa.table({name: [] for name in plan.columns})
        with Feed(plan, 0, Share(0, n)) as feed:
            return feed.take(n)

    def rejects(self) -> Iterator[pa.Table]:
        """The rows that failed validation, as tables of `file, line, reason, raw`."""
        return self._tables(self.manifest.rejects)

    def removed(self) -> Iterator[pa.Table]:
        """The removals, as tables of `file, line, reason, kept_file, kept_line, similarity`."""
        return self._tables(self.manifest.removed)

    def _tables(self, files: Sequence[DataFile]) -> Iterator[pa.Table]:
        """Each file as a table. `gc` spares the version until the last is read."""
        if not files:
            return
        with ReadLease(self.store, self.version):
            for file in files:
                yield read_whole(self.store, file)

    def _source(self, split: str, columns: Sequence[str] | None) -> Source:
        """A split as the source of a stream that reads it once, in file order."""
        splits = self.manifest.splits
        name = split_named(split) or split
        if name == "quant" and name not in splits and "train" in splits:
            log.warning("%s@%s has no quant split, so train stands in.", self.name, self.version)
            name = "train"
        entry = splits.get(name)
        if entry is None:
            raise UsageError(
                f"{self.name}@{self.version} has no split {split!r}. "
                f"It has: {', '.join(self.splits) or 'none'}."
            )
        known = _ADDED_COLUMNS | self.manifest.columns
        types = {name: known[name] for name in self._columns(columns)}
        where = self.store, self._cache, self.name, self.version, name
        return Source(*where, entry.shards, types, Rows.of(entry.shards), seed=None, epochs=1)

    def _columns(self, columns: Sequence[str] | None) -> list[str]:
        if columns is None:
            return list(self.manifest.columns)
        names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
        known = [*self.manifest.columns, *PROVENANCE, *self.manifest.token_columns]
        if not names:
            raise UsageError(f"columns is empty. Leave it out, or choose from: {', '.join(known)}.")
        for name in names:
            if name not in known:
                raise UsageError(
                    f"{self.name}@{self.version} has no column {name!r}. "
                    f"It has: {', '.join(known)}."
                )
        return names


def _by_weight(whole: Source, weights: Mapping[str, float]) -> list[Source]:
    weights = positive_weights(weights)
    known = dict.fromkeys(shard.source for shard in whole.shards)
    if unknown := [name for name in weights if name not in known]:
        raise UsageError(
            f"{whole.corpus}@{whole.version} has no {whole.label} rows from {unknown[0]!r}. "
            f"Its sources, as the recipe names them: {', '.join(known)}."
        )
    by_source = {
        name: [shard for shard in whole.shards if shard.source == name]
        for name in known
        if name in weights
    }
    return [
        replace(
            whole,
            label=f"{whole.label} of {name}",
            shards=shards,
            layout=Rows.of(shards),
            weight=weights[name] / sum(weights.values()),
        )
        for name, shards in by_source.items()
    ]
