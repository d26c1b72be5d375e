"""Cut well-formed HTML into its elements, and into blocks: the lines of text that a reader sees."""

from typing import Any

import numpy as np

from corpusmill.core.arrays import Bytes
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.tags import comes_at, read_tag
from corpusmill.ingest.html.text import CLOSE, LF, NO_GAP, OPEN, SPACE, copy_text
from corpusmill.ingest.html.vocabulary import Kind, Table

Records = Any
"""An array of ELEMENT or BLOCK. In a kernel, its fields are attributes."""

ELEMENT = np.dtype(
    [
        ("hints", np.int64),
        ("signature", np.int64),  # of its tag and its first class
        ("parent", np.int32),  # element 0 is the root, and its own parent
        ("kind", np.int32),
        ("depth", np.int32),
        ("number", np.int32),  # among its parent's items or cells, from 1
        ("numbered", np.int32),  # how many of those it has
        ("owner", np.int32),  # the nearest element that is a block, be it itself
        ("in_link", np.bool_),
        ("in_bold", np.bool_),
        ("in_code", np.bool_),
        ("in_pre", np.bool_),
    ],
    align=True,
)
BLOCK = np.dtype(
    [
        ("start", np.int32),
        ("stop", np.int32),
        ("element", np.int32),  # the innermost that holds all its text
        ("last_element", np.int32),  # the last that began before its end
        ("link_bytes", np.int32),
        ("bold_bytes", np.int32),
        ("code_bytes", np.int32),
    ]
)

_SLASH, _BANG, _QUESTION = b"/!?"
_COMMENT, _COMMENT_END = (np.frombuffer(mark, np.uint8) for mark in (b"<!--", b"-->"))
_RAW_ENDS = tuple(np.frombuffer(tag, np.uint8) for tag in (b"</xmp>", b"</plaintext>"))


@kernel
def scan(html: Bytes, tables: Table, shows_hidden: bool) -> tuple[Records, Records, Bytes, Bytes]:
    """Returns the elements in document order, the blocks, their text end to end, and the title."""
    most = 2
    for byte in html:
        most += byte == OPEN
    elements = np.zeros(most, ELEMENT)
    blocks = np.zeros(most, BLOCK)
    text = np.empty(len(html) + 1, np.uint8)
    title = text[:0].copy()
    element_count = 1
    block_count = current = size = position = 0
    gap = NO_GAP
    hidden_root = -1
    while position < len(html):
        element = elements[current]
        block = blocks[block_count]
        ends_block = False
        if html[position] != OPEN or (element.kind == Kind.RAW and not _ends_raw(html, position)):
            stop = position + 1
            while stop < len(html) and html[stop] != OPEN:
                stop += 1
            if element.kind == Kind.TITLE and not len(title):
                title = np.empty(stop - position, np.uint8)
                title = title[: copy_text(html, position, stop, title, 0, 0, NO_GAP, False)[0]]
            elif hidden_root < 0 and element.kind != Kind.TITLE:
                before = size
                size, gap = copy_text(
                    html, position, stop, text, block.start, size, gap, element.in_pre
                )
                if size > before:
                    _extend(block, before, size, current, elements)
                    block.last_element = element_count - 1
            position = stop
        elif html[position + 1] in (_BANG, _QUESTION):
            position = _end_of_comment(html, position)
        elif html[position + 1] == _SLASH:
            while html[position] != CLOSE:
                position += 1
            position += 1
            ends_block = element.kind >= Kind.DIVISION and hidden_root < 0
            hidden_root = -1 if hidden_root == current else hidden_root
            current = element.parent
        else:
            position, kind, hints, signature, is_hidden = read_tag(html, position + 1, tables)
            is_void = Kind.IMAGE <= kind <= Kind.VOID or kind == Kind.BREAK
            if is_hidden and hidden_root < 0 and not (is_void or shows_hidden or element.depth < 2):
                hidden_root = element_count
            _begin(elements, element_count, current, kind, hints, signature)
            ends_block = kind >= Kind.DIVISION and hidden_root < 0
            if kind == Kind.BREAK and element.in_pre and hidden_root < 0:
                text[size] = LF
                size += 1
            elif Kind.PREFORMATTED <= kind <= Kind.RAW and ends_block and not element.in_pre:
                block_count, size = _end_block(blocks, block_count, text, size)
                ends_block = False
            current = current if is_void else element_count
            element_count += 1

        if ends_block and not elements[current].in_pre:
            block_count, size = _end_block(blocks, block_count, text, size)
        elif ends_block and size > block.start and text[size - 1] != LF:
            text[size] = LF  # some highlighters give each line of code a <div>
            size += 1
    return elements[:element_count], blocks[:block_count], text[:size], title


@kernel
def _begin(
    elements: Records, index: int, above: int, kind: int, hints: int, signature: int
) -> None:
    element = elements[index]
    parent = elements[above]
    element.parent = above
    element.kind = kind
    element.hints = hints
    element.signature = signature
    element.depth = parent.depth + 1
    element.owner = index if kind >= Kind.DIVISION and not parent.in_pre else parent.owner
    element.in_link = parent.in_link or kind == Kind.LINK
    element.in_bold = parent.in_bold or kind == Kind.BOLD
    element.in_pre = parent.in_pre or Kind.PREFORMATTED <= kind <= Kind.RAW
    element.in_code = parent.in_code or element.in_pre or kind == Kind.CODE
    if kind == Kind.ITEM or kind == Kind.CELL:
        parent.numbered += 1
        element.number = parent.numbered


@kernel
def _extend(block: Records, start: int, stop: int, index: int, elements: Records) -> None:
    """Note that a block has gained some text, which lies in an element."""
    element = elements[index]
    block.link_bytes += (stop - start) * element.in_link
    block.bold_bytes += (stop - start) * element.in_bold
    block.code_bytes += (stop - start) * element.in_code
    block.element = common_ancestor(elements, block.element or index, index)


@kernel
def common_ancestor(elements: Records, one: int, other: int) -> int:
    """The innermost element that holds two others. A parent always comes before its children."""
    while one != other:
        one, other = elements[max(one, other)].parent, min(one, other)
    return one


@kernel
def _end_block(blocks: Records, count: int, text: Bytes, size: int) -> tuple[int, int]:
    """End the block if it has any text, without the white space at its end."""
    block = blocks[count]
    while size > block.start and text[size - 1] <= SPACE:
        size -= 1
    if size == block.start:
        block.element = block.link_bytes = block.bold_bytes = block.code_bytes = 0
        return count, size
    while text[block.start] == LF:
        block.start += 1
    block.stop = blocks[count + 1].start = size
    return count + 1, size


@kernel
def _ends_raw(html: Bytes, position: int) -> bool:
    return comes_at(html, position, _RAW_ENDS[0]) or comes_at(html, position, _RAW_ENDS[1])


@kernel
def _end_of_comment(html: Bytes, position: int) -> int:
    """Also of a doctype or a processing instruction."""
    end = _COMMENT_END if comes_at(html, position, _COMMENT) else _COMMENT_END[2:]
    while position < len(html) and not comes_at(html, position, end):
        position += 1
    return position + len(end)
