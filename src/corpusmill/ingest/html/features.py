"""Describe each block by numbers: its own text, its neighbours, and the elements around it.

A row of the result is one feature, for all blocks. After a change, train the model again.
"""

from typing import Any, NamedTuple

import numpy as np

from corpusmill.core.arrays import Indices
from corpusmill.core.kernel import kernel
from corpusmill.ingest.html.measure import (
    CUE_COUNT,
    Floats,
    group_numbers,
    total_elements,
)
from corpusmill.ingest.html.scan import Records, common_ancestor
from corpusmill.ingest.html.vocabulary import HINTS, Kind, add_to_hash

HINT_COUNT = len(HINTS)
LEVELS = 4
"""The ancestors that describe a block. Only those count that hold more text than the last."""
MOST_FEATURES = 256
FIRST_HINT_ROW = 0

_SENTENCE_ENDS = tuple(map(ord, '.!?"”。！？'))


class Page(NamedTuple):
    """A scanned page, measured."""

    elements: Records
    totals: Records
    blocks: Records
    wordings: Records
    wider: Indices
    """For each element, the nearest ancestor that holds more text."""
    paths: Indices
    """For each block, the first whose ancestors have the same tags and classes."""


@kernel
def measured(elements: Records, blocks: Records, wordings: Records) -> Page:
    """Add up what `scan` and `measure_blocks` have found."""
    totals = total_elements(elements, blocks, wordings)
    wider = np.zeros(len(elements), np.int64)
    signatures = np.zeros(len(elements), np.int64)
    for index in range(1, len(elements)):
        parent = elements[index].parent
        wider[index] = parent if totals[parent].size > totals[index].size else wider[parent]
        signatures[index] = add_to_hash(signatures[parent], elements[index].signature << 6)
        signatures[index] ^= elements[index].signature
    paths = np.empty(len(blocks), np.int64)
    for index in range(len(blocks)):
        paths[index] = signatures[elements[blocks[index].element].owner]
    return Page(elements, totals, blocks, wordings, wider, group_numbers(paths))


@kernel
def first_features(page: Page) -> tuple[Floats, int]:
    """The features for a first look at each block, and their number. Later rows are free."""
    features = np.empty((MOST_FEATURES, len(page.blocks)), np.float32)
    row = _hint_features(page, features, FIRST_HINT_ROW)
    row = _own_features(page, features, row)
    row = _ancestor_features(page, features, row)
    row = _neighbour_features(page, features, row)
    is_prose = np.empty(len(page.blocks), np.float32)
    is_link = np.empty(len(page.blocks), np.float32)
    for index in range(len(page.blocks)):
        is_prose[index] = page.wordings[index].prose / page.wordings[index].size
        is_link[index] = page.wordings[index].links
    row = add_context(page, is_prose, features, row)
    return features, _add_surroundings(page, is_link, features, row)


@kernel
def _put(features: Floats, row: int, block: int, values: Any) -> int:
    for value in values:
        features[row, block] = value
        row += 1
    return row


