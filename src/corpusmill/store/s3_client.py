"""This process's boto3 client, and its failures in our words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.httpsession import get_cert_path

from corpusmill.errors import TRANSIENT_STATUSES, NotFoundError, StoreError, UnavailableError
from corpusmill.store.base import MissingBucketError, StoreFullError
from corpusmill.store.ranges import RangeReader

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CUT_OFF = (
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
)
"""What reading a reply's body raises if the connection fails."""

_FULL = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded")
_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_ADVICE = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "403": _CREDENTIALS,
    "AccessDenied": _CREDENTIALS,
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
}


class Connection(NamedTuple):
    """A thread-safe client that retries transient faults, and its ranged reader."""

    client: "S3Client"
    ranges: RangeReader
    process: int
    """The process that made it. Its sockets must not cross a fork."""


def connection() -> Connection:
    """The connection for this process and the present AWS_* variables."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connection(settings, os.getpid())


def connect() -> "S3Client":
    """This process's boto3 client."""
    return connection().client


@lru_cache(1)
def _connection(settings: object, process: int) -> Connection:
    """Cached, because a client takes 50 ms to make."""
    config = Config(
        retries={"mode": "standard", "max_attempts": 5},
        max_pool_connections=64,
        connect_timeout=10,
        signature_version="s3v4",
    )
    session = botocore.session.get_session()
    # boto3's own order of precedence. A client does not tell which bundle it has chosen.
    chosen = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
    ca_bundle = str(chosen or get_cert_path(True))
    client = boto3.Session(botocore_session=session).client("s3", config=config, verify=ca_bundle)
    return Connection(client, RangeReader(client, ca_bundle), process)


def split_url(url: str) -> tuple[str, str]:
    """Split an `s3://` URL into its bucket and key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def status_of(error: ClientError) -> int:
    """The HTTP status of a refused request."""
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def explained(verb: str, url: str) -> Iterator[None]:
    """Turn botocore's failures into ours."""
    try:
        yield
    except ClientError as error:
        code = str(error.response["Error"].get("Code", ""))
        message = error.response["Error"].get("Message", "")
        if code in ("NoSuchKey", "404"):
            raise NotFoundError(f"{url} does not exist.") from error
        kind = StoreError
        if code in _FULL:
            kind = StoreFullError
        elif code == "NoSuchBucket":
            kind = MissingBucketError
        elif status_of(error) in TRANSIENT_STATUSES or code == "RequestTimeout":
            kind = UnavailableError
        advice = _ADVICE.get(code, "")
        raise kind(f"Cannot {verb} {url}: {message} ({code}). {advice}".strip()) from error
    except NoCredentialsError as error:
        raise StoreError(f"Cannot {verb} {url}: no credentials. {_CREDENTIALS}") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, *CUT_OFF) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise StoreError(
                f"Cannot {verb} {url}: {error}. If the server's certificate is from a private CA, "
                "set AWS_CA_BUNDLE to that CA's PEM file."
            ) from error
        raise UnavailableError(f"Cannot {verb} {url}: {error}") from error
    except BotoCoreError as error:
        raise StoreError(f"Cannot {verb} {url}: {error}") from error
