"""Raw text in, a validated, deduplicated, versioned corpus out, streamed to training jobs."""

from importlib import import_module
from typing import TYPE_CHECKING

from corpusmill.errors import (
    CorpusmillError,
    DataError,
    NotFoundError,
    StoreError,
    UnavailableError,
    UsageError,
)

if TYPE_CHECKING:
    from corpusmill.flows import build
    from corpusmill.reader import Corpus, Stream, mix, open

__all__ = [
    "Corpus",
    "CorpusmillError",
    "DataError",
    "NotFoundError",
    "StoreError",
    "Stream",
    "UnavailableError",
    "UsageError",
    "build",
    "mix",
    "open",
]

# Loaded on first use: a training job pays for no builder, and `--help` for neither.
_HOMES = {"build": "flows"} | dict.fromkeys(("open", "mix", "Corpus", "Stream"), "reader")


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'corpusmill' has no attribute {name!r}")
    return getattr(import_module(f"corpusmill.{_HOMES[name]}"), name)
