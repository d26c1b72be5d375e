"""Against a real Prefect server."""

import os
import subprocess
import sys
import time

import httpx
import pytest

import corpusmill
from mill import QUICKSTART, run
from servers import free_ports, serving


@pytest.fixture
def recorded(prefect_api):
    """The environment of a process whose builds are flow runs."""
    return lambda: (
        os.environ | {"PREFECT_API_URL": prefect_api, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    )


def newest_run(api):
    return httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()[0]


def stages(api, flow_run):
    """The names of a run's tasks. The server records them a moment after they end."""
    query = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
    for _ in range(150):
        tasks = httpx.post(f"{api}/task_runs/filter", json=query).json()
        if "publish" in (names := {task["name"].split("-")[0].split(":")[0] for task in tasks}):
            break
        time.sleep(0.2)
    return names


def test_a_recorded_build_gives_the_same_shards(tmp_path, prefect_api, recorded):
    result = run("build", QUICKSTART, "--store", tmp_path / "recorded", env=recorded())
    assert result.returncode == 0, result.stderr
    plain = corpusmill.build(QUICKSTART, store=tmp_path / "plain")
    assert corpusmill.open(tmp_path / "recorded/quickstart").manifest.splits == plain.splits
    flow_run = newest_run(prefect_api)
    assert flow_run["state_type"] == "COMPLETED"
    assert {"download", "validate", "deduplicate", "shard", "publish"} <= stages(
        prefect_api, flow_run
    )


def test_a_failed_build_fails_the_run_and_prints_no_traceback(mill, prefect_api, recorded):
    result = run("build", mill.write("a.jsonl", "broken"), "--store", mill.store, env=recorded())
    assert result.returncode == 1
    assert result.stderr.count("a.jsonl:1: Not valid JSON") == 1
    assert "Traceback" not in result.stderr
    assert newest_run(prefect_api)["state_type"] == "FAILED"


def test_a_server_that_is_down_is_named(tmp_path):
    env = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_ports(1)[0]}/api"}
    result = run("build", QUICKSTART, "--store", tmp_path, env=env)
    assert result.returncode == 1
    assert "No Prefect server answers" in result.stderr


def test_the_deployment_builds_onto_s3_what_a_job_then_streams(tmp_path, s3, prefect_api, recorded):
    serve = [sys.executable, "-m", "corpusmill", "serve", str(QUICKSTART), "--store", s3]
    deployed = f"{prefect_api}/deployments/name/build-corpus/build-corpus"
    with serving(serve, recorded(), deployed, tmp_path / "log"):
        command = [
            sys.executable,
            "-m",
            "prefect",
            "deployment",
            "run",
            "build-corpus/build-corpus",
        ]
        command += ["--watch", "--watch-interval", "1"]
        result = subprocess.run(command, env=recorded(), capture_output=True, timeout=240)
    assert result.returncode == 0, (tmp_path / "log").read_text()
    corpus = corpusmill.open(f"{s3}/quickstart")
    ids = [each for batch in corpus.stream("train", batch_size=8) for each in batch["id"]]
    assert len(set(ids)) == len(ids) == 21


def test_a_signed_url_does_not_reach_prefect(mill, site, prefect_api, recorded):
    url = site.put("a.txt", "one\n")
    result = run("build", f"{url}?signature=hush", "--store", mill.store, env=recorded())
    assert result.returncode == 0, result.stderr
    assert site.gets[0][0].endswith("hush")
    assert newest_run(prefect_api)["parameters"]["recipe"] == url
    assert "hush" not in httpx.post(f"{prefect_api}/logs/filter", json={}).text + result.stderr
