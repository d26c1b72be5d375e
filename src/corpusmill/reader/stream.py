"""One rank's batches, and how far a job has come in them."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa

from corpusmill.errors import NotFoundError, UsageError
from corpusmill.reader import state
from corpusmill.reader.arguments import positive_weights, whole_number
from corpusmill.reader.arrays import to_arrays
from corpusmill.reader.feed import Feed
from corpusmill.reader.order import Share
from corpusmill.reader.plan import Plan
from corpusmill.reader.progress import Progress
from corpusmill.reader.steps import ENDLESS, Cursor, Steps
from corpusmill.store.leases import ReadLease

log = logging.getLogger(__name__)

Format = Literal["python", "arrow", "numpy"]

FORMATS: dict[Format, Callable[[pa.Table], Any]] = {
    "python": lambda batch: batch.to_pydict(),
    "arrow": lambda batch: batch,
    "numpy": to_arrays,
}


class Batching(NamedTuple):
    """How a stream cuts rows into batches. The streams of a mix must agree in it."""

    global_batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    format: Format


def global_size(batch_size: int | None, global_batch_size: int | None, world_size: int) -> int:
    """The rows in a step over all ranks, from whichever of the two sizes a caller gave."""
    if batch_size is not None and global_batch_size is None:
        return whole_number("batch_size", batch_size, least=1) * world_size
    if batch_size is None and global_batch_size is not None:
        return whole_number("global_batch_size", global_batch_size, least=world_size)
    raise UsageError("Pass either batch_size, which is for each rank, or global_batch_size.")


class Stream:
    """The batches of `Corpus.stream` or `mix`. `len` counts those of one whole loop.

    A loop goes on from where the stream is. After one has run to the end, the next gives the next
    epoch. The stream keeps `gc` from its version until it has had the `epochs` that it was given,
    or is closed or dropped.
    """

    def __init__(self, plan: Plan, batching: Batching) -> None:
        self._batching = batching
        self.rank = batching.rank
        self.world_size = batching.world_size
        self.global_batch_size = batching.global_batch_size
        self.repeated = 0
        """The rows that this rank has handed over a second time, so as not to miss a step."""
        self._follow(plan)
        self._leases = [ReadLease(source.store, source.version).start() for source in plan.sources]

    def _follow(self, plan: Plan) -> None:
        drop_last = self._batching.drop_last
        steps = Steps(plan.rows, plan.epochs, self.global_batch_size, self.world_size, drop_last)
        self._plan = plan
        self._progress = Progress(steps)

    def __len__(self) -> int:
        if ENDLESS in (self._plan.rows, self._plan.epochs):
            raise TypeError("A stream with epochs=None has no length.")
        return self._progress.steps_per_loop

    def __bool__(self) -> bool:
        return True

    def __copy__(self) -> "Stream":
        """A stream at the same position, which moves on by itself."""
        clone = object.__new__(Stream)
        vars(clone).update(vars(self), _progress=copy(self._progress))
        return clone

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Any]:
        with self._loop():
            yield from self._batches(worker=0, workers=1)

    def close(self) -> None:
        """Let `gc` expire the stream's version. Another loop would protect it again."""
        for lease in self._leases:
            lease.close()

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, counted from 0 over all loops."""
        return self._progress.cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop give this epoch from its start. Without it, each loop gives the next.

        After `load_state_dict` has placed the stream in that epoch, it stays where it is.
        """
        self._progress.set_epoch(whole_number("epoch", epoch, least=0))

    def state_dict(self) -> dict[str, Any]:
        """Small JSON that counts the batches handed over. It is the same on all ranks."""
        return state.save(self._plan, self._progress.bookmark())

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Go on from a state, on any number of ranks and with any batch size."""
        plan = state.plan_for(self._plan, saved)
        bookmark = state.restore(plan, saved)
        if plan is not self._plan:
            self._follow(plan)
        if not self._plan.is_open_ended:
            # `epochs` is the job's length, so a finished job that is started again does nothing.
            bookmark = bookmark._replace(loop_ended=False)
        self._progress.restore(bookmark)

    def skip(self, batches: int) -> None:
        """Jump over batches without reading them, inside a loop or before it."""
        self._progress.skip(whole_number("batches", batches, least=0))

    def paddle_loader(self, **options: Any) -> Any:
        """A `paddle.io.DataLoader` of these batches. `options` are its own: `num_workers`, …"""
        from corpusmill.reader.loaders.paddle import Loader

        return Loader(self, **options)

    def torch_loader(self, **options: Any) -> Any:
        """A `torch.utils.data.DataLoader` of these batches. `options` are its own."""
        from corpusmill.reader.loaders.torch import Loader

        return Loader(self, **options)

    @contextmanager
    def _loop(self) -> Iterator[None]:
        """The span of one loop, in the process that receives the batches."""
        for lease in self._leases:
            lease.start()
        try:
            with self._progress.loop():
                yield
        except NotFoundError:
            self._confirm_leases()  # It tells if gc is why a shard is missing.
            raise
        finally:
            if self._progress.is_between_loops and not self._plan.is_open_ended:
                self.close()

    def _confirm_leases(self) -> None:
        for lease in self._leases:
            lease.confirm()

    def _own_positions(self, step: range) -> range:
        return step[(self.rank - step.start) % self.world_size :: self.world_size]

    def _batches(self, worker: int, workers: int) -> Iterator[Any]:
        """Of several workers, each makes every `workers`-th batch."""
        feed = None
        reached = None
        blocks = self._plan.blocks
        for_python = self._batching.format == "python"
        warns = any(source.warns_of_cuts for source in self._plan.sources)
        convert = (
            partial(blocks.batch, warns_of_cuts=warns) if blocks else FORMATS[self._batching.format]
        )
        try:
            for number, (epoch, step) in enumerate(self._progress.advance()):
                try:
                    if feed is None or reached != (epoch, step.start):
                        if feed:
                            feed.close()
                        share = Share(step.start, self._plan.rows, self.rank, self.world_size)
                        feed = Feed(self._plan, epoch, share, for_python=for_python)
                    count = len(self._own_positions(step))
                    reached = epoch, step.stop
                    rows = feed.take(count) if count else self._repeated_row(epoch, step)
                    if number % workers != worker:
                        continue
                    batch = convert(self._plan.with_column_types(rows))
                    if number == 0:
                        # Only now, so that the leases were written while the rows were fetched.
                        self._confirm_leases()
                except BaseException:
                    self._progress.cursor = Cursor(epoch, step.start)  # it was not handed over
                    raise
                if not count:
                    self._note_repeat(epoch, step)
                yield batch
        finally:
            if feed:
                feed.close()

    def _repeated_row(self, epoch: int, step: range) -> pa.Table:
        """For a rank that has no row in a step: its last one, if the epoch had any for it."""
        position = step.start - 1 - (step.start - 1 - self.rank) % self.world_size
        position = position if position >= 0 else self.rank % self._plan.rows
        with Feed(self._plan, epoch, Share(position, position + 1)) as feed:
            return feed.take(1)

    def _note_repeat(self, epoch: int, step: range) -> None:
        if not self._own_positions(step):
            self.repeated += 1
            log.warning(
                "Rank %s repeats a row: the last step of epoch %s has %s for %s ranks.",
                *(self.rank, epoch, len(step), self.world_size),
            )


def mix(streams: Mapping[Stream, float]) -> Stream:
    """One stream whose rows come from several, in proportion to their weights.

    It ends when the first of them has had all its `epochs`. Columns that one lacks are null there.
    """
    weights = positive_weights(streams)
    if not all(isinstance(stream, Stream) for stream in weights):
        raise UsageError("mix takes streams and their weights: mix({a.stream(…): 0.7, …}).")
    first = next(iter(weights))._batching
    total = sum(weights.values())
    sources = []
    for stream, weight in weights.items():
        for name, ours, theirs in zip(Batching._fields, first, stream._batching, strict=True):
            if ours != theirs:
                raise UsageError(f"Streams of a mix need one {name}, not {ours!r} and {theirs!r}.")
        if stream._progress.cursor != Cursor() and not stream._progress.is_between_loops:
            raise UsageError(
                "A mix starts its streams anew. Call load_state_dict or skip on the mix."
            )
        if not stream._plan.rows:
            raise UsageError(f"A stream of {stream._plan.sources[0].corpus} has no rows to mix.")
        sources += [replace(s, weight=s.weight * weight / total) for s in stream._plan.sources]
    return Stream(Plan(sources), first)
