"""Tell whether an older version holds anything that the newest has taken down."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.curate.takedown import names_in, names_in_raw
from corpusmill.dedup.fingerprint import fingerprints, sketches_of
from corpusmill.dedup.near import bands_of
from corpusmill.dedup.plan import Key, Plan
from corpusmill.dedup.tokens import SLOTS, Hashes
from corpusmill.errors import UsageError
from corpusmill.manifest import DataFile, Manifest, Shard
from corpusmill.reader.fetch import read_whole
from corpusmill.store import Store


class TakenDown:
    """Rows are known by their id or URL, by their hash, or by their sketch."""

    def __init__(self, store: Store, newest: Manifest) -> None:
        if not newest.takedown:
            raise UsageError(
                f"Version {newest.version} has no takedowns, so there is nothing to purge. List "
                "them under [takedown] in the recipe, and build first."
            )
        self._store, self._newest = store, newest
        record, dedup = read_whole(store, newest.takedown), newest.dedup
        self._plan = Plan(Key(tuple(dedup.on), dedup.documents), dedup.near, None)
        self._hashes = np.setdiff1d(record["hash"].to_numpy(), np.zeros(1, np.uint64))
        has_sketches = "sketch" in record.column_names
        self._sketches = sketches_of(record)[1] if has_sketches else np.empty((0, SLOTS), np.uint16)
        self._answers = {file.path: False for file in newest.files()}

    def is_in(self, manifest: Manifest) -> bool:
        """Each file is read once, however many versions share it."""
        for file in (*manifest.excerpts, *manifest.rejects, *manifest.shards()):
            if file.path not in self._answers:
                self._answers[file.path] = self._is_in_file(file, manifest)
            if self._answers[file.path]:
                return True
        return False

    def _is_in_file(self, file: DataFile, manifest: Manifest) -> bool:
        if isinstance(file, Shard):
            rows = read_whole(self._store, file, list(manifest.columns)).combine_chunks()
            return self._knows(names_in(rows)[1]) or self._has_duplicate(rows)
        table = read_whole(self._store, file)
        if "raw" in table.column_names:
            return self._knows(names_in_raw(table["raw"].drop_null().to_pylist())[1])
        return self._knows(pc.list_flatten(table["names"]).to_numpy())

    def _knows(self, hashes: Hashes) -> bool:
        return bool(np.isin(hashes, self._hashes).any())

    def _has_duplicate(self, rows: pa.Table) -> bool:
        plan, text = self._plan, self._plan.text
        if text and (text not in rows.column_names or rows[text].type != pa.large_string()):
            return False
        prints = pa.table(fingerprints(rows, plan))
        if self._knows(prints["hash_high"].to_numpy()):
            return True
        if not plan.near or not len(self._sketches):
            return False
        theirs = sketches_of(prints)[1]
        meeting = np.isin(bands_of(theirs, plan.near), bands_of(self._sketches, plan.near))
        agreeing = (
            (self._sketches == each).sum(axis=1).max() for each in theirs[meeting.any(axis=1)]
        )
        return any(slots >= plan.near * SLOTS for slots in agreeing)
