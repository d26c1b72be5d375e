"""Remember a slow function's latest results, across threads."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """As `functools.lru_cache`, but threads that ask for one key at once share one call."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = Lock()
        self._results: dict[K, Future[V]] = {}

    def get(self, key: K, compute: Callable[[], V]) -> V:
        with self._lock:
            known = self._results.pop(key, None)
            result = self._results[key] = known or Future()
            if len(self._results) > self._size:
                del self._results[next(iter(self._results))]
        if known is None:
            try:
                result.set_result(compute())
            except BaseException as error:
                result.set_exception(error)
        return result.result()
