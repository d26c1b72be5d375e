"""With Paddle itself, on the CPU."""

import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from hashlib import sha256
from importlib.util import find_spec

import httpx
import pytest

import corpusmill
from corpusmill.export import export
from corpusmill.history.gc import collect
from corpusmill.store.leases.readers import find_readers
from corpusmill.store.tags import all_tags, set_tag
from letters import END, TOKENIZE, with_tokenizer
from mill import KEEP_ALL, QUICKSTART, ROOT, Mill, run
from servers import free_ports, serving

pytestmark = pytest.mark.skipif(not find_spec("paddle"), reason="no paddle")

SMALL = ["--batch-size", "7", "--seq-len", "32", "--micro-batch-size", "3", "--eval-every", "20"]
"""On two ranks, one has two micro-batches in a step and the other has one."""
STEPS = 80


def metrics(folder, *keys):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [[line.get(key) for key in keys] for line in lines]


def train(corpus, out, steps=STEPS, *more):
    result = run("train", corpus, "--out", out, "--steps", steps, *SMALL, *more)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    mill, draw = Mill(tmp_path_factory.mktemp("training")), random.Random(0)
    words = ["river", "stone", "window", "market", "yellow", "jumping", "quick", "fabric"]
    text = "\n".join(" ".join(draw.choices(words, k=12)) for _ in range(400))
    mill.write("a.txt", text)
    mill.build("[split]\ndev = 0.1")
    return mill, text, train(mill.store / "corpus", mill.folder / "unbroken")


