"""DuckDB over a version: a view for each split, `rejects` and `removed`."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
from fsspec import AbstractFileSystem

from corpusmill.core.database import connect
from corpusmill.errors import StoreError, UsageError
from corpusmill.manifest import DataFile
from corpusmill.reader import Corpus
from corpusmill.work.scratch import open_scratch

MEMORY = "2GB"

_EMPTY = {
    "rejects": "'' AS file, 0::BIGINT AS line, '' AS reason, ''::BLOB AS raw",
    "removed": "'' AS file, 0::BIGINT AS line, '' AS reason, '' AS kept_file, "
    "0::BIGINT AS kept_line, 0::DOUBLE AS similarity",
}


class _Files(AbstractFileSystem):  # type: ignore[misc]
    """A version's files as a file system that DuckDB can read.

    DuckDB's own S3 support is a download, and would need the credentials handed to it.
    """

    protocol = "corpus"
    cachable = False

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._corpus = corpus
        self._sizes = {file.path: file.bytes for file in corpus.manifest.files()}

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if (name := self._strip_protocol(path)) not in self._sizes:
            raise FileNotFoundError(path)
        return {"name": name, "size": self._sizes[name], "type": "file"}

    def modified(self, path: str) -> Any:
        return self._corpus.manifest.created

    def cat_file(self, path: str, start: int, end: int, **_: Any) -> bytes:
        return self._corpus.store.get(self._strip_protocol(path), (start, end))

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return super()._open(path, mode, cache_type="none")


@contextmanager
def database_of(corpus: Corpus) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open DuckDB with a view for each split, and for `rejects` and `removed`.

    A query's faults come out as UsageError, and the store's as StoreError.
    """
    manifest = corpus.manifest
    local = corpus.store.near
    views: dict[str, Sequence[DataFile]] = {n: split.shards for n, split in manifest.splits.items()}
    views |= {"rejects": manifest.rejects, "removed": manifest.removed}
    with (
        open_scratch(None) as scratch,
        connect(memory_limit=MEMORY, temp_directory=str(scratch.root)) as database,
    ):
        try:
            database.execute("RESET threads; SET enable_progress_bar = false")
            if not local:
                database.register_filesystem(_Files(corpus))
            for name, files in views.items():
                paths = [
                    glob.escape(corpus.store.url(f.path)) if local else f"corpus://{f.path}"
                    for f in files
                ]
                if paths:
                    database.read_parquet(
                        paths, hive_partitioning=False, union_by_name=name == "removed"
                    ).create_view(name)
                else:
                    database.sql(f"SELECT {_EMPTY[name]} WHERE false").create_view(name)
            yield database
        except duckdb.IOException as error:
            raise StoreError(str(error)) from None
        except duckdb.CatalogException as error:
            raise UsageError(f"{error}\nThe tables are: {', '.join(views)}.") from None
        except duckdb.Error as error:
            raise UsageError(str(error)) from None
