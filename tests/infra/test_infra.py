import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.markers import Marker
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from servers import PATIENCE, answers, free_ports

SCRIPT = Path(__file__).parents[2] / "infra" / "start.sh"

BUILD_TOOLS = {"pycld2": {"g++"}}
"""The Debian packages that it takes to compile a locked package."""
OLDEST_GLIBC, IMAGE_GLIBC = 17, 36
"""Minor versions of glibc 2: that of manylinux2014, and that of Debian 12."""

needs_minio = pytest.mark.skipif(not shutil.which("minio"), reason="minio is not on PATH")


def settings(state: Path, prefect_port: int, minio_port: int) -> dict[str, str]:
    return os.environ | {
        "CORPUSMILL_STATE": str(state),
        "CORPUSMILL_PREFECT_PORT": str(prefect_port),
        "CORPUSMILL_MINIO_PORT": str(minio_port),
    }


def run_with_env_file(state: Path, code: str) -> str:
    command = ["bash", "-c", 'source "$0" && "$1" -c "$2"', state / "env", sys.executable, code]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@needs_minio
def test_the_servers_run_a_deployment_keep_their_data_and_stop_on_a_signal(tmp_path: Path) -> None:
    state = tmp_path / "state folder"
    prefect_port, minio_port = free_ports(2)
    api = f"http://127.0.0.1:{prefect_port}/api"
    create = (
        "from corpusmill.store import open_store; "
        "print(open_store('s3://corpora').create('key', b'value'))"
    )
    for stop, created in ((signal.SIGTERM, "True"), (signal.SIGINT, "False")):
        with subprocess.Popen(
            [SCRIPT],
            env=settings(state, prefect_port, minio_port),
            stdout=subprocess.PIPE,
            text=True,
            # A shell cannot trap a signal that its parent ignores, as background jobs do SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as script:
            try:
                assert any(line.startswith("Ready") for line in script.stdout)
                assert answers(f"{api}/health")
                assert (
                    run_with_env_file(state, "import os; print(os.getenv('PREFECT_API_URL'))")
                    == api
                )
                assert run_with_env_file(state, create) == created
                if created == "True":
                    deploy = "prefect --no-prompt deploy --all && prefect deployment run "
                    deploy += "build-corpus/build-corpus --watch --watch-interval 1"
                    command = ["bash", "-c", f'source "$0" && {deploy}', state / "env"]
                    subprocess.run(command, cwd=SCRIPT.parents[1], check=True, timeout=PATIENCE)
                opened = (
                    "import corpusmill; print(corpusmill.open('s3://corpora/quickstart').splits)"
                )
                assert run_with_env_file(state, opened) == "{'train': 21, 'dev': 4}"
            finally:
                script.send_signal(stop)
                status = script.wait(30)
        assert status == 0
        assert not answers(f"{api}/health")
        assert not answers(f"http://127.0.0.1:{minio_port}/minio/health/live")
    assert {stat.S_IMODE((state / name).stat().st_mode) for name in ("password", "env")} == {0o600}


@needs_minio
def test_a_taken_port_is_named_with_the_way_out(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        env = settings(tmp_path, *free_ports(1), port)
        result = subprocess.run([SCRIPT], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert f"Port {port} is taken" in result.stderr
    assert "CORPUSMILL_MINIO_PORT" in result.stderr


def test_the_compose_file_binds_to_loopback_and_holds_no_password() -> None:
    services = yaml.safe_load(SCRIPT.with_name("compose.yaml").read_text())["services"]
    assert services.keys() == {"minio", "prefect", "worker"}
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        secrets = [v for k, v in service["environment"].items() if "PASSWORD" in k or "SECRET" in k]
        assert all(value.startswith("${MINIO_ROOT_PASSWORD:?") for value in secrets)


def packages_without_a_wheel(python: str, machine: str) -> set[str]:
    """Of those that `uv sync --no-dev` installs on Linux."""
    locked = tomllib.loads((SCRIPT.parents[1] / "uv.lock").read_text())["package"]
    version = tuple(map(int, python.split(".")))
    glibcs = range(OLDEST_GLIBC, IMAGE_GLIBC + 1)
    platforms = [f"manylinux2014_{machine}", *(f"manylinux_2_{n}_{machine}" for n in glibcs)]
    tags = {*cpython_tags(version, [f"cp{python.replace('.', '')}"], platforms)}
    tags |= {*compatible_tags(version, platforms=platforms)}
    system = {"python_full_version": f"{python}.9", "python_version": python}
    system |= {"sys_platform": "linux", "platform_machine": machine}
    wanted, lacking = [{"name": "corpusmill"}], set()
    for need in wanted:
        (package,) = (
            each
            for each in locked
            if each["name"] == need["name"] and need.get("version") in (None, each["version"])
        )
        names = (wheel["url"].rpartition("/")[2] for wheel in package.get("wheels", []))
        if not any(tags & parse_wheel_filename(name)[3] for name in names):
            lacking.add(package["name"])
        extras = (package["optional-dependencies"][extra] for extra in need.get("extra", []))
        for each in sum(extras, package.get("dependencies", [])):
            if each not in wanted and (
                "marker" not in each or Marker(each["marker"]).evaluate(system)
            ):
                wanted.append(each)
    return lacking - {"corpusmill"}


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_image_can_compile_every_locked_package_that_has_no_wheel(machine: str) -> None:
    dockerfile = SCRIPT.with_name("Dockerfile").read_text()
    python = re.search(r"FROM python:(\d+\.\d+)", dockerfile)[1]
    (stage,) = (each for each in dockerfile.split("\nFROM ") if "RUN uv sync" in each)
    before_sync = stage.partition("RUN uv sync")[0]
    installed = set(" ".join(re.findall("apt-get install (.*)", before_sync)).split())
    for name in packages_without_a_wheel(python, machine):
        assert name in BUILD_TOOLS, f"{name} has no wheel for {machine}. What compiles it?"
        assert BUILD_TOOLS[name] <= installed


def test_a_missing_minio_is_explained(tmp_path: Path) -> None:
    for tool in ("bash", "dirname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    env = settings(tmp_path / "state", *free_ports(2)) | {"PATH": str(tmp_path)}
    result = subprocess.run([SCRIPT], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert "minio is not on PATH" in result.stderr
    assert "conda-forge minio-server" in result.stderr
