"""Builds on Ray. Those on a real cluster run in a network namespace, as a pytest of their own."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import boto3
import pytest
from ray_nodes import ADDRESS, cluster
from timing import is_isolated, isolated

import corpusmill
from corpusmill.ingest.datasets import DATASETS
from corpusmill.ingest.layouts import FORMATS
from corpusmill.store import open_store
from corpusmill.work.scratch import open_scratch
from corpusmill.work.shared import open_shared
from letters import TOKENIZE, with_tokenizer
from mill import LENIENT, Built, jsonl, prose, run, stored_bytes

INSIDE = "CORPUSMILL_TEST_CLUSTER" in os.environ
inside = pytest.mark.skipif(not INSIDE, reason="run by test_on_a_real_cluster")


@pytest.mark.skipif(INSIDE, reason="this is it")
@pytest.mark.timeout(600)
def test_on_a_real_cluster():
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run(isolated(["true"])).returncode:
        pytest.skip("no network namespace can be made here")
    command = isolated(
        [sys.executable, "-m", "pytest", "-q", "-x", "-n", "0", __file__, "-k", "nodes"]
    )
    env = os.environ | {"CORPUSMILL_TEST_CLUSTER": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "6 passed" in done.stdout, done.stdout[-6000:]


def test_a_cluster_needs_a_store_that_it_can_share(mill):
    pytest.importorskip("ray")
    mill.write("a.jsonl", [{"text": "a"}])
    with pytest.raises(corpusmill.UsageError, match="needs one at s3://"):
        mill.build(ray=ADDRESS)


def test_an_uploaded_source_is_unreadable_in_the_store(mill, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setattr("corpusmill.work.shared.CHUNK_BYTES", 1000)
    source = mill.write("a.jsonl", [{"text": "write to ann@example.org"}] * 100)
    store = open_store(str(mill.store))
    with open_scratch(None) as own, open_shared(own, store, None) as shared:
        shared.scratch.share_file(str(source))
        stored = stored_bytes(mill.store)
        assert len(stored) > source.stat().st_size and b"example" not in stored
        assert shared.scratch.local_file(str(source)).read_bytes() == source.read_bytes()


def test_every_format_can_travel_between_processes():
    for format in (*FORMATS.values(), *(each.format for each in DATASETS.values())):
        assert pickle.loads(pickle.dumps(format)).name == format.name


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
    env, nodes, _ = ray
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
def test_a_recorded_run_needs_no_prefect_on_the_nodes(mill, s3, ray, prefect_api):
    recipe = sources(mill, 2)
    built = on_cluster(mill, recipe, s3, ray.env | {"PREFECT_API_URL": prefect_api})
    assert built.checksums == mill.build(recipe).checksums


def start_build(mill, recipe, s3, env):
    command = [sys.executable, "-m", "corpusmill", "build", mill.recipe(recipe), "--store", s3]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*command, "--ray", ADDRESS], env=env, text=True, **pipes)


def wait_for(build, condition):
    while not condition():
        assert build.poll() is None, build.communicate()
        time.sleep(0.005)


@inside
def test_a_build_outlives_one_of_its_nodes(mill, s3, ray):
    recipe = sources(mill, 12)
    with start_build(mill, recipe, s3, ray.env) as build:
        # Once its rows are there and nowhere else.
        wait_for(build, lambda: list(ray.nodes[1].scratch.glob("*/*.work/hash-keys-*")))
        ray.nodes[1].kill()
        assert build.wait() == 0, build.communicate()
    assert Built(corpusmill.open(f"{s3}/corpus")).checksums == mill.build(recipe).checksums


WHERE_IT_RAN = """
import os, pathlib, time

def keep(batch):
    notes = pathlib.Path({notes!r})
    node = pathlib.Path(os.environ["XDG_CACHE_HOME"]).name
    (notes / f"{{node}} {{os.environ.get('CUDA_VISIBLE_DEVICES', '')}}").touch()
    deadline = time.monotonic() + {patience}
    while not list(notes.glob("late *")) and time.monotonic() < deadline:
        time.sleep(0.05)
    return [True] * len(batch)
"""


def noting_filter(mill, patience):
    (notes := mill.folder / "notes").mkdir()
    (mill.folder / "filters").mkdir()
    (mill.folder / "filters" / "mine.py").write_text(
        WHERE_IT_RAN.format(notes=str(notes), patience=patience)
    )
    return notes, '[[filter]]\npython = "filters/mine.py:keep"\n'


@inside
def test_nodes_that_join_an_empty_cluster_or_a_running_stage_get_work(mill, s3, ray):
    for node in ray.nodes:
        node.kill()
    notes, slow_filter = noting_filter(mill, patience=60)
    with start_build(mill, sources(mill, 8) + slow_filter, s3, ray.env) as build:
        status = [Path(sys.executable).with_name("ray"), "status", f"--address={ADDRESS}"]

        def shows_demand():
            shown = subprocess.run(status, env=ray.env, capture_output=True, text=True).stdout
            return re.search(r"CPU': 1.0}: [2-9]\+ pending", shown)

        wait_for(build, shows_demand)
        ray.add_node("early")
        wait_for(build, lambda: list(notes.iterdir()))
        ray.add_node("late", "--num-gpus=1")
        assert build.wait() == 0, build.communicate()
    assert {note.name.split()[0] for note in notes.iterdir()} == {"early", "late"}


@inside
def test_a_step_that_asks_for_a_gpu_runs_on_the_nodes_that_have_one(mill, s3, ray):
    notes, noting = noting_filter(mill, patience=0)
    on_cluster(mill, f'{sources(mill, 4)}{noting}gpus = 1\nmemory = "10MB"', s3, ray.env)
    assert [note.name for note in notes.iterdir()] == ["late 0"]
