"""Run a flow's tasks on a Ray cluster whose nodes share nothing but the store."""

import contextvars
import logging
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from corpusmill.errors import CorpusmillError, UnavailableError, UsageError
from corpusmill.flows.placing import Placing
from corpusmill.flows.reach import can_reach_api
from corpusmill.flows.runner import Runner, count_workers, is_recorded
from corpusmill.tasks import Task, log
from corpusmill.work.cache import BuildCache, digest

T = TypeVar("T")
Item = TypeVar("Item")

ATTEMPTS = 5
"""For an item whose process or node dies."""

Outcome = tuple[list[Any], set[str], CorpusmillError | None]


@lru_cache(1)
def _stage(data: bytes) -> Any:
    return pickle.loads(data)


def run_items(code: str, stage: bytes, items: bytes) -> Outcome:
    """On a node: the results, the kept entries that they used, and the failure that ended them."""
    results, used = [], set()
    try:
        if code != digest():
            raise UsageError(
                "A node of the cluster has another release of corpusmill, Python, Arrow or regex "
                "than this machine, and might write other shards. Install the same on all."
            )
        function, arguments, options, kept = _stage(stage)
        used = kept.used = set()
        for item in pickle.loads(items):
            results.append(function(item, *arguments, **options))
    except CorpusmillError as error:
        return results, used, error
    return results, used, None


class Cluster(Runner):
    """Tasks that run once, and all that are for one machine, stay in this process."""

    place = "cluster"

    def __init__(
        self, address: str, workers: int | None, memory: str | None, kept: BuildCache
    ) -> None:
        super().__init__(workers, memory)
        self._most, self._memory, self._kept, self._placing = workers, memory, kept, Placing()
        try:
            self._join(address)
        except BaseException:
            self.close()
            raise

    def _join(self, address: str) -> None:
        # Ray prints the news of a lost node, which is no result.
        self.enter_context(redirect_stdout(sys.stderr))
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError, RayError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise UnavailableError(
                    f"Cannot join the Ray cluster at {address}: {cause}"
                ) from error
            self.callback(ray.shutdown)
        self._submit = self._through_prefect() if is_recorded() else _directly
        slots = self._slots()
        self.workers = sum(slots.values())
        log.info("Building on %s Ray nodes, with %s cores in all.", len(slots), self.workers)

    def everywhere(self, task: Task[[Item], None], item: Item) -> None:
        task.run(item)
        given = digest(), pickle.dumps((task.run, (), {}, BuildCache(None))), pickle.dumps([item])
        for reference in [_directly(task.name, node, *given) for node in self._slots()]:
            with suppress(RayError):  # a lost node has nothing left to do
                ray.get(reference)

    def _slots(self) -> dict[str, int]:
        """For each living node, how many tasks it takes at once."""
        cores = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
        slots = {
            node: count_workers(min(count, self._most or count), self._memory)
            for node, count in sorted(cores.items())
            if count
        }
        if not slots:
            raise UnavailableError("The Ray cluster has no living node with a CPU. Start one.")
        return slots

    def _finish(self, task: Task[Any, T], calls: list[partial[T]], results: dict[int, T]) -> None:
        if task.waits:
            return super()._finish(task, calls, results)
        items, first, placing = [call.args[0] for call in calls], calls[0], self._placing
        stage = ray.put(pickle.dumps((first.func, first.args[1:], first.keywords, self._kept)))
        left = [number for number in range(len(calls)) if number not in results]
        placing.plan(items, left, slots := self._slots())
        running: dict[Any, tuple[str, list[int]]] = {}
        errors: dict[int, BaseException] = {}
        losses: Counter[int] = Counter()
        advance = self._tracker(task, len(left))
        while True:
            busy = Counter(node for node, _ in running.values())
            for node in (Counter(slots) - busy).elements():
                if not errors and (numbers := placing.take(node)):
                    some = pickle.dumps([items[number] for number in numbers])
                    running[self._submit(task.name, node, digest(), stage, some)] = node, numbers
            if not running:
                break
            (reference,), _ = ray.wait(list(running))
            node, numbers = running.pop(reference)
            try:
                answers, used, error = _outcome(reference)
            except RayError as loss:
                losses.update(numbers)
                cause = str(loss).strip().partition("\n")[0]
                if losses[numbers[0]] == ATTEMPTS:
                    errors[numbers[0]] = UnavailableError(
                        f"Ray lost `{task.name}` {ATTEMPTS} times: {cause}"
                    )
                log.warning("Ray lost a task of `%s`, which runs again: %s", task.name, cause)
                placing.plan(items, sorted(numbers + placing.waiting()), slots := self._slots())
                continue
            self._kept.used |= used
            for number, answer in zip(numbers, answers, strict=False):
                results[number] = answer
                placing.done(number, node)
                advance()
            if error:
                errors[numbers[len(answers)]] = error
        if errors:
            raise errors[min(errors)]
        return None

    def _through_prefect(self) -> Callable[..., Any]:
        """Each Ray task is then a task run too, on the nodes that can reach the Prefect API."""
        import prefect
        from prefect.cache_policies import NO_CACHE
        from prefect.settings import get_current_settings
        from prefect_ray import RayTaskRunner
        from prefect_ray.context import remote_options

        runner = self.enter_context(RayTaskRunner())
        api_url = get_current_settings().api.url

        @cache
        def reaches_api(node: str) -> bool:
            return any(can_reach_api(n, api_url) for n in ray.nodes() if n["NodeID"] == node)

        def submit(name: str, node: str, code: str, stage: Any, items: bytes) -> Any:
            if not reaches_api(node):
                return _directly(name, node, code, stage, items)
            recorded = prefect.task(name=name, cache_policy=NO_CACHE, persist_result=False)(
                run_items
            )
            with remote_options(**_on(node)):
                parameters = {"code": code, "stage": stage, "items": items}
                return runner.submit(recorded, parameters).wrapped_future

        # In the flow's context: Prefect would send a stage's along, with all that it holds.
        context = contextvars.copy_context()
        return lambda *given: context.run(submit, *given)


def _on(node: str) -> dict[str, Any]:
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return {"num_cpus": 1, "max_retries": 0, "scheduling_strategy": strategy}


_REMOTE = ray.remote(run_items)


def _directly(name: str, node: str, code: str, stage: Any, items: bytes) -> Any:
    return _REMOTE.options(name=name, **_on(node)).remote(code, stage, items)


def _outcome(reference: Any) -> Outcome:
    """Raises RayError only if the task was lost."""
    try:
        outcome = ray.get(reference)
    except RayTaskError as error:
        raise RuntimeError(f"A task failed on a node of the cluster:\n{error}") from None
    return outcome if isinstance(outcome, tuple) else outcome.result()
