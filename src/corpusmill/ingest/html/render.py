"""Lay the chosen blocks out as text: a line for each paragraph, list item and table row."""

import numpy as np

from corpusmill.core.arrays import Bytes, Indices, Mask
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.features import Page
from corpusmill.ingest.html.measure import Floats
from corpusmill.ingest.html.text import LF, SPACE
from corpusmill.ingest.html.vocabulary import Kind

MOST_CELL_BLOCKS = 3
MOST_ROW_BYTES = 2000
MOST_ITEM_BLOCKS = 4
"""A cell, a row or an item that has more is there for the page's layout."""
_MOST_MARKUP = 64
"""The bytes that go before one block."""
_BAR, _DASH, _DOT, _ZERO = b"|-.0"


@kernel
def table_cells(page: Page) -> Indices:
    """For each block, its cell if that is in a row of data, or else 0."""
    elements = page.elements
    cells = np.zeros(len(elements), np.int64)
    is_layout = np.zeros(len(elements), np.bool_)
    for index in range(1, len(elements)):
        element = elements[index]
        cells[index] = index if element.kind == Kind.CELL else cells[element.parent]
        if element.kind == Kind.CELL:
            row = element.parent
            is_layout[row] |= page.totals[index].blocks > MOST_CELL_BLOCKS
            is_layout[row] |= elements[row].numbered < 2 or page.totals[row].size > MOST_ROW_BYTES
        elif element.kind == Kind.TABLE or element.in_pre:
            is_layout[elements[cells[index]].parent] = True
    of_blocks = np.zeros(len(page.blocks), np.int64)
    for index in range(len(page.blocks)):
        cell = cells[page.blocks[index].element]
        of_blocks[index] = 0 if is_layout[elements[cell].parent] else cell
    return of_blocks


@kernel
def even_out_rows(page: Page, cells: Indices, scores: Floats) -> None:
    """Give all the blocks of a row of data their mean score, so that it stays whole or goes."""
    masses = np.zeros(len(page.elements), np.float32)
    for index in range(len(scores)):
        masses[page.elements[cells[index]].parent] += scores[index] * page.wordings[index].size
    for index in range(len(scores)):
        row = page.elements[cells[index]].parent
        if row:
            scores[index] = masses[row] / page.totals[row].size


@kernel
def render(page: Page, text: Bytes, cells: Indices, is_chosen: Mask) -> Bytes:
    """The chosen blocks as UTF-8."""
    out = np.empty(len(text) + _MOST_MARKUP * len(cells) + 2 * len(page.elements), np.uint8)
    indents = np.zeros(len(page.elements), np.int64)
    size = last_cell = 0
    for index in range(len(cells)):
        if not is_chosen[index]:
            continue
        block = page.blocks[index]
        cell = page.elements[cells[index]]
        goes_on = cells[index] > 0 and cell.parent == page.elements[last_cell].parent
        if size:
            out[size] = SPACE if goes_on else LF
            size += 1
        if cells[index]:
            for _ in range(page.elements[last_cell].number if goes_on else 1, cell.number):
                out[size], out[size + 1] = _BAR, SPACE
                size += 2
        else:
            size = _mark_item(page, index, indents, out, size)
        for position in range(block.start, block.stop):
            out[size] = text[position]
            size += 1
        last_cell = cells[index]
    return out[:size]


@kernel
def _mark_item(page: Page, block: int, indents: Indices, out: Bytes, size: int) -> int:
    """Write a dash or a number if a block begins an item. `indents` has those of inner lists."""
    elements = page.elements
    item = elements[page.blocks[block].element].owner
    if elements[item].kind == Kind.PARAGRAPH or elements[item].kind == Kind.DIVISION:
        item = elements[item].parent
        if page.totals[item].blocks > MOST_ITEM_BLOCKS:
            return size
    if elements[item].kind != Kind.ITEM or page.totals[item].first != block:
        return size
    own_list = elements[elements[item].parent]
    indent = min(indents[own_list.parent], _MOST_MARKUP // 2)
    indents[item] = indent + 2
    out[size : size + indent] = SPACE
    size += indent
    if own_list.kind == Kind.NUMBERED_LIST:
        size = _write_number(elements[item].number, out, size)
    out[size] = _DOT if own_list.kind == Kind.NUMBERED_LIST else _DASH
    out[size + 1] = SPACE
    return size + 2


@kernel
def _write_number(number: int, out: Bytes, size: int) -> int:
    power = 1
    while power * 10 <= number:
        power *= 10
    while power:
        out[size] = _ZERO + number // power % 10
        size += 1
        power //= 10
    return size
