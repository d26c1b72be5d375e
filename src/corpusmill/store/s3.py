"""A store on S3 or MinIO, configured as boto3 is."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from corpusmill.errors import PASSING_STATUSES, NotFoundError, StoreError, UnavailableError
from corpusmill.store.base import Bytes, Stored
from corpusmill.store.ranges import Ranges

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CONFLICT_ATTEMPTS = 6
READ_ATTEMPTS = 5
DELETES_AT_ONCE = 1000
CUT_OFF = (
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)
_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_ADVICE = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "403": _CREDENTIALS,
    "AccessDenied": _CREDENTIALS,
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
}


def connect() -> "S3Client":
    """A thread-safe client that retries passing faults with back-off."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client(settings, os.getpid())


@lru_cache(1)
def _client(settings: object, process: int) -> "S3Client":
    """A client takes 50 ms to make. Its connections must not cross a fork."""
    config = Config(
        retries={"mode": "standard", "max_attempts": 5},
        max_pool_connections=64,
        connect_timeout=10,
        signature_version="s3v4",
    )
    return boto3.Session().client("s3", config=config)


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


@contextmanager
def explained(verb: str, url: str) -> Iterator[None]:
    """Turn botocore's failures into ours."""
    try:
        yield
    except ClientError as error:
        code, message = (error.response["Error"].get(key, "") for key in ("Code", "Message"))
        if code in ("NoSuchKey", "404"):
            raise NotFoundError(f"{url} does not exist.") from error
        advice = _ADVICE.get(str(code), "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        passing = status in PASSING_STATUSES or code == "RequestTimeout"
        kind = UnavailableError if passing else StoreError
        raise kind(f"Cannot {verb} {url}: {message} ({code}). {advice}".strip()) from error
    except NoCredentialsError as error:
        raise StoreError(f"Cannot {verb} {url}: no credentials. {_CREDENTIALS}") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, *CUT_OFF) as error:
        raise UnavailableError(f"Cannot {verb} {url}: {error}") from error
    except BotoCoreError as error:
        raise StoreError(f"Cannot {verb} {url}: {error}") from error


class S3Store:
    near = False

    def __init__(self, url: str) -> None:
        self.bucket, prefix = split_url(url)
        self.prefix = "".join(f"{name}/" for name in prefix.split("/") if name)
        with explained("reach", url):
            self._connect()

    def __reduce__(self) -> tuple[type["S3Store"], tuple[str]]:
        return S3Store, (self.url(),)

    def _connect(self) -> None:
        self._client = connect()
        self._ranges, self._process = Ranges(self._client, self.bucket), os.getpid()

    @property
    def client(self) -> "S3Client":
        if self._process != os.getpid():
            self._connect()
        return self._client

    def url(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}".rstrip("/")

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        # botocore retries a request until its headers have come, but not its body. And it stops
        # retrying once many fail together, as those of a stream do in a short outage.
        for attempt in range(READ_ATTEMPTS - 1):
            with suppress(UnavailableError), explained("read", self.url(key)):
                return self._get(key, span)
            time.sleep(0.1 * 3**attempt)
        with explained("read", self.url(key)):
            return self._get(key, span)

    def _get(self, key: str, span: tuple[int, int] | None) -> bytes:
        if span is None:
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()
        client, (start, stop) = self.client, span
        if start < stop and (data := self._ranges.get(self.prefix + key, start, stop)):
            return data
        try:
            # HTTP has no empty range, and S3 answers a malformed one with the whole object.
            reply = client.get_object(
                Bucket=self.bucket,
                Key=self.prefix + key,
                Range=f"bytes={start}-{max(start, stop - 1)}",
            )
        except ClientError as error:
            if error.response["Error"].get("Code") == "InvalidRange":
                return b""
            raise
        return reply["Body"].read()[: stop - start]

    def size(self, key: str) -> int | None:
        with suppress(NotFoundError), explained("read", self.url(key)):
            reply = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
            return reply["ContentLength"]
        return None

    def put(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        with explained("write", self.url(key)):
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=bytes(data))

    def create(self, key: str, data: Bytes) -> bool:
        with explained("write", self.url(key)):
            for attempt in range(CONFLICT_ATTEMPTS):
                try:
                    self.client.put_object(
                        Bucket=self.bucket, Key=self.prefix + key, Body=bytes(data), IfNoneMatch="*"
                    )
                    return True
                except ClientError as error:
                    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                    if status == 412:
                        return False
                    if status != 409:
                        raise
                # 409: another write to the key was in flight, and S3 asks for a retry.
                time.sleep(0.05 * 2**attempt)
        raise UnavailableError(
            f"Cannot write {self.url(key)}: other writers keep it busy. Try again."
        )

    def names(self, folder: str) -> Iterator[str]:
        return (entry.name for entry in self._list(folder, "/"))

    def walk(self, folder: str) -> Iterator[Stored]:
        return self._list(folder, "")

    def delete(self, key: str) -> None:
        with explained("delete", self.url(key)):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def delete_below(self, folder: str) -> None:
        keys = [f"{self.prefix}{folder}/{entry.name}" for entry in self.walk(folder)]
        with explained("delete", self.url(folder)):
            for start in range(0, len(keys), DELETES_AT_ONCE):
                some = keys[start : start + DELETES_AT_ONCE]
                self.client.delete_objects(
                    Bucket=self.bucket,
                    Delete={"Objects": [{"Key": key} for key in some], "Quiet": True},
                )

    def _list(self, folder: str, delimiter: str) -> Iterator[Stored]:
        prefix = f"{self.prefix}{folder}/"
        with explained("list", self.url(folder)):
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, Delimiter=delimiter):
                for entry in page.get("Contents", []):
                    name, modified = entry["Key"].removeprefix(prefix), entry["LastModified"]
                    yield Stored(name, entry["Size"], modified.timestamp())
