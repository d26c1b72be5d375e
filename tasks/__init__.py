"""The stages of a build, one file each. They spread the library's functions over an executor."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

from corpusmill.core.resources import ONE_CORE, Resources
from corpusmill.work.scratch import Scratch

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

log = logging.getLogger(__name__)


class Executor(Protocol):
    """Runs stages, and the calls that they consist of. `flows/executors/` has the kinds."""

    is_cluster: bool

    def workers(self) -> int:
        """How many calls can run at once, for now."""

    def call(self, stage: "Stage[P, T]", *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a stage."""

    def map(
        self,
        function: partial[T],
        items: Iterable[Item],
        resources: Resources = ONE_CORE,
        *,
        spread: bool = False,
    ) -> list[T]:
        """Call a function for each item. Returns the results in order, or raises the first error.

        On a cluster, a call prefers the `node` of its item, if that has one. With `spread`, the
        work is worth moving to nodes that hold no item, although they have to make its data again.
        """

    def map_io(self, function: partial[T], items: Iterable[Item]) -> list[T]:
        """As `map`, on this machine, for calls that mostly wait for a network."""

    def on_every_node(self, function: Callable[[], None]) -> None:
        """Call a function once on each machine."""


@dataclass(frozen=True)
class Stage(Generic[P, T]):
    """A function that is one node in the flow's graph. A recorded run makes it a Prefect task.

    Importing Prefect takes a second, which a build without a server need not pay.
    """

    function: Callable[Concatenate[Executor, P], T]
    retries: int
    """How often a recorded run tries it again while a server is out of reach."""

    @property
    def name(self) -> str:
        """Its name in logs and in Prefect."""
        return self.function.__name__.replace("_", " ")


def stage(retries: int = 2) -> Callable[[Callable[Concatenate[Executor, P], T]], Stage[P, T]]:
    """Make a stage of a function whose first argument is the executor."""
    return lambda function: Stage(function, retries)


class _InWave(Protocol):
    @property
    def wave(self) -> int: ...


def map_in_waves(
    run: Executor,
    function: partial[T],
    parts: Sequence[_InWave],
    scratch: Scratch,
    resources: Resources = ONE_CORE,
    *,
    spread: bool = False,
) -> list[T]:
    """As `run.map`, for calls that may unpack a part's inputs again: a wave at a time."""
    results: list[T] = []
    for _, wave in groupby(parts, lambda part: part.wave):
        if results:
            run.on_every_node(scratch.release)
        results += run.map(function, wave, resources, spread=spread)
    return results
