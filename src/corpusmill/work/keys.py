"""Cache keys by stage. Each covers the code and the libraries that its stage runs, and no others.

So no stage has a version number to remember, and a change to the command line, the reader or the
report redoes no work. A step adds its own libraries: see `Step.cache_key`.
"""

import hashlib
import json
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from corpusmill.work.cache import FOLDER

Kind = Literal["inputs", "validate", "curate", "scores", "dedup", "shards", "build"]


class Code(NamedTuple):
    """What a stage's results depend on, beside its inputs, its settings and `SHARED`."""

    packages: tuple[str, ...]
    """Of this project."""
    libraries: tuple[str, ...]


_PARSERS = ("python-calamine", "fastwarc", "turbohtml")
SHARED = Code(("core", "manifest", "work"), ("pyarrow", "regex"))
STAGES: dict[Kind, Code] = {
    "inputs": Code(("ingest",), ("python-calamine",)),
    "validate": Code(("ingest", "validate", "dedup"), _PARSERS),
    "curate": Code(("curate", "dedup"), ()),
    "scores": Code(("curate/columns", "curate/models", "curate/scores"), ()),
    "dedup": Code(("dedup",), ()),
    "shards": Code(("write", "curate"), ("tokenizers", "jinja2")),
    "build": Code(
        ("ingest", "validate", "curate", "dedup", "write", "recipe", "tasks", "flows"),
        (*_PARSERS, "duckdb", "tokenizers", "jinja2"),
    ),
}


def digest(*values: object) -> str:
    """A hash of values that JSON or `repr` spells the same way in every process."""
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()[:40]


def cache_key(kind: Kind, *values: object) -> str:
    """The key of a stage's result for these inputs and settings."""
    return f"{FOLDER}/{kind}/{digest(code_version(kind), values)}"


def code_version(kind: Kind) -> str:
    """A hash of the source code and the library versions behind a stage's results."""
    packages = map(package_digest, SHARED.packages + STAGES[kind].packages)
    libraries = map(library_version, SHARED.libraries + STAGES[kind].libraries)
    return digest(sys.version_info[:2], *packages, *libraries)


@cache
def package_digest(package: str) -> str:
    """A hash of the source files and models of one of this project's packages or modules."""
    root = Path(__file__).parents[1]
    below = (file for kind in ("*.py", "*.npz") for file in (root / package).rglob(kind))
    files = sorted([*root.glob(f"{package}.py"), *below])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def library_version(name: str) -> str:
    """The installed version of a library."""
    return version(name)
