"""Against a real Prefect server."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import httpx
import pytest
from prefect.logging.handlers import APILogHandler
from prefect.settings import PREFECT_API_URL, temporary_settings

import corpusmill
from corpusmill import DataError, UnavailableError
from corpusmill.flows.deployment import gc_corpus_flow
from corpusmill.store import open_store
from corpusmill.store.leases.turns import take_turn
from corpusmill.store.tags import set_tag
from mill import QUICKSTART, run
from servers import answers, free_ports, serving
from website import Fault


@pytest.fixture
def recorded(prefect_api):
    """The environment of a process whose builds are flow runs."""
    return lambda: (
        os.environ | {"PREFECT_API_URL": prefect_api, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    )


def newest_run(api):
    return httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()[0]


def artifacts(api, flow_run):
    query = {"artifacts": {"flow_run_id": {"any_": [flow_run["id"]]}}}
    return {a["key"]: a["data"] for a in httpx.post(f"{api}/artifacts/filter", json=query).json()}


def eventually(look):
    for _ in range(600):
        if found := look():
            return found
        time.sleep(0.2)
    pytest.fail("It never happened.")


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
    flow_run = newest_run(prefect_api)
    assert flow_run["state_type"] == "FAILED"
    assert "a.jsonl:1: Not valid JSON" in artifacts(prefect_api, flow_run)["corpusmill-failure"]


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


def test_a_run_shows_its_accounts_rejects_and_changes_and_announces_its_version(
    mill, prefect_api, monkeypatch
):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    shown = []
    for rows in (200, 210, 210):
        mill.write("a.jsonl", "".join(f'{{"text": {n}}}\n' for n in range(rows)) + "```<b>[x](y)")
        mill.build(name="announced")
        shown.append(artifacts(prefect_api, newest_run(prefect_api)))
    _, changed, same = shown
    assert "train: 200 → 210 (+10)" in changed["corpusmill-changes"]
    assert "no change" in same["corpusmill-changes"]
    assert "published  rejected" in changed["corpusmill-rows"]
    assert "\n        ```<b>[x](y)\n" in changed["corpusmill-rejects"]

    assert announced(prefect_api, mill.store / "announced", 2) == [1, 2]


def announced(api, corpus, count):
    """The versions in a corpus's events, once the server has recorded that many."""

    def versions():
        query = {"filter": {"resource": {"labels": {"prefect.resource.name": str(corpus)}}}}
        events = httpx.post(f"{api}/events/filter", json=query).json()["events"]
        assert all(event["event"] == "corpusmill.version.published" for event in events)
        assert all(event["related"] for event in events), "each names its flow run"
        return len(events) >= count and sorted(event["payload"]["version"] for event in events)

    return eventually(versions)


def test_each_version_is_announced_once_whatever_becomes_of_its_run(mill, prefect_api, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient

    from corpusmill.flows import announcing, deployment

    real_build, real_request = deployment.build_corpus, SyncPrefectClient.request

    def publish(version):
        mill.write("a.txt", "".join(f"line {n}\n" for n in range(9 + version)))
        assert mill.build().manifest.version == version

    def dies_after_publishing(*arguments):
        real_build(*arguments)
        raise RuntimeError("killed")

    def server_is_down(client, method, path, **options):
        if path == "/events":
            raise httpx.ConnectError("refused")
        return real_request(client, method, path, **options)

    def server_loses_it(client, method, path, **options):
        return None if path == "/events" else real_request(client, method, path, **options)

    publish(1)  # before Prefect knew of this corpus
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="killed"):
        patch.setattr(deployment, "build_corpus", dies_after_publishing)
        publish(2)
    with monkeypatch.context() as patch:
        patch.setattr(SyncPrefectClient, "request", server_is_down)
        with pytest.raises(UnavailableError, match="is announced then"):
            publish(3)
        patch.setattr(SyncPrefectClient, "request", server_loses_it)
        publish(4)
    publish(4)
    assert announced(prefect_api, mill.store / "corpus", 3) == [2, 3, 4]

    # Neither an event that the server has, nor one that it has deleted as old, is sent again.
    monkeypatch.setattr(SyncPrefectClient, "request", server_is_down)
    publish(4)
    long_ago = {"settled": 0, "sent": 4, "sent_at": "2020-01-01T00:00:00Z"}
    (mill.store / "corpus" / announcing.LEDGER).write_text(json.dumps(long_ago))
    publish(4)