def test_dev_loss_falls_well_below_the_unigram_entropy_and_the_version_is_let_go(unbroken):
    mill, text, result = unbroken
    entropy = -sum(n / len(text) * math.log(n / len(text)) for n in Counter(text).values())
    assert json.loads(result.stdout)["dev_loss"] < 0.6 * entropy
    assert "Training on the CPU" in result.stderr
    store = corpusmill.open(mill.store / "corpus").store
    assert not all_tags(store) and not find_readers(store, time.time()).running


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")]
)
def test_a_rank_that_cannot_reach_the_others_is_refused(unbroken, tmp_path, names):
    env = os.environ | dict(zip(names, ("1", "2"), strict=True))
    result = run("train", unbroken[0].store / "corpus", "--out", tmp_path, "--steps", 1, env=env)
    assert result.returncode == 2
    assert "started as rank 1 of 2" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fate", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_is_killed_and_resumed_has_the_same_losses(unbroken, tmp_path, fate):
    mill = unbroken[0]
    store = corpusmill.open(mill.store / "corpus").store
    command = [
        sys.executable,
        "-m",
        "corpusmill",
        "train",
        f"{mill.store}/corpus@1",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(
        [*command, *SMALL], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as job:
        assert any(b"step 30" in line for line in job.stderr)
        assert 1 in find_readers(store, time.time()).running
        job.send_signal(fate)
        job.communicate()
    assert job.returncode == (128 + fate if fate == signal.SIGTERM else -fate)
    assert not find_readers(store, time.time()).running
    reached = len((tmp_path / "metrics.jsonl").read_text().splitlines())
    saved = reached if fate == signal.SIGTERM else reached // 20 * 20
    mill.write("b.txt", "a refresh")
    pin_of_first_release = f"train-{sha256(bytes(tmp_path)).hexdigest()[:8]}-1"
    set_tag(store, pin_of_first_release, 1, move=False)
    mill.build("[split]\ndev = 0.1")
    assert (
        f"from step {saved} of {mill.store}/corpus@1"
        in train(mill.store / "corpus", tmp_path).stderr
    )
    assert metrics(tmp_path, "step", "loss") == metrics(mill.folder / "unbroken", "step", "loss")
    assert not all_tags(store)


def test_two_ranks_resumed_on_one_see_the_same_tokens_and_losses(unbroken, tmp_path):
    mill, (port,) = unbroken[0], free_ports(1)
    launch = [
        "-m",
        "paddle.distributed.launch",
        "--host",
        "127.0.0.1",
        "--master",
        f"127.0.0.1:{port}",
        "--nproc_per_node",
        "2",
    ]
    job = [
        "-m",
        "corpusmill",
        "train",
        f"{mill.store}/corpus@1",
        "--out",
        "out",
        "--steps",
        "20",
        *SMALL,
    ]
    env = os.environ | {"PADDLE_DISTRI_BACKEND": "gloo"}
    result = subprocess.run(
        [sys.executable, *launch, *job],
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert "with 2 ranks" in result.stdout + result.stderr
    train(mill.store / "corpus", tmp_path / "out", 30)
    ours, theirs = (
        metrics(out, "id_sum", "loss")[:30] for out in (tmp_path / "out", mill.folder / "unbroken")
    )
    assert ours == [[id_sum, pytest.approx(loss, abs=2e-3)] for id_sum, loss in theirs]


def test_fine_tuning_learns_the_answers_whatever_the_prompts(unbroken, mill):
    mill.write(
        "a.jsonl",
        [{"src": random.Random(n).randbytes(8).hex(), "tgt": "river"} for n in range(200)],
    )
    mill.build(KEEP_ALL)
    result = train(
        mill.store / "corpus", mill.folder / "out", 30, "--init", unbroken[0].folder / "unbroken"
    )
    assert json.loads(result.stdout)["loss"] < 0.2


def test_a_published_version_triggers_training(tmp_path, prefect_api):
    env = os.environ | {"PREFECT_API_URL": prefect_api}
    serve = [sys.executable, "-m", "corpusmill", "serve", str(QUICKSTART), "--store", str(tmp_path)]
    serve += ["--train-out", str(tmp_path / "models"), "--train-steps", "2"]
    with serving(
        serve, env, f"{prefect_api}/deployments/name/train-model/train-model", tmp_path / "log"
    ):
        assert run("build", QUICKSTART, "--store", tmp_path, env=env).returncode == 0
        deadline = time.monotonic() + 70
        while not (tmp_path / "models/quickstart@1/checkpoint.pdparams").exists():
            assert time.monotonic() < deadline, (tmp_path / "log").read_text()
            time.sleep(0.2)
    assert metrics(tmp_path / "models/quickstart@1", "step") == [[1], [2]]


def test_a_run_that_sigterm_stops_has_crashed_and_says_why_it_cannot_resume_after_gc(
    mill, prefect_api
):
    mill.write("a.txt", "river stone")
    store = mill.build().corpus.store
    code = (
        "import sys; from corpusmill.flows.deployment import train_model_flow as flow; "
        "flow(*sys.argv[1:], {'steps': 10**6, 'batch_size': 2})"
    )
    out = mill.folder / "corpus@1"
    env = os.environ | {"PREFECT_API_URL": prefect_api}
    with subprocess.Popen([sys.executable, "-c", code, store.url(), mill.folder], env=env) as job:
        while not ((out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size):
            assert job.poll() is None
            time.sleep(0.1)
        job.terminate()
    runs = httpx.post(f"{prefect_api}/flow_runs/filter", json={}).json()
    states = [
        each["state_type"] for each in runs if each["parameters"].get("corpus") == store.url()
    ]
    assert states == ["CRASHED"]

    mill.write("a.txt", "river stone\nmarket")
    mill.build()
    assert collect(store, keep=1, keep_days=None, apply=True).expired == [1]
    result = run("train", store.url(), "--out", out)
    assert result.returncode == 1
    assert re.search(r"cannot resume\..* corpus@1, .* no longer has.* --init", result.stderr)


@pytest.mark.skipif(not find_spec("paddleformers"), reason="no paddleformers")
def test_paddleformers_trainer_resumes_a_stream_exactly(unbroken, tmp_path):
    def losses(out, steps):
        script, corpus = ROOT / "examples/paddleformers/train.py", f"{unbroken[0].store}/corpus@1"
        command = [sys.executable, script, corpus, out, str(steps)]
        log = subprocess.check_output(command, cwd=tmp_path, text=True, stderr=subprocess.STDOUT)
        return re.findall(r" loss: ([\d.]+).*global_step: (\d+)", log)

    losses("resumed", 5)
    assert losses("resumed", 10) == losses("unbroken", 10)[5:] != []


@pytest.mark.skipif(not find_spec("paddleformers"), reason="no paddleformers")
def test_paddleformers_reads_an_export_back(mill):
    from paddleformers.data.indexed_dataset import make_dataset

    with_tokenizer(mill).write("a.txt", "ab\nc\n")
    export(mill.build(TOKENIZE).corpus, "mmap", mill.folder)
    dataset = make_dataset(str(mill.folder / "train"), "mmap")
    assert [dataset[n].tolist() for n in range(len(dataset))] == [[97, 98, END], [99, END]]
