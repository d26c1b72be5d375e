"""What every store offers: bytes under keys."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from corpusmill.errors import StoreError

Bytes = bytes | memoryview


class StoreFullError(StoreError):
    """A write failed for lack of space or quota. Deleting may still work."""


class MissingBucketError(StoreError):
    """The store's bucket does not exist."""


class HiddenVersionsError(StoreError):
    """A bucket keeps old versions of its objects, but refuses to list them."""


class Stored(NamedTuple):
    """An object in a listing. Its name is relative to the listed folder."""

    name: str
    size: int
    modified: float
    """By the store's clock."""


class ObjectVersion(NamedTuple):
    """One thing that a store holds under a key. Only a versioned bucket holds more than one."""

    key: str
    size: int
    modified: float
    """By the store's clock."""
    id: str | None = None
    """S3's version id. None where the store keeps no versions."""
    live: bool = True
    """Whether it is what reading the key gives, and not an old version or a delete marker."""
    is_marker: bool = False


class Refusal(NamedTuple):
    """Why a store still holds something that it was told to delete."""

    reason: str
    readable: bool
    """False if the key reads as deleted, so that only an old version takes space."""


Refusals = dict[ObjectVersion, Refusal]


class Store(Protocol):
    """Bytes under keys, in a folder or a bucket.

    Keys use `/`. Methods are thread-safe and fail with `StoreError` or `NotFoundError`.
    """

    near: bool
    """Whether a read may be as quick as a copy in memory."""

    def url(self, key: str = "") -> str:
        """The absolute path or `s3://` URL of a key."""

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """An object, or what it has of the bytes from `span[0]` up to but not `span[1]`."""

    def size(self, key: str) -> int | None:
        """An object's length, or None if there is no such object."""

    def put(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """Write an object, or replace it.

        No reader sees a part of it. Unless it is `durable`, a power cut may damage it.
        """

    def create(self, key: str, data: Bytes) -> bool:
        """Write an object unless its key exists. Of any racing writers, one gets True."""

    def names(self, folder: str) -> Iterator[str]:
        """The names of the objects directly in a folder, in no set order."""

    def walk(self, folder: str) -> Iterator[Stored]:
        """Every object below a folder, with the drafts of writes that never ended."""

    def live_versions(self, folder: str) -> Iterator[ObjectVersion]:
        """What `walk` finds, in the form that `erase` takes."""
        for entry in self.walk(folder):
            yield ObjectVersion(f"{folder}/{entry.name}", entry.size, entry.modified)

    def walk_versions(self, folder: str) -> Iterator[ObjectVersion]:
        """Every object below a folder, with a versioned bucket's old versions and delete markers.

        Raises:
            HiddenVersionsError: There may be such versions, but they cannot be listed.
        """
        return self.live_versions(folder)

    def delete(self, key: str) -> None:
        """Delete an object, if there is one. A versioned bucket keeps it as an old version."""

    def erase(self, versions: Sequence[ObjectVersion]) -> Refusals:
        """Delete for good, in batches, and return what the store would not let go of.

        Give all of a key's versions in one call. A refusal then never brings an older one back.
        """

    def delete_below(self, folder: str) -> None:
        """Erase all that is below a folder. It is an error if any object stays readable."""
        try:
            versions = list(self.walk_versions(folder))
        except HiddenVersionsError:
            versions = list(self.live_versions(folder))
        for version, refusal in self.erase(versions).items():
            if refusal.readable:
                raise StoreError(f"Cannot delete {self.url(version.key)}: {refusal.reason}.")
