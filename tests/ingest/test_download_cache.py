import errno
import glob
import hashlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest

from corpusmill import UsageError
from corpusmill.ingest.sources.cache import IN_USE
from corpusmill.ingest.sources.download import download
from corpusmill.ingest.sources.evict import SIZE_VARIABLE, Evictor, size_limit
from corpusmill.ingest.sources.listing import FileInfo
from corpusmill.ingest.sources.purge import delete_downloads
from corpusmill.work.scratch import open_scratch
from mill import jsonl, prose, run

SIZE = 1000
GB = 10**9


@pytest.fixture
def cache(site, tmp_path) -> Path:
    return tmp_path / "cache" / "corpusmill" / "downloads"


def body(name: str) -> bytes:
    return name.encode().ljust(SIZE)


def remote(site, name: str, version: str = "") -> FileInfo:
    return FileInfo(site.put(name, body(name + version)), SIZE, f"etag{version}")


def fetch(*files: FileInfo) -> None:
    """Download each in a build of its own."""
    for info in files:
        with open_scratch(None) as work:
            download(info, work)
        threading.Event().wait(0.02)  # file times move in ticks


def cached(cache: Path) -> list[str]:
    return sorted(path.read_text().strip() for path in cache.glob("*/*.whole"))


def listed(*names: str) -> dict[str, int]:
    return {hashlib.sha256(body(name)).hexdigest(): SIZE for name in names}


def old_entry(cache: Path, name: str, files: dict[str, bytes]) -> Path:
    """A URL's folder as release 0.1 left it."""
    folder = cache / hashlib.md5(name.encode()).hexdigest()
    folder.mkdir(parents=True)
    for file, content in ({"lock": b"", "pulse": b""} | files).items():
        (folder / file).write_bytes(content)
    return folder


def test_the_least_recently_used_file_is_evicted_first(site, cache, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "3kB")
    a, b, c, d = (remote(site, name) for name in "abcd")
    fetch(a, b, c, a, d)
    assert cached(cache) == ["a", "c", "d"]
    assert len(list(cache.iterdir())) == 3, "its folder goes too"


