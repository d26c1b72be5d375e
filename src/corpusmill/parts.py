"""Parts, the units of work, and the numbers by which their rows are known.

A row's *place* is its part's number above the 32 bits of `at`, its line within the part. Places
sort as rows do (recipe order, file name, line), and need no count over the whole corpus.
"""

import zlib
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.formats.base import PART_BYTES, Piece
from corpusmill.kept import digest
from corpusmill.schema.census import Indices
from corpusmill.schema.types import STRING
from corpusmill.sources.inputs import Input, Outline

AT_BITS = 32
FILE_BYTES = 256
"""What a file costs beyond its bytes, so that a part's pieces are bounded in number too."""


@dataclass(frozen=True)
class Part:
    """Consecutive pieces of one source that can be parsed together."""

    number: int
    source: str
    outlines: list[Outline]
    inputs: range
    """The inputs that they come from, by their order in the build."""
    skip: int
    """How many pieces of the first of those belong to earlier parts."""
    digest: str
    """Of its content and labels, whatever its number."""
    pieces: list[Piece] | None = None

    def filled(self, inputs: list[Input]) -> "Part":
        """With its pieces, if its inputs have been unpacked."""
        own = [inputs[number] for number in self.inputs]
        if any(each.pieces is None for each in own):
            return self
        first = (own[0].pieces or [])[self.skip : self.skip + len(self.outlines)]
        later = (piece for each in own[1:] for piece in each.pieces or ())
        return replace(self, pieces=[*first, *islice(later, len(self.outlines) - len(first))])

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
        return f"{product}-{self.number}"


class Lacking(NamedTuple):
    """What a task returns if it needs the rows of parts that were only recalled."""

    parts: set[int]


def cut_into_parts(inputs: list[Input]) -> list[Part]:
    """Cuts depend on names and sizes alone, and a new small file moves only those near it."""
    groups: list[list[tuple[int, int]]] = []
    held, kind, closed = 0, None, True
    for number, each in enumerate(inputs):
        for index, outline in enumerate(each.outlines):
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
        outlines, own = [inputs[n].outlines[i] for n, i in group], range(first, last + 1)
        content = digest(outlines, skip, [inputs[number].sha256 for number in own])
        parts.append(Part(len(parts), inputs[first].source, outlines, own, skip, content))
    return parts


class Places:
    """Turns places into the files and lines that users know."""

    def __init__(self, parts: list[Part], lines: list[Indices]) -> None:
        """`lines` has, for each part, the number of lines in each of its pieces."""
        files, starts, firsts, line = [], [], [], 1
        for part, counts in zip(parts, lines, strict=True):
            place = part.base
            for piece, count in zip(part.outlines, counts.tolist(), strict=True):
                line = line if piece.line is None else piece.line
                files.append(piece.file)
                starts.append(place)
                firsts.append(line)
                place, line = place + count, line + count
        self._files = pa.array(files, STRING)
        self._starts = np.array(starts, np.int64)
        self._firsts = np.array(firsts, np.int64)

    def locate(self, places: Indices) -> tuple[pa.Array, pa.Array]:
        """The file and the line of each place."""
        pieces = np.searchsorted(self._starts, places, side="right") - 1
        lines = self._firsts[pieces] + places - self._starts[pieces]
        return self._files.take(pieces), pa.array(lines, pa.int64())

    def name(self, place: int) -> str:
        files, lines = self.locate(np.array([place]))
        return f"{files[0].as_py()}:{lines[0].as_py()}"
