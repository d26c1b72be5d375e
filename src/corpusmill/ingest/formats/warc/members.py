"""Read one gzip member or zstd frame of a file at a time. Crawlers write one for each record."""

import io
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from isal import igzip_lib

READ_BYTES = 1 << 15
_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"
"""Of the skippable frame in which the Internet Archive puts a file's dictionary."""
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MOST_DICTIONARY_BYTES = 16 << 20


class DamageError(Exception):
    """A record cannot be read. The text says why."""


class Codec(NamedTuple):
    """How a file's members are compressed."""

    magic: bytes
    new_decoder: Callable[[], Any]
    error: Any
    first: int = 0
    """Where the first member starts."""


GZIP = Codec(
    b"\x1f\x8b\x08",
    lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    igzip_lib.IsalError,
)


def zstd_codec(file: IO[bytes]) -> Codec:
    """The codec of a `.warc.zst`, with the dictionary at its start if it has one."""
    from backports import zstd

    file.seek(0)
    if file.read(4) != _DICTIONARY_MAGIC:
        return Codec(_ZSTD_MAGIC, zstd.ZstdDecompressor, zstd.ZstdError)
    size = int.from_bytes(file.read(4), "little")
    content = file.read(min(size, _MOST_DICTIONARY_BYTES))
    try:
        if content.startswith(_ZSTD_MAGIC):
            content = zstd.ZstdDecompressor().decompress(content, _MOST_DICTIONARY_BYTES)
        dictionary = zstd.ZstdDict(content)
    except (zstd.ZstdError, ValueError) as error:
        raise DamageError("its dictionary is damaged") from error
    return Codec(_ZSTD_MAGIC, lambda: zstd.ZstdDecompressor(dictionary), zstd.ZstdError, 8 + size)


class Member(io.RawIOBase):
    """The decompressed bytes of the member that starts at a position. Raises DamageError."""

    def __init__(self, file: IO[bytes], start: int, codec: Codec) -> None:
        self._file = file
        self._position = start
        self._codec = codec
        self._decoder = codec.new_decoder()

    @property
    def end(self) -> int:
        """Where it ends in the file, once all of it has been read."""
        return self._position - len(self._decoder.unused_data)

    def readable(self) -> bool:
        """It is."""
        return True

    def readinto(self, target: Any) -> int:
        """Decompress no more than is asked for."""
        data = b""
        while not data and not self._decoder.eof:
            compressed = b""
            if needs_input := self._decoder.needs_input:
                self._file.seek(self._position)
                compressed = self._file.read(READ_BYTES)
                self._position += len(compressed)
            try:
                data = self._decoder.decompress(compressed, len(target))
            except self._codec.error as error:
                raise DamageError("its compressed bytes are damaged") from error
            if needs_input and not (compressed or data or self._decoder.eof):
                raise DamageError("the file ends in the middle of it")
        target[: len(data)] = data
        return len(data)
