"""Find what a user's code depends on besides its own source, so that a change redoes its work.

As a compiler's dependency file does, a result records what was read to make it, with a digest of
each. It is reused only while all those digests still hold.
"""

import ast
import hashlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from xxhash import xxh3_128

Digests = dict[str, str]
"""By `KIND:NAME`, where the kind is a key of `_DIGESTS`."""

MOST_FILES = 10_000
"""A larger folder that the code names is no model's, and only the files that it opens count."""
LONGEST_LIST = 20
"""A longer list of strings in the code is data, and names no files."""

_OUTSIDE_EVENTS = ("socket.connect", "subprocess.Popen", "os.system", "os.posix_spawn")
_LISTING_EVENTS = ("os.listdir", "os.scandir")
_EVENTS = frozenset(("open", "sqlite3.connect", *_LISTING_EVENTS, *_OUTSIDE_EVENTS))
_LIKE_PATH = re.compile(r"[^\0\n]{0,500}\w[^\0\n]{0,500}")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
_QUOTED_IN_SQL = re.compile(r"'([^']+\.\w+)'")

_FILE_NAME = re.compile(r"[\w~./-]*\w\.[a-zA-Z]\w*")
_SETTINGS_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env")
_SETTINGS_CHARACTERS = 1 << 16
_NO_DATA_SUFFIXES = (".py", ".toml", ".log", ".out")
_LARGEST_HASHED = 16 << 20
"""A larger file beside the code goes by its size and time, unless the code names or opens it."""

_WATCHER: ContextVar["Dependencies | None"] = ContextVar("watcher", default=None)


class Dependencies:
    """What some code has read so far. One object serves one build, in one process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._now: Digests = {}
        self._seen: Digests = {}

    def seen(self) -> Digests:
        """All that the code is known to depend on."""
        return dict(self._seen)

    def add(self, seen: Digests) -> None:
        """Note what the same code has read in another process."""
        self._seen.update(seen)

    def are_current(self, recorded: Mapping[str, str]) -> bool:
        """Whether all that an earlier run read is as it was then."""
        return all(self._digest(name) == digest for name, digest in recorded.items())

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what this thread reads through Python."""
        _install_hook()
        self._note("packages:")
        token = _WATCHER.set(self)
        try:
            yield
        finally:
            _WATCHER.reset(token)

    def note_source(self, source: bytes) -> None:
        """Note the files and variables that code names. Native libraries open files unseen."""
        strings = list(_strings_in(ast.parse(source)))
        self.note_paths([*strings, *_QUOTED_IN_SQL.findall(" ".join(strings))])
        # The end of a path such as f"{HERE}/lists/block.txt".
        self.note_paths(text.lstrip("/") for text in strings if text.startswith("/"))
        self._note(f"beside:{self._folder}")
        if re.search(rb"environ|getenv|expandvars", source):
            for name in filter(_VARIABLE.fullmatch, strings):
                self._note(f"variable:{name}")
                self.note_paths([os.environ.get(name, "")])

    def note_paths(self, values: Iterable[object]) -> None:
        """Note those of these values that may be paths, from the code's folder or the current."""
        texts = (os.fspath(each) for each in values if isinstance(each, str | Path))
        for text in filter(_LIKE_PATH.fullmatch, texts):
            for path in {os.path.expanduser(text), os.path.join(self._folder, text)}:  # noqa: PTH111, PTH118
                if os.path.isdir(path):  # noqa: PTH112
                    if not self._folder.is_relative_to(Path(path).absolute()):
                        self._note(f"folder:{path}")
                elif path.endswith(".log"):
                    continue  # the code writes it, and a read through Python is seen anyway
                elif os.path.isfile(path) or re.search(r"\.\w+$", path):  # noqa: PTH113
                    self._note(f"file:{path}")

    def note_module(self, module: ModuleType) -> None:
        """Note an imported module. One that is being worked on changes without a new version."""
        if not (file := getattr(module, "__file__", None)):
            return
        self._note(f"file:{file}")
        if hasattr(module, "__path__") and not file.startswith(_installed_folders()):
            self._note(f"folder:{Path(file).parent}")

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _OUTSIDE_EVENTS:
            self._note("outside:")
        elif isinstance(arguments[0], str | bytes | os.PathLike):
            path = os.fsdecode(arguments[0])
            is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
            if is_written or path.startswith(_installed_folders()) or _is_importing(event):
                return
            with suppress(ValueError):
                path = importlib.util.source_from_cache(path)
            self._note(f"listing:{path}" if event in _LISTING_EVENTS else f"file:{path}")

    def _note_paths_in(self, settings: Path) -> None:
        """Note the files that a file of settings names."""
        with suppress(OSError), settings.open(errors="replace") as file:
            self.note_paths(_FILE_NAME.findall(file.read(_SETTINGS_CHARACTERS)))

    def _note(self, name: str) -> None:
        if name not in self._seen:
            self._seen[name] = self._digest(name)
            if name.startswith("file:") and name.endswith(_SETTINGS_SUFFIXES):
                self._note_paths_in(Path(name.removeprefix("file:")))

    def _digest(self, name: str) -> str:
        if name not in self._now:
            kind, _, argument = name.partition(":")
            token = _WATCHER.set(None)  # these reads are not the code's
            try:
                self._now[name] = _DIGESTS[kind](argument)
            except OSError:
                self._now[name] = "unreadable"
            finally:
                _WATCHER.reset(token)
        return self._now[name]


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (watcher := _WATCHER.get()):
            watcher._on_event(event, arguments)

    sys.addaudithook(hook)


