import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpusmill.core.processes import _Processes


def test_only_threads_that_would_share_the_gil_go_to_other_processes():
    call = _Processes().call
    assert call(os.getpid) == os.getpid()
    entered, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call, lambda: entered.set() or done.wait(60))
        entered.wait(60)
        other = call(os.getpid)
        done.set()
    assert call(os.getpid) == other != os.getpid()
    with pytest.raises(ValueError, match="invalid literal"):
        call(int, "x")
