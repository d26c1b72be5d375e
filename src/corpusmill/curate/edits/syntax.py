"""Say what each line looks like on its own: a statement, a comment, or plain text."""

import string
from enum import IntEnum
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusmill.core.arrays import Bytes, Indices, Mask, bytes_and_offsets
from corpusmill.core.kernel import kernel, read_only
from corpusmill.curate.text import matching


class LineType(IntEnum):
    """What a line looks like, whatever its neighbours are."""

    BLANK = 0
    TEXT = 1
    UNSURE = 2
    """Common both in code and on pages, such as a word in lower case."""
    COMMENT = 3
    STATEMENT = 4


LineTypes = NDArray[np.uint8]

_NAME = r"[A-Za-z_$@%][\w$]*"
_PATH = rf"[*&]*{_NAME}(?:(?:\.|->|::?|-)[\w$]+|\[[^\]]*\])*"
_SQL_OBJECTS = "OR|TABLE|INDEX|UNIQUE|VIEW|FUNCTION|TYPE|TRIGGER|SCHEMA|DATABASE|EXTENSION|OPERATOR"

_STATEMENT_STARTS = (
    # An assignment, a call, a key and its value, and a label.
    rf"(?:[a-z]+ ){{0,3}}{_PATH}(?:, ?{_PATH})*(?:: [^=]{{1,40}})?\s*"
    r"(?:[-+*/|&:?.]|\|\|)?=(?:[^=]|$)",
    rf"(?:[a-z]+ )?{_PATH}!?\((?:$|[^\d]|\d+[^\d)])",
    r"(?:- )?[a-z_$][\w.$/-]*:(?:\s|$)|(?:\"[^\"]+\"|'[^']+'):(?:$|\s+[^A-Z\s])|\[?\{ ?\"",
    # A keyword, with enough of its syntax that no sentence matches.
    r"(?:else|elif|elsif|elseif|endif|endfor|endfunc\w*|endwhile|esac|fi|then|pass|break|begin|end"
    r"|ensure|rescue|return|raise|yield|do|done|try|finally|continue|True|False|None|EOF)$",
    r"(?:if|elif|while|for|with|except|case|match|class|async)\b.*(?::|\bthen|\bdo)(?:\s+#.*)?$",
    r"(?:if|for|while|switch|catch|function|foreach|[a-z]+_[a-z_]+) ?\(",
    r"(?:return|raise|yield|assert|throw|await|del|print|echo|puts) (?:\S+$|.*[(\[\"'=_])",
    r"(?:def|defn|fn|func|fun|function!?|sub|proc|subroutine|elsif|elseif|typedef|struct|impl) ",
    r"(?:import|package|module|namespace|using|use|require|include|class) (?:[\w.:]+$|.*[\"'(<_])",
    r"import [\w.]+(?:,| as )|from [\w.]+ import |end (?:if|do|module|subroutine|function|program)",
    r"#\s?(?:include|define|undef|ifn?def|if|elif|else|endif|pragma|import)\b|#!|#\[",
    r"(?:End|Exit) (?:Sub|If|Function|With|Select)$|Dim \w+.* As |(?:Sub|Function) \w+ ?\(",
    r"(?:SELECT|FROM|WHERE|AND|JOIN|SET|UPDATE|RUN|COPY|WORKDIR|RETURNS|LANGUAGE|AS) [a-z*(/'.]",
    rf"(?:CREATE|ALTER|DROP) (?:{_SQL_OBJECTS}) |INSERT INTO |DELETE FROM |(?:ORDER|GROUP) BY ",
    r"(?:BEGIN|DECLARE|EXCEPTION|LOOP|AS \$\w*\$)$",
    # Fortran, a call without brackets, assembly, and a row of a table of constants.
    r"(?:END|MODULE|SUBROUTINE|PROGRAM|USE|CALL) [a-z]|END (?:DO|IF|MODULE|SUBROUTINE|PROGRAM)",
    r"[a-z]+_[a-z_]+ [\"':]|[A-Z][A-Z.]+\s+\S*(?:[$(]|[A-Z]\d)\S*, ?\S+(?:$|,|\s+//)",
    r"0x[0-9A-Fa-f]+[UL]*,",
    # A prompt, a command, or the head of a diff.
    r"--- a/|\+\+\+ b/|@@+ -|diff -|>>>|\.\.\.  |[$%] [a-z./]|In \[\d+\]|\./\w",
    r"(?:sudo|apt|apt-get|pip3?|npm|npx|yarn|git|docker|kubectl|cargo|conda|brew|curl|wget|cd|mkdir"
    r"|chmod|python3?|cmake|syn|syntax|setlocal) +[a-z./~$-]",
    # A tag, a decorator, a directive, a section of settings, a Lisp form, and a closing bracket.
    r"<[/?!]?[A-Za-z][\w:-]*(?:[\s>]|/>|$)|\{[%{]|@(?:[a-z]+\.\w|[A-Z][a-z]+$|property$|\w+method$)",
    r"\.(?:[a-z_]|[A-Z]{1,2}\b)|\.\. [\w:-]+::|\[\[?[a-z][\w-]*[._][\w.-]+\]\]?$",
    r"\((?:def[\w-]+|let\*?|setq|ns|require|provide|lambda|cond) |[})\]]",
)
_CAPITALISED_KEYWORDS = ("End", "Exit", "Dim", "Sub", "Function", "True", "False", "None")
"""Those of the patterns above that start as a sentence does."""

