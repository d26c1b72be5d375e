"""Time whole processes. Linux only: each one runs in a network namespace with loopback alone."""

import argparse
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CORPUSMILL = Path(sys.executable).with_name("corpusmill")
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    """The peak RSS of the largest process: a pool of workers takes more than this in all."""
    stdout: str


def parser_for(usage: str | None, *, peers: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if peers:
        parser.add_argument(
            "--peers-python", default=sys.executable, help="has the peers installed"
        )
    return parser


def isolated(command: Sequence[str]) -> list[str]:
    unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def is_isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def isolate_this_process() -> None:
    """Start again in a namespace, so that servers and their clients share one."""
    if not is_isolated():
        os.execvp("unshare", isolated([sys.executable, *sys.argv]))


def measure(command: Sequence[str | Path]) -> Run:
    """Run a command to its end. If it fails, exit with the end of what it printed."""
    words = [str(word) for word in command]
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(isolated(words), env=env | OFFLINE, stdout=stdout, stderr=stderr)
        # Unlike getrusage, wait4 reports this child alone and not the largest so far.
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(
                f"{stderr.read()[-2000:]}\n{shlex.join(words)} exited with {process.returncode}."
            )
        return Run(seconds, usage.ru_maxrss * 1024, stdout.read())
