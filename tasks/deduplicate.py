"""The steps of deduplication. Those that take a partition are SQL in DuckDB."""

from corpusmill.dedup import exact, near
from corpusmill.dedup import resolve as resolving
from corpusmill.tasks import Task

emit_hashes = Task("deduplicate: hashes", exact.emit_hashes)
group = Task("deduplicate: exact groups", exact.group)
emit_bands = Task("deduplicate: bands", near.emit_bands)
pair = Task("deduplicate: near pairs", near.pair)
verify = Task("deduplicate: verify", near.verify)
resolve = Task("deduplicate: resolve", resolving.resolve)
