"""One rank's rows, from a given position to the end of an epoch."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

import pyarrow as pa

from corpusmill.reader.fetch import Fetcher
from corpusmill.reader.interleave import interleave
from corpusmill.reader.order import Share, Visit
from corpusmill.reader.plan import Plan
from corpusmill.reader.prefetch import prefetch


class Feed(ExitStack):
    """It reads ahead on threads until it is closed."""

    def __init__(self, plan: Plan, epoch: int, share: Share) -> None:
        super().__init__()
        self._windows = self.enter_context(closing(_windows(plan, epoch, share)))
        self._window, self._used = pa.table({}), 0

    def take(self, count: int) -> pa.Table:
        """The next rows. There must be that many, and one at least."""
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


def _windows(plan: Plan, epoch: int, share: Share) -> Generator[pa.Table, None, None]:
    fetcher = Fetcher(plan.sources, plan.columns)
    visits: Iterator[Visit] = plan.visits(epoch, share)
    with closing(prefetch(fetcher.download, fetcher.decode, visits, fetcher.cost)) as loaded:
        yield from interleave(loaded)
