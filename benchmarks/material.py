"""Read real source files and web pages for the benchmark of the edits."""

import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

LARGEST_FILE = 300_000
SOURCE_SUFFIXES = frozenset(
    {".c", ".cmake", ".cpp", ".css", ".f90", ".go", ".h", ".hpp", ".java", ".js", ".json", ".lua"}
    | {".php", ".pl", ".pm", ".py", ".rb", ".rs", ".s", ".sh", ".sql", ".tcl", ".toml", ".ts"}
    | {".vim", ".xml", ".yaml", ".yml"}
)
_PROSE_FILE = re.compile(r"AUTHORS.*|copyright|changelog.*|.*\.(html|md|md\.gz)")
_HIDDEN_TAGS = frozenset({"script", "style", "noscript", "template", "svg"})
_INLINE_TAGS = frozenset(
    {"a", "abbr", "acronym", "b", "cite", "code", "em", "font", "i", "kbd", "label", "mark"}
    | {"samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"}
)


@dataclass
class Document:
    """A file's text or a page's, with what its markup says about it."""

    kind: str
    """A source file's suffix, or else such as "web page". Of "prose", the markup says nothing."""
    text: str
    code: set[str] = field(default_factory=set)
    """The lines in `<pre>` or between fences, without the white space at their ends."""
    links: list[str] = field(default_factory=list)
    """The targets of `mailto:` and `tel:` links."""
    headings: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    """The `src` of each image."""


class _PageText(HTMLParser):
    """All visible text, a block on each line, as in Common Crawl's WET files."""

    def __init__(self, page: Document) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._page = page
        self._pending = ""
        self._hidden_by: str | None = None
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        target = dict(attrs).get("href") or ""
        if target.startswith(("mailto:", "tel:")):
            self._page.links.append(unquote(target.partition("?")[0]))
        if tag == "img":
            self._page.images.append(dict(attrs).get("src") or "")
        if tag in _HIDDEN_TAGS:
            self._hidden_by = self._hidden_by or tag
        self._end_block(tag)
        self._in_pre |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = None
        if re.fullmatch(r"h\d", tag):
            self._page.headings.append(" ".join(self._pending.split()))
        self._end_block(tag)
        self._in_pre &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._pending += data

    def _end_block(self, tag: str) -> None:
        if tag in _INLINE_TAGS:
            return
        if self._in_pre:
            lines = [line for line in self._pending.split("\n") if line.strip()]
            self.lines += lines
            self._page.code.update(line.strip() for line in lines)
        elif self._pending.strip():
            self.lines.append(" ".join(self._pending.split()))
        self._pending = ""


def _page(kind: str, html: str) -> Document:
    page = Document(kind, "")
    parser = _PageText(page)
    parser.feed(html + "<p>")
    page.text = "\n".join(parser.lines)
    return page


def read_pages(path: Path) -> Iterator[Document]:
    """JSON Lines with a web page in `html`."""
    for line in pa.input_stream(path).read().splitlines():
        yield _page("web page", json.loads(line)["html"])


def read_files(folder: Path) -> Iterator[Document]:
    """The source files, HTML, Markdown and changelogs under a folder."""
    for path in sorted(folder.rglob("*")):
        is_source = path.suffix in SOURCE_SUFFIXES
        if not (is_source or _PROSE_FILE.fullmatch(path.name)):
            continue
        if not path.is_file() or path.is_symlink():
            continue
        data = path.read_bytes()
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        if len(data) > LARGEST_FILE or not data.strip():
            continue
        text = data.decode("utf-8", "ignore")
        if is_source:
            yield Document(path.suffix, text)
        elif path.suffix == ".html":
            yield _page("page of a manual", text)
        elif ".md" in path.suffixes:
            blocks = re.findall(r"(?ms)^ *```[^`\n]*\n(.*?)^ *```", text)
            code = {line.strip() for block in blocks for line in block.split("\n")}
            yield Document("markdown", text, code)
        else:
            yield Document("prose", text)
