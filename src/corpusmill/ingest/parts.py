"""Parts, the units of work: about 32 MiB of one source's input each."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from corpusmill.ingest.formats.base import PART_BYTES, Piece
from corpusmill.ingest.sources.inputs import Input, PieceInfo
from corpusmill.ingest.sources.unpack import pieces_of
from corpusmill.work.keys import digest
from corpusmill.work.scratch import Scratch

FILE_BYTES = 256
"""What a file costs beyond its bytes, so that a part's pieces are bounded in number too."""

Cut = tuple[int, int, int | None]
"""The index of a piece, and a range of its bytes. With no stop, it is the whole piece."""

Division = list[tuple[list[PieceInfo], list[Cut]]]
"""The pieces of each of the smaller parts into which one is divided."""


@dataclass(frozen=True)
class Part:
    """Consecutive pieces of one source that can be parsed together."""

    source: str
    piece_infos: list[PieceInfo]
    inputs: list[Input]
    """The files that the pieces come from."""
    first_piece: int
    """The index of its first piece among those of its first input."""
    digest: str
    """A hash of its content and its file names."""
    cuts: tuple[Cut, ...] = ()
    """For a part that is a division of another: where each of its pieces lies."""

    @property
    def node(self) -> str:
        """On a cluster, the node that has unpacked its first input."""
        return self.inputs[0].node

    @property
    def wave(self) -> int:
        """The wave in which its last input is unpacked."""
        return self.inputs[-1].wave

    def pieces(self, scratch: Scratch) -> list[Piece]:
        """Its pieces. Inputs that this machine lacks are downloaded and unpacked again."""
        every = chain.from_iterable(pieces_of(self.inputs, scratch))
        stop = self.first_piece + self._piece_indices()[-1] + 1
        pieces = list(islice(every, self.first_piece, stop))
        if not self.cuts:
            return pieces
        return [
            pieces[index] if stop is None else pieces[index].within(start, stop, info.line)
            for (index, start, stop), info in zip(self.cuts, self.piece_infos, strict=True)
        ]

    def inputs_of_pieces(self) -> list[Input]:
        """The input that each of its pieces comes from."""
        every = (each for each in self.inputs for _ in each.piece_infos)
        stop = self.first_piece + self._piece_indices()[-1] + 1
        inputs = list(islice(every, self.first_piece, stop))
        return [inputs[index] for index in self._piece_indices()]

    def division(self, piece_infos: list[PieceInfo], cuts: Sequence[Cut]) -> "Part":
        """One of the smaller parts that `plan_division` proposes."""
        return replace(
            self, piece_infos=piece_infos, cuts=tuple(cuts), digest=digest(self.digest, cuts)
        )

    def _piece_indices(self) -> Sequence[int]:
        return [index for index, _, _ in self.cuts] or range(len(self.piece_infos))


def cut_into_parts(inputs: list[Input], after: Part | None = None) -> list[Part]:
    """Group the inputs' pieces into parts.

    Cuts depend on names and sizes alone, and a new small file moves only those near it. To go on
    from earlier inputs, give their last part: it may grow, so it is cut and returned again.
    """
    if after:
        inputs = [*after.inputs, *inputs]
    groups: list[list[tuple[int, int]]] = []
    size_so_far = 0
    kind_so_far = None
    for input_index, file in enumerate(inputs):
        start = after.first_piece if after and input_index == 0 else 0
        for piece_index, info in islice(enumerate(file.piece_infos), start, None):
            size = info.size + FILE_BYTES
            kind = (file.source, info.kind)
            if kind != kind_so_far or size_so_far + size > PART_BYTES:
                groups.append([])
                size_so_far = 0
            groups[-1].append((input_index, piece_index))
            size_so_far += size
            # Ends are picked by a hash of the name, about once in each PART_BYTES, so that the
            # cuts fall back into step after a change.
            ends_part = zlib.crc32(info.file.encode()) * PART_BYTES < size << 32
            kind_so_far = None if ends_part else kind
    return [_part_of(group, inputs) for group in groups]


def _part_of(group: list[tuple[int, int]], inputs: list[Input]) -> Part:
    first_input, first_piece = group[0]
    own_inputs = inputs[first_input : group[-1][0] + 1]
    piece_infos = [
        inputs[input_index].piece_infos[piece_index] for input_index, piece_index in group
    ]
    content = digest(piece_infos, first_piece, [file.sha256 for file in own_inputs])
    return Part(own_inputs[0].source, piece_infos, own_inputs, first_piece, content)


def plan_division(part: Part, count: int, scratch: Scratch) -> Division:
    """Propose how to divide a part into about this many smaller ones."""
    pieces = part.pieces(scratch)
    goal = max(sum(piece.size for piece in pieces) // count, 1)
    cuts = part.cuts or [(index, 0, None) for index in range(len(pieces))]
    division: Division = []
    size_so_far = goal
    for piece, info, (index, offset, stop) in zip(pieces, part.piece_infos, cuts, strict=True):
        for smaller in piece.format.recut(piece, goal) if piece.format.recut else [piece]:
            if size_so_far + smaller.size > goal:
                division.append(([], []))
                size_so_far = 0
            start = offset + smaller.span.start - piece.span.start
            piece_infos, new_cuts = division[-1]
            piece_infos.append(info._replace(size=smaller.size, line=smaller.line))
            new_cuts.append((index, start, stop if smaller == piece else start + smaller.size))
            size_so_far += smaller.size
    return division
