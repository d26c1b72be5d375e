"""What every store offers: bytes under keys."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

Bytes = bytes | memoryview


class Stored(NamedTuple):
    name: str
    size: int
    modified: float
    """By the store's clock."""


class Store(Protocol):
    """Keys use `/`. Methods are thread-safe and fail with `StoreError` or `NotFoundError`."""

    near: bool
    """Whether a read may be as quick as a copy in memory."""

    def url(self, key: str = "") -> str:
        """An absolute path or an `s3://` URL."""

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """An object, or what it has of the bytes from `span[0]` up to but not `span[1]`."""

    def size(self, key: str) -> int | None:
        """An object's length, or None if there is no such object."""

    def put(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """No reader sees a part of it. Unless it is `durable`, a power cut may damage it."""

    def create(self, key: str, data: Bytes) -> bool:
        """As `put`, unless the key exists. Of any number of racing writers, one gets True."""

    def names(self, folder: str) -> Iterator[str]:
        """The names of the objects directly in a folder, in no set order."""

    def walk(self, folder: str) -> Iterator[Stored]:
        """Every object below a folder, with the drafts of writes that never ended."""

    def delete(self, key: str) -> None:
        """It is no error if there is no such object."""

    def delete_below(self, folder: str) -> None:
        """Every object that `walk` finds."""
