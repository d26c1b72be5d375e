"""Where corpora are kept. This package knows only bytes."""

from corpusmill.errors import UsageError
from corpusmill.store.base import Store
from corpusmill.store.folder import FolderStore

__all__ = ["Store", "open_store"]


def open_store(location: str) -> Store:
    """The store rooted at a folder or at `s3://bucket/prefix`."""
    if location.startswith("s3://"):
        from corpusmill.store.s3 import S3Store  # boto3 takes 0.15 s to import

        return S3Store(location)
    scheme, is_url, _ = location.partition("://")
    if is_url:
        raise UsageError(f"A store is a folder or s3://bucket/prefix, not a {scheme}:// URL.")
    return FolderStore(location)
