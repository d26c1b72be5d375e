"""Find the lines that are code: whole source files, and blocks inside pages.

A row is a source file if its name says so, or if it opens as one and has little plain text.
In any other row, code is what stands between fences, and the lines around statements.
"""

import numpy as np
import pyarrow as pa

from corpusmill.core.arrays import Bytes, Indices, Mask, bytes_and_offsets, walk_fields
from corpusmill.core.kernel import kernel, read_only
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.syntax import LineType, LineTypes, classify_lines
from corpusmill.curate.text import Lines, matching

_NAME_FIELDS = frozenset(
    {"path", "file", "file_path", "filepath", "file_name", "filename", "max_stars_repo_path"}
)
_SUFFIXES = """
    asm bash bat bzl c cc cjs clj cmake cpp cs css cu cuh cxx dart el erl ex exs f f90 f95 fs go
    gradle groovy h hh hpp hs ini ipynb java jl js jsx kt kts less lisp lua m mjs mk ml mm nim pas
    pl pm proto ps1 py pyi pyx r rb rs s sass scala scm scss sh sol sql svelte swift tcl tex tf toml
    ts tsx v vb vhd vim vue yaml yml zig zsh
"""
"""Not `html`, `php` or `json`: those also name the page or the shard that a text was taken from."""
_SOURCE_NAME = (
    rf"(?i)(?:\.(?:{'|'.join(_SUFFIXES.split())})|\b(?:Makefile|Dockerfile|CMakeLists\.txt))$"
)
_PAGE_URL = "^https?://"
"""Such as `https://example.pl`."""

_MOST_TEXT_IN_FILE = 0.3
"""The share of a source file's lines that may look like plain text."""
_FEWEST_STATEMENTS_IN_FILE = 0.1
"""As a share of the lines outside comments."""
_MOST_TEXT_IN_TABLE = 0.05
"""The share of plain text in a source file that has fewer statements."""
_FEWEST_STATEMENTS_IN_BLOCK = 0.25
_LONGEST_GAP = 3
"""In a block with few statements, the most lines between two of them that are code too."""

_SPACE, _TAB, _HASH, _COLON, _BACKTICK, _TILDE = b" \t#:`~"
_TAB_WIDTH = 4
_FENCE = np.frombuffer(b"```", np.uint8)
_FENCE_SIZES = (3, 4)
"""A longer row of marks underlines a heading."""
_DIRECTIVE = np.frombuffer(b".. code", np.uint8)
_SHEBANG = np.frombuffer(b"#!/", np.uint8)
_PERL_END = np.frombuffer(b"__END__", np.uint8)
_PERL_DATA = np.frombuffer(b"__DATA__", np.uint8)


def _arrays(marks: str) -> tuple[Bytes, ...]:
    return tuple(np.frombuffer(mark.encode(), np.uint8) for mark in marks.split())


# What opens a comment or a string of many lines, and what closes it.
_OPENERS = _arrays("\"\"\" ''' /* <!-- --[[ (* {- =head =pod =item =begin")
_CLOSERS = _arrays("\"\"\" ''' */ --> ]] *) -} =cut =cut =cut =end")
_QUOTES = tuple(b"\"'")
_TRIPLE = 3
_QUOTE_KINDS = len(_QUOTES)
"""The first of those, which may open anywhere in a line. The others open at its start."""
_LESS_THAN = ord("<")
_BEFORE_TAG = tuple(b"<-~\"'")
_IN_TAG = np.array([bytes([byte]).isupper() or byte == ord("_") for byte in range(256)])
_SHORTEST_TAG = 3
_LONGEST_HERE_DOCUMENT = 10_000
"""In lines. It bounds the search after a shift such as `1 <<BITS`."""
_STARTS_OPENER = np.zeros(256, np.bool_)
_STARTS_OPENER[[opener[0] for opener in _OPENERS]] = True


def named_as_source(table: pa.Table, file_names: pa.Array | None) -> Mask:
    """Which rows have a source file's name: in `file_names`, or in a field such as `path`."""
    named = np.zeros(len(table), np.bool_)
    if file_names is not None:
        named |= matching(file_names, _SOURCE_NAME)
    for path, _, values, row_of in walk_fields(table):
        if values.type == STRING and None not in path and str(path[-1]).lower() in _NAME_FIELDS:
            is_source = matching(values, _SOURCE_NAME) & ~matching(values, _PAGE_URL)
            named[row_of(np.flatnonzero(is_source))] = True
    return named


def code_lines(lines: Lines, trimmed: Lines) -> Mask:
    """Which lines are code. `trimmed` has the same lines without the white space at their ends."""
    row_starts = np.searchsorted(lines.rows, np.arange(lines.texts + 1))
    data, offsets = bytes_and_offsets(lines.values)
    indents = _indents(read_only(data), read_only(offsets))
    data, offsets = bytes_and_offsets(trimmed.values)
    types = classify_lines(trimmed.values)
    return _code_lines(read_only(data), read_only(offsets), types, indents, row_starts)


