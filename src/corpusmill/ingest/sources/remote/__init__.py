"""Sources behind a URL. Each scheme's library is imported only when a recipe uses it."""

from importlib import import_module
from typing import cast

from corpusmill.errors import UsageError
from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.remote.base import Remote, retrying
from corpusmill.ingest.sources.urls import is_crawl_list, redacted

SMALL_BYTES = 16 << 20

_MODULES = {"http": "web", "https": "web", "s3": "s3", "hf": "hub"}


def read_small(url: str, what: str) -> bytes:
    """Read a small file, such as "a recipe", from its URL and without the cache."""
    get = getattr(remote_for(url), "get", None)
    if get is None:
        raise UsageError(f"Cannot read {what} from {redacted(url)}. Use its https:// address.")

    def attempt() -> bytes:
        data = b""
        with get(FileInfo(url, None, None), 0, "") as reply:
            for chunk in reply.chunks:
                if len(data := data + chunk) > SMALL_BYTES:
                    raise UsageError(
                        f"{redacted(url)} is over the limit of {SMALL_BYTES >> 20} MiB for {what}."
                    )
        return data

    return retrying(url, attempt, is_crawl=is_crawl_list(url))


def remote_of(info: FileInfo) -> Remote:
    """The remote that downloads a listed file. The Hub's files are listed with https:// URLs."""
    return remote_for("hf://" if info.hub_path else info.location)


def remote_for(url: str) -> Remote:
    """The remote for a URL's scheme."""
    if module := _MODULES.get(url.partition("://")[0].lower()):
        return cast(Remote, import_module(f"{__name__}.{module}"))
    known = ", ".join(f"{scheme}://" for scheme in _MODULES)
    raise UsageError(f"Cannot read {redacted(url)}. A source is a path, or one of: {known}.")
