"""How far a stream has come, over any number of loops."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

from corpusmill.reader.steps import Cursor, Steps


class Bookmark(NamedTuple):
    """The part of a stream's progress that a state records."""

    cursor: Cursor
    loop_start: int = 0
    """The epoch with which the latest loop began."""
    loop_ended: bool = False
    """Whether that loop is over. It is not while its last batch is being trained on."""


class _Phase(Enum):
    READY = auto()
    """The cursor was placed, and no loop has run from there. That loop may be empty."""
    LOOPING = auto()
    LEFT = auto()
    """A loop has ended, or was left with `break` or an error."""


class Progress:
    """A stream's cursor, and the loop that it is in.

    A loop runs up to the next multiple of the stream's epochs. The loop after it takes the epochs
    that follow, so that each has orders of its own.
    """

    def __init__(self, steps: Steps) -> None:
        self.cursor = Cursor()
        self._first_loop = steps
        self._phase = _Phase.READY
        self._loop_number = 0
        self._start_loop_at(0)

    @property
    def steps_per_loop(self) -> int:
        """The length of a whole loop."""
        return self._first_loop.left(Cursor())

    @property
    def steps_left(self) -> int:
        """The steps from the cursor to the end of the current loop."""
        return self._steps.left(self.cursor)

    @property
    def is_between_loops(self) -> bool:
        """Whether a loop has handed over its last batch, so that the next one begins anew."""
        return self._phase is not _Phase.READY and not self.steps_left

    def bookmark(self) -> Bookmark:
        """What `restore` needs to go on from here."""
        loop_ended = self._phase is _Phase.LEFT and not self.steps_left
        return Bookmark(self.cursor, self._loop_start, loop_ended)

    def restore(self, bookmark: Bookmark) -> None:
        """Go to a bookmark. A loop that is running goes on from there."""
        self.cursor = bookmark.cursor
        self._start_loop_at(bookmark.loop_start)
        self._phase = _Phase.LEFT if bookmark.loop_ended else _Phase.READY

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch, unless a running or resumed loop has already reached it."""
        reached = min(self.cursor.epoch, self._steps.epochs - 1)
        is_over = self.is_between_loops or self._phase is _Phase.LEFT
        if is_over or not self._loop_start <= epoch <= reached:
            self.restore(Bookmark(Cursor(epoch), loop_start=epoch))

    def skip(self, steps: int) -> None:
        """Move the cursor on, at most to the end of the loop."""
        if self._phase is _Phase.LEFT:
            self._start_next_loop_if_due()
            self._phase = _Phase.READY
        self.cursor = self._steps.after(self.cursor, steps)

    @contextmanager
    def loop(self) -> Iterator[None]:
        """The span of one `for` loop over the stream, however it ends."""
        self._start_next_loop_if_due()
        self._phase = _Phase.LOOPING
        self._loop_number += 1
        number = self._loop_number
        try:
            yield
        finally:
            # An abandoned iterator may be closed long after another has taken over.
            if number == self._loop_number and self._phase is _Phase.LOOPING:
                self._phase = _Phase.LEFT

    def advance(self) -> Iterator[tuple[int, range]]:
        """Each remaining step's epoch and positions. The cursor is past a step when it is seen."""
        while step := self._steps.next(self.cursor):
            epoch, positions, self.cursor = step
            self._phase = _Phase.LOOPING
            yield epoch, positions
        # An epoch without a single step is over too.
        self.cursor = max(self.cursor, Cursor(self._steps.epochs))
        self._phase = _Phase.LEFT

    def _start_next_loop_if_due(self) -> None:
        if self.is_between_loops:
            self.cursor = max(self.cursor, Cursor(self._steps.epochs))
            self._start_loop_at(self.cursor.epoch)

    def _start_loop_at(self, epoch: int) -> None:
        length = self._first_loop.epochs
        self._loop_start = epoch
        self._steps = self._first_loop._replace(epochs=(epoch // length + 1) * length)
