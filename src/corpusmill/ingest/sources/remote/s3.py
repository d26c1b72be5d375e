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
from corpusmill.ingest.sources.corpora import CorpusFinder
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.names import split_glob
from corpusmill.ingest.sources.partial_file import PartialFile
from corpusmill.ingest.sources.remote.base import CUT_OFF_CAUSE, TransientError
from corpusmill.ingest.sources.remote.stream import Reply, complete_from
from corpusmill.ingest.sources.remote.tree import list_tree
from corpusmill.ingest.sources.settings import Source
from corpusmill.store.s3_client import (
    CUT_OFF,
    connect,
    explained,
    split_url,
    status_of,
)


def list_files(source: Source, url: str, corpus: str) -> Listing:
    """List a key, a prefix or a glob. `corpus` is where this build publishes."""
    bucket, prefix = split_url(split_glob(url)[0])
    finder = CorpusFinder(partial(_names_in, bucket), f"s3://{bucket}/")
    files = _objects(bucket, prefix, url)
    listing = list_tree(source, url, split_url(url)[1], files, finder, corpus)
    if f"{url}/".startswith(f"{corpus}/"):
        raise UsageError(f"{url} is inside the corpus being built. Use another --name.")
    return listing


def _objects(bucket: str, prefix: str, url: str) -> dict[str, FileInfo]:
    """By their keys, without the markers that stand for folders."""
    with explained("list", url):
        pages = connect().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return {
            key: FileInfo(f"s3://{bucket}/{key}", entry["Size"], f"{entry['ETag']} {entry['Size']}")
            for page in pages
            for entry in page.get("Contents", [])
            if not (key := entry["Key"]).endswith("/")
        }


def _names_in(bucket: str, folder: str) -> list[str]:
    """The first thousand, which is enough to tell a corpus by."""
    with explained("list", f"s3://{bucket}/{folder}"):
        try:
            page = connect().list_objects_v2(Bucket=bucket, Prefix=folder, Delimiter="/")
        except exceptions.ClientError as error:
            if status_of(error) == HTTPStatus.FORBIDDEN:
                return []  # the credentials may reach no further than the source
            raise
    keys = [entry["Key"] for entry in page.get("Contents", [])]
    keys += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
    return [key.removeprefix(folder).rstrip("/") for key in keys]


def complete(info: FileInfo, partial_file: PartialFile) -> None:
    """Make one attempt to download the rest of an object."""
    complete_from(get, info, partial_file)


@contextmanager
def get(info: FileInfo, offset: int, validator: str) -> Iterator[Reply]:
    """Request an object from `offset` on if it still has this ETag, and else from its start."""
    bucket, key = split_url(info.location)
    with explained("download", info.location):
        get_object = partial(connect().get_object, Bucket=bucket, Key=key)
        reply = None
        if offset and validator:
            try:
                reply = get_object(Range=f"bytes={offset}-", IfMatch=validator)
            except exceptions.ClientError as error:
                if status_of(error) not in (412, 416):
                    raise
        start = offset if reply else 0
        reply = reply or get_object()
        body: Any = reply["Body"]
        size = start + reply["ContentLength"]
        try:
            yield Reply(start, size, reply["ETag"], body.iter_chunks(CHUNK))
        except (*CUT_OFF, urllib3.exceptions.SSLError):  # botocore lets a broken TLS record through
            raise TransientError(CUT_OFF_CAUSE) from None
        finally:
            body.close()
