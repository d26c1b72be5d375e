"""A store on S3 or MinIO, configured as boto3 is."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from corpusmill.errors import NotFoundError, UnavailableError
from corpusmill.store.base import Bytes, HiddenVersionsError, ObjectVersion, Refusals, Store, Stored
from corpusmill.store.s3_client import Connection, connection, explained, split_url, status_of
from corpusmill.store.s3_erase import Eraser

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_NOT_OFFERED = (HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


class _ConflictError(UnavailableError):
    """Another conditional write to the key was in flight, after which S3 asks for a retry."""


# botocore retries a request until its headers have come, but not its body. And it stops retrying
# once many requests fail together, as those of a stream do in a short outage.
_retry_reads = retry(
    retry=retry_if_exception_type(UnavailableError),
    stop=stop_after_attempt(5),
    wait=wait_exponential(multiplier=0.1, exp_base=3),
    reraise=True,
)
_retry_conflicts = retry(
    retry=retry_if_exception_type(_ConflictError),
    stop=stop_after_attempt(6),
    wait=wait_exponential(multiplier=0.05),
    reraise=True,
)


class S3Store(Store):
    """A `Store` at `s3://bucket/prefix`. It can be pickled, and used after a fork."""

    near = False

    def __init__(self, url: str) -> None:
        self.bucket, prefix = split_url(url)
        self.prefix = "".join(f"{name}/" for name in prefix.split("/") if name)
        with explained("reach", url):
            self._connection = connection()

    def __reduce__(self) -> tuple[type["S3Store"], tuple[str]]:
        return S3Store, (self.url(),)

    @property
    def client(self) -> "S3Client":
        """This process's boto3 client."""
        return self._connected().client

    def url(self, key: str = "") -> str:
        """The `s3://` URL of a key."""
        return f"s3://{self.bucket}/{self.prefix}{key}".rstrip("/")

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """Read an object, or a range of its bytes."""
        if span is None:
            return self._get_object(key)
        return self._connected().ranges.get(self.url(key), *span, partial(self._get_object, key))

    def size(self, key: str) -> int | None:
        """An object's length, or None if there is no such object."""
        with suppress(NotFoundError), explained("read", self.url(key)):
            reply = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
            return reply["ContentLength"]
        return None

    def put(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """Write an object in one request, which is always durable."""
        with explained("write", self.url(key)):
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=bytes(data))

    @_retry_conflicts
    def create(self, key: str, data: Bytes) -> bool:
        """Write an object with `If-None-Match: *`, and return whether this call did."""
        with explained("write", self.url(key)):
            try:
                self.client.put_object(
                    Bucket=self.bucket, Key=self.prefix + key, Body=bytes(data), IfNoneMatch="*"
                )
            except ClientError as error:
                if status_of(error) == HTTPStatus.PRECONDITION_FAILED:
                    return False
                if status_of(error) == HTTPStatus.CONFLICT:
                    raise _ConflictError(
                        f"Cannot write {self.url(key)}: other writers keep it busy. Try again."
                    ) from error
                raise
        return True

    def names(self, folder: str) -> Iterator[str]:
        """The names of the objects directly in a folder."""
        return (entry.name for entry in self._list(f"{folder}/", delimiter="/"))

    def walk(self, folder: str) -> Iterator[Stored]:
        """Every object below a folder."""
        return self._list(f"{folder}/")

    def walk_versions(self, folder: str) -> Iterator[ObjectVersion]:
        """Every object below a folder, with old versions if the bucket has ever kept any."""
        # Calls that name versions need permissions of their own, so make them only where needed.
        return self._list_versions(folder) if self._is_versioned else self.live_versions(folder)

    def delete(self, key: str) -> None:
        """Delete an object, if there is one."""
        with explained("delete", self.url(key)):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def erase(self, versions: Sequence[ObjectVersion]) -> Refusals:
        """Delete for good, and return what could not be deleted."""
        with explained("delete from", self.url()):
            return Eraser(self.client, self.bucket, self.prefix).erase(versions)

    def _connected(self) -> Connection:
        if self._connection.process != os.getpid():
            self._connection = connection()
        return self._connection

    @_retry_reads
    def _get_object(self, key: str) -> bytes:
        with explained("read", self.url(key)):
            try:
                reply = self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)
            except ClientError as error:
                if status_of(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return b""  # `RangeReader` has asked for a range past the end.
                raise
            return reply["Body"].read()

    @cached_property
    def _is_versioned(self) -> bool:
        """Whether the bucket has ever kept versions. One that has suspended them still has some."""
        with explained("list", self.url()):
            try:
                return bool(self.client.get_bucket_versioning(Bucket=self.bucket).get("Status"))
            except ClientError as error:
                if status_of(error) in _NOT_OFFERED:
                    return False
                if status_of(error) != HTTPStatus.FORBIDDEN:
                    raise
        # Few policies allow that question. But whoever may read an object sees its version id.
        for entry in sorted(self._list(""), key=lambda entry: entry.modified, reverse=True):
            with suppress(NotFoundError), explained("read", self.url(entry.name)):
                reply = self.client.head_object(Bucket=self.bucket, Key=self.prefix + entry.name)
                return "VersionId" in reply
        return False

    def _list(self, below: str, delimiter: str = "") -> Iterator[Stored]:
        prefix = self.prefix + below
        with explained("list", self.url(below)):
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, Delimiter=delimiter):
                for entry in page.get("Contents", []):
                    name = entry["Key"].removeprefix(prefix)
                    yield Stored(name, entry["Size"], entry["LastModified"].timestamp())

    def _object_version(self, entry: Any, is_marker: bool) -> ObjectVersion:
        key = entry["Key"].removeprefix(self.prefix)
        modified = entry["LastModified"].timestamp()
        live = not is_marker and entry["IsLatest"]
        return ObjectVersion(
            key, entry.get("Size", 0), modified, entry["VersionId"], live, is_marker
        )

    def _list_versions(self, folder: str) -> Iterator[ObjectVersion]:
        pages = self.client.get_paginator("list_object_versions")
        with explained("list", self.url(folder)):
            try:
                for page in pages.paginate(Bucket=self.bucket, Prefix=f"{self.prefix}{folder}/"):
                    for entry in page.get("Versions", []):
                        yield self._object_version(entry, is_marker=False)
                    for marker in page.get("DeleteMarkers", []):
                        yield self._object_version(marker, is_marker=True)
            except ClientError as error:
                if status_of(error) not in (HTTPStatus.FORBIDDEN, *_NOT_OFFERED):
                    raise
                raise HiddenVersionsError(
                    f"s3://{self.bucket} keeps old versions of objects, but will not list them. "
                    "Allow s3:ListBucketVersions and s3:DeleteObjectVersion."
                ) from error