# These two read no more than two characters, so that a table can stand in for them.
_STATEMENT_ENDS = r"(?:[{(\[\\]|[\w)\]}\"'*+>-];|\)[:,]|[\"'\]}],|=>|&&|\|\||\*/|::)$"
_COMMENT_STARTS = r"""^(?:#|//|/\*|--|;|%|![^\[]|\(\*|\{-|<!|["']\s|\.\\|""|'')"""
_UNSURE_STARTS = r"""^[a-z_@$\\"'`(\[{<.:=&|+~^?,]"""

_LONGEST_UNSURE = 200
"""A line of more bytes that is no statement is a paragraph."""
_ASCII = 128
_SPACE = ord(" ")
_BYTE_ORDER_MARK = tuple("\ufeff".encode())
_LOWER = np.array([chr(byte) in string.ascii_lowercase for byte in range(256)])
_UPPER = np.array([chr(byte) in string.ascii_uppercase for byte in range(256)])


def classify_lines(lines: pa.Array) -> LineTypes:
    """The `LineType` of each line. The lines have no white space at their ends."""
    data, offsets = bytes_and_offsets(lines)
    types, undecided = _first_guesses(read_only(data), read_only(offsets), *_pair_tables())
    is_statement = matching(lines.filter(undecided), f"^(?:{'|'.join(_STATEMENT_STARTS)})")
    types[np.flatnonzero(undecided)[is_statement]] = LineType.STATEMENT
    return types


@cache
def _pair_tables() -> tuple[LineTypes, Mask, Mask]:
    """By pair of bytes: the type that it starts, and whether it starts a keyword or ends code."""
    characters = [chr(byte) if byte < _ASCII else "é" for byte in range(256)]
    pairs = pa.array([first + second for first in characters for second in characters])
    starts = np.full(len(pairs), LineType.TEXT, np.uint8)
    starts[matching(pairs, _UNSURE_STARTS)] = LineType.UNSURE
    starts[matching(pairs, _COMMENT_STARTS)] = LineType.COMMENT
    keywords = matching(pairs, "|".join(word[:2] for word in _CAPITALISED_KEYWORDS))
    ends = matching(pairs, _STATEMENT_ENDS)
    shape = len(characters), len(characters)
    return starts.reshape(shape), keywords.reshape(shape), ends.reshape(shape)


@kernel
def _first_guesses(
    data: Bytes, offsets: Indices, starts: LineTypes, keywords: Mask, ends: Mask
) -> tuple[LineTypes, Mask]:
    """The types that the ends of the lines give, and which lines may yet start a statement."""
    types = np.full(len(offsets) - 1, LineType.BLANK.value, np.uint8)
    undecided = np.zeros(len(types), np.bool_)
    for line in range(len(types)):
        start = offsets[line]
        stop = offsets[line + 1]
        if stop - start > len(_BYTE_ORDER_MARK) and (
            (data[start], data[start + 1], data[start + 2]) == _BYTE_ORDER_MARK
        ):
            # Only a file starts with one, and the patterns would not see past it.
            types[line] = LineType.COMMENT
            continue
        if start == stop:
            continue
        first = data[start]
        second = data[start + 1] if stop - start > 1 else _SPACE
        next_to_last = data[stop - 2] if stop - start > 1 else _SPACE
        types[line] = starts[first, second]
        if types[line] == LineType.UNSURE and stop - start > _LONGEST_UNSURE:
            types[line] = LineType.TEXT
        if types[line] != LineType.COMMENT and ends[next_to_last, data[stop - 1]]:
            types[line] = LineType.STATEMENT
        elif _UPPER[first] and _LOWER[second] and not keywords[first, second]:
            undecided[line] = not _starts_with_word(data, start + 1, stop)
        else:
            undecided[line] = first < _ASCII
    return types, undecided


@kernel
def _starts_with_word(data: Bytes, position: int, stop: int) -> bool:
    """Whether lower-case letters lead to the end of the line, or to a space and another word."""
    while position < stop and _LOWER[data[position]]:
        position += 1
    if position + 1 >= stop:
        return True
    following = data[position + 1]
    return bool(data[position] == _SPACE and (_LOWER[following] or _UPPER[following]))
