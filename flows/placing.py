"""Decide which node does what. It only saves time: any task gives the same result on any node."""

from collections import deque
from collections.abc import Hashable, Sequence
from math import ceil

from corpusmill.dedup.job import Bundle
from corpusmill.dedup.verify import Loan
from corpusmill.ingest.parts import Part
from corpusmill.ingest.sources.listing import Batch
from corpusmill.validate.part import PartSummary

MOST_AT_ONCE = 64
"""Items in one Ray task. A lost node loses no more for each of its cores."""


def _anchors(item: object) -> tuple[list[Hashable], list[Hashable]]:
    """What an item leaves on its node, and what else it would like to find there."""
    if isinstance(item, PartSummary | Loan):
        item = item.part
    if isinstance(item, Part):
        return [item.number], [(each.source, each.file) for each in item.inputs[:1]]
    if isinstance(item, Batch):
        return [(item.name, item.prefix + name) for name in item.files], []
    return [], [item.first] if isinstance(item, Bundle) else []


class Placing:
    def __init__(self) -> None:
        self._homes: dict[Hashable, str] = {}
        self._queues: dict[str, deque[int]] = {}
        self._slots: dict[str, int] = {}
        self._items: Sequence[object] = ()

    def plan(self, items: Sequence[object], numbers: list[int], slots: dict[str, int]) -> None:
        """Queue these items. Neighbours share a node, as they tend to share duplicates."""
        self._homes = {anchor: node for anchor, node in self._homes.items() if node in slots}
        self._items, self._slots = items, slots
        self._queues = {node: deque() for node in slots}
        loose: list[int] = []
        for number in numbers:
            own, liked = _anchors(items[number])
            home = next(filter(None, map(self._homes.get, own + liked)), None)
            (self._queues[home] if home else loose).append(number)
        cores = [node for node, count in slots.items() for _ in range(count)]
        for index, number in enumerate(loose):
            self._queues[cores[index * len(cores) // len(loose)]].append(number)

    def waiting(self) -> list[int]:
        return sorted(number for queue in self._queues.values() for number in queue)

    def take(self, node: str) -> list[int]:
        """For a free core: a share of what is left, so that the last tasks are short."""
        if queue := self._queues[node]:
            shares = self._slots[node] * (2 if self._may_move(queue[-1]) else 1)
            return [queue.popleft() for _ in range(min(ceil(len(queue) / shares), MOST_AT_ONCE))]
        queue = max(self._queues.values(), key=len)
        if len(queue) < 2 or not self._may_move(queue[-1]):
            return []
        count = min(ceil(len(queue) / (2 * sum(self._slots.values()))), MOST_AT_ONCE)
        return sorted(queue.pop() for _ in range(count))

    def done(self, number: int, node: str) -> None:
        for anchor in _anchors(self._items[number])[0]:
            self._homes.setdefault(anchor, node)

    def _may_move(self, number: int) -> bool:
        """Whether it is the first to make something. Moving later work would make that again."""
        own = _anchors(self._items[number])[0]
        return bool(own) and own[0] not in self._homes
