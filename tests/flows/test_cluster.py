"""Builds on Ray. Those on a real cluster run in a network namespace, as a pytest of their own."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import time

import boto3
import pytest
from ray_nodes import ADDRESS, cluster
from timing import is_isolated, isolated

import corpusmill
from corpusmill.flows.reach import can_reach_api
from corpusmill.ingest.datasets import DATASETS
from corpusmill.ingest.layouts import FORMATS
from corpusmill.store import open_store
from corpusmill.work.part_store import open_work
from corpusmill.work.shared import open_shared
from letters import TOKENIZE, with_tokenizer
from mill import LENIENT, Built, jsonl, prose, run, stored_bytes

INSIDE = "CORPUSMILL_TEST_CLUSTER" in os.environ
inside = pytest.mark.skipif(not INSIDE, reason="run by test_on_a_real_cluster")


@pytest.mark.skipif(INSIDE, reason="this is it")
@pytest.mark.timeout(400)
def test_on_a_real_cluster():
    pytest.importorskip("prefect_ray")
    if not shutil.which("unshare") or subprocess.run(isolated(["true"])).returncode:
        pytest.skip("no network namespace can be made here")
    command = isolated([sys.executable, "-m", "pytest", "-q", "-x", __file__, "-k", "nodes"])
    env = os.environ | {"CORPUSMILL_TEST_CLUSTER": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout[-6000:]


def test_a_cluster_needs_a_store_that_it_can_share(mill):
    pytest.importorskip("prefect_ray")
    mill.write("a.jsonl", [{"text": "a"}])
    with pytest.raises(corpusmill.UsageError, match="needs one at s3://"):
        mill.build(ray=ADDRESS)


def test_an_uploaded_source_is_unreadable_in_the_store(mill, monkeypatch):
    pytest.importorskip("prefect_ray")
    monkeypatch.setattr("corpusmill.work.shared.CHUNK_BYTES", 1000)
    source = mill.write("a.jsonl", [{"text": "write to ann@example.org"}] * 100)
    store = open_store(str(mill.store))
    with open_work(None) as own, open_shared(own, store, None) as work:
        work.share_file(str(source))
        stored = stored_bytes(mill.store)
        assert len(stored) > source.stat().st_size and b"example" not in stored
        assert work.local_file(str(source)).read_bytes() == source.read_bytes()


def test_every_format_can_travel_between_processes():
    for format in (*FORMATS.values(), *(each.format for each in DATASETS.values())):
        assert pickle.loads(pickle.dumps(format)).name == format.name


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0"])
def test_a_loopback_api_is_for_this_machine_alone(host):
    here = {"NodeManagerHostname": socket.gethostname(), "NodeManagerAddress": "127.0.0.1"}
    others = [here | {"NodeManagerHostname": "other"}, here | {"NodeManagerAddress": "192.0.2.7"}]
    assert can_reach_api(here, f"http://{host}:4200/api")
    for node in others:
        assert not can_reach_api(node, f"http://{host}:4200/api")
        assert can_reach_api(node, "http://192.0.2.1:4200/api")


@pytest.fixture(scope="module")
def ray(s3_server, tmp_path_factory):
    assert is_isolated()
    with cluster(os.environ | s3_server, tmp_path_factory.mktemp("nodes")) as started:
        yield started


def sources(mill, count):
    """One for each part. Every one has copies and near-copies of the first one's rows."""
    for n in range(count):
        texts = [prose(f"{n}-{k}") for k in range(5)] + [prose("0-1"), [*prose("0-2"), f"x{n}"]]
        rows = [{"id": f"{n}-{k}", "text": " ".join(t) + "\nfooter"} for k, t in enumerate(texts)]
        mill.write(
            f"{n}.jsonl", jsonl([*rows, {"id": "short", "text": f"a{n}@example.org"}]) + "{\n"
        )
    return "".join(f'[[source]]\npath = "data/{n}.jsonl"\n' for n in range(count)) + LENIENT


def on_cluster(mill, recipe, store, env):
    done = run("build", mill.recipe(recipe), "--store", store, "--ray", ADDRESS, env=env)
    assert done.returncode == 0, done.stderr
    return Built(corpusmill.open(f"{store}/corpus"))


def leftovers(s3, nodes):
    objects = boto3.client("s3").list_objects_v2(Bucket=s3[5:], Prefix="corpus/work/scratch")
    return objects["KeyCount"] + sum(len(list(n.scratch.glob("*/*.work"))) for n in nodes)


