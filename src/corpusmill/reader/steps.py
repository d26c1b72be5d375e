"""Cut the positions of each epoch into steps, so that every rank has a batch in each."""

from typing import NamedTuple

ENDLESS = 1 << 60


class Cursor(NamedTuple):
    """How far a job has come: all ranks together have handed over the rows before `position`."""

    epoch: int = 0
    position: int = 0


class Steps(NamedTuple):
    """The arithmetic of a loop's steps. A step is one global batch."""

    rows: int
    """In an epoch."""
    epochs: int
    size: int
    """Of a global batch."""
    world_size: int
    drop_last: bool

    def in_epoch(self, position: int) -> int:
        """How many steps are left of an epoch."""
        full, rest = divmod(self.rows - position, self.size)
        return full + 1 if rest > 0 and not self.drop_last else full

    def left(self, cursor: Cursor) -> int:
        """How many steps there are from a cursor to the end of the last epoch."""
        later = self.epochs - cursor.epoch - 1
        return 0 if later < 0 else self.in_epoch(cursor.position) + later * self.in_epoch(0)

    def end(self, position: int, steps: int = 1) -> int:
        """Where some steps from a position end, within its epoch."""
        stop = min(position + steps * self.size, self.rows)
        short = self.world_size - (self.rows - stop)
        # A last step with fewer rows than ranks borrows what the one before can spare.
        can_spare = 0 < short <= self.size - self.world_size
        borrows = can_spare and stop < self.rows and not self.drop_last
        return stop - short if borrows and steps else stop

    def next(self, cursor: Cursor) -> tuple[int, range, Cursor] | None:
        """The epoch and positions of the step at a cursor, and the cursor behind it."""
        epoch, start = cursor
        if start + 2 * self.size <= self.rows and epoch < self.epochs:  # all but the last two
            return epoch, range(start, start + self.size), Cursor(epoch, start + self.size)
        if not self.left(cursor):
            return None
        epoch, start = cursor = self.after(cursor, 0)
        return epoch, range(start, self.end(start)), self.after(cursor, 1)

    def after(self, cursor: Cursor, steps: int) -> Cursor:
        """The cursor after some steps. From an epoch with no step left, it moves to the next."""
        epoch, position = cursor
        steps = min(steps, self.left(cursor))
        if epoch < self.epochs and steps >= (here := self.in_epoch(position)):
            whole, steps = divmod(steps - here, self.in_epoch(0) or 1)
            epoch += 1 + whole
            position = 0
        return Cursor(epoch, self.end(position, steps))
