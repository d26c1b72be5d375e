import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import corpusmill
from corpusmill import NotFoundError, StoreError, UnavailableError, UsageError
from corpusmill.history.gc import collect
from corpusmill.history.verify import faults
from corpusmill.store import open_store
from corpusmill.store.leases import Lease
from corpusmill.store.tags import set_tag
from corpusmill.store.versions import all_versions
from mill import run


@pytest.fixture(params=["folder", "s3"])
def place(request, mill):
    return request.getfixturevalue("s3") if request.param == "s3" else str(mill.store)


def publish(mill, place, count):
    """That many versions, each with a shard of its own and one that all share."""
    mill.write("dev.txt", "held out")
    for number in range(count):
        mill.write("train.txt", "".join(f"row {n}\n" for n in range(number, number + 5)))
        mill.build(store=place)
    return f"{place}/corpus"


def test_a_tag_pins_a_version_and_moving_it_rolls_back(mill, place):
    corpus = publish(mill, place, 2)
    for ref, version in ((corpus, 2), (f"{corpus}@1", 1)):
        assert run("tag", ref, "stable").returncode == 0
        assert corpusmill.open(f"{corpus}@stable").version == version
    listed = json.loads(run("versions", corpus, "--json").stdout)
    assert [(each["version"], each["tags"]) for each in listed] == [(1, ["stable"]), (2, [])]
    assert run("tag", corpus, "../7").returncode == 2
    assert run("tag", corpus, "stable", "--delete").returncode == 0
    with pytest.raises(NotFoundError, match="no tag 'stable'"):
        corpusmill.open(f"{corpus}@stable")


def test_a_pin_keeps_a_jobs_version_through_refreshes_and_gc(mill):
    corpus = publish(mill, mill.store, 1)
    assert corpusmill.open(corpus, pin="run-7").version == 1
    publish(mill, mill.store, 3)
    assert collect(open_store(corpus), 1, None, True).spared == {1: ["run-7"]}
    assert len(corpusmill.open(corpus, pin="run-7").head()) == 5
    with pytest.raises(UsageError, match="pins version 1, not 3"):
        corpusmill.open(f"{corpus}@3", pin="run-7")


def test_diff_shows_rows_sources_schema_and_recipe(mill):
    corpus = publish(mill, mill.store, 2)
    assert "train: 1 added, 1 removed" in run("diff", corpus).stdout
    mill.write("more.jsonl", [{"text": "new", "url": "u"}])
    mill.build("[dedup]\nnear = 0.9")
    found = json.loads(run("diff", f"{corpus}@1", f"{corpus}@3", "--json").stdout)
    assert found["rows"] == {"train": {"added": 2, "removed": 1}, "dev": {"added": 0, "removed": 0}}
    assert sorted(found["files"]) == ["more.jsonl", "train.txt"]
    assert (found["schema"], found["recipe"]) == (
        {"url": [None, "string"]},
        {"dedup.near": [0.8, 0.9]},
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard, manifest: shard.unlink(), "is missing"),
        (lambda shard, manifest: shard.write_bytes(shard.read_bytes()[::-1]), "fails its checksum"),
        (
            lambda shard, manifest: manifest.write_text(
                manifest.read_text().replace('"read":6', '"read":7')
            ),
            "states 7 rows read",
        ),
        (
            lambda shard, manifest: manifest.write_text(
                manifest.read_text().replace('"rows":5', '"rows":4')
            ),
            "has 5 rows, not 4",
        ),
    ],
)
def test_verify_checks_every_checksum_and_count(mill, damage, message):
    corpus = publish(mill, mill.store, 1)
    opened = corpusmill.open(corpus)
    assert not faults(opened.store, opened.manifest)
    damage(Path(opened.files()[0]), Path(corpus, "manifests/000001.json"))
    result = run("verify", corpus)
    assert result.returncode == 1
    assert message in result.stdout


def test_gc_is_a_dry_run_and_expires_nothing_unless_told(mill, place):
    store = open_store(corpus := publish(mill, place, 4))
    for key in (f"data/{'0' * 64}.parquet", "data/notes.txt"):
        store.put(key, b"stray")
    set_tag(store, "paper", 2, move=True)

    def objects():
        return {
            f"{folder}/{e.name}"
            for folder in ("data", "manifests", "work/kept")
            for e in store.walk(folder)
        }

    before = objects()
    assert "Would expire versions: 1, 3." in run("gc", corpus, "--keep", 1).stdout
    assert objects() == before
    assert run("gc", corpus, "--apply").returncode == 0
    assert {key for key in before - objects() if "work/" not in key} == {f"data/{'0' * 64}.parquet"}
    assert any("work/" in key for key in before - objects())
    assert collect(store, 1, 1, True).expired == []
    assert collect(store, None, 0, True).expired == [1, 3]
    assert all_versions(store) == [2, 4]
    assert len([key for key in objects() if key.startswith("data/")]) == 4
    for version in (2, 4):
        assert not faults(store, corpusmill.open(f"{corpus}@{version}").manifest)
    publish(mill, place, 1)
    assert all_versions(store) == [2, 4, 5], "a number is never used twice"


def test_gc_deletes_nothing_if_a_manifest_cannot_be_read(mill):
    store = open_store(publish(mill, mill.store, 2))
    store.put("manifests/000001.json", b"{")
    files = sorted(store.names("data"))
    with pytest.raises(StoreError, match="000001"):
        collect(store, None, None, True)
    assert sorted(store.names("data")) == files


def test_gc_gives_way_to_a_build_and_a_build_waits_for_gc(mill, place):
    store = open_store(publish(mill, place, 1))
    with Lease(store, "use"), pytest.raises(UnavailableError, match="in use by a build"):
        collect(store, None, None, True)
    build = threading.Thread(target=publish, args=(mill, place, 2))
    with Lease(store, "gc"):
        build.start()
        build.join(1)
        assert all_versions(store) == [1]
    build.join()
    assert all_versions(store) == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere such a lease has to run out")
def test_the_lease_of_a_killed_process_holds_nothing_up(mill):
    store = open_store(corpus := publish(mill, mill.store, 1))
    code = "import os, sys; from corpusmill.store.leases import *; from corpusmill.store import *\n"
    code += "with Lease(open_store(sys.argv[1]), 'use'): os._exit(9)"
    subprocess.run([sys.executable, "-c", code, corpus])
    assert list(store.names("work/leases"))
    assert collect(store, None, None, True).applied


def test_a_copied_corpus_opens_whole_without_its_work(mill):
    copy = shutil.copytree(
        publish(mill, mill.store, 1), mill.folder / "copy", ignore=shutil.ignore_patterns("work")
    )
    assert "is whole: 2 files, 6 rows" in run("verify", copy).stdout
