"""Show rejected rows to a person."""

import re
from collections.abc import Iterator

import pyarrow as pa

EXCERPT_BYTES = 160
_VISIBLE = {"\t": "⇥", "\r": "␍", "\n": "⏎"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal obeys none of them."""
    return _CONTROL.sub(lambda found: _VISIBLE.get(found[0], ascii(found[0])[1:-1]), text)


def excerpt_of(raw: bytes | None) -> str:
    """The start of a reject's bytes."""
    if raw is None:
        return "(Its bytes are not kept, because of masking or a takedown.)"
    stop = min(len(raw), EXCERPT_BYTES)
    while EXCERPT_BYTES - 3 < stop < len(raw) and raw[stop] & 0xC0 == 0x80:
        stop -= 1
    excerpt = printable(raw[:stop].decode(errors="backslashreplace"))
    return f"{excerpt}…" if stop < len(raw) else excerpt


def describe_rejects(rejects: pa.Table) -> Iterator[str]:
    """Describe each reject by its file, line and reason, with its first bytes on a second line."""
    for batch in rejects.to_batches(100):
        for row in batch.to_pylist():
            heading = f"{row['file']}:{row['line']}: {row['reason']}"
            yield f"{printable(heading)}\n    {excerpt_of(row['raw'])}"
