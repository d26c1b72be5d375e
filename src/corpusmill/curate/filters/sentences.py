"""What ends a sentence, in any script."""

import pyarrow.compute as pc

from corpusmill.core.arrays import Mask
from corpusmill.curate.text import Lines, matching

STOPS = "。！？．｡।॥؟۔։።፧។။།"
"""Beside the full stop, the question mark and the exclamation mark."""
CLOSERS = "”’»」』）"


def ends_with(lines: Lines, marks: str) -> Mask:
    """Which lines end with one of the marks. Thai and Lao have none, so their lines always pass."""
    last = pc.utf8_slice_codeunits(lines.values, -1)
    return matching(last, rf"[{marks}\p{{Thai}}\p{{Lao}}]")