@kernel
def _indents(data: Bytes, offsets: Indices) -> Indices:
    """The width of the white space that starts each line. One stray space is no indent."""
    indents = np.zeros(len(offsets) - 1, np.int64)
    for line in range(len(indents)):
        position = offsets[line]
        while position < offsets[line + 1] and data[position] in (_SPACE, _TAB):
            indents[line] += 1 if data[position] == _SPACE else _TAB_WIDTH
            position += 1
        if indents[line] == 1:
            indents[line] = 0
    return indents


@kernel
def _code_lines(
    data: Bytes, offsets: Indices, types: LineTypes, indents: Indices, row_starts: Indices
) -> Mask:
    code = np.zeros(len(types), np.bool_)
    for row in range(len(row_starts) - 1):
        first = row_starts[row]
        stop = row_starts[row + 1]
        row_offsets = offsets[first : stop + 1]
        row_types = types[first:stop]
        row_indents = indents[first:stop]
        row_code = code[first:stop]
        _mark_long_comments(data, row_offsets, row_types)
        if _is_source_file(data, row_offsets, row_types, row_indents):
            row_code[:] = True
        else:
            _doubt_lone_text(row_types)
            _mark_fenced(data, row_offsets, row_code)
            # What stands outside a fence is no part of the block inside it.
            row_types[row_code] = LineType.TEXT
            _mark_literal_blocks(data, row_offsets, row_types, row_indents, row_code)
            _mark_blocks(row_types, row_indents, row_code)
    return code


@kernel
def _starts_with(text: Bytes, position: int, mark: Bytes) -> bool:
    size = 0
    while size < len(mark) and position + size < len(text) and text[position + size] == mark[size]:
        size += 1
    return size == len(mark)


@kernel
def _mark_long_comments(data: Bytes, offsets: Indices, types: LineTypes) -> None:
    """Mark the lines of block comments and long strings as comments."""
    text = data[: offsets[-1]]
    unclosed = np.zeros(len(_OPENERS), np.bool_)
    line = 0
    while line < len(types):
        last = line
        kind, opened = _opener(data[offsets[line] : offsets[line + 1]])
        if kind >= 0 and not unclosed[kind]:
            closer = _CLOSERS[kind]
            position = offsets[line] + opened
            while position < len(text) and not (
                text[position] == closer[0] and _starts_with(text, position, closer)
            ):
                position += 1
            unclosed[kind] = position == len(text)
            while not unclosed[kind] and offsets[last + 1] <= position:
                last += 1
        elif types[line] == LineType.UNSURE and (
            _starts_with(text, offsets[line], _PERL_END)
            or _starts_with(text, offsets[line], _PERL_DATA)
        ):
            last = len(types) - 1
        elif types[line] == LineType.STATEMENT:
            last = _here_document_end(data, offsets, line)
        if last > line:
            for inside in range(line, last + 1):
                if types[inside] in (LineType.TEXT.value, LineType.UNSURE.value):
                    types[inside] = LineType.COMMENT
        line = last + 1


@kernel
def _opener(line: Bytes) -> tuple[int, int]:
    """Which of the openers a line has, or -1, and the position after it."""
    if len(line) and _STARTS_OPENER[line[0]]:
        for kind in range(_QUOTE_KINDS, len(_OPENERS)):
            if _starts_with(line, 0, _OPENERS[kind]):
                return kind, len(_OPENERS[kind])
    # Any three quotes in a row cover one of every third byte.
    for probe in range(0, len(line), _TRIPLE):
        if line[probe] in _QUOTES:
            kind = 0 if line[probe] == _QUOTES[0] else 1
            for start in range(max(0, probe - _TRIPLE + 1), probe + 1):
                if _starts_with(line, start, _OPENERS[kind]):
                    return kind, start + _TRIPLE
    return -1, 0


@kernel
def _here_document_end(data: Bytes, offsets: Indices, line: int) -> int:
    """The line that ends what a `<<EOF` in this line starts, or else this line."""
    stop = offsets[line + 1]
    start = offsets[line] + 1
    while start < stop and not data[start - 1] == data[start] == _LESS_THAN:
        start += 1
    while start < stop and data[start] in _BEFORE_TAG:
        start += 1
    end = start
    while end < stop and _IN_TAG[data[end]]:
        end += 1
    if end - start >= _SHORTEST_TAG:
        for other in range(line + 1, min(len(offsets) - 1, line + _LONGEST_HERE_DOCUMENT)):
            is_as_long = offsets[other + 1] - offsets[other] == end - start
            if is_as_long and _starts_with(data, offsets[other], data[start:end]):
                return other
    return line


