"""Common Crawl's lists of files, from a mirror on loopback."""

import gzip

import pytest

from corpusmill import UsageError
from corpusmill.errors import UnavailableError
from corpusmill.flows.executors.threads import ThreadExecutor
from warcs import gzipped, numbered
from website import Fault

CRAWL = "crawl-data/CC-MAIN-2026-01"
PATHS = [f"{CRAWL}/segments/1.{n // 4}/warc/{n:02}.warc.gz" for n in range(12)]
LIST = gzip.compress("\n".join(PATHS).encode() + b"\n")


@pytest.fixture
def source(site, monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.sources.remote.base.CRAWL_FIRST_WAIT", 0.0001)
    for number, path in enumerate(PATHS):
        site.put(path, gzipped(numbered(1, number)))
    return f'[[source]]\npath = "{site.put(f"{CRAWL}/warc.paths.gz", LIST)}"\n'


def numbers(built):
    return [int(text.split()[0]) for text in built.column("text")]


def test_the_first_files_or_a_sample_are_read_and_no_others_are_asked_for(mill, site, source):
    built = mill.build(f"{source}first = 2")
    assert numbers(built) == [0, 1]
    assert built.column("_file")[0] == "CC-MAIN-2026-01/segments/1.0/warc/00.warc.gz"
    assert numbers(mill.build(f"{source}first = 3")) == [0, 1, 2]
    assert sorted(path for path, _ in site.gets if "segments" in path) == [
        f"/{p}" for p in PATHS[:3]
    ]
    few, more = (numbers(mill.build(f"{source}sample = {n}", name=f"s{n}")) for n in (3, 6))
    assert [0, 1, 2] != few == sorted(few)
    assert (len(few), len(more), {*few} < {*more}) == (3, 6, True)


def test_the_disk_holds_only_a_wave_of_a_long_list(mill, source, monkeypatch, tmp_path):
    held, real = [], ThreadExecutor.map

    def counting(self, *arguments, **options):
        files = (path for path in (tmp_path / "scratch").rglob("*") if path.is_file())
        held.append(len({p.stat().st_ino for p in files if p.read_bytes()[:2] == b"\x1f\x8b"}))
        return real(self, *arguments, **options)

    monkeypatch.setattr(ThreadExecutor, "map", counting)
    assert numbers(mill.build(source, workers=2, scratch=tmp_path / "scratch")) == list(range(12))
    assert 2 <= max(held) <= 5


def test_a_busy_server_is_waited_for_but_not_for_ever(mill, site, source, monkeypatch):
    busy = [Fault(503), Fault(403)] * 20
    site.faults = [*busy, Fault(), *busy]
    assert numbers(mill.build(f"{source}first = 1")) == [0]
    monkeypatch.setattr("corpusmill.ingest.sources.remote.base.CRAWL_ATTEMPTS", 9)
    site.faults = busy
    assert "HTTP 503 (attempts: 9)" in mill.refusal(source, UnavailableError)


def test_a_mirror_or_a_folder_stands_in_for_the_site(mill, site, source):
    mill.write("warc.paths.gz", LIST)
    saved = f'[[source]]\npath = "data/warc.paths.gz"\nmirror = "{site.url}"\nfirst = 2'
    assert numbers(mill.build(saved)) == [0, 1]
    mill.write(f"{CRAWL}/wet.paths", f"{CRAWL}/a.warc.wet\r\n")
    mill.write(
        f"{CRAWL}/a.warc.wet",
        "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 3\r\n\r\n7 a\r\n\r\n",
    )
    assert numbers(mill.build(f'[[source]]\npath = "data/{CRAWL}/wet.paths"', name="near")) == [7]
    mirrored = f'[[source]]\npath = "{site.url}/gone/{CRAWL}/wet.paths"\nmirror = "data"'
    assert numbers(mill.build(mirrored, name="mirrored")) == [7]


def test_a_wrong_list_is_explained(mill):
    mill.write("warc.paths", f"{PATHS[0]}\n../secret.txt")
    recipe = '[[source]]\npath = "data/warc.paths"\nmirror = "data"'
    assert "warc.paths:2 should be a path" in mill.refusal(recipe)
    assert "are for a crawl's list" in mill.refusal("first = 2", UsageError)
