"""Keeps tests away from the developer's accounts and servers, and gives them their own."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator

import boto3
import pytest

from mill import Mill
from proxy import Proxy
from servers import PrefectServer, free_ports, serving
from website import Site


def pytest_configure(config: pytest.Config) -> None:
    # Not a fixture: Prefect reads its settings when a test module imports it.
    home = tempfile.TemporaryDirectory(prefix="corpusmill-tests-", ignore_cleanup_errors=True)
    patch = pytest.MonkeyPatch()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith(
            ("AWS_", "HF_", "PREFECT_", "MINIO_", "PADDLE_TRAINER", "RANK", "WORLD_SIZE")
        ):
            patch.delenv(name)
    for name, value in {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "HF_ENDPOINT": "http://127.0.0.1:9",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "PREFECT_HOME": home.name,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "XDG_CACHE_HOME": home.name,
    }.items():
        patch.setenv(name, value)
    patch.setenv("no_proxy", "127.0.0.1", prepend=",")


@pytest.fixture
def mill(tmp_path) -> Mill:
    return Mill(tmp_path)


@pytest.fixture
def site(tmp_path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Site]:
    """A web server on loopback, with an empty download cache and short waits between retries."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("corpusmill.ingest.sources.remote.base.FIRST_WAIT", 0.001)
    with Site() as site:
        yield site


@pytest.fixture
def small_parts(monkeypatch: pytest.MonkeyPatch) -> None:
    """Parts of 4 KiB, so that a small input is cut as a large one is."""
    import corpusmill.flows.build_corpus  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("corpusmill.") and hasattr(module, "PART_BYTES"):
            monkeypatch.setattr(module, "PART_BYTES", 4096)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, str]]:
    """The AWS_* settings of a running MinIO, or of moto's server if `minio` is not on PATH."""
    folder = tmp_path_factory.mktemp("s3")
    (port,) = free_ports(1)
    url, user, password = f"http://127.0.0.1:{port}", "corpusmill", secrets.token_hex(16)
    env = dict(os.environ)
    if minio := shutil.which("minio"):
        command = [minio, "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
        command += ["--certs-dir", str(folder / "certs")]
        env |= {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
        env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
        health = f"{url}/minio/health/cluster"
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        health = f"{url}/moto-api/"
    with serving(command, env, health, folder / "log"):
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_DEFAULT_REGION": "us-east-1",
        }


@pytest.fixture
def s3(s3_server: dict[str, str], monkeypatch: pytest.MonkeyPatch) -> str:
    """The `s3://` URL of an empty bucket, with the environment set to reach it."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{secrets.token_hex(6)}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    return f"s3://{bucket}"


@pytest.fixture
def proxy(s3: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[tuple[str, Proxy]]:
    """As `s3`, but reached through a proxy that can fail. boto3 retries without waiting."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield s3, proxy


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PrefectServer]:
    """A real Prefect server. A test that stops it starts it again."""
    server = PrefectServer(tmp_path_factory.mktemp("prefect"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def prefect_api(prefect_server: PrefectServer) -> str:
    """The server's API URL. A test sets PREFECT_API_URL where it wants it used."""
    return prefect_server.url


@pytest.fixture
def parsed(monkeypatch):
    """The files that builds have parsed."""
    from corpusmill.validate import rows

    files, real = [], rows.parse_part

    def recorded(part, *rest):
        files.extend(outline.file for outline in part.piece_infos)
        return real(part, *rest)

    monkeypatch.setattr("corpusmill.validate.part.parse_part", recorded)
    return files
