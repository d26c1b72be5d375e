"""From a page's HTML to its title and its main text."""

from typing import NamedTuple

import numpy as np

from corpusmill.core.arrays import Bytes
from corpusmill.ingest.html import dom
from corpusmill.ingest.html.features import Page, measured
from corpusmill.ingest.html.measure import Floats, measure_blocks
from corpusmill.ingest.html.model import most_likely, score_blocks, trained
from corpusmill.ingest.html.render import even_out_rows, render, table_cells
from corpusmill.ingest.html.scan import scan
from corpusmill.ingest.html.vocabulary import CUE_TABLE, TABLES

MOST_TAGS = 1_000_000
MOST_BLOCKS = 200_000
"""Each takes 1 KB for its features."""

BARE_BYTES = 300
REVEALED_BYTES = 1000
"""A page with so little prose is waiting for a script, if one element hides so much."""


class Scanned(NamedTuple):
    """A page, ready for the model."""

    page: Page
    text: Bytes
    title: str


def extract(html: bytes | str, charset: str | None = None) -> tuple[str, str]:
    """A page's title and its main text. Raises ValueError, with a reason, past a limit."""
    scanned = scan_page(html, charset)
    if not len(scanned.text):
        return scanned.title, ""
    return scanned.title, main_text(scanned, score_blocks(scanned.page, *trained()))


def scan_page(html: bytes | str, charset: str | None = None) -> Scanned:
    """Parse a page, and measure the text that a reader would see."""
    if (
        len(html) > MOST_TAGS
        and (html.count("<") if isinstance(html, str) else html.count(b"<")) > MOST_TAGS
    ):
        raise ValueError(f"The page has over {MOST_TAGS:,} tags, which is the limit.")
    scanned = _scanned(html, charset, reveal_above=None)
    if scanned.page.totals[0]["prose"] < BARE_BYTES:
        html = dom.with_end_tags(html)
        if not len(scanned.text):
            scanned = _scanned(html, charset, reveal_above=None)
        revealed = _scanned(html, charset, reveal_above=REVEALED_BYTES)
        if revealed.page.totals[0]["prose"] > REVEALED_BYTES:
            return revealed
    return scanned


def main_text(scanned: Scanned, scores: Floats) -> str:
    """The text of the blocks that these scores speak for."""
    page, text, _ = scanned
    cells = table_cells(page)
    even_out_rows(page, cells, scores)
    is_chosen = most_likely(scores, page.wordings["size"])
    return render(page, text, cells, is_chosen).tobytes().decode()


def _scanned(html: bytes | str, charset: str | None, *, reveal_above: int | None) -> Scanned:
    document = dom.parse(html, charset)
    description = np.frombuffer(
        bytearray(dom.description_of(document), "utf-8", "replace"), np.uint8
    )
    markup = np.frombuffer(dom.visible_markup(document, reveal_above=reveal_above), np.uint8)
    elements, blocks, text, title = scan(markup, TABLES, bool(reveal_above))
    if len(blocks) > MOST_BLOCKS:
        raise ValueError(f"The page has over {MOST_BLOCKS:,} lines, which is the limit.")
    wordings = measure_blocks(blocks, text, title, description, TABLES[CUE_TABLE])
    return Scanned(measured(elements, blocks, wordings), text, title.tobytes().decode())
