"""Count what is in each block's text, and add those counts up over each element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.scan import Records
from corpusmill.ingest.html.tags import is_letter
from corpusmill.ingest.html.text import character_at, is_ideographic
from corpusmill.ingest.html.vocabulary import CUES, Kind, Table, add_to_hash, look_up

Floats = NDArray[np.float32]

CUE_COUNT = len(CUES)
LEAST_PROSE = 70
"""The bytes outside links from which a block counts as prose."""

WORDING = np.dtype(
    [
        ("size", np.float32),  # in bytes
        ("words", np.float32),  # an ideograph counts as one
        ("prose", np.float32),  # its bytes outside links, if it is prose
        ("links", np.float32),  # the share of its bytes that lie in links
        ("capitals", np.float32),
        ("digits", np.float32),
        ("ideographs", np.float32),
        ("stops", np.float32),
        ("commas", np.float32),
        ("symbols", np.float32),
        ("in_title", np.float32),  # its words that are in the page's title too
        ("described", np.float32),  # its pairs of words that are in the page's description
        ("last", np.float32),  # its last character
        ("cues", np.float32, CUE_COUNT),
        ("hash", np.int64),
    ],
    align=True,
)
_SUMS = "size link_size prose blocks elements images controls headings paragraphs"
TOTALS = np.dtype([(name, np.float32) for name in (*_SUMS.split(), "twins", "first", "last")])
"""Of an element with all that is in it. `twins` are its siblings with the same signature, and
`first` and `last` are blocks."""

_STOPS = tuple(map(ord, ".!?。！？"))
_COMMAS = tuple(map(ord, ",;，、；"))
_SLOTS = 16381
_IN_TITLE, _DESCRIBED = 1, 2


@kernel
def measure_blocks(
    blocks: Records, text: Bytes, title: Bytes, description: Bytes, cues: Table
) -> Records:
    """A WORDING for each block."""
    wordings = np.zeros(len(blocks) + 1, WORDING)
    known = np.zeros(_SLOTS, np.uint8)
    _count(wordings[-1], title, cues, known, np.int64(_IN_TITLE))
    _count(wordings[-1], description, cues, known, np.int64(_DESCRIBED))
    for index in range(len(blocks)):
        block = blocks[index]
        wording = wordings[index]
        _count(wording, text[block.start : block.stop], cues, known, np.int64(0))
        wording.links = min(block.link_bytes / wording.size, 1)
        plain = wording.size - block.link_bytes
        wording.prose = plain if plain >= LEAST_PROSE and wording.links < 0.5 else 0
    return wordings[:-1]


@kernel
def _count(wording: Records, text: Bytes, cues: Table, known: Bytes, marks: Any) -> None:
    """`known` has bits for the hashes of words, and of pairs. This text's get the bits `marks`."""
    position = word = last_word = whole = 0
    wording.size = len(text)
    while position < len(text):
        character, position = character_at(text, position)
        whole = add_to_hash(whole, character)
        is_digit = 0x30 <= character <= 0x39
        is_mark = character in _STOPS or character in _COMMAS
        is_ideograph = character > 0xFF and is_ideographic(character) and not is_mark
        is_in_word = is_letter(character) or is_digit or is_ideograph or 0xC0 <= character < 0x2000
        if is_in_word:
            wording.capitals += word == 0 and 0x41 <= character <= 0x5A
            wording.digits += is_digit
            wording.ideographs += is_ideograph
            word = add_to_hash(word, character)
        elif character > 0x20:
            wording.stops += character in _STOPS
            wording.commas += character in _COMMAS
            wording.symbols += not is_mark
        if word and (is_ideograph or not is_in_word or position == len(text)):
            wording.words += 1
            pair = (word + 31 * last_word) % _SLOTS
            wording.in_title += known[word % _SLOTS] & _IN_TITLE
            wording.described += known[pair] >= _DESCRIBED
            known[word % _SLOTS] |= marks & _IN_TITLE
            known[pair] |= marks & _DESCRIBED
            last_word = word
            found = look_up(cues, word)
            for cue in range(CUE_COUNT if found else 0):
                wording.cues[cue] += found >> cue & 1
            word = 0
        wording.last = character
    wording.hash = whole


@kernel
def total_elements(elements: Records, blocks: Records, wordings: Records) -> Records:
    """The TOTALS of each element."""
    totals = np.zeros(len(elements), TOTALS)
    siblings = np.empty(len(elements), np.int64)
    for index in range(len(elements)):
        element = elements[index]
        total = totals[index]
        total.elements = 1
        total.images = element.kind == Kind.IMAGE
        total.controls = element.kind == Kind.INPUT or element.kind == Kind.CONTROL
        total.headings = Kind.TOP_HEADING <= element.kind <= Kind.HEADING
        total.paragraphs = element.kind == Kind.PARAGRAPH
        total.first = len(blocks)
        siblings[index] = element.signature * 31 + element.parent
    groups = group_numbers(siblings)
    twins = np.bincount(groups)
    for index in range(len(blocks)):
        total = totals[blocks[index].element]
        total.size += wordings[index].size
        total.link_size += blocks[index].link_bytes
        total.prose += wordings[index].prose
        total.blocks += 1
        total.first = min(total.first, index)
        total.last = index
    for index in range(len(elements) - 1, 0, -1):
        own = totals[index]
        own.twins = twins[groups[index]]
        above = totals[elements[index].parent]
        above.size += own.size
        above.link_size += own.link_size
        above.prose += own.prose
        above.blocks += own.blocks
        above.elements += own.elements
        above.images += own.images
        above.controls += own.controls
        above.headings += own.headings
        above.paragraphs += own.paragraphs
        above.first = min(above.first, own.first)
        above.last = max(above.last, own.last)
    return totals


@kernel
def group_numbers(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each key, the index of the first that is equal to it."""
    slots = np.full(2 * len(keys) + 1, -1)
    groups = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        slot = keys[index] % len(slots)
        while slots[slot] >= 0 and keys[slots[slot]] != keys[index]:
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot] = index
        groups[index] = slots[slot]
    return groups
