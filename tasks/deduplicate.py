"""The steps of deduplication. Those that take a partition are SQL in DuckDB."""

from corpusmill.dedup import against, exact, job, near
from corpusmill.dedup import resolve as resolving
from corpusmill.dedup import verify as verifying
from corpusmill.tasks import Task

borrow = Task("deduplicate: the other corpus", against.borrow)
emit_hashes = Task("deduplicate: hashes", exact.emit_hashes)
group = Task("deduplicate: exact groups", exact.group)
regroup = Task("deduplicate: regroup", job.regroup)
emit_bands = Task("deduplicate: bands", near.emit_bands)
pair = Task("deduplicate: near pairs", near.pair)
screen = Task("deduplicate: screen", verifying.screen)
lend = Task("deduplicate: lend texts", verifying.lend)
verify = Task("deduplicate: verify", verifying.verify)
resolve = Task("deduplicate: resolve", resolving.resolve)
