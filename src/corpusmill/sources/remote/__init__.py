"""Sources behind a URL. Each scheme's library is imported only when a recipe uses it."""

from importlib import import_module
from typing import cast

from corpusmill.errors import UsageError
from corpusmill.sources.remote.base import Remote
from corpusmill.sources.urls import public

_MODULES = {"http": "web", "https": "web", "s3": "s3", "hf": "hub"}


def remote_for(url: str) -> Remote:
    if module := _MODULES.get(url.partition("://")[0].lower()):
        return cast(Remote, import_module(f"{__name__}.{module}"))
    known = ", ".join(f"{scheme}://" for scheme in _MODULES)
    raise UsageError(f"Cannot read {public(url)}. A source is a path, or one of: {known}.")
