"""Keep the rows that the user's own Python function accepts."""

import ast
import builtins
import hashlib
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa
from pydantic import Field, PrivateAttr, computed_field

from corpusmill.curate.filters.base import Filter, Judgement, UnfitError
from corpusmill.errors import UsageError
from corpusmill.schema.census import whole

_LOADING = threading.RLock()


class Function(Filter):
    key = "python"

    python: str = Field(pattern=r"^.+\.py:\w+$")
    _code: dict[str, bytes] = PrivateAttr(default_factory=dict)
    """The file, then the modules beside it that it imports. It is these bytes that run, on any
    node, so what is hashed is what ran."""
    _folder: Path = PrivateAttr()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sha256(self) -> str:
        return hashlib.sha256(repr(self._code).encode()).hexdigest()

    @property
    def file(self) -> str:
        return self.python.rpartition(":")[0]

    def load(self, path: Path) -> None:
        self._folder = path.parent
        try:
            self._read(path)
            self._function()
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
        except Exception as error:
            raise UsageError(f"Cannot load {self.python}: {self._describe(error)}.") from error

    def judge(self, rows: pa.Table) -> Judgement:
        batch = pa.record_batch(list(map(whole, rows.columns)), schema=rows.schema)
        try:
            answer = self._function()(batch)
        except Exception as error:
            raise UnfitError(self._describe(error)) from error
        try:
            keep = whole(answer) if isinstance(answer, pa.ChunkedArray) else pa.array(answer)
        except (TypeError, ValueError):
            keep = pa.nulls(0)
        if keep.type != pa.bool_() or len(keep) != len(rows):
            raise UnfitError(f"it should return a boolean for each of its {len(rows):,} rows")
        return Judgement({"": ~keep.fill_null(False).to_numpy(False)})

    def _read(self, path: Path) -> None:
        self._code[path.stem] = source = path.read_bytes()
        for node in ast.walk(ast.parse(source, path.name)):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
                if name not in self._code and (beside := path.with_name(f"{name}.py")).is_file():
                    self._read(beside)

    def _function(self) -> Callable[[pa.RecordBatch], Any]:
        module, name = self._module(Path(self.file).stem), self.python.rpartition(":")[2]
        if not callable(function := getattr(module, name, None)):
            raise NameError(f"it has no function {name}")
        return function  # type: ignore[no-any-return]

    def _module(self, name: str) -> ModuleType:
        def importing(wanted: str, *rest: Any, **options: Any) -> ModuleType:
            own = wanted in self._code
            return self._module(wanted) if own else builtins.__import__(wanted, *rest, **options)

        with _LOADING:
            if (full := f"{name}_{self.sha256}") not in sys.modules:
                sys.modules[full] = module = ModuleType(full)
                vars(module)["__builtins__"] = vars(builtins) | {"__import__": importing}
                vars(module)["__file__"] = str(self._folder / f"{name}.py")
                try:
                    exec(compile(self._code[name], f"{name}.py", "exec"), vars(module))
                except BaseException:
                    del sys.modules[full]
                    raise
            return sys.modules[full]

    def _describe(self, error: Exception) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename.removesuffix(".py") in self._code]
        place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
        return f"{place}{type(error).__name__}: {str(error).rstrip('.')}"
