"""A short cut for ranged reads from S3, which a stream makes by the thousand.

boto3 holds the GIL for a millisecond to build each request. Here it signs a URL once for each
object, and a range is a bare GET. Whatever is not a plain success is left to boto3, with its
retries and its errors.
"""

import http.client
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit
from weakref import finalize

from botocore.utils import get_environ_proxies

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

SIGNED_SECONDS = 300
TIMEOUT = 20


class Ranges:
    """For one bucket, in one process. Thread-safe."""

    def __init__(self, client: "S3Client", bucket: str) -> None:
        self._direct = not get_environ_proxies(client.meta.endpoint_url)
        self._idle: deque[http.client.HTTPConnection] = deque()
        finalize(self, _close, self._idle)

        @lru_cache(1024)
        def signed(key: str, period: float) -> SplitResult:
            where = {"Bucket": bucket, "Key": key}
            return urlsplit(client.generate_presigned_url("get_object", where, 3 * SIGNED_SECONDS))

        self._signed = signed

    def get(self, key: str, start: int, stop: int) -> bytes | None:
        if not self._direct:
            return None
        url = self._signed(key, time.monotonic() // SIGNED_SECONDS)
        try:
            connection = self._idle.pop()
        except IndexError:
            secure = url.scheme == "https"
            kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            connection = kind(url.netloc, timeout=TIMEOUT)
        with suppress(OSError, http.client.HTTPException):
            connection.request(
                "GET", f"{url.path}?{url.query}", None, {"Range": f"bytes={start}-{stop - 1}"}
            )
            reply = connection.getresponse()
            if reply.status == 206 and len(data := reply.read()) == stop - start:
                self._idle.append(connection)
                return data
        connection.close()
        return None


def _close(connections: deque[http.client.HTTPConnection]) -> None:
    for connection in connections:
        connection.close()
