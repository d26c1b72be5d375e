"""Parts, the units of work, and the numbers by which their rows are known.

A row's *place* is its part's number above the 32 bits of `at`, its line within the part. Places
sort as rows do (recipe order, file name, line), and need no count over the whole corpus.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Indices
from corpusmill.core.schema.types import STRING
from corpusmill.ingest.formats.base import PART_BYTES, Piece
from corpusmill.ingest.sources.inputs import Input, Outline
from corpusmill.ingest.sources.unpack import pieces_of
from corpusmill.manifest import PROVENANCE, LocationRange, location_order
from corpusmill.work.cache import digest
from corpusmill.work.part_store import Work

AT_BITS = 32
FILE_BYTES = 256
"""What a file costs beyond its bytes, so that a part's pieces are bounded in number too."""


Cut = tuple[int, int, int | None]
"""The number of a piece, and a range of its bytes. With no stop, it is the whole piece."""

Division = list[tuple[list[Outline], list[Cut]]]
"""The pieces of each of the parts into which one is divided."""


@dataclass(frozen=True)
class Part:
    """Consecutive pieces of one source that can be parsed together."""

    number: int
    source: str
    outlines: list[Outline]
    inputs: list[Input]
    """Those that they come from."""
    skip: int
    """How many pieces of the first of those belong to earlier parts."""
    digest: str
    """Of its content and labels, whatever its number."""
    stamp: str = ""
    """Once it is validated: a digest of its content and of all the rules that it went by."""
    cuts: tuple[Cut, ...] = ()
    """For a part that is a division of another: where each of its pieces lies."""

    def pieces(self, work: Work) -> list[Piece]:
        every = chain.from_iterable(pieces_of(self.inputs, work))
        pieces = list(islice(every, self.skip, self.skip + self._piece_numbers()[-1] + 1))
        if not self.cuts:
            return pieces
        return [
            pieces[number] if stop is None else pieces[number].within(start, stop, outline.line)
            for (number, start, stop), outline in zip(self.cuts, self.outlines, strict=True)
        ]

    def inputs_of_pieces(self) -> list[Input]:
        """The input that each of its pieces comes from."""
        every = (each for each in self.inputs for _ in each.outlines)
        inputs = list(islice(every, self.skip, self.skip + self._piece_numbers()[-1] + 1))
        return [inputs[number] for number in self._piece_numbers()]

    def _piece_numbers(self) -> Sequence[int]:
        return [number for number, _, _ in self.cuts] or range(len(self.outlines))

    @property
    def base(self) -> int:
        """The place of its first line."""
        return self.number << AT_BITS

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest and highest place that it can hold."""
        return self.base, self.base + (1 << AT_BITS) - 1

    def key(self, product: str) -> str:
        """Where the work store keeps something made from it."""
        return f"{product}-{self.stamp or self.digest}"


def cut_into_parts(inputs: list[Input], after: Part | None = None) -> list[Part]:
    """Cuts depend on names and sizes alone, and a new small file moves only those near it.

    To go on from earlier inputs, give their last part, which may grow: it is cut again.
    """
    inputs, start = ([*after.inputs, *inputs], after.skip) if after else (inputs, 0)
    groups: list[list[tuple[int, int]]] = []
    held, kind, closed = 0, None, True
    for number, each in enumerate(inputs):
        for index, outline in islice(enumerate(each.outlines), 0 if number else start, None):
            size = outline.size + FILE_BYTES
            its_kind = (each.source, outline.kind)
            if closed or its_kind != kind or held + size > PART_BYTES:
                groups.append([])
                held, kind = 0, its_kind
            groups[-1].append((number, index))
            held += size
            # Ends are picked by a hash of the name, about once in each PART_BYTES, so that the
            # cuts fall back into step after a change.
            closed = zlib.crc32(outline.file.encode()) * PART_BYTES < size << 32
    parts: list[Part] = []
    for group in groups:
        (first, skip), last = group[0], group[-1][0]
        outlines, own = [inputs[n].outlines[i] for n, i in group], inputs[first : last + 1]
        content = digest(outlines, skip, [each.sha256 for each in own])
        number = len(parts) + (after.number if after else 0)
        parts.append(Part(number, own[0].source, outlines, own, skip, content))
    return parts


def plan_division(part: Part, count: int, work: Work) -> Division:
    """How to divide a part into about this many."""
    pieces = part.pieces(work)
    size = max(sum(piece.size for piece in pieces) // count, 1)
    cuts = part.cuts or [(number, 0, None) for number in range(len(pieces))]
    division: Division = []
    held = size
    for piece, outline, (number, offset, stop) in zip(pieces, part.outlines, cuts, strict=True):
        for smaller in piece.format.recut(piece, size) if piece.format.recut else [piece]:
            if held + smaller.size > size:
                division.append(([], []))
                held = 0
            start = offset + smaller.span.start - piece.span.start
            division[-1][0].append(outline._replace(size=smaller.size, line=smaller.line))
            division[-1][1].append(
                (number, start, stop if smaller == piece else start + smaller.size)
            )
            held += smaller.size
    return division


def divided(part: Part, division: Division) -> list[Part]:
    """The parts of a division. They have yet to be numbered."""
    return [
        replace(part, outlines=outlines, cuts=tuple(cuts), digest=digest(part.digest, cuts))
        for outlines, cuts in division
    ]


class RowLocator:
    """Turns places into the files and lines that users know."""

    def __init__(self, parts: list[Part], lines: list[Indices]) -> None:
        """`lines` has, for each part, the number of lines in each of its pieces."""
        files, starts, firsts, line = [], [], [], 1
        self._lasts: list[int] = []
        for part, counts in zip(parts, lines, strict=True):
            place = part.base
            for piece, count in zip(part.outlines, counts.tolist(), strict=True):
                line = line if piece.line is None else piece.line
                files.append(piece.file)
                starts.append(place)
                firsts.append(line)
                place, line = place + count, line + count
                self._lasts.append(line - 1)
        self._files = pa.array(files, STRING)
        self._starts = np.array(starts, np.int64)
        self._firsts = np.array(firsts, np.int64)

    def locate(self, places: Indices) -> tuple[pa.Array, pa.Array]:
        """The file and the line of each place."""
        pieces = np.searchsorted(self._starts, places, side="right") - 1
        lines = self._firsts[pieces] + places - self._starts[pieces]
        return self._files.take(pieces), pa.array(lines, pa.int64())

    def added_to(self, rows: pa.Table, places: Indices) -> pa.Table:
        """The rows at these places, with `_file` and `_line`."""
        for name, column in zip(PROVENANCE, self.locate(places), strict=True):
            rows = rows.append_column(name, column)
        return rows

    def stretch(self, part: Part) -> LocationRange:
        """The first and the last place of a part, in the order of `location_order`."""
        low, high = np.searchsorted(self._starts, part.bounds).tolist()
        firsts, lasts = self._firsts[low:high].tolist(), self._lasts[low:high]
        files = [outline.file for outline in part.outlines]
        return (
            min(zip(files, firsts, strict=True), key=location_order),
            max(zip(files, lasts, strict=True), key=location_order),
        )

    def name(self, place: int) -> str:
        files, lines = self.locate(np.array([place]))
        return f"{files[0].as_py()}:{lines[0].as_py()}"
