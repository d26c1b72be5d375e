"""One rank's rows, from a given position to the end of an epoch."""

import time
from collections.abc import Generator
from contextlib import ExitStack, closing

import pyarrow as pa

from corpusmill.reader.fetch import Fetcher
from corpusmill.reader.interleave import interleave
from corpusmill.reader.order import Share
from corpusmill.reader.plan import Plan
from corpusmill.reader.prefetch import prefetch
from corpusmill.reader.views import LONG_ROW


class Feed(ExitStack):
    """It reads ahead on threads until it is closed."""

    def __init__(self, plan: Plan, epoch: int, share: Share, *, for_python: bool = False) -> None:
        """Rows `for_python` may have other Arrow types, which give the same Python values."""
        super().__init__()
        views = for_python and all(
            sum(s.arrow_bytes for s in each.shards) >= LONG_ROW * each.rows for each in plan.sources
        )
        views |= bool(plan.packing)
        self._views = views and for_python
        self._windows = self.enter_context(closing(_windows(plan, epoch, share, views)))
        self._window, self._used = pa.table({}), 0

    def take(self, count: int) -> pa.Table:
        """The next rows. There must be that many, and one at least."""
        if self._views:
            time.sleep(0)  # making long strings holds the GIL, so let the decoders go on first
        if self._used + count <= self._window.num_rows:
            self._used += count
            return self._window.slice(self._used - count, count)
        pieces = []
        while count:
            if self._used == self._window.num_rows:
                self._window, self._used = next(self._windows), 0
            pieces.append(self._window.slice(self._used, count))
            self._used += pieces[-1].num_rows
            count -= pieces[-1].num_rows
        return (
            pieces[0] if len(pieces) == 1 else pa.concat_tables(pieces, promote_options="default")
        )


def _windows(plan: Plan, epoch: int, share: Share, views: bool) -> Generator[pa.Table, None, None]:
    fetcher = Fetcher(plan.sources, plan.columns, views)
    near = all(source.store.near for source in plan.sources)
    visits = plan.visits(epoch, share)
    ahead = prefetch(fetcher.download, fetcher.decode, visits, fetcher.cost, near)
    with closing(fetcher), closing(ahead) as loaded:
        yield from interleave(
            ((visit, fetcher.finish(visit, rows)) for visit, rows in loaded), views
        )
