"""gc on shared work, full disks and versioned buckets, and what a purge has to reach."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import boto3
import pytest

import corpusmill
from corpusmill import StoreError, UnavailableError
from corpusmill.cli.history import gc
from corpusmill.history.collection import describe_collection, raise_if_incomplete
from corpusmill.history.gc import collect
from corpusmill.history.verify import faults
from corpusmill.recipe.model import Recipe
from corpusmill.store import open_store
from corpusmill.store.base import StoreFullError
from corpusmill.store.folder import FolderStore
from corpusmill.store.leases import Lease, ReadLease
from corpusmill.store.tags import all_tags, set_tag
from corpusmill.store.versions import all_versions
from mill import prose
from proxy import s3_error

TAKEDOWN = "[takedown]\nids = 1\n"
SHARED = 'work = "shared"\n[[source]]\npath = "data"\n'
ORPHAN = f"data/{'0' * 64}.parquet"

needs_minio = pytest.mark.skipif(not shutil.which("minio"), reason="moto has no policies")


def publish(mill, place, ids, recipe=""):
    mill.write("a.jsonl", [{"id": n, "text": " ".join(prose(n))} for n in ids])
    return mill.build(recipe, store=place).corpus.store


def with_takedown(mill, place, recipe=""):
    """Version 1 holds a row that version 2 takes down."""
    publish(mill, place, range(3), recipe)
    return publish(mill, place, range(3), recipe + TAKEDOWN)


def run_gc(store, keep=None, purge=False, apply=True):
    return collect(store, keep, None, apply, purge)


def assert_whole(store):
    for version in all_versions(store):
        assert not faults(store, corpusmill.open(f"{store.url()}@{version}").manifest)


def files_in(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def work_of(store):
    return corpusmill.open(store.url()).manifest.work


def write_scratch(work, build, age=0):
    path = Path(work, "scratch", build, "table")
    path.parent.mkdir(parents=True)
    path.write_text("text")
    os.utime(path, (time.time() - age,) * 2)
    return path


# Readers and tags


def test_a_reader_that_comes_while_gc_deletes_keeps_its_version(mill, monkeypatch):
    publish(mill, mill.store, range(3))
    store = publish(mill, mill.store, range(4))
    lease, erase = ReadLease(store, 1), store.erase

    def erase_after_a_reader_came(versions):
        lease.start().confirm()
        return erase(versions)

    monkeypatch.setattr(store, "erase", erase_after_a_reader_came)
    found = run_gc(store, keep=1)
    lease.close()
    assert (found.expired, found.reading, all_versions(store)) == ([], {1: 1}, [1, 2])
    assert_whole(store)


def test_a_purge_overrules_the_tag_that_train_once_left_and_a_retention_does_not(mill):
    store = with_takedown(mill, mill.store)
    set_tag(store, "train-0a1b2c3d-1", 1, move=True)
    assert run_gc(store, keep=1).spared == {1: ["train-0a1b2c3d-1"]}
    found = run_gc(store, purge=True)
    raise_if_incomplete(found)
    assert (found.purged, all_versions(store), all_tags(store)) == ([1], [2], {})


def test_a_purge_fails_while_a_users_tag_or_a_reader_keeps_the_text(mill, capsys):
    store = with_takedown(mill, mill.store)
    set_tag(store, "train-final", 1, move=True)
    gc(store.url(), purge=True)
    capsys.readouterr()
    with pytest.raises(StoreError, match="tagged train-final") as failure:
        gc(store.url(), purge=True, apply=True, json=True)
    assert failure.value.exit_code == 1
    assert json.loads(capsys.readouterr().out)["holding"] == {"1": ["train-final"]}
    store.delete("tags/train-final.json")
    with ReadLease(store, 1) as lease, pytest.raises(StoreError, match="a running job reads it"):
        lease.confirm()
        gc(store.url(), purge=True, apply=True)
    gc(store.url(), purge=True, apply=True)
    assert all_versions(store) == [2]


# Shared work


def test_gc_leaves_the_work_of_another_store_and_of_a_copys_original(mill, parsed):
    other = publish(mill, mill.folder / "other", range(5, 9), SHARED)
    write_scratch(work_of(other), "running")
    theirs = files_in(work_of(other))
    publish(mill, mill.store, range(3), SHARED)
    store = publish(mill, mill.store, range(4), SHARED)
    killed = write_scratch(work_of(store), "killed")
    link = mill.folder / "link"
    link.symlink_to(mill.store)
    copy = shutil.copytree(other.url(), mill.folder / "copy")

    with Lease(other, "use"):
        assert len(run_gc(open_store(f"{link}/corpus")).work) > 1
        run_gc(open_store(str(copy)))
    assert theirs <= files_in(work_of(other))
    assert not killed.exists()
    parsed.clear()
    publish(mill, mill.store, range(4), SHARED)
    assert not parsed


@pytest.fixture
def old_work(mill, monkeypatch):
    """A corpus with two versions, whose work is where older releases put that of every store."""
    folder = mill.folder / "shared/corpus/work"
    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "work_location", str(folder))
        publish(mill, mill.store, range(2), SHARED)
        return publish(mill, mill.store, range(3), SHARED), folder


def test_old_shared_work_is_collected_but_not_from_under_a_running_build(mill, old_work):
    store, folder = old_work
    before = files_in(folder / "kept")
    running = write_scratch(folder, "running")
    killed = write_scratch(folder, "killed", age=25 * 3600)
    publish(mill, mill.store, range(3), SHARED)
    assert all_versions(store) == [1, 2], "so no manifest names the corpus's own folder"
    (own,) = folder.glob("for-*")
    own_killed = write_scratch(own, "killed")

    raise_if_incomplete(run_gc(store))
    assert set() < files_in(folder / "kept") < before
    assert (running.exists(), killed.exists(), own_killed.exists()) == (True, False, False)


def test_old_shared_work_is_purged_even_once_no_version_names_it(mill, old_work):
    store, folder = old_work
    running = write_scratch(folder, "running")
    publish(mill, mill.store, range(3), SHARED + TAKEDOWN)
    assert run_gc(store, keep=1).expired == [1, 2]
    with pytest.raises(StoreError, match="scratch/running"):
        raise_if_incomplete(run_gc(store, purge=True))
    assert not files_in(folder / "kept")
    os.utime(running, (0, 0))
    raise_if_incomplete(run_gc(store, purge=True))
    assert files_in(folder) == files_in(work_of(store))
    assert not list(store.names("work/locations"))


def test_work_is_cleared_from_a_place_that_the_recipe_has_left(mill):
    publish(mill, mill.store, range(3))
    store = publish(mill, mill.store, range(4), SHARED)
    run_gc(store)
    assert not list(store.walk("work/kept"))
    assert files_in(work_of(store))


# A full disk

ON_A_FULL_DISK = """
import contextlib, itertools, shutil, sys
from pathlib import Path
from corpusmill.cli.history import gc

