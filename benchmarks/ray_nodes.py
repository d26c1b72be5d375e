"""A Ray cluster on this machine, for the benchmark and the tests. Each node has its own scratch.

Ray listens on every interface and probes a public address, so it runs only where there is
nothing but loopback.
"""

import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from timing import is_isolated

ADDRESS = "127.0.0.1:6379"
# Ray waits some 20 s by default before it takes a node for dead.
IMPATIENT = '{"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}'


class Node(NamedTuple):
    process: psutil.Process
    scratch: Path

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for each in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()


class Cluster(NamedTuple):
    env: dict[str, str]
    """For a driver."""
    nodes: list[Node]
    add_node: Callable[..., Node]


@contextmanager
def cluster(env: dict[str, str], scratch: Path) -> Iterator[Cluster]:
    """Start a head without cores, and two one-core nodes."""
    if not is_isolated():
        raise SystemExit("Run this in a network namespace with loopback alone.")
    env = env | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env |= {"RAY_USAGE_STATS_ENABLED": "0"}
    with ExitStack() as stack:
        # A short path: it holds sockets.
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

        def start(name: str, *options: str) -> Node:
            command = [Path(sys.executable).with_name("ray"), "start", "--block", *options]
            command += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
            own = env | {"XDG_CACHE_HOME": str(scratch / name), "PYTHONUNBUFFERED": "1"}
            with (log := logs / f"{name}.log").open("w") as output:
                process = psutil.Popen(command, env=own, stdout=output, stderr=subprocess.STDOUT)
            stack.callback((node := Node(process, scratch / name)).kill)
            while "Ray runtime started" not in log.read_text():
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.1)
            return node

        head = ["--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false"]
        start("head", *head, f"--temp-dir={logs}", f"--system-config={IMPATIENT}")

        def add_node(name: str, *options: str) -> Node:
            return start(name, f"--address={ADDRESS}", "--num-cpus=1", *options)

        yield Cluster(env, [add_node("a"), add_node("b")], add_node)