@kernel
def _own_features(page: Page, features: Floats, first_row: int) -> int:
    hashes = np.empty(len(page.blocks), np.int64)
    for index in range(len(page.blocks)):
        hashes[index] = page.wordings[index].hash
    originals = group_numbers(hashes)
    copies = np.bincount(originals)
    root = page.totals[0]
    row = first_row
    for index in range(len(page.blocks)):
        block = page.blocks[index]
        own = page.wordings[index]
        owner = page.elements[page.elements[block.element].owner]
        words = max(own.words, np.float32(1))
        counts = (
            own.size,
            own.words,
            own.links,
            own.stops,
            own.commas,
            own.symbols,
            own.in_title,
            own.described,
        )
        row = _put(features, first_row, index, counts)
        densities = (
            own.capitals,
            own.digits,
            own.ideographs,
            own.stops,
            own.symbols,
            own.in_title,
            own.described,
        )
        for count in densities:
            features[row, index] = count / words
            row += 1
        for cue in range(CUE_COUNT):
            features[row, index] = own.cues[cue] / words
            row += 1
        shares = block.bold_bytes / own.size, block.code_bytes / own.size
        row = _put(features, row, index, shares)
        facts = (
            int(own.last) in _SENTENCE_ENDS,
            own.last == ord(":"),
            own.last == ord("…"),
            originals[index] != index,
            owner.kind == Kind.PARAGRAPH,
            owner.kind == Kind.TOP_HEADING,
            owner.kind == Kind.HEADING,
            owner.kind == Kind.ITEM,
            owner.kind == Kind.CELL,
            owner.kind == Kind.DIVISION,
            owner.in_pre,
        )
        row = _put(features, row, index, facts)
        numbers = copies[originals[index]], np.int64(owner.depth), np.int64(owner.number)
        row = _put(features, row, index, numbers)
        of_page = root.size, root.prose, root.link_size / root.size, own.size / root.size
        row = _put(features, row, index, of_page)
    return row


@kernel
def _ancestor_features(page: Page, features: Floats, first_row: int) -> int:
    root = page.totals[0]
    row = first_row
    for index in range(len(page.blocks)):
        element = page.elements[page.blocks[index].element].owner
        total = page.totals[element]
        row = _put(features, first_row, index, (total.blocks, total.elements, total.twins))
        for _ in range(LEVELS):
            element = page.wider[element]
            total = page.totals[element]
            values = (
                total.size,
                total.size / root.size,
                total.link_size / total.size,
                total.size / total.blocks,
                total.twins,
                total.images / total.blocks,
                total.controls,
                total.headings / total.blocks,
                total.paragraphs / total.blocks,
                np.float32(index) - total.first,
                total.last - np.float32(index),
            )
            row = _put(features, row, index, values)
    return row


@kernel
def _hint_features(page: Page, features: Floats, first_row: int) -> int:
    """For each hint: how little of the page lies in the nearest ancestor that has it, or 0."""
    root = page.totals[0]
    features[first_row : first_row + HINT_COUNT] = 0
    # Inner elements come later, so they overwrite what outer ones have written.
    for index in range(len(page.elements)):
        hints = page.elements[index].hints
        total = page.totals[index]
        for hint in range(HINT_COUNT if hints and total.blocks else 0):
            if hints >> hint & 1:
                share = (total.size + 2 * total.prose) / (root.size + 2 * root.prose)
                features[first_row + hint, int(total.first) : int(total.last) + 1] = 1.05 - share
    # Much text under one hint tells what kind of page it is.
    row = first_row + HINT_COUNT
    for hint in _PAGE_HINTS:
        size = 0.0
        for index in range(len(page.blocks)):
            size += page.wordings[index].size * (features[first_row + hint, index] > 0.3)
        features[row] = size / root.size
        row += 1
    return row


_PAGE_HINTS = tuple(
    map(list(HINTS).index, ("forum", "comment", "product", "user", "article", "card"))
)


@kernel
def _neighbour_features(page: Page, features: Floats, first_row: int) -> int:
    count = len(page.blocks)
    landmarks = _headline(page), _most_described(page)
    row = first_row
    for index in range(count):
        block = page.blocks[index]
        row = _put(
            features, first_row, index, (np.float32(index / count), np.float32(count - index))
        )
        for landmark in landmarks:
            shared = common_ancestor(page.elements, block.element, page.blocks[landmark].element)
            around = page.totals[shared]
            place = (
                np.float32(index - landmark),
                np.float32(page.elements[block.element].depth - page.elements[shared].depth),
                around.size / page.totals[0].size,
                page.wordings[landmark].described,
            )
            row = _put(features, row, index, place)
        for other in (max(index - 1, 0), min(index + 1, count - 1)):
            neighbour = page.blocks[other]
            shared = common_ancestor(page.elements, block.element, neighbour.element)
            values = (
                page.wordings[other].size,
                page.wordings[other].links,
                np.float32(page.elements[block.element].depth - page.elements[shared].depth),
                np.float32(abs(neighbour.last_element - block.last_element)),
            )
            row = _put(features, row, index, values)
    return row


