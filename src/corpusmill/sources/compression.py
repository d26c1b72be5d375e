"""Decompress by suffix."""

from collections.abc import Callable
from typing import IO, Any, cast

import pyarrow as pa
from isal import igzip, isal_zlib

Stream = IO[bytes]

CODECS: dict[str, Callable[[Stream], Stream]] = {
    ".gz": lambda raw: cast(Stream, igzip.open(raw)),
    ".zst": lambda raw: cast(Stream, pa.input_stream(raw, compression="zstd")),
}
CODECS[".zstd"] = CODECS[".zst"]

DAMAGE: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error, pa.ArrowException)
"""What the codecs raise for a stream that is cut off or corrupt."""


def strip_codec(name: str) -> tuple[str, str | None]:
    """A name without its compression suffix, and that suffix."""
    stem, dot, suffix = name.rpartition(".")
    codec = f"{dot}{suffix}".lower()
    return (stem, codec) if codec in CODECS else (name, None)
