"""http:// and https://, after RFC 9110."""

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial

import requests
import urllib3

from corpusmill.errors import TRANSIENT_STATUSES, DataError
from corpusmill.ingest.sources.compression import CHUNK, strip_codec
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.partial_file import PartialFile
from corpusmill.ingest.sources.remote.base import (
    CUT_OFF_CAUSE,
    ForbiddenError,
    TransientError,
    retrying,
)
from corpusmill.ingest.sources.remote.stream import Reply, complete_from
from corpusmill.ingest.sources.settings import Source
from corpusmill.ingest.sources.urls import last_name, redacted

TIMEOUT = (10, 60)
"""Seconds to connect, and seconds of silence."""

_EXHAUSTED_QUOTA = re.compile(r";\s*r=0\s*;\s*t=(\d+)")
"""In a RateLimit header, such as "api";r=0;t=55: no request remains for that many seconds."""

_ADVICE = {
    401: "It needs credentials.",
    403: "Its credentials are missing, wrong or expired.",
    404: "Check the address.",
}


def list_files(source: Source, url: str, corpus: str) -> Listing:
    """List the one file that a URL names."""
    listing = Listing(source, url, is_one_file=True)
    pinned = source.checksums(last_name(url)) or (source.dataset and source.md5 is not False)
    # A checksum says what the file is, so a cached copy needs no request at all.
    info = FileInfo(url, None, None) if pinned else retrying(url, partial(_look_at, url))
    listing.add(last_name(url), info)
    return listing


def _look_at(url: str) -> FileInfo:
    with _request("HEAD", url, {}) as response:
        size = _length(response.headers)
    if response.status_code in (403, 405):  # as S3 answers for a URL that was signed for GET
        with _request("GET", url, {"Range": "bytes=0-0"}) as response:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            size = int(total) if total.isdecimal() else None
    if response.status_code not in (200, 206):
        return FileInfo(url, None, None)
    version = response.headers.get("ETag") or _validator(response.headers)
    return FileInfo(url, size, f"{version} {size}" if version else None)


def complete(info: FileInfo, partial_file: PartialFile) -> None:
    """Make one attempt to download the rest of a file."""
    complete_from(get, info, partial_file)


@contextmanager
def get(info: FileInfo, offset: int, validator: str) -> Iterator[Reply]:
    """Request a file from `offset` on if it still has this validator, and else from its start."""
    url = info.location
    if offset and validator:
        ranged = {"Range": f"bytes={offset}-", "If-Range": validator}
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
    with _request("GET", url, {}) as response:
        if (status := response.status_code) != 200:
            cause = f"HTTP {status} {response.reason}. {_ADVICE.get(status, '')}"
            kind = ForbiddenError if status == 403 else DataError
            raise kind(f"Cannot download {redacted(url)}: {cause}".strip())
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


class _Session(requests.Session):
    """A session in which a URL's own user and password outrank .netrc, also after a redirect."""

    def __init__(self, url: str) -> None:
        super().__init__()
        credentials = requests.utils.get_auth_from_url(url)
        self.auth = credentials if any(credentials) else None

    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        target = prepared_request.url or ""
        leaves_host = self.should_strip_auth(response.url, target)  # type: ignore[no-untyped-call]
        if leaves_host or not self.auth:
            super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


@contextmanager
def _request(method: str, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
    """The libraries' own messages hold the whole URL, so none of them is passed on."""
    headers = headers | {"Accept-Encoding": "identity"}
    try:
        with (
            _Session(url) as session,
            session.request(method, url, headers=headers, stream=True, timeout=TIMEOUT) as response,
        ):
            if fault := transient_fault(response.status_code, response.headers):
                raise fault
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if isinstance(error, requests.TooManyRedirects | ValueError):
            raise DataError(f"Cannot download {redacted(url)}: {root_cause(error)}.") from None
        raise connection_fault(url, error, "REQUESTS_CA_BUNDLE") from None


def transient_fault(status: int, headers: Mapping[str, str]) -> TransientError | None:
    """The error for a status that is worth a retry, with the wait that the server asks for."""
    if status not in TRANSIENT_STATUSES:
        return None
    waits = [float(seconds) for seconds in _EXHAUSTED_QUOTA.findall(headers.get("RateLimit", ""))]
    # The server rounds down, so the quota may come back up to a second later than it says.
    wait = max(waits) + 1 if waits else 0.0
    with suppress(KeyError, urllib3.exceptions.InvalidHeader):
        wait = urllib3.Retry().parse_retry_after(headers["Retry-After"])
    return TransientError(f"HTTP {status}", wait, status)


def connection_fault(url: str, error: BaseException, ca_variable: str) -> Exception:
    """Our error for a failed connection. Only a certificate that does not verify is final.

    `ca_variable` is the environment variable by which the HTTP client finds its authorities.
    """
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = str(getattr(cause, "verify_message", cause)).rstrip(".")
            return DataError(
                f"Cannot download {redacted(url)}: its certificate does not verify ({reason}). "
                f"If a private authority signs it, name that one's certificate in {ca_variable}."
            )
    return TransientError(root_cause(error))


def root_cause(error: BaseException) -> str:
    """A few words on why a request failed, which never include its URL."""
    for cause in _causes(error):
        if message := getattr(cause, "strerror", None):
            return str(message)
    name = type(cause).__name__
    if "IncompleteRead" in name:
        return CUT_OFF_CAUSE
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
