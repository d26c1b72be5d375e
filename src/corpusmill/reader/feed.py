"""One rank's rows, from a given position to the end of an epoch."""

import time
from contextlib import ExitStack, closing

import pyarrow as pa

from corpusmill.reader.fetch import Fetcher
from corpusmill.reader.interleave import interleave
from corpusmill.reader.order import Share
from corpusmill.reader.plan import Plan
from corpusmill.reader.prefetch import prefetch
from corpusmill.reader.views import LONG_ROW


class Feed(ExitStack):
    """One rank's rows of an epoch, in order. It reads ahead on threads until it is closed."""

    def __init__(self, plan: Plan, epoch: int, share: Share, *, for_python: bool = False) -> None:
        """Rows `for_python` may have other Arrow types, which give the same Python values."""
        super().__init__()
        has_long_rows = all(
            sum(shard.arrow_bytes for shard in source.shards) >= LONG_ROW * source.rows
            for source in plan.sources
        )
        views = not plan.has_fragments if plan.blocks else for_python and has_long_rows
        self._makes_long_strings = views and for_python
        fetcher = self.enter_context(closing(Fetcher(plan.sources, plan.columns, views)))
        loaded = self.enter_context(closing(prefetch(fetcher, plan.visits(epoch, share))))
        self._windows = self.enter_context(closing(interleave(loaded, views)))
        self._window = pa.table({})
        self._used = 0

    def take(self, count: int) -> pa.Table:
        """The next rows. There must be that many, and one at least."""
        if self._makes_long_strings:
            time.sleep(0)  # making long strings holds the GIL, so let the decoders go on first
        pieces = []
        while count:
            if self._used == self._window.num_rows:
                self._window = next(self._windows)
                self._used = 0
            pieces.append(self._window.slice(self._used, count))
            self._used += pieces[-1].num_rows
            count -= pieces[-1].num_rows
        if len(pieces) == 1:
            return pieces[0]
        return pa.concat_tables(pieces, promote_options="default")
