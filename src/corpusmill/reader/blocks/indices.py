"""Fetch the index of each shard's tokens, or work it out for a shard that has none."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from corpusmill.core.token_index import TokenIndex, unpack_index
from corpusmill.manifest import Shard
from corpusmill.reader.blocks.cells import IN_LOSS, BlockFormat
from corpusmill.reader.feed import Feed
from corpusmill.reader.fetch import read_index
from corpusmill.reader.order import Share
from corpusmill.reader.plan import Plan, Source
from corpusmill.reader.prefetch import FETCHERS, NEAR_FETCHERS
from corpusmill.reader.rows import Rows


def token_indices(source: Source, form: BlockFormat) -> list[list[TokenIndex]]:
    """For each of a source's shards, the index of each side of its rows."""
    has_all = all(shard.index_bytes for shard in source.shards)
    threads = FETCHERS if has_all and not source.store.near else NEAR_FETCHERS
    with ThreadPoolExecutor(threads, "corpusmill-indices") as pool:
        return list(pool.map(partial(_index_of, source, form), source.shards))


def _index_of(source: Source, form: BlockFormat, shard: Shard) -> list[TokenIndex]:
    if shard.index_bytes:
        return unpack_index(read_index(source, shard))
    alone = replace(source, shards=[shard], layout=Rows.of([shard]), seed=None, blocks=form)
    with Feed(Plan([alone]), 0, Share(0, shard.rows)) as feed:
        sides = form.sides(feed.take(shard.rows))
    return [TokenIndex.of(offsets, flags & IN_LOSS > 0) for _, flags, offsets in sides]
