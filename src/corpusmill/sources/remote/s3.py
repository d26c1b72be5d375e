"""s3://: a key, a prefix or a glob."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
from botocore import exceptions

from corpusmill.errors import UsageError
from corpusmill.sources.compression import CHUNK
from corpusmill.sources.draft import Draft
from corpusmill.sources.listing import Found, Listing
from corpusmill.sources.names import split_glob
from corpusmill.sources.remote.base import CUT_OFF_CAUSE, TransientError
from corpusmill.sources.remote.stream import Reply, complete_from
from corpusmill.sources.settings import Source
from corpusmill.store.s3 import CUT_OFF, connect, explained, split_url

_MANIFEST = re.compile(r"(.*/|)manifests/\d{6}\.json")


def list_files(source: Source, url: str, corpus: str) -> Listing:
    if f"{url}/".startswith(f"{corpus}/"):
        raise UsageError(f"{url} is inside the corpus being built. Use another --name.")
    root, pattern = split_glob(url)
    bucket, prefix = split_url(root)
    files = {}
    with explained("list", url):
        for page in (
            connect().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        ):
            for entry in page.get("Contents", []):
                key, size = entry["Key"], entry["Size"]
                files[key] = Found(f"s3://{bucket}/{key}", size, f"{entry['ETag']} {size}")
    for key in (split_url(url)[1], prefix):
        if key in files and not key.endswith("/"):
            listing = Listing(source, url, lone=True)
            listing.add(key.rpartition("/")[2], files[key])
            return listing
    folder = f"{prefix.rstrip('/')}/".lstrip("/")
    listing = Listing(source, root)
    corpora = [match[1] for key in files if (match := _MANIFEST.fullmatch(key))]
    others = (
        *{name for name in corpora if name != folder},
        f"{corpus}/".removeprefix(f"s3://{bucket}/"),
    )
    for name in sorted(others):
        if name.startswith(folder) and any(key.startswith(name) for key in files):
            listing.skipped[name[len(folder) : -1]] = "a corpus, not a source"
    inside = {
        key[len(folder) :]: found
        for key, found in files.items()
        if key.startswith(folder) and not key.endswith("/") and not key.startswith(others)
    }
    listing.add_matching(inside, pattern)
    return listing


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
