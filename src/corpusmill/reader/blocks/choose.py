"""From the arguments of `stream`: which rows go into blocks, and in which layout."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from corpusmill.core.arrays import Indices, Mask
from corpusmill.core.chat import CHAT_COLUMNS, is_chat
from corpusmill.core.preference import holds_pairs
from corpusmill.core.token_index import TokenIndex
from corpusmill.errors import UsageError
from corpusmill.manifest import Manifest
from corpusmill.reader.blocks.by_group import BlocksByGroup
from corpusmill.reader.blocks.cells import BYTE_END, BlockFormat
from corpusmill.reader.blocks.indices import token_indices
from corpusmill.reader.blocks.padded import PaddedRows
from corpusmill.reader.blocks.tape import Tape
from corpusmill.reader.blocks.windows import Kept, Windows
from corpusmill.reader.order import Layout
from corpusmill.reader.plan import Source
from corpusmill.reader.rows import Rows

log = logging.getLogger(__name__)

Pack = Literal["whole", "cut"]
TooLong = Literal["skip", "cut"]


def holds_dialogues(manifest: Manifest) -> bool:
    """Whether a version's rows are dialogues, tokenized or not."""
    return manifest.tokens.masked if manifest.tokens else is_chat(manifest.columns)


class _Selection(NamedTuple):
    """What becomes of one shard's rows."""

    tokens: TokenIndex
    lengths: Indices
    """For a pair, that of its longer side."""
    is_too_long: Mask
    has_no_target: Mask
    sizes: Indices
    """The tokens that are kept of each."""


