"""http:// and https://, after RFC 9110."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial

import requests
import urllib3

from corpusmill.errors import PASSING_STATUSES, DataError
from corpusmill.sources.compression import CHUNK, strip_codec
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.remote.base import Reply, TransientError, retrying
from corpusmill.sources.settings import Source
from corpusmill.sources.urls import last_name, public

TIMEOUT = (10, 60)
"""Seconds to connect, and seconds of silence."""

_ADVICE = {
    401: "It needs credentials.",
    403: "Its credentials are missing, wrong or expired.",
    404: "Check the address.",
}


def list_files(source: Source, url: str, corpus: str) -> Listing:
    listing = Listing(source, url, lone=True)
    pinned = source.checksums(last_name(url)) or (source.dataset and source.md5 is not False)
    # A checksum says what the file is, so a cached copy needs no request at all.
    found = Found(url, None, None) if pinned else retrying(url, partial(_look_at, url))
    listing.add(last_name(url), found)
    return listing


def _look_at(url: str) -> Found:
    with _request("HEAD", url, {}) as response:
        status, headers, size = response.status_code, response.headers, _length(response.headers)
    if status in (403, 405):  # as S3 answers for a URL that was signed for GET
        with _request("GET", url, {"Range": "bytes=0-0"}) as response:
            status, headers = response.status_code, response.headers
            total = headers.get("Content-Range", "").rpartition("/")[2]
            size = int(total) if total.isdecimal() else None
    if status not in (200, 206):
        return Found(url, None, None)
    version = headers.get("ETag") or _validator(headers)
    return Found(url, size, f"{version} {size}" if version else None)


@contextmanager
def get(found: Found, offset: int, validator: str) -> Iterator[Reply]:
    url, headers = found.location, {}
    if found.hub_path:
        from corpusmill.sources.remote.hub import credentials

        headers = credentials(url)
    if offset and validator:
        ranged = headers | {"Range": f"bytes={offset}-", "If-Range": validator}
        with _request("GET", url, ranged) as response:
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            # Some servers ignore If-Range, so the reply has to show the validator too.
            same = _validator(response.headers) == validator
            if response.status_code == 206 and span and int(span[1]) == offset and same:
                yield _reply(url, response)._replace(start=offset, size=int(span[2]), framed=True)
                return
            if response.status_code == 200:
                yield _reply(url, response)
                return
    with _request("GET", url, headers) as response:
        if (status := response.status_code) != 200:
            cause = f"HTTP {status} {response.reason}. {_ADVICE.get(status, '')}"
            raise DataError(f"Cannot download {public(url)}: {cause}".strip())
        yield _reply(url, response)


def _reply(url: str, response: requests.Response) -> Reply:
    headers = response.headers
    # Servers label `.gz` files as gzip-encoded too, and those have to stay as they are.
    encoded = headers.get("Content-Encoding", "identity") != "identity"
    decode = encoded and strip_codec(last_name(url))[1] != ".gz"
    size = _length(headers)
    return Reply(
        start=0,
        size=None if decode else size,
        validator="" if decode else _validator(headers),
        chunks=iter(partial(response.raw.read1, CHUNK, decode_content=decode), b""),
        framed=size is not None or response.raw.chunked,
    )


def _length(headers: Mapping[str, str]) -> int | None:
    length = headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _validator(headers: Mapping[str, str]) -> str:
    """A strong one. A date is strong only once its second has passed (section 8.8.2.2)."""
    if not (tag := headers.get("ETag", "W/")).startswith("W/"):
        return tag
    with suppress(KeyError, ValueError, TypeError):
        if parsedate_to_datetime(headers["Date"]) > parsedate_to_datetime(headers["Last-Modified"]):
            return headers["Last-Modified"]
    return ""


@contextmanager
def _request(method: str, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
    """The libraries' own messages hold the whole URL, so none of them is passed on."""
    headers = headers | {"Accept-Encoding": "identity"}
    try:
        with requests.request(
            method, url, headers=headers, stream=True, timeout=TIMEOUT
        ) as response:
            check_transient(response.status_code, response.headers)
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        final = (requests.exceptions.SSLError, requests.TooManyRedirects, ValueError)
        if isinstance(error, final):
            raise DataError(f"Cannot download {public(url)}: {root_cause(error)}.") from None
        raise TransientError(root_cause(error)) from None


def check_transient(status: int, headers: Mapping[str, str]) -> None:
    if status in PASSING_STATUSES:
        wait = 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0"))
        raise TransientError(f"HTTP {status}", wait)


def root_cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) and not getattr(error, "strerror", None):
        error = inner
    if "IncompleteRead" in type(error).__name__:
        return "the body was cut off"
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
    return getattr(error, "strerror", None) or words