@kernel
def _headline(page: Page) -> int:
    """The block that is most like the page's title."""
    best = 0
    best_score = 0.0
    for index in range(len(page.blocks)):
        own = page.wordings[index]
        kind = page.elements[page.elements[page.blocks[index].element].owner].kind
        weight = 4 if kind == Kind.TOP_HEADING else 2 if kind == Kind.HEADING else 1
        score = weight * (min(own.in_title, 12) + 0.5) * (own.in_title + 0.5) / (own.words + 1)
        if score > best_score:
            best, best_score = index, score
    return best


@kernel
def _most_described(page: Page) -> int:
    """The block that is most like the page's description."""
    best = 0
    for index in range(len(page.blocks)):
        if page.wordings[index].described > page.wordings[best].described:
            best = index
    return best


@kernel
def _add_surroundings(page: Page, values: Floats, features: Floats, row: int) -> int:
    """Add the means of a value over the blocks before each one and after it, near and far."""
    count = len(values)
    for decay in (0.5, 0.9):
        for step in (1, -1):
            weighted = 0.0
            weights = 1.0
            for index in range(0 if step > 0 else count - 1, count if step > 0 else -1, step):
                features[row, index] = weighted / weights
                weight = np.sqrt(page.wordings[index].size)
                weighted = decay * weighted + weight * values[index]
                weights = decay * weights + weight
            row += 1
    return row


@kernel
def add_context(page: Page, scores: Floats, features: Floats, first_row: int) -> int:
    """Add how each block lies to those that have high scores, which are from 0 to 1.

    A block's *mass* is its size times its score. Returns the next free row.
    """
    first_row = _add_surroundings(page, scores, features, first_row)
    count = len(scores)
    masses = np.zeros(len(page.elements))
    of_paths = np.zeros((2, count))
    for index in range(count):
        size = page.wordings[index].size
        masses[page.blocks[index].element] += size * scores[index]
        of_paths[0, page.paths[index]] += size * scores[index]
        of_paths[1, page.paths[index]] += size
    for index in range(len(masses) - 1, 0, -1):
        masses[page.elements[index].parent] += masses[index]
    total = masses[0] + 1e-3
    cores = _innermost(masses, 0.5), _innermost(masses, 0.85)

    row = first_row
    before = 0.0
    for index in range(count):
        element = page.blocks[index].element
        mass = page.wordings[index].size * scores[index]
        path_mass, path_size = of_paths[0, page.paths[index]], of_paths[1, page.paths[index]]
        values = (
            np.float64(scores[index]),
            np.float64(scores[max(index - 1, 0)]),
            np.float64(scores[min(index + 1, count - 1)]),
            total,
            before / total,
            1 - (before + mass) / total,
            path_mass / total,
            path_mass / path_size,
        )
        row = _put(features, first_row, index, values)
        before += mass
        for core in cores:
            shared = common_ancestor(page.elements, element, core)
            wider_by = np.float64(page.totals[shared].size / page.totals[core].size)
            row = _put(features, row, index, (wider_by, masses[shared] / total))
        element = page.elements[element].owner
        for _ in range(LEVELS):
            element = page.wider[element]
            mass = masses[element]
            row = _put(features, row, index, (mass / total, mass / page.totals[element].size))
    return row


@kernel
def _innermost(masses: Any, share: float) -> int:
    """The innermost element with more than a share of the mass, which is a half at least."""
    for index in range(len(masses) - 1, 0, -1):
        if masses[index] > share * masses[0]:
            return index
    return 0
