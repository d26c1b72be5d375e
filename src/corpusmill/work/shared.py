"""The work store of a cluster: each node's scratch folder, in front of one folder on S3."""

import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from corpusmill.errors import DataError, StoreError
from corpusmill.store import Store
from corpusmill.work.part_store import PASSING, Work
from corpusmill.work.scratch import (
    DOWNLOADS,
    clear_abandoned,
    remove,
    scratch_folder,
    writing_scratch,
)

T = TypeVar("T")

FOLDER = "scratch"
"""In a corpus's work store."""
CHUNK_BYTES = 32 << 20
SMALL_BYTES = 2 << 20
"""A sorted table of up to this size is fetched whole, and of a larger one only a range."""
READS_AT_ONCE = 8
NONCE_BYTES = 12


@dataclass(frozen=True, kw_only=True)
class SharedWork(Work):
    """Private tables, such as a part's rows, stay on their node. Unpickled, it is that node's."""

    store: Store
    build: str
    scratch: str | None
    secret: bytes = field(repr=False)
    """Encrypts uploaded sources. It is never stored, so they are unreadable once the build ends."""

    def __reduce__(self) -> tuple[Callable[..., "SharedWork"], tuple[Any, ...]]:
        return _on_this_node, (self.store, self.build, self.scratch, self.secret, self.started)

    def has(self, key: str) -> bool:
        return self.is_here(key) or self.store.size(self._shared(key)) is not None

    def note(self, key: str, value: object) -> None:
        # In a file, for the node's other processes.
        with writing_scratch(self.root):
            (draft := self.new_file()).write_bytes(pickle.dumps(value))
            draft.replace(self._note(key))

    def noted(self, key: str) -> Any:
        with suppress(FileNotFoundError):
            return pickle.loads(self._note(key).read_bytes())
        return None

    def share_file(self, location: str) -> None:
        try:
            with Path(location).open("rb") as file:
                for number in count():
                    data, nonce = file.read(CHUNK_BYTES), os.urandom(NONCE_BYTES)
                    sealed = nonce + self._cipher().encrypt(nonce, data, None)
                    self.store.put(self._chunk(location, number), sealed)
                    if len(data) < CHUNK_BYTES:
                        return
        except OSError as error:
            raise DataError(f"Cannot read {location}: {error.strerror}.") from error

    def local_file(self, location: str) -> Path:
        with writing_scratch(self.root), (path := self.new_file()).open("wb") as file:
            for number in count():
                sealed = memoryview(self.store.get(self._chunk(location, number)))
                data = self._cipher().decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
                if file.write(data) < CHUNK_BYTES:
                    break
        return path

    def leave(self) -> None:
        """Delete this machine's folder."""
        remove(self.root)

    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self.secret)

    def _shared(self, key: str) -> str:
        return f"{FOLDER}/{self.build}/{key}"

    def _chunk(self, location: str, number: int) -> str:
        return self._shared(f"input-{xxh3_128_hexdigest(repr(location).encode())}-{number}")

    def _note(self, key: str) -> Path:
        return self.root / PASSING / f"note-{xxh3_128_hexdigest(repr(key).encode())}"

    def _path(self, key: str) -> Path:
        if not self.is_here(key):
            data = self.store.get(self._shared(key))
            with self._writing(key, True) as file:
                file.write(data)
        return self.root / key

    def _map(self, call: Callable[[str], T], keys: Iterable[str]) -> Iterable[T]:
        keys = list(keys)
        if all(key in self._fences and self.is_here(f"{key}.rows") for key in keys):
            return map(call, keys)
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            return list(pool.map(call, keys))

    def _read(self, key: str, start: int, stop: int, about: int) -> bytes:
        if about < SMALL_BYTES or self.is_here(key):
            return super()._read(key, start, stop, about)
        return self.store.get(self._shared(key), (start, stop))

    @contextmanager
    def _writing(self, key: str, private: bool) -> Iterator[Any]:
        with super()._writing(key, private) as file:
            yield file
        if not private:
            self.store.put(self._shared(key), (self.root / key).read_bytes(), durable=False)


def _made(
    root: Path, started: float, store: Store, build: str, scratch: str | None, secret: bytes
) -> SharedWork:
    node = xxh3_64_intdigest(f"{socket.gethostname()} {root}".encode()) | 1
    # A purge could not reach the caches of a cluster's nodes, so theirs end with the build.
    downloads = root / DOWNLOADS
    return SharedWork(
        root,
        downloads,
        started,
        node=node,
        store=store,
        build=build,
        scratch=scratch,
        secret=secret,
    )


def _on_this_node(
    store: Store, build: str, scratch: str | None, secret: bytes, started: float
) -> SharedWork:
    return _made(_node_folder(build, scratch), started, store, build, scratch, secret)


@cache
def _node_folder(build: str, scratch: str | None) -> Path:
    import fcntl  # not on Windows, where a build on one machine needs none of this

    root = scratch_folder(scratch) / f"corpusmill-{build}-node.work"
    with writing_scratch(root.parent):
        root.parent.mkdir(parents=True, exist_ok=True)
        # Held until this process ends. The folder is abandoned once none of the build's lives.
        _HELD.append(lock := root.with_suffix(".lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_SH)
        clear_abandoned(root.parent)
        root.mkdir(mode=0o700, exist_ok=True)
    return root


_HELD: list[object] = []


@contextmanager
def open_shared(own: Work, store: Store, scratch: str | None) -> Iterator[SharedWork]:
    """Open it under a lease, so that `gc` deletes only what a killed build has left."""
    work = _made(own.root, own.started, store, uuid.uuid4().hex, scratch, os.urandom(32))
    try:
        yield work
    finally:
        with suppress(StoreError):
            store.delete_below(f"{FOLDER}/{work.build}")
