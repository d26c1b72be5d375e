"""Lanes, which shuffle a stream without a buffer.

A lane reads its own stretch of a split, and fills a repeating set of the stream's positions.
Neighbouring positions belong to different lanes, so a batch has rows from all over the split.
"""

from bisect import bisect_left
from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from corpusmill.core.arrays import Indices

LANES = 192
"""Most world sizes divide it (8, 48, 64), and it is few enough to hold a row group of each."""

ROUNDS = 125
"""A mix repeats its pattern after this many rounds of the lanes: every 24,000 positions."""

# Near the golden section of ROUNDS and of LANES, and prime to them: stepping by these spreads any
# run of neighbours evenly.
_ROUND_STEP = 48
_LANE_STEP = 73


class Lane(NamedTuple):
    """The positions that leave one of `slots` when divided by `period`."""

    period: int
    slots: Sequence[int]
    """Ascending."""

    def position(self, row: int) -> int:
        """Where the lane's row of this number goes."""
        turn, slot = divmod(row, len(self.slots))
        return turn * self.period + self.slots[slot]

    def positions(self, start: int, stop: int) -> Indices:
        """Where the lane's rows from number `start` up to `stop` go."""
        if len(self.slots) == 1:
            return np.arange(self.position(start), self.position(stop), self.period)
        turns, slots = np.divmod(np.arange(start, stop), len(self.slots))
        return np.asarray(turns * self.period + np.take(self.slots, slots))

    def rows_before(self, position: int) -> int:
        """How many of the lane's rows come before a position."""
        turns, slot = divmod(position, self.period)
        return turns * len(self.slots) + bisect_left(self.slots, slot)

    def serves(self, rank: int, world_size: int) -> bool:
        """Whether any of the lane's positions falls to a rank."""
        common = gcd(self.period, world_size)
        return any((slot - rank) % common == 0 for slot in self.slots)


def plain_lanes(count: int) -> list[Lane]:
    """The lanes of a single source, which take the positions in turn."""
    return [Lane(count, (slot,)) for slot in range(count)]


def mixed_lanes(weights: Sequence[float]) -> list[list[Lane]]:
    """Each source's lanes. The sources divide the 192 among them by weight, and share a lane where
    one ends and the next begins. So a mix takes no more memory or requests than one stream.
    """
    period = LANES * ROUNDS
    # Each gets a slot, however small its weight.
    edges = np.round(np.cumsum([0, *weights]) / sum(weights) * period).astype(int)
    counts = np.maximum(np.diff(edges), 1)
    counts[counts.argmax()] -= counts.sum() - period
    lane, turn = np.divmod(np.arange(period), ROUNDS)
    slots = (turn + lane) * _ROUND_STEP % ROUNDS * LANES + lane * _LANE_STEP % LANES

    def lanes_of(cells: Indices) -> list[Lane]:
        by_lane = (cells[lane[cells] == number] for number in np.unique(lane[cells]))
        return [Lane(period, np.sort(slots[own]).tolist()) for own in by_lane]

    return [lanes_of(cells) for cells in np.split(np.arange(period), np.cumsum(counts)[:-1])]


def joined(lanes: Sequence[Lane]) -> Lane:
    """One lane with the positions of all of these."""
    return Lane(lanes[0].period, sorted(slot for lane in lanes for slot in lane.slots))
