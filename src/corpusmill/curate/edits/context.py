"""The text around a match, by which a private value is told from its look-alikes."""

import re

Match = re.Match[bytes]

_CONTEXT_BYTES = 60


def pattern(source: str) -> re.Pattern[bytes]:
    """Compile a pattern for UTF-8 bytes. A character outside ASCII cannot be in a `[set]`."""
    return re.compile(source.encode())


def before(match: Match, size: int = _CONTEXT_BYTES) -> bytes:
    """What comes just before a match, on its line."""
    start = match.start()
    return bytes(match.string[max(0, start - size) : start]).rpartition(b"\n")[2]


def after(match: Match) -> bytes:
    """What comes just after a match, on its line."""
    end = match.end()
    return bytes(match.string[end : end + _CONTEXT_BYTES]).partition(b"\n")[0]
