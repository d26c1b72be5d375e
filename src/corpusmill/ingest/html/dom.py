"""Parse a page as a browser would, and leave only what a reader sees, with formulas as TeX."""

import re
from contextlib import suppress

import turbohtml
from turbohtml import Document, Element, Text

_NEVER_TEXT = """
    script, style, template, svg, link, meta, iframe, object, video, audio, canvas, map, source,
    noembed, noframes, option, datalist, rt, rp
"""
_HIDDEN = 'noscript, dialog, [hidden], [aria-hidden="true"]'
_MAY_BE_HIDDEN = '[style*="none" i][style*="display" i], [style*="visibility" i]'
_HIDING_STYLE = re.compile(r"(^|[;\s])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SHOWN_LATER = re.compile(
    r"^S:\w+ |accord[io]|collaps|expander|faq|tab-?_?pane|region$", re.IGNORECASE
)
_FORMULAS = 'math, script[type^="math/tex"], img[class*="tex"], img[class*="math"]'
_FORMULA_IMAGES = ("tex", "latex", "math", "mwe-math-fallback-image")
_FORMULA_WRAPPERS = ".katex, .mwe-math-element, mjx-container"
"""Each of these holds a formula twice: as MathML, and as it is drawn."""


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
    for formula in page.select(_FORMULAS):
        _replace_with_tex(formula)
    page.remove(_NEVER_TEXT)
    styled = (e for e in page.select(_MAY_BE_HIDDEN) if _HIDING_STYLE.search(e.attr("style") or ""))
    for element in [*page.select(_HIDDEN), *styled]:
        is_revealed = reveal_above and len(" ".join(element.text.split()).encode()) > reveal_above
        if not (is_revealed or element.tag in ("html", "body") or _will_be_shown(element)):
            element.extract()
    return page.html.encode(errors="replace")


def _will_be_shown(element: Element) -> bool:
    """Whether it is a closed tab or accordion, or content that React streams in."""
    names = " ".join(element.attr(name) or "" for name in ("id", "class", "role"))
    return element.tag not in ("span", "i") and bool(_SHOWN_LATER.search(names))


def description_of(page: Document) -> str:
    """What a page says of itself to search engines. That is often the start of its main text."""
    found = page.select('meta[name="description"], meta[property="og:description"]')
    return " ".join(meta.attr("content") or "" for meta in found[:2])


def _replace_with_tex(formula: Element) -> None:
    if formula.tag == "math":
        source = formula.select_one('annotation[encoding*="tex" i]')
        tex = source.text if source else formula.attr("alttext")
        is_display = formula.attr("display") == "block"
    elif formula.tag == "script":
        tex = formula.text
        is_display = "display" in (formula.attr("type") or "")
    else:
        classes = (formula.attr("class") or "").split()
        is_formula = any(
            name.removesuffix("-inline").removesuffix("-display") in _FORMULA_IMAGES
            for name in classes
        )
        tex = formula.attr("alt") if is_formula else None
        is_display = False
    wrapper = formula.closest(_FORMULA_WRAPPERS) or formula
    if not wrapper.parent:
        return
    if tex and (tex := tex.strip().strip("$")):
        mark = "$$" if is_display else "$"
        wrapper.replace_with(Text(f"{mark}{tex}{mark}"))
    elif formula.tag == "math":
        wrapper.replace_with(Text(" ".join(formula.stripped_strings)))
