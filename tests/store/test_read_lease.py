"""A running reader keeps gc from its version, and a finished or dead one does not."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from corpusmill import NotFoundError
from corpusmill.history.collection import describe_collection
from corpusmill.history.gc import collect
from corpusmill.store import open_store
from corpusmill.store.leases import ReadLease, readers
from corpusmill.store.versions import all_versions


def two_versions(mill, place):
    for text in ("old", "new"):
        mill.write("train.txt", text)
        mill.build(store=place)
    return open_store(f"{place}/corpus")


@pytest.fixture
def store(mill):
    return two_versions(mill, mill.store)


def keep_one(store, apply=True):
    return collect(store, keep=1, keep_days=None, apply=apply)


def leases(store):
    return list(store.names(readers.FOLDER))


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_a_version_stays_while_it_is_read_and_no_longer(mill, request, kind):
    place = request.getfixturevalue("s3") if kind == "s3" else mill.store
    store = two_versions(mill, place)
    with ReadLease(store, 1) as lease:
        lease.confirm()
        mill.write("train.txt", "newest")
        mill.build(store=place)
        found = keep_one(store)
    assert (found.expired, found.reading) == ([2], {1: 1})
    assert "Version 1 stays, as it is being read" in "\n".join(describe_collection(found))
    assert keep_one(store).expired == [1]
    assert not leases(store)


def test_the_streams_of_a_process_share_one_lease_until_the_last_closes(store):
    threads = threading.active_count()
    first, *others = [ReadLease(open_store(store.url()), 1).start() for _ in range(100)]
    first.confirm()
    assert len(leases(store)) == 1
    assert threading.active_count() <= threads + 1
    for lease in others * 2:
        lease.close()
    assert keep_one(store).expired == []
    first.close()
    assert keep_one(store).expired == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere such a lease has to run out")
@pytest.mark.parametrize(("ending", "left"), [("os._exit(9)", 1), ("raise SystemExit", 0)])
def test_a_reader_that_ended_without_closing_protects_nothing(store, ending, left):
    code = (
        "import os, sys, corpusmill.store.leases, corpusmill.store\n"
        "store = corpusmill.store.open_store(sys.argv[1])\n"
        f"lease = corpusmill.store.leases.ReadLease(store, 1).start()\nlease.confirm()\n{ending}"
    )
    subprocess.run([sys.executable, "-c", code, store.url()])
    assert len(leases(store)) == left
    assert keep_one(store).expired == [1]
    assert not leases(store)


def test_a_lease_from_another_machine_lasts_as_long_as_the_heartbeat(store):
    def write(name, age):
        key = f"{readers.FOLDER}/{name}"
        store.put(key, b"")
        os.utime(store.url(key), (time.time() - age,) * 2)

    write(f"1.{'0' * 16}-7-{'0' * 32}", age=3600)
    write("1.heartbeat", age=60)
    assert keep_one(store).reading == {1: 1}
    write("1.heartbeat", age=130)
    assert keep_one(store).expired == [1]
    assert not leases(store)


def test_a_thousand_ranks_renew_with_one_write(store, monkeypatch):
    ranks = [readers._Renewer(store, 1) for _ in range(1000)]
    for rank in ranks:
        rank._renew()
    written, put = [], store.put
    monkeypatch.setattr(store, "put", lambda key, *a, **k: (written.append(key), put(key, *a, **k)))
    for rank in ranks:
        rank._renew()
    assert written == ["work/readers/1.heartbeat"]
    assert keep_one(store, apply=False).reading == {1: 1000}


def test_a_lease_that_was_deleted_is_written_again(store, monkeypatch):
    monkeypatch.setattr(readers, "RENEWAL_SECONDS", 0.01)
    with ReadLease(store, 1) as lease:
        lease.confirm()
        (own,) = [name for name in leases(store) if "heartbeat" not in name]
        Path(store.url(f"{readers.FOLDER}/{own}")).unlink()
        while own not in leases(store):
            time.sleep(0.01)
        assert keep_one(store).expired == []


def test_a_copy_in_another_process_has_a_lease_of_its_own(store):
    def worker():
        lease.close()
        assert len(leases(store)) == 1
        with lease:
            lease.confirm()
            assert len(leases(store)) == 2

    with ReadLease(store, 1) as lease:
        pickle.loads(pickle.dumps(lease)).close()
        child = multiprocessing.get_context("fork").Process(target=worker)
        child.start()
        child.join()
        assert child.exitcode == 0
        assert keep_one(store).reading == {1: 1}


def test_a_store_that_refuses_the_lease_is_read_without_one(store):
    store.put(readers.FOLDER, b"a file in the folder's place stops root too")
    with ReadLease(store, 1) as lease:
        lease.confirm()
        assert keep_one(store, apply=False).expired == [1]


def test_a_store_that_does_not_answer_holds_no_reader_up(store, monkeypatch):
    answer = threading.Event()
    monkeypatch.setattr(readers, "LONGEST_WAIT", 0.01)
    monkeypatch.setattr(store, "put", lambda *_, **__: answer.wait())
    with ReadLease(store, 1) as lease:
        lease.confirm()
    assert not leases(store)
    answer.set()


def test_a_reader_that_comes_too_late_is_told_at_its_start(store):
    keep_one(store)
    with ReadLease(store, 1) as lease, pytest.raises(NotFoundError, match="gc has expired it"):
        lease.confirm()
    assert all_versions(store) == [2]