PAUSED_BUILD = """
from corpusmill.cli import main
from corpusmill.flows import deployment

def build(*arguments, real=deployment.build_corpus):
    input("building\\n")
    return real(*arguments)

deployment.build_corpus = build
main()
"""


def test_a_server_that_stops_during_a_build_blocks_nothing_and_misses_no_version(
    mill, prefect_server, recorded
):
    arguments = ["build", mill.write("restart.txt", "one"), "--store", mill.store]
    env = recorded() | {"PREFECT_CLIENT_MAX_RETRIES": "0"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", PAUSED_BUILD, *arguments]
    with subprocess.Popen(command, env=env, text=True, **pipes) as job:
        assert "building\n" in job.stdout
        prefect_server.stop()
        try:
            _, errors = job.communicate("\n", timeout=120)
        finally:
            job.kill()
            prefect_server.start()
    assert job.returncode == 1
    assert "The Prefect server failed during the run" in errors
    assert corpusmill.open(mill.store / "restart").version == 1
    assert run(*arguments, env=env).returncode == 0
    assert announced(prefect_server.url, mill.store / "restart", 1) == [1]


def test_neither_a_stuck_slot_of_the_first_release_nor_a_dead_run_blocks_a_build(
    mill, prefect_api, monkeypatch
):
    corpus = mill.store / "corpus"
    slot = f"corpusmill-{sha256(bytes(corpus)).hexdigest()[:16]}"
    stuck = {"name": slot, "limit": 1, "active_slots": 1}
    httpx.post(f"{prefect_api}/v2/concurrency_limits/", json=stuck).raise_for_status()
    killed = (
        "import os, sys; from corpusmill.store.leases.turns import take_turn; "
        "from corpusmill.store import open_store\n"
        "with take_turn(open_store(sys.argv[1])): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", killed, corpus]).returncode == 9
    (elsewhere := corpus / "work/turns/a-run-on-another-machine").touch()
    os.utime(elsewhere, (0, 0))
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    mill.write("a.txt", "one")
    assert mill.build().manifest.version == 1
    assert not list(elsewhere.parent.iterdir())


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_runs_that_start_at_once_take_turns(tmp_path, request, kind):
    store = request.getfixturevalue("s3") if kind == "s3" else tmp_path
    inside = []

    def run_once(number):
        with take_turn(open_store(f"{store}/corpus")):
            inside.append(number)
            time.sleep(0.05)
            alone = inside == [number]
            inside.remove(number)
        return alone

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run_once, range(4)))


def test_a_purge_that_leaves_the_text_fails_its_run(mill, prefect_api):
    mill.write("a.jsonl", [{"id": 1, "text": "taken down"}, {"id": 2, "text": "kept"}])
    set_tag(mill.build().corpus.store, "stable", 1, move=True)
    corpus = mill.build("[takedown]\nids = 1\n").corpus.store.url()
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        state = gc_corpus_flow(corpus, apply=True, purge=True, return_state=True)
        APILogHandler().flush()  # or it sends its logs after the server has ended
    assert state.is_failed()
    shown = artifacts(prefect_api, {"id": str(state.state_details.flow_run_id)})
    assert "it is tagged stable" in shown["corpusmill-gc"]