@pytest.mark.parametrize(
    ("free", "held", "limit"), [(900, 0, 200), (100, 0, 50), (20, 80, 50), (0, 0, 0)]
)
def test_the_default_limit_follows_the_disk_and_its_room(tmp_path, monkeypatch, free, held, limit):
    disk = SimpleNamespace(total=1000 * GB, free=free * GB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    assert size_limit(tmp_path, held * GB) == limit * GB


def test_a_limit_that_is_no_size_is_named(site, cache, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "lots")
    with pytest.raises(UsageError, match=f"{SIZE_VARIABLE} is 'lots'"):
        fetch(remote(site, "a"))


def test_old_entries_and_abandoned_drafts_count_but_strangers_files_stay(site, cache, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "1500")
    old_entry(cache, "whole", {"0a.whole": body("old")})
    old_entry(cache, "draft", {"draft": body("half"), "draft.validator": b"tag"})
    old_entry(cache, "second draft", {"1b.draft": body("half"), "1b.validator": b"tag"})
    old_entry(cache, "never begun", {})
    mine = [cache / "holiday.whole", old_entry(cache, "mixed", {"notes.txt": b"x"}) / "notes.txt"]
    mine[0].write_bytes(body("mine"))
    fetch(remote(site, "a"))
    assert sum(path.stat().st_size for path in cache.glob("*/*")) == SIZE + 1
    assert len(list(cache.iterdir())) == 3
    assert all(path.exists() for path in mine)


def test_another_process_evicts_nothing_that_a_build_reads_or_downloads(site, cache, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    downloading = old_entry(cache, "busy", {"draft": body("half")})
    with open_scratch(None) as work, filelock.FileLock(downloading / "lock"):
        download(remote(site, "a"), work)
        assert run("check", site.put("b.txt", "some text")).returncode == 0
        assert cached(cache) == ["a"], "and its own file went when it ended"
        assert (downloading / "draft").exists()
    Evictor(cache).trim()
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize("recipe", ["", "[edit]\nboilerplate = 5"])
def test_inputs_larger_than_the_cache_build_a_wave_at_a_time(
    mill, site, cache, small_parts, monkeypatch, recipe
):
    files = [jsonl([{"text": " ".join(prose(n, 500))}]) for n in range(16)]
    urls = [site.put(f"{n:02}.jsonl", text) for n, text in enumerate(files)]
    recipe = "".join(f'[[source]]\npath = "{url}"\n' for url in urls) + recipe
    unbounded = mill.build(recipe, store=mill.folder / "other", scratch=str(mill.folder / "roomy"))
    monkeypatch.setenv(SIZE_VARIABLE, str(3 * len(files[0])))
    monkeypatch.setattr("corpusmill.ingest.sources.unpack.WAVE_BYTES", 1)
    on_disk, fsync = [], os.fsync

    def counting(descriptor):
        # Unlike Path.glob, this passes over a folder that is evicted meanwhile.
        on_disk.append(len(glob.glob(f"{cache}/*/*.whole")))  # noqa: PTH207
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", counting)
    assert mill.build(recipe, workers=1).checksums == unbounded.checksums
    assert 2 <= max(on_disk) <= 5


def test_a_file_system_without_hard_links_works(mill, site, cache, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    info = remote(site, "a")
    for _ in range(2):
        with open_scratch(None) as work:
            assert Path(download(info, work)).read_bytes() == body("a")
    assert len(site.gets) == 1


def test_a_second_download_of_an_unversioned_file_leaves_the_first_builds_copy_alone(site, cache):
    info = FileInfo(site.put("a", body("a")), None, None)
    with open_scratch(None) as work:
        copy = Path(download(info, work))
        before = copy.stat().st_mtime_ns
        threading.Event().wait(0.02)
        fetch(info)
        assert (len(site.gets), copy.stat().st_mtime_ns) == (2, before)


def test_forgetting_a_file_takes_the_other_versions_and_drafts_of_its_url(site, cache):
    fetch(remote(site, "a"))
    fetch(remote(site, "a", "2"), remote(site, "b"))
    files = {"0a.whole": body("a"), "draft": b"half", "draft.validator": b"tag", "1b.draft": b"h"}
    old = old_entry(cache, "another URL", files)
    planned = delete_downloads(cache, listed("a"), apply=False)
    assert sorted(planned.deleted.values()) == [1, 4, SIZE, SIZE, SIZE]
    assert all(path.exists() for path in planned.deleted)
    assert delete_downloads(cache, listed("a"), apply=True) == planned
    assert (cached(cache), old.exists(), planned.remaining) == (["b"], False, {})
    assert delete_downloads(cache / "none", listed("a"), apply=True).deleted == {}


def test_a_file_in_use_is_reported_and_found_again_later(site, cache):
    with open_scratch(None) as work:
        download(remote(site, "a"), work)
        outcome = delete_downloads(cache, listed("a"), apply=True)
        assert (outcome.deleted, list(outcome.remaining.values())) == ({}, [IN_USE])
        work.release()
        assert len(delete_downloads(cache, listed("a"), apply=True).deleted) == 1


def test_a_killed_builds_pin_does_not_keep_a_file(site, cache):
    fetch(remote(site, "a"))
    (scratch := cache.parent / "corpusmill-killed.work").mkdir()
    (scratch / "pin").hardlink_to(next(cache.glob("*/*.whole")))
    assert delete_downloads(cache, listed("a"), apply=True).remaining == {}
    assert (cached(cache), scratch.exists()) == ([], False)


def test_a_file_that_cannot_be_deleted_is_reported(site, cache, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    fetch(remote(site, "a"))
    monkeypatch.setattr(Path, "unlink", refuse)  # file modes do not bind root
    outcome = delete_downloads(cache, listed("a"), apply=True)
    assert outcome.remaining == {next(cache.glob("*/*.whole")): "Permission denied"}


def test_forgetting_reads_only_files_of_a_listed_size_and_those_once(site, cache, monkeypatch):
    fetch(remote(site, "a"), FileInfo(site.put("short", "b"), 1, "etag"))
    read, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: read.append(1) or digest(*given))
    for _ in range(3):
        assert delete_downloads(cache, listed("other"), apply=True).deleted == {}
    assert len(read) == 1
    assert len(delete_downloads(cache, listed("a"), apply=True).deleted) == 1


def test_forgetting_and_local_builds_import_nothing_slow():
    code = (
        "import sys, corpusmill.ingest.sources.purge; "
        "assert not {'numba', 'pyarrow'} & {*sys.modules}; "
        "import corpusmill.flows.build_corpus; "
        "assert not {'tenacity', 'requests'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
