"""A store in a local or network folder."""

import errno
import os
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from corpusmill.errors import NotFoundError, StoreError
from corpusmill.store.base import (
    Bytes,
    ObjectVersion,
    Refusal,
    Refusals,
    Store,
    Stored,
    StoreFullError,
)


class FolderStore(Store):
    """A `Store` whose keys are paths below a folder. It makes folders as it needs them."""

    near = True

    def __init__(self, root: str) -> None:
        self.root = Path(root).expanduser().absolute()

    def url(self, key: str = "") -> str:
        """The absolute path of a key."""
        return str(self.root / key)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """Read an object, or a range of its bytes."""
        with self._explained("read", key):
            if span is None:
                return (self.root / key).read_bytes()
            # Three system calls: a reader's threads wait for the GIL after each.
            file = os.open(f"{self.root}/{key}", os.O_RDONLY)
            try:
                return os.pread(file, span[1] - span[0], span[0])
            finally:
                os.close(file)

    def size(self, key: str) -> int | None:
        """An object's length, or None if there is no such object."""
        with suppress(NotFoundError), self._explained("read", key):
            return (self.root / key).stat().st_size
        return None

    def put(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """Write a draft, and rename it to the key."""
        with self._explained("write", key):
            self._write(key, data, os.replace, durable)

    def create(self, key: str, data: Bytes) -> bool:
        """Write a file unless it exists, and return whether this call did."""
        with self._explained("write", key):
            (self.root / key).parent.mkdir(parents=True, exist_ok=True)
            try:
                # Unlike a rename, a link refuses to replace its target, on NFS too.
                self._write(key, data, os.link, durable=True)
            except FileExistsError:
                return False
        return True

    def names(self, folder: str) -> Iterator[str]:
        """The names of the objects directly in a folder."""
        with suppress(NotFoundError), self._explained("list", folder):
            for entry in list(os.scandir(self.root / folder)):
                if entry.is_file() and not entry.name.startswith("."):
                    yield entry.name

    def walk(self, folder: str) -> Iterator[Stored]:
        """Every object below a folder."""
        with self._explained("list", folder):
            for path in (self.root / folder).rglob("*"):
                with suppress(FileNotFoundError):  # deleted meanwhile
                    if stat.S_ISREG((status := path.stat()).st_mode):
                        name = path.relative_to(self.root / folder).as_posix()
                        yield Stored(name, status.st_size, status.st_mtime)

    def erase(self, versions: Sequence[ObjectVersion]) -> Refusals:
        """Delete for good, and return what could not be deleted."""
        refusals = {}
        for version in versions:
            try:
                (self.root / version.key).unlink(missing_ok=True)
            except OSError as error:
                refusals[version] = Refusal(error.strerror or str(error), readable=True)
        return refusals

    def delete(self, key: str) -> None:
        """Delete an object, if there is one."""
        with self._explained("delete", key):
            (self.root / key).unlink(missing_ok=True)

    def _write(
        self, key: str, data: Bytes, put_in_place: Callable[[Path, Path], None], durable: bool
    ) -> None:
        target = self.root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            put_in_place(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        if not durable:
            return
        # The name has to survive a power cut too, or a manifest could outlive its shards.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise NotFoundError(f"{self.url(key)} does not exist.") from error
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            kind = StoreFullError if is_full else StoreError
            raise kind(f"Cannot {verb} {self.url(key)}: {error.strerror}.") from error
