"""Tell whether an older version holds anything that the newest has taken down."""

import pyarrow as pa

from corpusmill.curate.takedown.content import content_of, fingerprint_content, key_hashes
from corpusmill.curate.takedown.index import TakedownIndex
from corpusmill.curate.takedown.names import RowHashes, names_in
from corpusmill.curate.takedown.record import entries_in, upgraded
from corpusmill.curate.takedown.salvage import salvage
from corpusmill.curate.takedown.stored import plan_of
from corpusmill.dedup.plan import DEFAULT_NEAR
from corpusmill.errors import UsageError
from corpusmill.manifest import DataFile, Manifest, Shard
from corpusmill.reader.fetch import read_whole
from corpusmill.store import Store


class TakenDown:
    """What the newest version has taken down. Rows are known by their names or their content."""

    def __init__(self, store: Store, newest: Manifest) -> None:
        if not newest.takedown:
            raise UsageError(
                f"Version {newest.version} has no takedowns, so there is nothing to purge. List "
                "them under [takedown] in the recipe, and build first."
            )
        record = upgraded(read_whole(store, newest.takedown))
        self._store = store
        self._threshold = newest.dedup.near or DEFAULT_NEAR
        self._entries = entries_in(record)
        self._rows = TakedownIndex.of_rows(record, self._threshold)
        self._fragments = TakedownIndex.of_fragments(record)
        self._answers = {shard.path: False for shard in newest.shards()}

    def is_in(self, manifest: Manifest) -> bool:
        """Whether a version holds any of it. Each file is read once, however many share it."""
        for file in (*manifest.excerpts, *manifest.rejects, *manifest.shards()):
            if file.path not in self._answers:
                self._answers[file.path] = self._is_in_file(file, manifest)
            if self._answers[file.path]:
                return True
        return False

    def _is_in_file(self, file: DataFile, manifest: Manifest) -> bool:
        if isinstance(file, Shard):
            return self._is_in_shard(file, manifest)
        table = read_whole(self._store, file).combine_chunks()
        if "raw" in table.column_names:
            return self._is_in_rejects(table)
        return self._is_in_excerpts(table)

    def _is_in_shard(self, shard: Shard, manifest: Manifest) -> bool:
        rows = read_whole(self._store, shard, list(manifest.columns)).combine_chunks()
        if len(self._entries.match(rows, names_in(rows, self._entries.columns)).rows):
            return True
        rows, plan = plan_of(rows, manifest.dedup_of(shard.source))
        content = content_of(rows, plan)
        known = fingerprint_content(content)
        hashes = [known["stable_hash"].to_numpy()]
        if plan.on.columns != (plan.content,):
            hashes.append(key_hashes(rows, plan))
        if any(len(self._rows.exact(each).rows) for each in hashes):
            return True
        pairs = self._rows.candidates(known, self._threshold)
        return bool(len(self._rows.confirm(pairs, lambda: content["text"], self._threshold).rows))

    def _is_in_rejects(self, rejects: pa.Table) -> bool:
        salvaged = salvage(rejects["raw"].drop_null().to_pylist())
        is_listed = len(salvaged.match(self._entries, sure=False).rows)
        return bool(is_listed or self._fragments.holds_text(salvaged.texts).any())

    def _is_in_excerpts(self, excerpts: pa.Table) -> bool:
        names = RowHashes.of_lists(excerpts["names"])
        is_listed = len(self._entries.look_up(names).rows)
        return bool(is_listed or len(self._rows.exact(names.hashes).rows))
