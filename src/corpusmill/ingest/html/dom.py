"""Parse a page as a browser would, and leave only what a reader sees, with formulas as TeX."""

import re
from contextlib import suppress

import turbohtml
from turbohtml import Document, Element

from corpusmill.ingest.html.formulas import write_formulas
from corpusmill.ingest.html.layout import spell_out_layout

_NEVER_TEXT = """
    script, style, template, svg, link, meta, iframe, object, video, audio, canvas, map, source,
    noembed, noframes, option, datalist, rt, rp, del
"""
_HIDDEN = 'noscript, dialog, [hidden], [aria-hidden="true"]'
_MAY_BE_HIDDEN = ", ".join(
    f'[style*="{word}" i]' for word in ("none", "visibility", "-999", "opacity", "size", "overflow")
)
_HIDING_STYLE = re.compile(
    r"(^|;)(display:none|visibility:hidden|(left|top|text-indent):-999\d|"
    r"(max-)?height:0(px)?;overflow:hidden)"
)
_FADING_STYLE = re.compile(r"(^|;)(opacity|font-size):0(px)?(;|!|$)(?!.*trans)")
"""On an element with others in it, these are how animations start and how grids close gaps."""
_SHOWN_LATER = re.compile(r"(?i)^S:\w+ |accord[io]|collaps|expander|faq|tab-?_?pane|region$")
_OVERLAY = re.compile(r"(?i)cookie|consent|privacy|gdpr|modal|popup|dialog")
_ABOUT_COOKIES = ':is(article, main) :is(section, h2, h3, h4)[id*="cookie" i]'
_SELF_CLOSED = r"(?i)<(script|title|textarea|iframe)([^<>]{0,500})/>"
_MOST_REVEALED = 8


def parse(html: bytes | str, charset: str | None) -> Document:
    """Parse a page. The encoding is its BOM's, else `charset`, else its own, else a guess."""
    if isinstance(html, bytes) and charset:
        with suppress(LookupError):  # a browser passes over a label that it does not know
            return turbohtml.parse(html, encoding=charset, positions=False)
    return turbohtml.parse(html, detect_encoding=True, positions=False)


def title_and_source(html: bytes | str, charset: str | None) -> tuple[str, str]:
    """A page's title, and its HTML as text."""
    page = parse(html, charset)
    found = page.select_one("title")
    title = " ".join(found.text.split()) if found else ""
    if isinstance(html, str):
        return title, html
    is_utf8 = (page.encoding or "").lower() == "utf-8"
    return title, html.decode("utf-8-sig", "replace") if is_utf8 else page.html


def visible_markup(page: Document, *, reveal_above: int | None = None) -> bytes:
    """Strip a page, and give it as well-formed UTF-8 with every end tag.

    A hidden element with more than `reveal_above` bytes stays: a script would have shown it.
    """
    write_formulas(page)
    page.remove(_NEVER_TEXT)
    styled = filter(_is_styled_away, page.select(_MAY_BE_HIDDEN))
    revealed = 0
    for element in [*page.select(_HIDDEN), *styled]:
        if element.tag in ("html", "body") or _will_be_shown(element):
            continue
        may_be_revealed = revealed < _MOST_REVEALED and not _OVERLAY.search(_names_of(element))
        if reveal_above and may_be_revealed and _size_of(element) > reveal_above:
            revealed += 1
        else:
            element.extract()
    spell_out_layout(page)
    for section in page.select(_ABOUT_COOKIES):  # or it would pass for a notice
        del section.attrs["id"]
    return page.html.encode(errors="replace")


def with_end_tags(html: bytes | str) -> bytes | str:
    """XHTML's `<script/>` would swallow the rest of a page that is parsed as HTML."""
    if isinstance(html, str):
        return re.sub(_SELF_CLOSED, r"<\1\2></\1>", html)
    return re.sub(_SELF_CLOSED.encode(), rb"<\1\2></\1>", html)


def _size_of(element: Element) -> int:
    """The bytes of its text, unless it has been removed with another."""
    return len(" ".join(element.text.split()).encode()) if element.closest("html") else 0


def _names_of(element: Element) -> str:
    return " ".join(element.attr(name) or "" for name in ("id", "class", "role"))


def _is_styled_away(element: Element) -> bool:
    style = "".join((element.attr("style") or "").lower().split())
    is_faded = _FADING_STYLE.search(style) and not element.select_one(":not(a, b, i)")
    return bool(is_faded or _HIDING_STYLE.search(style))


def _will_be_shown(element: Element) -> bool:
    """Whether it is a closed tab or accordion, streamed in by React, or the page behind a modal."""
    if element.tag in ("span", "i", "a"):
        return False
    is_only_muted = element.attr("aria-hidden") and element.attr("hidden") is None
    is_page = (
        is_only_muted and not element.attr("style") and element.select_one("main, h1, article p")
    )
    return bool(is_page or _SHOWN_LATER.search(_names_of(element)))


def description_of(page: Document) -> str:
    """What a page says of itself to search engines. That is often the start of its main text."""
    found = page.select('meta[name="description"], meta[property="og:description"]')
    return " ".join(meta.attr("content") or "" for meta in found[:2])
