"""Spell out what a page's attributes and styles say about its code, its tables and its lists."""

import re
from collections import defaultdict

from turbohtml import Document, Element, Text

MOST_SPAN = 50
MOST_CELLS = 5000
MOST_START = 1000
_CODE_LINES = "td.blob-code, .syntaxhighlighter td.code .line"
"""GitHub and SyntaxHighlighter lay code out as a table."""
_KEEPS_SPACES = re.compile(r"white-space\s*:\s*(pre|break-spaces)", re.IGNORECASE)


def spell_out_layout(page: Document) -> None:
    """Give code a `<pre>`, each row of a table all its cells, and a list its first number."""
    listings = defaultdict(list)
    for line in page.select(_CODE_LINES):
        listings[line.closest("table")].append(line.text.strip("\r\n"))
    for table, lines in listings.items():
        if table and table.parent:
            table.replace_with(_preformatted(Text("\n".join(lines))))
    for element in page.select('[style*="white-space" i], code:has(> br)'):
        is_styled = _KEEPS_SPACES.search(element.attr("style") or "")
        is_code = element.tag == "code" or "monospace" in (element.attr("style") or "")
        if (is_styled or element.tag == "code") and element.tag not in ("html", "body", "td"):
            has_lines = "\n" in element.text.strip() if not is_code else _has_lines(element)
            if has_lines and not element.closest("pre"):
                element.wrap(Element("pre"))
    for table in {cell.closest("table") for cell in page.select("[colspan], [rowspan]")}:
        if table:
            _fill_spans(table)
    for numbered in page.select("ol[start]"):
        for _ in range(_number(numbered, "start", MOST_START) - 1):
            numbered.insert(0, Element("li"))


def _has_lines(code: Element) -> bool:
    return bool("\n" in code.text.strip() or code.select_one("br, div"))


def _preformatted(text: Text) -> Element:
    pre = Element("pre")
    pre.append(text)
    return pre


def _number(element: Element, name: str, most: int) -> int:
    value = (element.attr(name) or "").strip()
    return int(value) if value.isdecimal() and len(value) < 5 and 0 < int(value) <= most else 1


def _fill_spans(table: Element) -> None:
    """Put an empty cell wherever another one reaches, so that values stay in their columns."""
    covered: dict[int, int] = {}
    """For each column, the first row that is free again."""
    cells_left = MOST_CELLS
    for number, row in enumerate(r for r in table.select("tr") if r.closest("table") == table):
        column = owed = 0
        for cell in [each for each in row.children if isinstance(each, Element)]:
            while covered.get(column, 0) > number:
                column += 1
                owed += 1
            if (cells_left := cells_left - owed - 1) < 0:
                return
            for _ in range(owed):
                cell.insert_before(Element("td"))
            width, height = (_number(cell, name, MOST_SPAN) for name in ("colspan", "rowspan"))
            covered |= dict.fromkeys(range(column, column + width), number + height)
            column += width
            owed = width - 1
