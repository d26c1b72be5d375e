"""Check a version against its manifest: every checksum, and every count."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256

import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.errors import NotFoundError
from corpusmill.manifest import PROVENANCE, Counts, DataFile, File, Manifest, Shard
from corpusmill.store import Store

THREADS = 4


def faults(store: Store, manifest: Manifest) -> list[str]:
    """Read every file of a version, and return a sentence for each thing that is wrong."""
    with ThreadPoolExecutor(THREADS) as pool:
        of_files = list(pool.map(partial(_fault, store, manifest), manifest.files()))
    return [*filter(None, of_files), *_miscounts(manifest)]


def _fault(store: Store, manifest: Manifest, file: File) -> str | None:
    try:
        data = store.get(file.path)
    except NotFoundError:
        return f"{file.path} is missing."
    if len(data) != file.bytes:
        return f"{file.path} has {len(data):,} bytes, not {file.bytes:,}."
    if sha256(data).hexdigest() != file.sha256:
        return f"{file.path} fails its checksum."
    if not isinstance(file, DataFile):
        return None
    parquet = pq.ParquetFile(pa.BufferReader(data))
    groups = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
    if sum(groups) != file.rows:
        return f"{file.path} has {sum(groups):,} rows, not {file.rows:,}."
    if isinstance(file, Shard) and (
        groups != file.row_groups
        or sha256(data[-file.footer_bytes :]).hexdigest() != file.footer_sha256
        or parquet.schema_arrow.names != [*manifest.columns, *PROVENANCE, *manifest.token_columns]
    ):
        return f"{file.path} does not have the row groups, footer or columns of the manifest."
    return None


def _miscounts(manifest: Manifest) -> Iterator[str]:
    counts = manifest.counts
    removed = counts.duplicates + counts.leaked + counts.filtered
    sums = {
        "rows read": (counts.read, counts.published + counts.rejected + removed),
        "rows published": (counts.published, sum(s.rows for s in manifest.splits.values())),
        "rejects": (counts.rejected, sum(file.rows for file in manifest.rejects)),
        "removals": (removed, sum(file.rows for file in manifest.removed)),
    }
    for name, split in manifest.splits.items():
        sums[f"{name} rows"] = split.rows, sum(shard.rows for shard in split.shards)
    for what, (stated, found) in sums.items():
        if stated != found:
            yield f"The manifest states {stated:,} {what}, but accounts for {found:,}."
    if sum((source.counts for source in manifest.sources), Counts()) != counts:
        yield "The counts of the sources do not add up to those of the version."