@kernel
def _is_source_file(data: Bytes, offsets: Indices, types: LineTypes, indents: Indices) -> bool:
    """Whether a row opens with code, as no page does, and goes on with little plain text."""
    comments = statements = unsure = indented_text = text = 0
    opens_as_code = closes_as_code = False
    for line in range(len(types)):
        line_type = types[line]
        if line_type == LineType.BLANK:
            continue
        closes_as_code = line_type in (LineType.STATEMENT.value, LineType.COMMENT.value)
        if line_type == LineType.COMMENT:
            comments += 1
            # Markdown has `<!--` too, and its headings look like the comments that start with #.
            opens_as_code |= not unsure and data[offsets[line]] not in (_HASH, _LESS_THAN)
        elif line_type == LineType.STATEMENT:
            if not comments + statements + unsure and _starts_with(data, offsets[line], _SHEBANG):
                return True
            statements += 1
            opens_as_code |= unsure <= _LONGEST_GAP
        elif line_type == LineType.UNSURE:
            if not opens_as_code and _starts_with(data, offsets[line], _FENCE):
                return False
            unsure += 1
        elif not opens_as_code:
            return False
        elif indents[line]:
            indented_text += 1
        else:
            text += 1
    outside_comments = statements + unsure + indented_text + text
    filled = comments + outside_comments
    if not opens_as_code:
        return not outside_comments
    if statements >= _FEWEST_STATEMENTS_IN_FILE * outside_comments:
        return text <= _MOST_TEXT_IN_FILE * filled
    # A table of data, or a language of bare commands.
    return text + (0 if closes_as_code else indented_text) <= _MOST_TEXT_IN_TABLE * filled


@kernel
def _doubt_lone_text(types: LineTypes) -> None:
    """One line between two statements may be code, as the return type of a C function is."""
    for line in range(1, len(types) - 1):
        is_between = types[line - 1] == types[line + 1] == LineType.STATEMENT
        if is_between and types[line] == LineType.TEXT:
            types[line] = LineType.UNSURE


@kernel
def _mark_fenced(data: Bytes, offsets: Indices, code: Mask) -> None:
    """Mark Markdown's fences and what is between them."""
    opened = -1
    opening_size = 0
    for line in range(len(code)):
        start = offsets[line]
        stop = offsets[line + 1]
        if start == stop or data[start] not in (_BACKTICK, _TILDE):
            continue
        size = 1
        while start + size < stop and data[start + size] == data[start]:
            size += 1
        if opened < 0:
            if size in _FENCE_SIZES and _BACKTICK not in data[start + size : stop]:
                opened = line
                opening_size = size
        elif data[start] == data[offsets[opened]] and opening_size <= size == stop - start:
            code[opened : line + 1] = True
            opened = -1
    # A text that was cut off ends inside its block. Tildes may have been an underline.
    if opened >= 0 and data[offsets[opened]] == _BACKTICK:
        code[opened:] = True


@kernel
def _mark_literal_blocks(
    data: Bytes, offsets: Indices, types: LineTypes, indents: Indices, code: Mask
) -> None:
    """Mark what is indented under reStructuredText's `::` or `.. code-block::`."""
    depth = -1
    for line in range(len(types)):
        if types[line] == LineType.BLANK:
            continue
        if 0 <= depth < indents[line]:
            code[line] = True
            continue
        depth = -1
        if types[line] == LineType.STATEMENT:
            text = data[offsets[line] : offsets[line + 1]]
            ends_in_colons = len(text) > 1 and text[-1] == text[-2] == _COLON
            if ends_in_colons or _starts_with(text, 0, _DIRECTIVE):
                depth = indents[line]


@kernel
def _mark_blocks(types: LineTypes, indents: Indices, code: Mask) -> None:
    """Mark the statements, and the lines around them as far as the plain text on either side."""
    start = 0
    filled = statements = 0
    statement_indent = 0
    for line in range(len(types) + 1):
        if line == len(types) or (
            types[line] == LineType.TEXT
            and (not statements or indents[line] < max(statement_indent, 1))
        ):
            if statements >= _FEWEST_STATEMENTS_IN_BLOCK * filled:
                code[start:line] = True
            elif statements:
                _mark_sparse_block(types[start:line], code[start:line])
            start = line + 1
            filled = statements = 0
        elif types[line] != LineType.BLANK:
            filled += 1
            if types[line] == LineType.STATEMENT:
                if not statements or indents[line] < statement_indent:
                    statement_indent = indents[line]
                statements += 1


@kernel
def _mark_sparse_block(types: LineTypes, code: Mask) -> None:
    """Mark the statements, the comments, and the short gaps between them."""
    previous = -_LONGEST_GAP - 2
    for line in range(len(types)):
        if types[line] in (LineType.STATEMENT.value, LineType.COMMENT.value):
            start = previous if line - previous - 1 <= _LONGEST_GAP else line
            code[start : line + 1] = True
            previous = line
