"""s3://: a key, a prefix or a glob."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

import urllib3
from botocore import exceptions

from corpusmill.errors import UsageError
from corpusmill.ingest.sources.compression import CHUNK
from corpusmill.ingest.sources.corpora import (
    SKIP_REASON,
    CorpusFinder,
    add_remote_files,
    refuse_remote_corpus,
)
from corpusmill.ingest.sources.draft import Draft
from corpusmill.ingest.sources.listing import Found, Listing
from corpusmill.ingest.sources.names import split_glob
from corpusmill.ingest.sources.remote.base import CUT_OFF_CAUSE, TransientError
from corpusmill.ingest.sources.remote.stream import Reply, complete_from
from corpusmill.ingest.sources.settings import Source
from corpusmill.store.s3_client import CUT_OFF, connect, explained, split_url


def list_files(source: Source, url: str, corpus: str) -> Listing:
    """List a key, a prefix or a glob. `corpus` is where this build publishes."""
    root, pattern = split_glob(url)
    bucket, prefix = split_url(root)
    path = split_url(url)[1]
    files = _objects(bucket, prefix, url)
    if key := next((key for key in (path, prefix) if key in files), None):
        folder = key[: key.rfind("/") + 1]
        listing = Listing(source, url, lone=True)
        listing.add(key.removeprefix(folder), files[key])
    else:
        folder = f"{prefix.rstrip('/')}/".lstrip("/")
        listing = Listing(source, root)
        files = {key: found for key, found in files.items() if key.startswith(folder)}
        # The corpus being built is left out even where nothing marks it as a corpus yet.
        own = f"{corpus}/".removeprefix(f"s3://{bucket}/")
        if own != folder and own.startswith(folder) and any(key.startswith(own) for key in files):
            listing.skipped[own[len(folder) : -1]] = SKIP_REASON
            files = {key: found for key, found in files.items() if not key.startswith(own)}
        add_remote_files(listing, files, folder, pattern)
    finder = CorpusFinder(partial(_names_in, bucket), f"s3://{bucket}/")
    refuse_remote_corpus(listing, path, folder, finder)
    if f"{url}/".startswith(f"{corpus}/"):
        raise UsageError(f"{url} is inside the corpus being built. Use another --name.")
    return listing


def _objects(bucket: str, prefix: str, url: str) -> dict[str, Found]:
    """By their keys, without the markers that stand for folders."""
    files = {}
    with explained("list", url):
        paginator = connect().get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=bucket, Prefix=prefix):
            for entry in page.get("Contents", []):
                key, size = entry["Key"], entry["Size"]
                if not key.endswith("/"):
                    files[key] = Found(f"s3://{bucket}/{key}", size, f"{entry['ETag']} {size}")
    return files


def _names_in(bucket: str, folder: str) -> list[str]:
    """The first thousand, which is enough to tell a corpus by."""
    with explained("list", f"s3://{bucket}/{folder}"):
        try:
            page = connect().list_objects_v2(Bucket=bucket, Prefix=folder, Delimiter="/")
        except exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] == HTTPStatus.FORBIDDEN:
                return []  # the credentials may reach no further than the source
            raise
    keys = [entry["Key"] for entry in page.get("Contents", [])]
    keys += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
    return [key.removeprefix(folder).rstrip("/") for key in keys]


def complete(found: Found, draft: Draft) -> None:
    """Make one attempt to download the rest of an object."""
    complete_from(get, found, draft)


@contextmanager
def get(found: Found, offset: int, validator: str) -> Iterator[Reply]:
    """Request an object from `offset` on if it still has this ETag, and else from its start."""
    bucket, key = split_url(found.location)
    with explained("download", found.location):
        client, reply = connect(), None
        if offset and validator:
            try:
                reply = client.get_object(
                    Bucket=bucket, Key=key, Range=f"bytes={offset}-", IfMatch=validator
                )
            except exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (412, 416):
                    raise
        start = offset if reply else 0
        reply = reply or client.get_object(Bucket=bucket, Key=key)
        body: Any = reply["Body"]
        try:
            yield Reply(
                start, start + reply["ContentLength"], reply["ETag"], body.iter_chunks(CHUNK)
            )
        except (*CUT_OFF, urllib3.exceptions.SSLError):  # botocore lets a broken TLS record through
            raise TransientError(CUT_OFF_CAUSE) from None
        finally:
            body.close()
