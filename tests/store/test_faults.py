"""Kills, races and a failing store. CORPUSMILL_TEST_ROUNDS=100 runs them at length."""

import os
import random
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import corpusmill
from corpusmill import DataError, NotFoundError, StoreError, UnavailableError
from corpusmill.history.gc import collect
from corpusmill.history.verify import faults
from corpusmill.store import open_store
from corpusmill.store.folder import FolderStore
from corpusmill.store.versions import all_versions
from corpusmill.tasks import publish as publishing
from mill import Mill, prose
from proxy import FAULTS

ROUNDS = int(os.environ.get("CORPUSMILL_TEST_ROUNDS", 4))


def write_round(mill, number):
    """Three sources, of which some change in each round. Returns the rows to expect, by id."""
    for source in range(3):
        seeds = [f"{source} {number // (source + 1)} {n}" for n in range(40)]
        rows = [{"id": seed, "text": " ".join(prose(seed))} for seed in seeds]
        mill.write(f"{source}/a.jsonl", [*rows, {"id": "copy", "text": rows[0]["text"] + " more"}])
        yield from seeds


SOURCES = "".join(f'[[source]]\npath = "data/{source}"\n' for source in range(3))


def assert_whole(corpus):
    with suppress(NotFoundError):
        opened = corpusmill.open(corpus)
        assert not faults(opened.store, opened.manifest)


def test_a_killed_build_leaves_the_last_version_whole_and_the_next_finishes(mill, s3):
    draw, span, killed, number = random.Random(0), None, 0, 0
    command = [sys.executable, "-m", "corpusmill", "build", mill.recipe(SOURCES), "--store", s3]
    while killed < ROUNDS:
        expected, number = list(write_round(mill, number)), number + 1
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as build:
            build.stderr.readline()  # its start-up is over
            start = time.monotonic()
            if span is None:
                assert any(b" has " in line for line in build.stderr)
                span = time.monotonic() - start
                continue
            time.sleep(draw.uniform(0, span))
            build.kill()
        if build.returncode == -9:
            killed += 1
        else:
            span /= 2  # The first build may have been slow, as it compiled the kernels.
        assert_whole(f"{s3}/corpus")
        assert mill.build(SOURCES, store=s3).column("id") == expected
    collect(open_store(f"{s3}/corpus"), 2, None, True)
    assert_whole(f"{s3}/corpus")


