"""A cluster's scratch and part store: a folder on each node, in front of one folder on S3."""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from corpusmill.errors import DataError, StoreError
from corpusmill.store import Store
from corpusmill.work.part_store import PartStore, Records
from corpusmill.work.products import Product
from corpusmill.work.scratch import (
    DOWNLOADS,
    Scratch,
    clear_abandoned,
    remove,
    scratch_folder,
    writing_scratch,
)

FOLDER = "scratch"
"""Where builds share their files, below a corpus's work folder."""
CHUNK_BYTES = 32 << 20
SMALL_BYTES = 2 << 20
"""A sorted table of up to this size is fetched whole, and of a larger one only a range."""
READS_AT_ONCE = 8
NONCE_BYTES = 12

_NODE_LOCKS: list[object] = []


@dataclass(frozen=True)
class _Build:
    """All that a node needs to join a build."""

    id: str
    bucket: Store
    scratch_location: str | None
    started: float
    secret: bytes = field(repr=False)
    """Encrypts uploaded sources. It is never stored, so they are unreadable once the build ends."""

    def key(self, name: str) -> str:
        return f"{FOLDER}/{self.id}/{name}"


class SharedScratch(Scratch):
    """One node's scratch folder. Unpickled on another node, it is that node's."""

    def __init__(self, root: Path, build: _Build, node: str = "") -> None:
        # A purge could not reach the download caches of the nodes, so theirs end with the build.
        super().__init__(root, root / DOWNLOADS, build.started)
        self.build = build
        self.node = node
        self._uploaded: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_this_node, (self.build,)

    def note(self, key: str, value: object) -> None:
        """Write the note to a file, for the node's other processes."""
        draft = self.new_file()
        with writing_scratch(self.root):
            draft.write_bytes(pickle.dumps(value))
            draft.replace(self._temporary / _hashed(key))

    def noted(self, key: str) -> Any:
        """What any process of this node has noted, or None."""
        with suppress(FileNotFoundError):
            return pickle.loads((self._temporary / _hashed(key)).read_bytes())
        return None

    def share_file(self, location: str) -> None:
        """Upload a file in encrypted chunks, of which the last is short."""
        if location in self._uploaded:
            return
        try:
            with Path(location).open("rb") as file:
                for number in count():
                    data = file.read(CHUNK_BYTES)
                    nonce = os.urandom(NONCE_BYTES)
                    sealed = nonce + self._cipher().encrypt(nonce, data, None)
                    self.build.bucket.put(self._chunk_key(location, number), sealed)
                    if len(data) < CHUNK_BYTES:
                        break
        except OSError as error:
            raise DataError(f"Cannot read {location}: {error.strerror}.") from error
        self._uploaded.add(location)

    def local_file(self, location: str) -> Path:
        """Download and decrypt a file that the driver has uploaded."""
        path = self.new_file()
        with writing_scratch(self.root), path.open("wb") as file:
            for number in count():
                sealed = memoryview(self.build.bucket.get(self._chunk_key(location, number)))
                data = self._cipher().decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
                if file.write(data) < CHUNK_BYTES:
                    break
        return path

    def delete(self) -> None:
        """Delete this node's folder."""
        remove(self.root)

    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self.build.secret)

    def _chunk_key(self, location: str, number: int) -> str:
        return self.build.key(f"input-{_hashed(location)}-{number}")


class SharedPartStore(PartStore):
    """A part store whose tables any node can read, but for the local ones."""

    scratch: SharedScratch

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedPartStore, (self.scratch,)

    def has(self, product: Product, key: str) -> bool:
        """Whether the table is on this node, or can be fetched."""
        if super().has(product, key) or product.is_local:
            return super().has(product, key)
        build = self.scratch.build
        return build.bucket.size(build.key(f"{product.name}-{key}")) is not None

    def _fetch(self, name: str) -> Path:
        if not self._path(name).exists():
            build = self.scratch.build
            with self._writing(name, is_local=True) as file:
                file.write(build.bucket.get(build.key(name)))
        return self._path(name)

    def _read_all(self, read: Callable[[str], Records], names: list[str]) -> list[Records]:
        if all(self._path(f"{name}.rows").exists() for name in names):
            return super()._read_all(read, names)
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            return list(pool.map(read, names))

    def _read_bytes(self, name: str, span: tuple[int, int], file_size: int) -> bytes:
        if file_size < SMALL_BYTES or self._path(name).exists():
            return super()._read_bytes(name, span, file_size)
        return self.scratch.build.bucket.get(self.scratch.build.key(name), span)

    @contextmanager
    def _writing(self, name: str, is_local: bool) -> Iterator[Any]:
        with super()._writing(name, is_local) as file:
            yield file
        if not is_local:
            build = self.scratch.build
            build.bucket.put(build.key(name), self._path(name).read_bytes(), durable=False)


@contextmanager
def open_shared(own: Scratch, bucket: Store, location: str | None) -> Iterator[SharedPartStore]:
    """The driver's view of a new shared store. `location` is `--scratch`, for the nodes.

    Open it under a lease, so that `gc` deletes only what a killed build has left.
    """
    build = _Build(uuid.uuid4().hex, bucket, location, own.started, os.urandom(32))
    try:
        yield SharedPartStore(SharedScratch(own.root, build))
    finally:
        with suppress(StoreError):
            bucket.delete_below(f"{FOLDER}/{build.id}")


def _on_this_node(build: _Build) -> SharedScratch:
    import ray

    root = _node_folder(build.id, build.scratch_location)
    return SharedScratch(root, build, ray.get_runtime_context().get_node_id())


@cache
def _node_folder(build_id: str, location: str | None) -> Path:
    import fcntl  # not on Windows, where a build on one machine needs none of this

    root = scratch_folder(location) / f"corpusmill-{build_id}-node.work"
    with writing_scratch(root.parent):
        root.parent.mkdir(parents=True, exist_ok=True)
        # Held until this process ends. The folder is abandoned once none of the build's lives.
        _NODE_LOCKS.append(lock := root.with_suffix(".lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_SH)
        clear_abandoned(root.parent)
        root.mkdir(mode=0o700, exist_ok=True)
    return root


def _hashed(name: str) -> str:
    return xxh3_128_hexdigest(repr(name).encode())