def test_each_stage_is_a_task_run_with_edges_retries_and_progress(tmp_path, prefect_api, recorded):
    assert run("build", QUICKSTART, "--store", tmp_path, env=recorded()).returncode == 0
    flow_run = newest_run(prefect_api)
    stages(prefect_api, flow_run)
    query = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
    tasks = httpx.post(f"{prefect_api}/task_runs/filter", json=query).json()
    names = {task["id"]: task["name"] for task in tasks}
    upstream = {
        task["name"]: {names[each["id"]] for each in task["task_inputs"].get("wait_for", [])}
        for task in tasks
    }
    assert upstream["validate"] == {"download", "prepare"}
    assert upstream["curate"] == {"resolve schema", "prepare"}
    assert upstream["deduplicate"] == {"curate", "take down"}
    assert upstream["shard"] == {"list sources", "add columns", "deduplicate"}  # no [select]
    assert upstream["publish"] == {"list sources", "prepare", "shard"}
    retries = {task["name"]: task["empirical_policy"]["retries"] for task in tasks}
    assert (retries["download"], retries["shard"]) == (3, 2)
    query = {
        "artifacts": {"flow_run_id": {"any_": [flow_run["id"]]}, "type": {"any_": ["progress"]}}
    }
    shown = httpx.post(f"{prefect_api}/artifacts/filter", json=query).json()
    assert {each["task_run_id"]: each["data"] for each in shown} == dict.fromkeys(names, 100)


def test_only_passing_faults_are_retried(mill, site, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    monkeypatch.setattr("corpusmill.flows.executors.prefect.RETRY_SECONDS", [0.01] * 3)
    site.faults = [Fault(503)] * 8
    assert mill.build(f'[[source]]\npath = "{site.put("a.txt", "one")}"').counts.read == 1
    site.gets.clear()
    mill.refusal(f'[[source]]\npath = "{site.url}/none.txt"', DataError)
    assert len(site.gets) == 1


def test_two_runs_of_one_corpus_do_not_overlap(mill, prefect_api, monkeypatch):
    from corpusmill.flows import deployment

    real, spans = deployment.build_corpus, []

    def slow(*arguments):
        start = time.monotonic()
        time.sleep(1.5)
        manifest = real(*arguments)
        spans.append((start, time.monotonic()))
        return manifest

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    monkeypatch.setattr(deployment, "build_corpus", slow)
    path = mill.write("a.txt", "one")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: corpusmill.build(path, store=mill.store), range(2)))
    assert spans[0][1] <= spans[1][0]


def prefect_cli(env, *arguments, cwd=None):
    command = [sys.executable, "-m", "prefect", "--no-prompt", *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=240, cwd=cwd)


def test_serve_starts_a_server_runs_its_schedules_and_builds_other_recipes(mill):
    (port,) = free_ports(1)
    api, corpus = f"http://127.0.0.1:{port}/api", mill.store / "named"
    env = os.environ | {
        "PREFECT_SERVER_API_PORT": str(port),
        "PREFECT_HOME": str(mill.folder / "home"),
    }
    env |= {"PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1"}
    serve = [
        sys.executable,
        "-m",
        "corpusmill",
        "serve",
        str(QUICKSTART),
        "--store",
        str(mill.store),
    ]
    serve += [
        "--name",
        "named",
        "--cron",
        "* * * * * */20",
        "--gc-cron",
        "0 4 * * *",
        "--keep",
        "3",
    ]
    with serving(serve, env, f"{api}/deployments/name/gc-corpus/gc-corpus", mill.folder / "log"):
        env |= {"PREFECT_API_URL": api}
        start = ["deployment", "run", "--watch", "--watch-interval", "1"]
        other = mill.write("other.txt", "one")
        assert (
            prefect_cli(
                env, *start, "build-corpus/build-corpus", "-p", f"recipe={other}"
            ).returncode
            == 0
        )
        assert corpusmill.open(mill.store / "other").splits == {"train": 1}
        eventually(
            lambda: any(corpus.glob("manifests/*.json")) and not any(corpus.glob("work/leases/*"))
        )
        (orphan := corpus / "data" / f"{'0' * 64}.parquet").touch()
        eventually(lambda: prefect_cli(env, *start, "gc-corpus/gc-corpus").returncode == 0)
        assert not orphan.exists()
    assert not answers(f"{api}/health")
