"""A purge leaves no taken-down text in a download cache, or says where it may remain."""

import json
import shutil

import pytest

from corpusmill.ingest.sources.download import download
from corpusmill.ingest.sources.remote.web import _look_at
from corpusmill.work.scratch import open_scratch
from mill import jsonl, prose, run

SECRET = " ".join(prose("secret"))
TAKEDOWN = "[takedown]\nids = 1"


@pytest.fixture
def recipe(site):
    site.put("a.jsonl", jsonl([{"id": 1, "text": SECRET}, {"id": 2, "text": "two"}]))
    site.put("b.jsonl", jsonl([{"id": 3, "text": "clean"}, {"id": 4, "text": "four"}]))
    return "".join(f'[[source]]\npath = "{site.url}/{name}.jsonl"\n' for name in "ab")


def cached(mill) -> bytes:
    return b"".join(path.read_bytes() for path in mill.folder.rglob("*.whole"))


def purge(mill, *options):
    return run("gc", mill.store / "corpus", "--purge", "--json", *options)


@pytest.mark.parametrize("scratch", [None, "elsewhere"])
def test_only_the_downloads_that_hold_a_takedown_go(mill, site, recipe, scratch):
    scratch = scratch and str(mill.folder / scratch)
    mill.build(recipe, scratch=scratch)
    mill.build(recipe + TAKEDOWN, scratch=scratch)
    assert len(json.loads(purge(mill).stdout)["downloads"]) == 1
    assert SECRET.encode() in cached(mill)
    assert purge(mill, "--apply").returncode == 0
    assert SECRET.encode() not in cached(mill) and b"clean" in cached(mill)

    site.gets.clear()
    assert mill.build(recipe + TAKEDOWN, scratch=scratch).manifest.version == 2
    assert not site.gets


@pytest.mark.parametrize("lost", ["manifest", "work"])
def test_the_download_of_a_source_that_has_gone_is_found(mill, recipe, lost):
    mill.build(recipe)
    without_a = "".join(recipe.splitlines(keepends=True)[2:])
    mill.build(without_a + TAKEDOWN)
    if lost == "manifest":
        assert run("gc", mill.store / "corpus", "--keep", 1, "--apply").returncode == 0
    else:
        shutil.rmtree(mill.store / "corpus" / "work")
    assert SECRET.encode() in cached(mill)
    assert purge(mill, "--apply").returncode == 0
    assert SECRET.encode() not in cached(mill)


def test_a_download_in_use_fails_the_purge_until_it_is_free(mill, site, recipe):
    mill.build(recipe + TAKEDOWN)
    with open_scratch(None) as work:
        download(_look_at(f"{site.url}/a.jsonl"), work)
        failed = purge(mill, "--apply")
    assert failed.returncode == 1 and "a running build is using it" in failed.stderr
    assert purge(mill, "--apply").returncode == 0 and SECRET.encode() not in cached(mill)


def test_another_machines_cache_fails_the_purge_until_it_is_purged_there(mill, recipe, monkeypatch):
    there, away = mill.folder / "there", mill.folder / "away"
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "worker-7")
        mill.build(recipe + TAKEDOWN, scratch=str(there))
    there.rename(away)
    failed = purge(mill, "--apply")
    assert failed.returncode == 1 and f"worker-7:{there}/downloads" in failed.stderr
    away.rename(there)  # as in a new container, with the same volume
    assert purge(mill, "--apply").returncode == 0 and SECRET.encode() not in cached(mill)
    there.rename(away)
    assert purge(mill, "--apply").returncode == 0


def test_a_worker_that_caches_nothing_leaves_no_note(mill, recipe, monkeypatch):
    monkeypatch.setenv("CORPUSMILL_DOWNLOAD_CACHE_SIZE", "0")
    assert run("build", mill.recipe(recipe + TAKEDOWN), "--store", mill.store).returncode == 0
    assert not cached(mill) and not (mill.store / "corpus" / "work" / "downloads").exists()