@dataclass(frozen=True)
class Blocks:
    """A caller's arguments for blocks of one version, which are checked."""

    manifest: Manifest
    seq_len: int
    pad: bool
    pack: Pack | None
    too_long: TooLong | None
    as_bytes: bool

    def __post_init__(self) -> None:
        for name, kind in (("pack", Pack), ("too_long", TooLong)):
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                choices = " or ".join(f'"{each}"' for each in get_args(kind))
                raise UsageError(f"{name} is {value!r}, but must be {choices}.")
        name, columns, tokens = self.manifest.name, self.manifest.columns, self.manifest.tokens
        if self.pack and self.pad:
            raise UsageError("pad=True gives each row a block of its own: leave out pack.")
        if tokens and tokens.pairs and self.pack:
            raise UsageError(f"{name} holds preference pairs, which are padded: leave out pack.")
        if tokens and self.as_bytes:
            raise UsageError(f"{name} has tokens, so its blocks hold those: leave out as_bytes.")
        if tokens:
            return
        if holds_pairs(columns) or not (is_chat(columns) or columns.get("text") == "string"):
            raise UsageError(
                f"{name} has no tokens, and no dialogues or `text` to take as bytes. "
                "Build it with [tokenize]."
            )
        if not self.as_bytes:
            raise UsageError(
                f"{name} has no tokens to make blocks of. Build it with [tokenize], or pass "
                "as_bytes=True for blocks of UTF-8 bytes."
            )

    @property
    def masked(self) -> bool:
        """Whether there are dialogues."""
        return holds_dialogues(self.manifest)

    @property
    def form(self) -> BlockFormat:
        """What the blocks are made of."""
        if tokens := self.manifest.tokens:
            return BlockFormat(self.seq_len, tokens.sha256, tokens.eos, tokens.pairs)
        return BlockFormat(self.seq_len, None, BYTE_END, pairs=False)

    @property
    def columns(self) -> list[str]:
        """The columns that the blocks are made from."""
        if self.manifest.tokens or not self.masked:
            return self.manifest.token_columns or ["text"]
        return [name for name in self.manifest.columns if name in CHAT_COLUMNS or name == "text"]

    @property
    def _way(self) -> Pack | Literal["pad"]:
        if self.pad or self.form.pairs:
            return "pad"
        return self.pack or ("whole" if self.masked else "cut")

    def lay_out(self, sources: Sequence[Source]) -> list[Source]:
        """The sources, with blocks in the place of rows."""
        skips_rows = self._way == "pad" and self.too_long == "skip"
        if self.masked or self._way == "whole" or skips_rows:
            indices = (token_indices(source, self.form) for source in sources)
            selections = [list(map(self._select, own)) for own in indices]
            self._report([each for own in selections for each in own], sources[0])
            layouts = list(map(self._indexed_layout, sources, selections))
        elif self._way == "pad":
            layouts = [PaddedRows(source.shards, None) for source in sources]
        else:
            layouts = [Tape(source.shards, self.form) for source in sources]
        laid_out = []
        for source, layout in zip(sources, layouts, strict=True):
            if not layout.count:
                raise UsageError(
                    f"{source.corpus}@{source.version} has no {source.label} row with anything to "
                    f"learn in a block of {self.seq_len:,} tokens. Raise seq_len."
                )
            blocks = replace(source, blocks=self.form, warns_of_cuts=not self.too_long)
            earlier = replace(blocks, layout=self._earlier_layout(source))
            laid_out.append(replace(blocks, layout=layout, earlier=earlier))
        return laid_out

    def _indexed_layout(self, source: Source, selections: list[_Selection]) -> Layout:
        if self._way == "pad":
            return PaddedRows(source.shards, [each.sizes > 0 for each in selections])
        pairs = zip(source.shards, selections, strict=True)
        kept = [Kept(shard, each.tokens, each.sizes) for shard, each in pairs]
        return Windows(kept, self.form, source.seed, whole=self._way == "whole")

    def _earlier_layout(self, source: Source) -> Layout:
        """The order that corpusmill 0.1.0 had for these arguments."""
        if self._way == "pad" or (self.masked and not self.manifest.tokens):
            return Rows.of(source.shards)
        return BlocksByGroup(source.shards, self.form, masked=self.masked)

    def _select(self, sides: list[TokenIndex]) -> _Selection:
        index = sides[0]
        lengths = np.max([np.diff(side.offsets) for side in sides], axis=0)
        is_document = index.learnt_between(index.offsets[:-1], index.offsets[1:]) == lengths
        is_too_long = lengths > self.seq_len
        if self._way != "pad" or not self.too_long:
            is_too_long &= ~is_document
        if self._way == "cut" and not self.too_long:
            is_too_long[:] = False
        sizes = np.where(is_too_long, self.seq_len if self.too_long == "cut" else 0, lengths)
        has_no_target = np.zeros(len(sizes), np.bool_)
        for side in sides:
            own_sizes = np.minimum(sizes, np.diff(side.offsets))
            has_no_target |= side.targets_in(side.offsets[:-1], own_sizes) < 1
        has_no_target &= ~is_document & (sizes > 0)
        return _Selection(index, lengths, is_too_long, has_no_target, sizes * ~has_no_target)

    def _report(self, selections: list[_Selection], source: Source) -> None:
        """Refuse to lose rows unasked, and say how many are lost on request."""
        name = f"{source.corpus}@{source.version}"
        limit = f"{self.seq_len:,}"
        rows = sum(len(each.sizes) for each in selections)
        if too_long := sum(int(each.is_too_long.sum()) for each in selections):
            kind = "pairs" if self.form.pairs else "dialogues" if self.masked else "texts"
            found = f"{too_long:,} {kind} of the {rows:,} rows in {name} are longer than {limit}"
            if not self.too_long:
                longest = max(each.lengths[each.is_too_long].max(initial=0) for each in selections)
                raise UsageError(
                    f"{found} tokens, the seq_len. Raise it to {longest:,}, or pass "
                    'too_long="skip" to leave them out, or too_long="cut" to cut off their ends.'
                )
            fate = "left out" if self.too_long == "skip" else "cut off"
            log.info("%s tokens, and are %s.", found, fate)
        if useless := sum(int(each.has_no_target.sum()) for each in selections):
            log.warning(
                "%s of %s rows in %s have nothing to learn in %s tokens, and are left out.",
                *(f"{useless:,}", f"{rows:,}", name, limit),
            )