corpus, disk, after = map(Path, sys.argv[1:])
shutil.copytree(corpus, disk / "corpus", ignore=shutil.ignore_patterns("leases"))
with contextlib.suppress(OSError):
    (disk / "filler").write_bytes(bytes(2 << 20))
with contextlib.suppress(OSError):
    for number in itertools.count():
        (disk / str(number)).touch()
assert not shutil.disk_usage(disk).free
gc(str(disk / "corpus"), keep=1, apply=True)
assert shutil.disk_usage(disk).free
shutil.copytree(disk / "corpus", after)
"""


def test_gc_runs_on_a_disk_with_no_free_block_or_inode(mill):
    (disk := mill.folder / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=1m,nr_inodes=100 small "{disk}" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("cannot mount a small file system")
    publish(mill, mill.store, range(3))
    store = publish(mill, mill.store, range(4))
    after = mill.folder / "after"
    command = [*on_small_disk, sys.executable, "-c", ON_A_FULL_DISK, store.url(), disk, after]
    subprocess.run(command, check=True)
    assert all_versions(open_store(str(after))) == [2]
    assert len(list(after.glob("data/*"))) == 1
    assert_whole(open_store(str(after)))


def test_gc_without_room_for_its_lease_still_gives_way_to_builds(mill, monkeypatch):
    def full(*_, **__):
        raise StoreFullError("No space left on device")

    def walk_after_a_build(folder):
        if all_versions(store) == [1]:
            publish(mill, mill.store, range(4))
        return FolderStore.walk_versions(store, folder)

    store = publish(mill, mill.store, range(3))
    store.put(ORPHAN, b"stray")
    monkeypatch.setattr(store, "put", full)
    with Lease(open_store(store.url()), "use"), pytest.raises(UnavailableError, match="in use"):
        run_gc(store)
    monkeypatch.setattr(store, "walk_versions", walk_after_a_build)
    with pytest.raises(UnavailableError, match="got a new version"):
        run_gc(store)
    assert_whole(store)


def test_gc_runs_on_a_full_bucket(mill, proxy):
    url, proxy = proxy
    publish(mill, url, range(3))
    store = publish(mill, url, range(4))
    proxy.answer = lambda method, _: s3_error(507, "XMinioStorageFull") if method == "PUT" else None
    assert run_gc(store, keep=1).expired == [1]
    assert len(list(store.names("data"))) == 1


# Buckets


def bucket_contents(url):
    """The key and size of every object version, with a size of None for a delete marker."""
    reply = boto3.Session().client("s3").list_object_versions(Bucket=url.removeprefix("s3://"))
    entries = reply.get("Versions", []) + reply.get("DeleteMarkers", [])
    return [(entry["Key"].removeprefix("corpus/"), entry.get("Size")) for entry in entries]


def bytes_in(url):
    return sum(size or 0 for _, size in bucket_contents(url))


def set_versioning(url, status="Enabled"):
    boto3.Session().client("s3").put_bucket_versioning(
        Bucket=url.removeprefix("s3://"), VersioningConfiguration={"Status": status}
    )


def deny(patch, *actions, resource="*"):
    """Switch to credentials that may do anything but this."""
    statements = [
        {"Effect": "Allow", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::*"]},
        {"Effect": "Deny", "Action": actions, "Resource": [f"arn:aws:s3:::{resource}"]},
    ]
    role = (
        boto3.Session()
        .client("sts")
        .assume_role(
            RoleArn="arn:aws:iam::000000000000:role/gc",
            RoleSessionName="gc",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}),
        )
    )
    patch.setenv("AWS_ACCESS_KEY_ID", role["Credentials"]["AccessKeyId"])
    patch.setenv("AWS_SECRET_ACCESS_KEY", role["Credentials"]["SecretAccessKey"])
    patch.setenv("AWS_SESSION_TOKEN", role["Credentials"]["SessionToken"])


@pytest.mark.parametrize("status", ["Enabled", "Suspended"])
def test_a_versioned_bucket_really_gets_back_the_space_that_gc_reports(mill, s3, status):
    publish(mill, s3, range(3))
    set_versioning(s3)
    publish(mill, s3, range(4))
    store = publish(mill, s3, range(4), TAKEDOWN)
    for key in (ORPHAN, "work/kept/parts/old", "work/scratch/old/table", "data/notes.txt"):
        store.put(key, b"deleted by an earlier gc")
        store.delete(key)
    set_versioning(s3, status)
    store = open_store(store.url())
    before = bytes_in(s3)

    planned = run_gc(store, purge=True, apply=False)
    found = run_gc(store, purge=True)
    raise_if_incomplete(found)
    assert (found.purged, found.files) == ([1, 2], planned.files)
    assert before - bytes_in(s3) == sum(found.files.values()) + sum(found.work.values())
    left = [key for key, _ in bucket_contents(s3) if not key.startswith("work/leases/gc-")]
    folders = ("manifests", "cards", "data", "work")
    live = [each.key for folder in folders for each in store.live_versions(folder)]
    assert sorted(left) == sorted([*live, "data/notes.txt", "data/notes.txt"])
    assert_whole(store)


def test_gc_leaves_the_old_version_from_which_a_lost_shard_can_be_restored(mill, s3):
    set_versioning(s3)
    store = publish(mill, s3, range(3))
    (shard,) = corpusmill.open(store.url()).manifest.shards()
    store.delete(shard.path)
    run_gc(store)
    assert (shard.path, shard.bytes) in bucket_contents(s3)


@needs_minio
def test_a_locked_version_is_hidden_and_reported_and_fails_only_a_purge(mill, s3):
    client, bucket = boto3.Session().client("s3"), f"{s3.removeprefix('s3://')}-locked"
    client.create_bucket(Bucket=bucket, ObjectLockEnabledForBucket=True)
    store = with_takedown(mill, f"s3://{bucket}")
    (shard,) = corpusmill.open(f"{store.url()}@1").manifest.shards()
    held = {"Bucket": bucket, "Key": f"corpus/{shard.path}"}
    held["VersionId"] = client.head_object(**held)["VersionId"]
    client.put_object_legal_hold(**held, LegalHold={"Status": "ON"})

    found = run_gc(store, keep=1)
    raise_if_incomplete(found)
    assert list(found.retained) == [store.url(shard.path)]
    assert store.url(shard.path) not in found.files
    assert f"Not freed: {store.url(shard.path)}" in "\n".join(describe_collection(found))
    with pytest.raises(StoreError, match=shard.path):
        raise_if_incomplete(run_gc(store, purge=True))
    assert store.size(shard.path) is None
    client.put_object_legal_hold(**held, LegalHold={"Status": "OFF"})
    raise_if_incomplete(run_gc(store, purge=True))
    assert shard.path not in dict(bucket_contents(f"s3://{bucket}"))


@needs_minio
def test_a_purge_fails_each_time_that_it_may_not_list_a_buckets_versions(mill, proxy):
    url, proxy = proxy
    set_versioning(url)
    corpus = with_takedown(mill, url).url()
    # It refuses both ?versions and ?versioning.
    proxy.answer = lambda _, path: s3_error(403, "AccessDenied") if "?version" in path else None
    for expired in ([1], []):
        found = run_gc(open_store(corpus), purge=True)
        assert (found.expired, found.files) == (expired, {})
        with pytest.raises(StoreError, match="s3:ListBucketVersions"):
            raise_if_incomplete(found)


@needs_minio
def test_a_bucket_without_versions_needs_no_permission_for_them(mill, s3, monkeypatch):
    corpus = with_takedown(mill, s3).url()
    deny(monkeypatch, "s3:GetBucketVersioning", "s3:ListBucketVersions", "s3:DeleteObjectVersion")
    found = run_gc(open_store(corpus), purge=True)
    raise_if_incomplete(found)
    assert found.purged == [1]


@needs_minio
@pytest.mark.parametrize("folder", ["manifests", "data"])
def test_an_object_that_cannot_be_deleted_fails_gc_and_is_not_counted(
    mill, s3, monkeypatch, folder
):
    corpus = with_takedown(mill, s3).url()
    deny(monkeypatch, "s3:DeleteObject", resource=f"*/corpus/{folder}/*")
    store = open_store(corpus)
    found = run_gc(store, keep=1)
    with pytest.raises(StoreError, match=f"Not deleted: {corpus}/{folder}/.*AccessDenied"):
        raise_if_incomplete(found)
    assert not any(f"/{folder}/" in url for url in found.files)
    assert found.expired == ([] if folder == "manifests" else [1])
    assert_whole(store)
    with pytest.raises(StoreError, match=r"Cannot delete .*AccessDenied"):
        store.delete_below(folder)


def test_gc_deletes_in_batches_and_singly_where_a_batch_fails(mill, proxy):
    def run_with_orphans(count, answer):
        for number in range(count):
            store.put(f"data/{number:064}.parquet", b"stray")
        proxy.requests.clear()
        proxy.answer = lambda method, _: answer if method == "POST" else None
        assert len(run_gc(store).files) == count
        assert len(list(store.names("data"))) == 1
        return sum(method == "DELETE" and "/data/" in path for method, path in proxy.requests)

    url, proxy = proxy
    store = publish(mill, url, range(3))
    slow_down = f"<Error><Key>corpus/{ORPHAN}</Key><Code>SlowDown</Code></Error>"
    assert run_with_orphans(20, None) == 0
    assert run_with_orphans(2, s3_error(400, "MissingContentMD5")) == 2
    assert run_with_orphans(1, (200, f"<DeleteResult>{slow_down}</DeleteResult>")) == 1
