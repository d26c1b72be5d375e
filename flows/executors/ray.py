"""Run a flow on a Ray cluster whose nodes share nothing but the store.

Ray places the tasks, retries those of a dead node, and asks its autoscaler for nodes. We only keep
a backlog submitted, and say which node already has an item's data. That is a preference: a task
that runs elsewhere makes the data again.
"""

import logging
import math
import sys
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from typing import Any, TypeVar

import ray
from cachetools.func import ttl_cache
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from corpusmill.core.resources import ONE_CORE, Resources
from corpusmill.errors import CorpusmillError, UnavailableError, UsageError
from corpusmill.flows.executors.monitor import Monitor
from corpusmill.flows.executors.threads import ThreadExecutor, count_workers, label_of
from corpusmill.tasks import log
from corpusmill.work.keys import code_version, digest, library_version

T = TypeVar("T")
Item = TypeVar("Item")

MAX_RETRIES = 4
"""For a task whose process or node dies, or whose server is out of reach."""
BACKLOG_PER_CORE = 3
"""The tasks that wait are the demand that an autoscaler sees."""

_functions: dict[str, Callable[[Any], Any]] = {}


@ttl_cache(ttl=0.5)
def _living_nodes(address: str) -> dict[str, int]:
    cores = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
    return {node: count for node, count in cores.items() if count}


def _environment() -> str:
    return digest(code_version("build"), library_version("pycld2"))


@ray.remote(max_retries=MAX_RETRIES, retry_exceptions=[UnavailableError])  # type: ignore[untyped-decorator]
def _call(environment: str, map_id: str, function: list[Any], item: bytes) -> Any:
    """On a node. A worker fetches a map's function once, and not for each task."""
    if environment != _environment():
        raise UsageError(
            "A node of the cluster has another release of corpusmill, Python or a library than "
            "this machine, and might write other shards. Install the same on all."
        )
    if map_id not in _functions:
        _functions.clear()
        _functions[map_id] = cloudpickle.loads(ray.get(function[0]))
    return _functions[map_id](cloudpickle.loads(item))


class RayExecutor(ThreadExecutor):
    """The `Executor` of a cluster. Stages themselves, and `map_io`, stay in this process."""

    is_cluster = True

    def __init__(
        self, address: str, workers: int | None, memory: str | None, monitor: Monitor
    ) -> None:
        super().__init__(workers, memory, monitor)
        self._address = address
        self._limits = workers, memory
        self._has_joined = False

    def workers(self) -> int:
        """How many tasks the living nodes take at once, or 1 if there are none yet."""
        nodes = self._nodes()
        return max(1, sum(nodes.values()) // self._cpus_per_task(nodes))

    def map(
        self,
        function: partial[T],
        items: Iterable[Item],
        resources: Resources = ONE_CORE,
        *,
        spread: bool = False,
    ) -> list[T]:
        """Call a function for each item, as a Ray task."""
        items = list(items)
        if not items:
            return []
        label = label_of(function)
        nodes = self._nodes()
        homes = [getattr(item, "node", "") for item in items]
        call = _environment(), uuid.uuid4().hex, [ray.put(cloudpickle.dumps(function))]
        results: dict[int, T] = {}
        errors: dict[int, CorpusmillError] = {}
        running: dict[Any, int] = {}
        waiting = deque(_interleaved(homes))
        with self._monitor.tracking(label, len(items)) as advance, _cancelling(running):
            while running or waiting:
                backlog = BACKLOG_PER_CORE * max(sum(nodes.values()), 1)
                while waiting and len(running) < backlog:
                    index = waiting.popleft()
                    moves = spread and _is_for_idle_nodes(index, homes, nodes)
                    task = _call.options(
                        name=label,
                        num_cpus=self._cpus_per_task(nodes),
                        num_gpus=resources.gpus,
                        memory=resources.memory or None,
                        scheduling_strategy=_preferring("" if moves else homes[index]),
                    )
                    running[task.remote(*call, cloudpickle.dumps(items[index]))] = index
                finished, _ = ray.wait(list(running), timeout=1)
                for reference in finished:
                    index = running.pop(reference)
                    try:
                        results[index] = _result(reference, label)
                        advance(len(results))
                    except CorpusmillError as error:
                        errors[index] = error
                        waiting.clear()
                nodes = self._nodes()
        if errors:
            raise errors[min(errors)]
        return [results[index] for index in range(len(items))]

    def on_every_node(self, function: Callable[[], None]) -> None:
        """Call a function here, and on each living node that has cores."""
        function()
        nodes = self._nodes()
        pickled = ray.put(cloudpickle.dumps(partial(_without_item, function)))
        call = _environment(), uuid.uuid4().hex, [pickled], cloudpickle.dumps(None)
        strategies = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
        tasks = [_call.options(num_cpus=0, scheduling_strategy=each) for each in strategies]
        for reference in [task.remote(*call) for task in tasks]:
            with suppress(RayError):  # a lost node has nothing left to do
                ray.get(reference)

    def _nodes(self) -> dict[str, int]:
        """The cores of each living node that has any."""
        if not self._has_joined:
            self._join()
        return _living_nodes(self._address)

    def _cpus_per_task(self, nodes: dict[str, int]) -> int:
        """Ray counts cores, so `--workers` and `--memory` hold if each task claims several."""
        workers, memory = self._limits
        cores = min(nodes.values(), default=1)
        return math.ceil(cores / count_workers(min(cores, workers or cores), memory))

    def _join(self) -> None:
        # Ray prints the news of a lost node, which is no result.
        self.enter_context(redirect_stdout(sys.stderr))
        if not ray.is_initialized():
            try:
                ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError, RayError) as error:
                raise UnavailableError(
                    f"Cannot join the Ray cluster at {self._address}: {_first_line(error)}"
                ) from error
            self.callback(ray.shutdown)
        self._has_joined = True
        if nodes := self._nodes():
            log.info(
                "Building on %s Ray nodes, with %s cores in all.", len(nodes), sum(nodes.values())
            )
        else:
            log.warning("The Ray cluster has no node with a CPU yet. Waiting for one.")


@contextmanager
def _cancelling(running: Collection[Any]) -> Iterator[None]:
    """If the block is interrupted, stop its tasks before their scratch is deleted."""
    try:
        yield
    finally:
        for reference in running:
            ray.cancel(reference, force=True)


def _interleaved(homes: list[str]) -> list[int]:
    """The items' indices, with each node's spread evenly, so that the backlog has work for all."""
    totals = Counter(homes)
    seen: Counter[str] = Counter()
    progress = []
    for home in homes:
        progress.append(seen[home] / totals[home])
        seen[home] += 1
    return sorted(range(len(homes)), key=progress.__getitem__)


def _is_for_idle_nodes(index: int, homes: list[str], nodes: dict[str, int]) -> bool:
    """Whether an item is in the share of the nodes that hold no item, such as new ones."""
    share = sum(nodes[node] for node in nodes.keys() - homes) / max(sum(nodes.values()), 1)
    return int((index + 1) * share) > int(index * share)


def _preferring(node: str) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=True) if node else "DEFAULT"


def _without_item(function: Callable[[], None], item: None) -> None:
    function()


def _result(reference: Any, label: str) -> Any:
    try:
        return ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, CorpusmillError):
            raise error.cause from None
        raise RuntimeError(f"A task failed on a node of the cluster:\n{error}") from None
    except RayError as error:
        raise UnavailableError(f"Ray lost `{label}` for good: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
