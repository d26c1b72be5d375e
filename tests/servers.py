"""Real servers for tests, on loopback."""

import os
import secrets
import socket
import ssl
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trustme

PATIENCE = 180
"""Seconds to wait for a server. Prefect migrates a fresh database first."""


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


def answers(url: str, ca_bundle: str | None = None) -> bool:
    handlers = [urllib.request.ProxyHandler({})]
    if ca_bundle:
        context = ssl.create_default_context(cafile=ca_bundle)
        handlers.append(urllib.request.HTTPSHandler(context=context))
    try:
        with urllib.request.build_opener(*handlers).open(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(
    command: Sequence[str], env: Mapping[str, str], health: str, log: Path
) -> Iterator[None]:
    """Run a server from when `health` answers until the block ends."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE
        while not answers(health, env.get("AWS_CA_BUNDLE")):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{' '.join(command)} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def minio_with_tls(folder: Path, region: str) -> Iterator[dict[str, str]]:
    """Run a MinIO in a region, with a certificate from a private CA. Yields its AWS_* settings."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    (certs := folder / "certs").mkdir()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.private_key_pem.write_to_path(certs / "private.key")
    certificate.cert_chain_pems[0].write_to_path(certs / "public.crt")
    (port,) = free_ports(1)
    settings = {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "corpusmill",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_DEFAULT_REGION": region,
        "AWS_CA_BUNDLE": str(folder / "ca.pem"),
    }
    server_settings = {
        "MINIO_ROOT_USER": settings["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": settings["AWS_SECRET_ACCESS_KEY"],
        "MINIO_SITE_REGION": region,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = ["minio", "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", str(certs)]
    health = f"{settings['AWS_ENDPOINT_URL']}/minio/health/cluster"
    with serving(command, os.environ | settings | server_settings, health, folder / "log"):
        yield settings


class PrefectServer:
    """A Prefect server with default settings, which keeps its port and database over a restart."""

    def __init__(self, home: Path) -> None:
        (self._port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self._port}/api"
        self._home = home
        self._env = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": self.url}
        self._running = ExitStack()

    def start(self) -> None:
        command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui"]
        command += ["--host", "127.0.0.1", "--port", str(self._port)]
        server = serving(command, self._env, f"{self.url}/health", self._home / "log")
        self._running.enter_context(server)

    def stop(self) -> None:
        self._running.close()