@pytest.mark.parametrize("same", [True, False], ids=["same inputs", "different inputs"])
def test_of_eight_racing_publishers_none_is_lost_or_doubled(tmp_path, s3, monkeypatch, same):
    mills, ready, real = (
        [Mill(tmp_path / str(n)) for n in range(8)],
        threading.Barrier(8),
        publishing.commit,
    )
    monkeypatch.setattr(publishing, "commit", lambda *a: (ready.wait(60), real(*a))[1])
    for number in range(max(1, ROUNDS // 10)):
        for rank, mill in enumerate(mills):
            mill.write("a.txt", f"round {number} by {0 if same else rank}")
        with ThreadPoolExecutor(8) as pool:
            built = list(pool.map(lambda mill: mill.build(store=s3), mills))
        assert [b.column("text") for b in built] == [
            [m.data.joinpath("a.txt").read_text()] for m in mills
        ]
        new = 1 if same else 8
        assert {b.manifest.version for b in built} == set(
            range(number * new + 1, (number + 1) * new + 1)
        )


def test_older_inputs_never_land_on_newer_ones(mill, monkeypatch):
    real = publishing.commit

    def overtaken(*arguments):
        monkeypatch.setattr(publishing, "commit", real)
        mill.write("a.txt", "newer")
        mill.build()
        return real(*arguments)

    mill.write("a.txt", "older")
    monkeypatch.setattr(publishing, "commit", overtaken)
    with pytest.raises(DataError, match="Version 1 was published during this build"):
        mill.build()
    assert corpusmill.open(mill.store / "corpus").head()["text"].to_pylist() == ["newer"]


def test_gc_racing_builds_that_reuse_expired_shards_breaks_nothing(mill, s3):
    store, done, sweeps, draw = open_store(f"{s3}/corpus"), threading.Event(), [], random.Random(0)

    def sweep():
        while not done.wait(draw.uniform(0, 0.05)):
            with suppress(UnavailableError):
                sweeps.append(collect(store, 1, None, True))

    with ThreadPoolExecutor(1) as pool:
        sweeper = pool.submit(sweep)
        try:
            for number in range(2 * ROUNDS):
                expected = list(write_round(mill, number % 2))
                built = mill.build(SOURCES, store=s3)
                assert built.manifest.version == number + 1
                assert built.counts.published == len(expected)
                assert not faults(store, built.manifest)
                time.sleep(0.1 * (number % 2))
        finally:
            done.set()
        sweeper.result()
    assert any(each.expired for each in sweeps)


def test_a_build_whose_lease_ran_out_does_not_publish(mill, monkeypatch):
    def stopped(*arguments):
        monkeypatch.setattr("corpusmill.store.leases.builds.LIFE", 0.0001)
        return real(*arguments)

    real = publishing.commit
    monkeypatch.setattr(publishing, "commit", stopped)
    mill.write("a.txt", "one")
    assert "lease" in mill.refusal(error=UnavailableError)


def test_a_failing_store_gives_the_right_result_or_a_clear_error(mill, proxy, monkeypatch):
    (store, proxy), draw, finished = proxy, random.Random(0), 0
    for number in range(ROUNDS):
        expected, rate = list(write_round(mill, number)), (0.2, 0.2, 0.55)[number % 3]
        monkeypatch.setenv("AWS_SDK_UA_APP_ID", str(number))  # a new client, as a new run has
        proxy.choose = lambda *_, rate=rate: draw.choice(FAULTS) if draw.random() < rate else None
        try:
            manifest = corpusmill.build(mill.recipe(SOURCES), store=store)
            batches = list(
                corpusmill.open(f"{store}/corpus@{manifest.version}").stream(
                    batch_size=999, shuffle=False
                )
            )
            assert batches[0]["id"] == expected
            finished += 1
        except UnavailableError as error:
            assert "s3://" in str(error)
        proxy.choose = lambda *_: None
        assert_whole(f"{store}/corpus")
    assert finished >= ROUNDS // 2
    assert set(proxy.injected) == set(FAULTS)
    assert len(all_versions(open_store(f"{store}/corpus"))) <= ROUNDS


@pytest.mark.parametrize("fault", ["lost reply", "503"])
def test_a_commit_without_an_answer_is_looked_up_before_it_is_reported(mill, proxy, fault):
    store, proxy = proxy
    mill.write("a.txt", "one")
    proxy.choose = lambda method, path: fault if method == "PUT" and "/manifests/" in path else None
    if fault == "503":
        with pytest.raises(UnavailableError, match="not known whether version 1 was published"):
            mill.build(store=store)
        proxy.choose = lambda *_: None
    assert mill.build(store=store).manifest.version == 1


def test_a_store_that_ignores_put_if_absent_is_refused(mill, monkeypatch):
    monkeypatch.setattr(FolderStore, "create", lambda store, *a: store.put(*a) or True)
    mill.write("a.txt", "one")
    assert "ignores put-if-absent" in mill.refusal(error=StoreError)


@pytest.mark.parametrize("room", [0, 3000, 40_000])
def test_a_full_disk_is_a_clear_error_and_the_last_version_stands(mill, room):
    list(write_round(mill, 0))
    first = mill.build(SOURCES)
    expected = list(write_round(mill, 6))
    result = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "corpusmill",
            "build",
            mill.recipe(SOURCES),
            "--store",
            mill.store,
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "error: Cannot write" in result.stderr
    assert "Traceback" not in result.stderr
    assert corpusmill.open(mill.store / "corpus").manifest == first.manifest
    assert mill.build(SOURCES).column("id") == expected