@inside
def test_two_nodes_give_the_shards_of_one_machine_with_every_step_on(mill, s3, ray):
    env, nodes = ray
    recipe = sources(with_tokenizer(mill), 6)
    mill.build(
        '[[source]]\npath = "data/5.jsonl"\n[[filter]]\nwhere = "id = \'5-0\'"\n' + LENIENT,
        store=s3,
        name="old",
    )
    (mill.folder / "quiz.txt").write_text(" ".join(prose("3-3", 20)))
    (mill.folder / "mine.py").write_text(
        "def keep(b): return [n != '2-0' for n in b['id'].to_pylist()]"
    )
    recipe += (
        f'[dedup]\nagainst = "{s3}/old"\n[edit]\nmask = true\nboilerplate = 9\n'
        '[takedown]\nids = "4-4"\n'
        '[[filter]]\npython = "mine.py:keep"\n[decontaminate]\nbenchmarks = "quiz.txt"\n' + TOKENIZE
    )
    built = on_cluster(mill, recipe, s3, env)
    assert built.checksums == mill.build(recipe).checksums
    assert len({row["reason"] for row in built.removed}) == 5
    assert all(node.scratch.exists() for node in nodes) and not leftovers(s3, nodes)

    mill.write("5.jsonl", [{"id": "new", "text": " ".join(prose("1-1")) + " more"}])
    assert on_cluster(mill, recipe, s3, env).checksums == mill.build(recipe).checksums
    assert run("gc", f"{s3}/corpus", "--apply").returncode == 0
    assert list(
        boto3.resource("s3").Bucket(s3[5:]).objects.filter(Prefix="corpus/work/kept/shards")
    )


@inside
def test_a_fault_on_the_nodes_reads_as_it_does_here(mill, s3, ray):
    mill.write("a.jsonl.gz", b"not gzip")
    done = run("build", mill.recipe(), "--store", s3, "--ray", ADDRESS, env=ray[0])
    assert done.returncode == 1 and "error: Cannot unpack a.jsonl.gz" in done.stderr
    assert not leftovers(s3, ray[1])


@inside
def test_a_flow_run_records_the_tasks_of_its_nodes(mill, s3, ray, prefect_api):
    import httpx

    recipe = sources(mill, 4)
    built = on_cluster(mill, recipe, s3, ray[0] | {"PREFECT_API_URL": prefect_api})
    assert built.checksums == mill.build(recipe).checksums
    query, deadline = {"task_runs": {"name": {"like_": "shard"}}}, time.monotonic() + 30
    while httpx.post(f"{prefect_api}/task_runs/count", json=query).json() < 3:
        assert time.monotonic() < deadline, "one for the stage, and one or more for each node"
        time.sleep(0.2)


@inside
def test_nodes_on_other_machines_are_not_sent_to_a_loopback_api(mill, s3, ray, prefect_api):
    # To this driver, both nodes are on another machine, and handing them a task run is an error.
    driver = (
        "import socket, prefect_ray; socket.gethostname = lambda: 'driver'; "
        "prefect_ray.RayTaskRunner.submit = None; "
        "from corpusmill.cli import main; main()"
    )
    recipe = sources(mill, 2)
    command = [sys.executable, "-c", driver, "build", mill.recipe(recipe), "--store", s3]
    env = ray[0] | {"PREFECT_API_URL": prefect_api}
    done = subprocess.run([*command, "--ray", ADDRESS], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Built(corpusmill.open(f"{s3}/corpus")).checksums == mill.build(recipe).checksums


@inside
def test_a_build_outlives_one_of_its_nodes(mill, s3, ray):
    (env, nodes), recipe = ray, sources(mill, 12)
    command = [sys.executable, "-m", "corpusmill", "build", mill.recipe(recipe), "--store", s3]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--ray", ADDRESS, "--json"], env=env, **pipes) as build:
        # Once its rows are there and nowhere else.
        while not list(nodes[1].scratch.glob("*/*.work/dedup-hash-*")):
            assert build.poll() is None
            time.sleep(0.005)
        nodes[1].kill()
        printed, logged = build.communicate()
    assert b"Ray lost a task" in logged and json.loads(printed)["version"] == 1
    assert Built(corpusmill.open(f"{s3}/corpus")).checksums == mill.build(recipe).checksums
