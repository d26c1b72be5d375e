"""Run work that holds the GIL in other processes, once several threads have such work."""

import atexit
import signal
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

IDLE_SECONDS = 10
"""A process ends when it has had nothing to do for so long, even if the build was killed."""


class _Processes:
    """One process for each thread that waits for one."""

    def __init__(self) -> None:
        self._in_this_process = Lock()
        self._is_contended = False
        self._idle: SimpleQueue[Any] = SimpleQueue()
        atexit.register(self._close)

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module's function, whose arguments and result can be pickled.

        A lone caller, such as a task on Ray, stays in this process: another would gain it nothing.
        """
        if not self._is_contended and self._in_this_process.acquire(blocking=False):
            try:
                return function(*args, **kwargs)
            finally:
                self._in_this_process.release()
        self._is_contended = True
        process = self._take()
        result: T = process.submit(function, *args, **kwargs).result()
        self._idle.put(process)
        return result

    def _take(self) -> Any:
        # Unlike multiprocessing, loky does not run the user's script again in the new process.
        from loky import ProcessPoolExecutor

        try:
            return self._idle.get_nowait()
        except Empty:
            ignore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
            return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=ignore_ctrl_c)

    def _close(self) -> None:
        while not self._idle.empty():
            self._idle.get().shutdown()


off_the_gil = _Processes().call
