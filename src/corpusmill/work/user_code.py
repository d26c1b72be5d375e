"""Run a user's Python file, on any node, and know what it depends on."""

import ast
import builtins
import hashlib
import re
import sys
import threading
import traceback
import uuid
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from corpusmill.errors import UsageError
from corpusmill.work.dependencies import Dependencies


class UserCode:
    """A file and the modules beside it that it imports, as they were when one build began.

    It is these bytes that run, so what is hashed is what ran. They run afresh for each build,
    since they may read data as they load.
    """

    def __init__(self, path: Path, sources: dict[str, bytes], build: str) -> None:
        self.path = path
        self.sha256 = hashlib.sha256(repr(sources).encode()).hexdigest()
        self.dependencies = Dependencies(path.parent)
        self._sources = sources
        self._build = build
        self._modules: dict[str, ModuleType] = {}
        self._loading = threading.RLock()

    def __reduce__(self) -> tuple[Callable[..., "UserCode"], tuple[Any, ...]]:
        return _on_this_node, (self.path, tuple(self._sources.items()), self._build)

    @classmethod
    def load(cls, path: Path, name: str) -> "UserCode":
        """Read and run the file at a path, which a recipe's `FILE:FUNCTION` names."""
        sources: dict[str, bytes] = {}
        try:
            _read_with_neighbours(path, sources)
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"Cannot load {name}: {type(error).__name__}: {error}.") from error
        code = cls(path, sources, uuid.uuid4().hex)
        try:
            code.function(name.rpartition(":")[2])
        except Exception as error:
            raise UsageError(f"Cannot load {name}: {code.describe(error)}.") from error
        return code

    def function(self, name: str) -> Callable[..., Any]:
        """A function of the file. Raises whatever loading the file does."""
        function = getattr(self._module(self.path.stem), name, None)
        if not callable(function):
            raise NameError(f"it has no function {name}")
        watched: Callable[..., Any] = self.dependencies.watching()(function)
        return watched

    def has(self, pattern: str) -> bool:
        """Whether a regular expression matches somewhere in the code."""
        return any(re.search(pattern.encode(), source) for source in self._sources.values())

    def describe(self, error: Exception) -> str:
        """An error in a line, with the location in the user's code that it comes from."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.removesuffix(".py") in self._sources]
        location = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
        return f"{location}{type(error).__name__}: {str(error).rstrip('.')}"

    def _module(self, name: str) -> ModuleType:
        with self._loading:
            if name not in self._modules:
                module = self._modules[name] = ModuleType(f"{name}_{self.sha256}")
                try:
                    self._execute(name, module)
                except BaseException:
                    del self._modules[name]
                    raise
            return self._modules[name]

    def _execute(self, name: str, module: ModuleType) -> None:
        sys.modules[module.__name__] = module  # dataclasses look there
        namespace = vars(module)
        namespace["__builtins__"] = vars(builtins) | {"__import__": self._import}
        namespace["__file__"] = str(self.path.with_name(f"{name}.py"))
        self.dependencies.note_source(self._sources[name])
        with self.dependencies.watching():
            exec(compile(self._sources[name], f"{name}.py", "exec"), namespace)
        self.dependencies.note_paths(value for key, value in namespace.items() if key[:2] != "__")

    def _import(self, name: str, *arguments: Any, **options: Any) -> ModuleType:
        if name in self._sources:
            return self._module(name)
        module = builtins.__import__(name, *arguments, **options)
        self.dependencies.note_module(sys.modules.get(name.partition(".")[0], module))
        return module


@lru_cache(16)
def _on_this_node(path: Path, sources: tuple[tuple[str, bytes], ...], build: str) -> UserCode:
    """A worker loads the code once for each build, not for each task."""
    return UserCode(path, dict(sources), build)


def _read_with_neighbours(path: Path, sources: dict[str, bytes]) -> None:
    sources[path.stem] = path.read_bytes()
    for node in ast.walk(ast.parse(sources[path.stem], path.name)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [node.module or ""]
        for name in names:
            neighbour = path.with_name(f"{name}.py")
            if name not in sources and neighbour.is_file():
                _read_with_neighbours(neighbour, sources)
