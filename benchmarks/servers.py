"""MinIO and Prefect on loopback, and a proxy that makes MinIO seem far away."""

import fcntl
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import boto3
import requests
from timing import OFFLINE

BUCKET = "corpora"
Env = dict[str, str]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(command: list[str], env: Env, health: str) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urllib.request.urlopen(health):
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"{command[0]} did not start.")
            yield
        finally:
            process.terminate()


def client(env: Env):
    keys = {name.lower(): env[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    return boto3.client("s3", "us-east-1", endpoint_url=env["AWS_ENDPOINT_URL"], **keys)


@contextmanager
def minio() -> Iterator[Env]:
    """The environment of a process that uses it."""
    address, password = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "PREFECT_"))
    }
    env |= OFFLINE | {
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    env |= dict.fromkeys(("MINIO_ROOT_USER", "AWS_ACCESS_KEY_ID"), "corpusmill")
    env |= dict.fromkeys(("MINIO_ROOT_PASSWORD", "AWS_SECRET_ACCESS_KEY"), password)
    env["AWS_ENDPOINT_URL"] = f"http://{address}"
    with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as folder:
        command = ["minio", "server", f"{folder}/data", "--address", address, "--certs-dir", folder]
        with running(command, env, f"http://{address}/minio/health/cluster"):
            client(env).create_bucket(Bucket=BUCKET)
            yield env


def upload(folder: Path, env: Env) -> str:
    s3 = client(env)
    for path in filter(Path.is_file, folder.rglob("*")):
        s3.put_object(
            Bucket=BUCKET, Key=str(path.relative_to(folder.parent)), Body=path.read_bytes()
        )
    os.sync()
    return f"s3://{BUCKET}/{folder.name}"


@contextmanager
def delayed(env: Env, seconds: float) -> Iterator[Env]:
    """The same, through a proxy that holds each request back."""
    target, port = int(env["AWS_ENDPOINT_URL"].rpartition(":")[2]), free_port()

    def pump(source: socket.socket, sink: socket.socket, wait: float) -> None:
        # Spliced, so that the proxy takes little from the cores that it shares with the reader.
        out, into = os.pipe()
        with suppress(OSError), open(out), open(into, "w"):  # noqa: PTH123
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 1 << 20)
            while size := os.splice(source.fileno(), into, 1 << 20):
                if wait:
                    time.sleep(wait)
                while size:
                    size -= os.splice(out, sink.fileno(), size)
            sink.shutdown(socket.SHUT_WR)

    def accept(server: socket.socket) -> None:
        with suppress(OSError):
            while near := server.accept()[0]:
                far = socket.create_connection(("127.0.0.1", target))
                for ends in ((near, far, seconds), (far, near, 0)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", port), backlog=256) as server:
        threading.Thread(target=accept, args=(server,), daemon=True).start()
        yield env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


@contextmanager
def serving_recipe(arguments: list[str], env: Env, home: str) -> Iterator[str]:
    """`corpusmill serve`, with a Prefect server of its own. Yields its API's URL."""
    api = f"http://127.0.0.1:{(port := free_port())}/api"
    own = env | {"PREFECT_HOME": home, "PREFECT_SERVER_API_PORT": str(port)}
    command = [sys.executable, "-m", "corpusmill", "serve", *arguments]
    with running(command, own, f"{api}/deployments/name/build-corpus/build-corpus"):
        yield api


def deployed(api: str, flow: str, **parameters: object) -> float:
    """From when the server has the run as running until it has it as completed."""
    deployment = requests.get(f"{api}/deployments/name/{flow}/{flow}").json()["id"]
    request = {"parameters": parameters}
    run = requests.post(f"{api}/deployments/{deployment}/create_flow_run", json=request).json()
    while not run["end_time"]:
        time.sleep(0.5)
        run = requests.get(f"{api}/flow_runs/{run['id']}").json()
    if run["state_type"] != "COMPLETED":
        raise SystemExit(f"The run ended as {run['state_type']}: {run['state']['message']}")
    time.sleep(2)  # the server goes on recording its tasks
    start, end = (datetime.fromisoformat(run[key]) for key in ("start_time", "end_time"))
    return (end - start).total_seconds()
