"""Ranged reads from S3, which a stream makes by the thousand.

boto3 holds the GIL for over a millisecond to build each request. So it makes only the first read of
an object, and later reads repeat the very request that it sent, with another Range header. The
credentials, the host, the addressing style and the region are thus boto3's, after any redirect.

obstore is no faster, and cannot be used: once a process has used it, it hangs in every forked
child, and a DataLoader's workers are such children. Its Tokio runtime does not survive a fork
(https://github.com/developmentseed/obstore/pull/441; measured with 0.12.1).
"""

import http.client
import logging
import ssl
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, urlsplit
from weakref import finalize

from botocore.awsrequest import AWSPreparedRequest
from botocore.utils import get_environ_proxies

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

log = logging.getLogger(__name__)

SIGNED_SECONDS = 240
"""How long a request is repeated. S3 accepts a signature for at least five minutes."""
REMEMBERED_OBJECTS = 1024
TIMEOUT_SECONDS = 20
MOST_FAILURES = 100
"""Repeats in a row that fail where boto3 succeeds. One outage fails at most one on each thread."""


class _Request(NamedTuple):
    """A GET as boto3 signed and sent it."""

    url: SplitResult
    headers: dict[str, str]
    expires: float


@dataclass
class _Read:
    """A read that boto3 is making on this thread."""

    range_header: str
    sent: _Request | None = None


_current_read: ContextVar[_Read | None] = ContextVar("current_read", default=None)


class RangeReader:
    """Reads ranges through one client, in one process. It is thread-safe.

    A repeat that fails is retried by boto3, which renews the signature and explains any error.
    Behind an HTTP proxy, boto3 makes every read.
    """

    def __init__(self, client: "S3Client", ca_bundle: str) -> None:
        self._ca_bundle = ca_bundle
        endpoint = client.meta.endpoint_url
        self._is_proxied = urlsplit(endpoint).scheme in get_environ_proxies(endpoint)
        self._repeating = not self._is_proxied
        self._failures = 0
        self._lock = threading.Lock()
        self._tls: ssl.SSLContext | None = None
        self._requests: OrderedDict[str, _Request] = OrderedDict()
        self._idle: dict[str, deque[http.client.HTTPConnection]] = {}
        finalize(self, _close_all, self._idle)
        client.meta.events.register("before-send.s3.GetObject", _add_range_and_record)

    def get(self, url: str, start: int, stop: int, get_object: Callable[[], bytes]) -> bytes:
        """What the object at `url` has of the bytes from `start` up to but not `stop`.

        `get_object` reads that object through the client. The range is added to its request.
        """
        # HTTP has no empty range, and S3 answers a malformed one with the whole object.
        range_header = f"bytes={start}-{max(start, stop - 1)}"
        request = self._requests.get(url)
        if not (self._repeating and request and time.monotonic() < request.expires):
            return self._get_with_boto3(url, range_header, get_object)[: stop - start]
        try:
            data = self._repeat(request, range_header)
            self._failures = 0
        except (OSError, http.client.HTTPException) as error:
            data = self._get_with_boto3(url, range_header, get_object)
            self._count_failure(request, error)
        return data[: stop - start]

    def _get_with_boto3(self, url: str, range_header: str, get: Callable[[], bytes]) -> bytes:
        read = _Read(range_header)
        token = _current_read.set(read)
        try:
            data = get()
        finally:
            _current_read.reset(token)
        if read.sent:
            with self._lock:
                if self._is_proxied and not self._requests:
                    log.info("S3 is behind an HTTP proxy, so boto3 makes every read.")
                self._requests[url] = read.sent
                self._requests.move_to_end(url)
                if len(self._requests) > REMEMBERED_OBJECTS:
                    self._requests.popitem(last=False)
        return data

    def _repeat(self, request: _Request, range_header: str) -> bytes:
        idle = self._idle.setdefault(request.url.netloc, deque())
        headers = request.headers | {"Range": range_header}
        with suppress(IndexError, ConnectionError, ssl.SSLEOFError):
            # There may be no idle connection, or the server may have closed it meanwhile.
            return _exchange(idle.pop(), request.url, headers, idle)
        return _exchange(self._connect(request.url), request.url, headers, idle)

    def _connect(self, url: SplitResult) -> http.client.HTTPConnection:
        if url.scheme == "http":
            return http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_SECONDS)
        with self._lock:
            # One context for all connections: loading a bundle takes tens of milliseconds.
            self._tls = self._tls or _tls_context(self._ca_bundle)
        return http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT_SECONDS, context=self._tls)

    def _count_failure(self, request: _Request, error: Exception) -> None:
        with self._lock:
            self._failures += 1
            if self._failures < MOST_FAILURES or not self._repeating:
                return
            self._repeating = False
        log.warning(
            "Direct reads from %s keep failing (%s), though boto3's work. From now on boto3 makes "
            "them all, which takes more CPU. Check any gateway in front of the store.",
            request.url.hostname,
            error,
        )


def _add_range_and_record(request: AWSPreparedRequest, **_: object) -> None:
    """boto3 calls this after it signs a request, so the signature holds for any range."""
    read = _current_read.get()
    if not read:
        return
    request.headers["Range"] = read.range_header
    headers = {
        name: value.decode() if isinstance(value, bytes) else value
        for name, value in request.headers.items()
        if not name.startswith(("amz-sdk-", "User-Agent"))  # They are not signed, and cost time.
    }
    read.sent = _Request(urlsplit(request.url), headers, time.monotonic() + SIGNED_SECONDS)


def _exchange(
    connection: http.client.HTTPConnection,
    url: SplitResult,
    headers: dict[str, str],
    idle: deque[http.client.HTTPConnection],
) -> bytes:
    """Make one GET. The connection then goes to `idle`, or is closed if the GET has failed."""
    try:
        connection.request("GET", f"{url.path}?{url.query}".removesuffix("?"), None, headers)
        reply = connection.getresponse()
        if reply.status != HTTPStatus.PARTIAL_CONTENT:
            raise http.client.HTTPException(f"HTTP {reply.status} {reply.reason}")
        data = reply.read()
    except BaseException:
        connection.close()
        raise
    idle.append(connection)
    return data


def _tls_context(ca_bundle: str) -> ssl.SSLContext:
    """A context that trusts what boto3 trusts. Python's default is stricter from 3.13 on."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if Path(ca_bundle).is_dir():
        context.load_verify_locations(capath=ca_bundle)
    else:
        context.load_verify_locations(cafile=ca_bundle)
    return context


def _close_all(idle: dict[str, deque[http.client.HTTPConnection]]) -> None:
    for connections in idle.values():
        for connection in connections:
            connection.close()
