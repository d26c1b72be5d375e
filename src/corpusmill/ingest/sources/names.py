"""What a file's name says: its split, and whether a pattern covers it."""

import re
from functools import cache

from corpusmill.core.splits import Split, split_named
from corpusmill.errors import DataError

_WILD = re.compile(r"(\*\*/|\*\*|\*|\?|\[!?[^\]/]+\])")
_WILDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def printable(name: str) -> str:
    """A file's or member's name, with its bytes spelt out where they are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def split_of(*paths: str) -> Split:
    """The split that the first of these paths below a source's root names, else train."""
    return next(filter(None, map(_split_in, paths)), "train")


def _split_in(path: str) -> Split | None:
    """A folder named for a split outranks a word in the file's name, which outranks a word in a
    folder's name: `train/test_cases.jsonl` and `test_data/train.jsonl` are both train.
    """
    if not _MAY_NAME(path):
        return None
    *folders, name = path.split("/")
    for folder in folders:
        if split := split_named(folder):
            return split
    for part in (name, *folders):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part) if _MAY_NAME(part) else []
        found = sorted({split for word in words if (split := split_named(word))})
        if len(found) > 1:
            raise DataError(
                f"{path}: the name says both {' and '.join(found)}. "
                "Give it a [[source]] with `split` set, or rename it."
            )
        if found:
            return found[0]
    return None


_MAY_NAME = re.compile("train|dev|val|test|quant", re.IGNORECASE).search


def split_glob(path: str) -> tuple[str, str | None]:
    """The folder before the first wildcard, and the pattern below it if there is one."""
    if not (wild := _WILD.search(path)):
        return path, None
    cut = path.rfind("/", 0, wild.start()) + 1
    return path[:cut], path[cut:]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    def translate(index: int, text: str) -> str:
        if index % 2 == 0:
            return re.escape(text)
        members = re.sub(r"[\\\[^]", r"\\\g<0>", text[1:-1])
        return _WILDS.get(text) or f"[{re.sub('^!', '^', members)}]"

    parts = (translate(index, text) for index, text in enumerate(_WILD.split(pattern)))
    return re.compile("".join(parts) + "(?:/.*)?", re.DOTALL)


def matches(path: str, pattern: str) -> bool:
    """Whether a glob covers a path or a folder above it. Only `**` crosses a `/`."""
    return bool(_compiled(pattern.rstrip("/")).fullmatch(path))


def may_hold(folder: str, pattern: str) -> bool:
    """Whether a glob can cover any path below a folder."""
    steps = pattern.split("/")[: folder.count("/") + 1]
    return any("**" in step for step in steps) or matches(folder, "/".join(steps))


def matches_anywhere(path: str, patterns: list[str]) -> bool:
    """As in .gitignore, a pattern with no `/` in it applies at any depth."""
    return any(matches(path, p if "/" in p.rstrip("/") else f"**/{p}") for p in patterns)