def _is_importing(event: str) -> bool:
    """Whether this is an import's look through the folders on `sys.path`."""
    return event == "os.listdir" and "importlib" in sys._getframe(3).f_code.co_filename


@cache
def _installed_folders() -> tuple[str, ...]:
    """Folders whose files go by the packages' versions, or are the system's."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{folder}/" for folder in (*folders, "/proc", "/sys", "/dev"))


def _strings_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif len(getattr(node, "elts", getattr(node, "keys", ()))) <= LONGEST_LIST:
        for child in ast.iter_child_nodes(node):
            yield from _strings_in(child)


def _of_value(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _of_file(path: str) -> str:
    if not Path(path).is_file():
        return "missing"
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def _of_folder(path: str) -> str:
    found = (each for each in Path(path).rglob("*") if "__pycache__" not in each.parts)
    files = sorted(filter(Path.is_file, islice(found, MOST_FILES + 1)))
    if next(found, None):
        return "large"
    return _of_value([(file, (info := file.stat()).st_size, info.st_mtime_ns) for file in files])


def _of_files_beside(folder: str) -> str:
    """A native library may open any of them, by a name that the code computes."""
    digests = []
    for file in sorted(filter(Path.is_file, Path(folder).iterdir())):
        if not (file.name.startswith(".") or file.suffix in _NO_DATA_SUFFIXES):
            status = file.stat()
            is_small = status.st_size <= _LARGEST_HASHED
            content = _of_file(str(file)) if is_small else status.st_mtime_ns
            digests.append((file.name, status.st_size, content))
    return _of_value(digests)


def _of_packages(_: str) -> str:
    """The names of these folders hold the version of every installed package."""
    found = (each.name for folder in sys.path for each in Path(folder).glob("*.*-info"))
    return _of_value(sorted(set(found)))


_DIGESTS: dict[str, Callable[[str], str]] = {
    "file": _of_file,
    "folder": _of_folder,
    "beside": _of_files_beside,
    "listing": lambda path: _of_value(sorted(each.name for each in Path(path).iterdir())),
    "variable": lambda name: _of_value(os.environ.get(name)),
    "packages": _of_packages,
    # Nothing tells whether a server or a program would answer the same again.
    "outside": lambda _: uuid.uuid4().hex,
}
