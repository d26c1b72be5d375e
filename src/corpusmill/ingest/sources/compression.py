"""Decompress by suffix, and transcode."""

import bz2
import codecs
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

CHUNK = 1 << 20


def chunks(stream: Any) -> Iterator[bytes]:
    """Read a stream to its end, a chunk at a time."""
    return iter(partial(stream.read, CHUNK), b"")


def _streams(new: Callable[[], Any], raw: IO[bytes]) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` take a damaged later stream for the end of the file."""
    decoder = new()
    data = b""
    while True:
        if decoder.eof:
            data = decoder.unused_data.lstrip(b"\0")
            while not data and (more := raw.read(CHUNK)):
                data = more.lstrip(b"\0")
            if not data:
                return
            decoder = new()
        elif decoder.needs_input and not (data := raw.read(CHUNK)):
            raise EOFError("it ends in the middle of a compressed stream")
        yield decoder.decompress(data, CHUNK)
        data = b""


CODECS: dict[str, Callable[[IO[bytes]], Iterator[bytes]]] = {
    ".gz": lambda raw: chunks(igzip.open(raw)),
    ".zst": lambda raw: chunks(pa.input_stream(raw, compression="zstd")),
    ".bz2": partial(_streams, bz2.BZ2Decompressor),
    ".xz": partial(_streams, lzma.LZMADecompressor),
}
_SHORT = {
    ".zstd": ".zst",
    ".gzip": ".gz",
    ".tgz": ".tar.gz",
    ".tbz2": ".tar.bz2",
    ".txz": ".tar.xz",
    ".tzst": ".tar.zst",
}

_CODEC_ERRORS = (isal_zlib.error, zlib.error, lzma.LZMAError, pa.ArrowException)
DAMAGE: tuple[Any, ...] = (OSError, EOFError, *_CODEC_ERRORS)
"""What the codecs raise for a stream that is cut off or corrupt."""


def strip_codec(name: str) -> tuple[str, str | None]:
    """A name without its compression suffix, and that suffix."""
    stem, dot, suffix = name.rpartition(".")
    codec = f"{dot}{suffix}".lower()
    if codec in _SHORT:
        return strip_codec(stem + _SHORT[codec])
    return (stem, codec) if codec in CODECS else (name, None)


def _mark(error: UnicodeError) -> tuple[str, int]:
    """Bad bytes are spelt out behind 0xFF, which is never UTF-8, so their row is a reject."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    bad = error.object[error.start : error.end]
    return "\udcff" + "".join(f"\\x{byte:02x}" for byte in bad), error.end


codecs.register_error("corpusmill-mark", _mark)


def as_utf8(data: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Transcode bytes to UTF-8.

    Those that do not decode are marked, so that their row is a reject.
    """
    for text in codecs.iterdecode(data, encoding, "corpusmill-mark"):
        yield text.encode(errors="surrogateescape")
