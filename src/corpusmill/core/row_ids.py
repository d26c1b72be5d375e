"""Row ids: a part's index in the high bits, and the row's line offset within it in the low 32.

They sort as the rows do (recipe order, file name, line), and need no count over the whole corpus.
"""

from corpusmill.core.arrays import Indices

_OFFSET_BITS = 32
_LAST_OFFSET = (1 << _OFFSET_BITS) - 1


def first_row_id(part_index: int) -> int:
    """The id of a part's first line. Add a row's offset to get its id."""
    return part_index << _OFFSET_BITS


def last_row_id(part_index: int) -> int:
    """The highest id that a part can hold."""
    return first_row_id(part_index) + _LAST_OFFSET


def part_indices_of(row_ids: Indices) -> Indices:
    """The part of each row."""
    return row_ids >> _OFFSET_BITS


def offsets_of(row_ids: Indices) -> Indices:
    """Each row's line offset within its part."""
    return row_ids & _LAST_OFFSET
