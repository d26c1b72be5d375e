import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from corpusmill import NotFoundError, StoreError, UsageError
from corpusmill.store import Store, open_store


@pytest.fixture(params=["folder", "s3"])
def store(request: pytest.FixtureRequest, tmp_path: Path) -> Store:
    root = tmp_path if request.param == "folder" else request.getfixturevalue("s3")
    return open_store(f"{root}/some/语料")


def test_what_is_put_comes_back_whole_or_by_range(store: Store) -> None:
    store.put("data/a", memoryview(b"0123456789"))
    assert store.get("data/a") == b"0123456789"
    assert store.get("data/a", (2, 5)) == b"234"
    assert store.size("data/a") == 10


def test_a_range_gives_only_the_bytes_that_exist(store: Store) -> None:
    store.put("a", b"0123456789")
    assert store.get("a", (8, 20)) == b"89"
    assert store.get("a", (15, 20)) == b""
    assert store.get("a", (3, 3)) == b""


def test_put_replaces_and_create_does_not(store: Store) -> None:
    assert store.create("a", b"first")
    assert not store.create("a", b"second")
    assert store.get("a") == b"first"
    store.put("a", b"third")
    assert store.get("a") == b"third"


def test_of_racing_creators_exactly_one_wins(store: Store) -> None:
    writers = 8
    together = Barrier(writers)

    def race(writer: int) -> bool:
        together.wait()
        return store.create("manifests/000001.json", bytes([writer]) * 50_000)

    with ThreadPoolExecutor(writers) as pool:
        won = list(pool.map(race, range(writers)))
    assert sum(won) == 1
    assert store.get("manifests/000001.json") == bytes([won.index(True)]) * 50_000
    assert list(store.names("manifests")) == ["000001.json"]


def test_a_missing_object_has_no_size_and_reading_it_names_it(store: Store) -> None:
    assert store.size("data/absent") is None
    with pytest.raises(NotFoundError) as caught:
        store.get("data/absent")
    assert store.url("data/absent") in str(caught.value)


def test_names_are_those_of_the_objects_directly_in_the_folder(store: Store) -> None:
    for key in ("data/a", "data/b", "data/deeper/c", "database/d"):
        store.put(key, b"")
    assert sorted(store.names("data")) == ["a", "b"]
    assert list(store.names("absent")) == []


def test_a_file_in_the_place_of_a_folder_is_explained(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"Cannot write .*file/data/a"):
        open_store(str(tmp_path / "file")).create("data/a", b"")


def test_a_missing_bucket_is_explained(s3: str) -> None:
    with pytest.raises(StoreError, match="Create the bucket"):
        open_store(f"{s3}-absent").put("a", b"")


def test_missing_credentials_are_explained(s3: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(StoreError, match=r"no credentials.*AWS_ACCESS_KEY_ID"):
        open_store(s3).get("a")


@pytest.mark.skipif(not shutil.which("minio"), reason="moto accepts any password")
def test_a_wrong_password_is_explained(s3: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the password")
    with pytest.raises(StoreError, match="Check AWS_ACCESS_KEY_ID"):
        open_store(s3).get("a")


def test_other_kinds_of_url_are_refused() -> None:
    with pytest.raises(UsageError, match="not a gs:// URL"):
        open_store("gs://bucket/prefix")
