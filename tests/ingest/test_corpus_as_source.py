"""A corpus's own files are never read as plain data, wherever they lie."""

import re
import shutil
from pathlib import Path

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill import CorpusmillError, UsageError
from corpusmill.cli import app
from corpusmill.store import open_store
from corpusmill.store.leases import Lease
from hub import Hub
from mill import Mill, jsonl, tarred, zipped

MINE = jsonl([{"text": "a row of my own"}]).encode()
WAYS_IN = [
    "",
    "/",
    "/data",
    "/manifests",
    "/data/*.parquet",
    "/**/*.json",
    "/SHARD",
    "/cards",
    "@1",
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory) -> Path:
    mill = Mill(tmp_path_factory.mktemp("published"))
    mill.write("train.jsonl", [{"text": "a train row"}, {"text": "a train row"}])
    mill.write("dev.jsonl", [{"text": "a dev row"}])
    mill.build()
    return mill.store / "corpus"


@pytest.fixture(scope="module")
def files(corpus) -> dict[str, bytes]:
    """Without work/, which a copy does not need."""
    paths = (path for path in corpus.rglob("*.*") if "work" not in path.relative_to(corpus).parts)
    return {str(path.relative_to(corpus)): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def shard(corpus) -> str:
    return corpusmill.open(corpus).manifest.splits["dev"].shards[0].path


@pytest.fixture(params=["disk", "S3", "Hub"])
def place(request, mill, site):
    """Puts files in a folder, and gives a source for a path below that."""
    if request.param == "disk":
        root, more = mill.data, ""

        def put(files):
            for name, content in files.items():
                mill.write(name, content)

    elif request.param == "S3":
        root, more = request.getfixturevalue("s3"), ""

        def put(files):
            client = boto3.Session().client("s3")
            for name, content in files.items():
                client.put_object(Bucket=root[5:], Key=name, Body=content)

    else:
        hub = Hub(site).__enter__()
        request.addfinalizer(hub.__exit__)
        root, more, put = "hf://datasets/org/set", f'mirror = "{hub.url}"', hub.commit

    def with_files(files):
        put(files)
        return lambda path: source(f"{root}/{path}", more)

    return with_files


def source(path, more="") -> str:
    return f'[[source]]\npath = "{path}"\n{more}'


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def assert_refused(mill, recipe):
    message = mill.refusal(recipe, CorpusmillError)
    assert "corpusmill export" in message, recipe


def test_every_way_into_a_corpus_is_refused(mill, place, files, shard):
    at = place(below("store/c", files))
    for way in WAYS_IN:
        assert_refused(mill, at("store/c" + way.replace("SHARD", shard)))
    assert_refused(mill, at("store"))
    assert_refused(mill, at("store/*/data/*.parquet"))


def test_a_corpus_at_the_top_of_a_bucket_or_a_dataset_is_refused(mill, place, files):
    at = place(files)
    assert_refused(mill, at(""))
    assert_refused(mill, at("data"))


def test_a_folder_that_contains_a_corpus_skips_it(mill, place, files):
    built = mill.build(place(below("all/store/c", files) | {"all/a.jsonl": MINE})("all"))
    assert built.column("text") == ["a row of my own"]
    assert built.manifest.sources[0].skipped == {"store/c": "a corpus, not a source"}


def test_folders_that_only_share_a_corpus_names_are_data(mill, place):
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": ["addressed by content"]}), parquet)
    names = ["a/data/x.jsonl", "a/manifests/000001.json", "a/work/leases/x.jsonl", "b/tags/x.json"]
    files = {name: jsonl([{"text": name}]).encode() for name in names}
    at = place(files | {f"b/data/{'0' * 64}.parquet": parquet.getvalue().to_pybytes()})
    for path, rows in {"": 5, "a": 3, "a/manifests": 1, "b/data": 1}.items():
        assert mill.build(at(path), accept_changes=True).counts.published == rows


@pytest.mark.parametrize("target", ["", "data", "SHARD"])
def test_a_link_into_a_corpus_is_refused(mill, corpus, shard, target):
    mill.data.mkdir()
    link = mill.data / ("rows.parquet" if target == "SHARD" else "rows")
    link.symlink_to(corpus / target.replace("SHARD", shard))
    assert_refused(mill, source(link))
    assert_refused(mill, source(mill.data))


def test_the_work_of_an_unfinished_first_build_is_no_source(mill, corpus):
    shutil.copytree(corpus / "work", mill.data / "c" / "work")
    mill.write("a.txt", "a row of my own")
    assert mill.build('format = "text"').column("text") == ["a row of my own"]
    assert_refused(mill, source(mill.data / "c", 'format = "text"'))


def test_a_lease_and_a_shared_work_folder_are_no_source(mill):
    mill.write("a.txt", "a row of my own")
    recipe = 'work = "data/shared"\n[[source]]\npath = "data"\nformat = "text"\n'
    mill.build(recipe)
    mill.write("b.txt", "another")
    with Lease(open_store(str(mill.data / "starting")), "use"):
        built = mill.build(recipe)
    assert built.column("text") == ["a row of my own", "another"]
    assert set(built.manifest.sources[0].skipped) == {"shared/corpus", "starting"}


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_corpus_in_an_archive_is_not_read(mill, files, pack):
    name = "a.zip" if pack is zipped else "a.tar"
    only_data = {path: content for path, content in files.items() if path.startswith("data/")}
    for members in (files, below("./c", files), only_data):
        mill.write(name, pack(members))
        assert_refused(mill, 'on_bad_file = "skip"')
        assert_refused(mill, 'members = ["*.parquet"]')
    mill.write(name, pack(below("c", files) | {"a.jsonl": MINE}))
    assert mill.build().column("text") == ["a row of my own"]


def test_a_corpus_files_are_refused_on_the_web_and_when_copied_out(mill, site, files):
    for path, content in files.items():
        if not path.startswith("cards/"):
            assert_refused(mill, source(site.put(f"c/{path}", content)))
            assert_refused(mill, source(mill.write(Path(path).name, content)))


def test_a_corpus_is_no_benchmark_file(mill, corpus):
    mill.write("a.jsonl", MINE)
    assert_refused(mill, f'[decontaminate]\nbenchmarks = ["{corpus}"]')


def test_a_corpus_is_not_built_on_itself(mill, corpus, monkeypatch):
    monkeypatch.chdir(mill.folder)
    shutil.copytree(corpus, "corpora/c")
    with pytest.raises(UsageError, match="--name"):
        app(["build", "corpora/c"])


def test_the_advice_works(mill, corpus):
    message = mill.refusal(source(corpus), UsageError)
    line = re.search('corpus = "STORE/NAME"', message)[0].replace("STORE/NAME", str(corpus))
    assert mill.build(f"[[source]]\n{line}", name="child").corpus.splits == {"train": 1, "dev": 1}
    app(["export", str(corpus), "--format", "jsonl", "--out", str(mill.data)])
    assert mill.build().corpus.splits == {"train": 1, "dev": 1}
    (mill.data / "dev.json").unlink()
    mill.write("train2.jsonl", MINE)
    for table in ("[dedup]\nagainst", "[decontaminate]\ntokens = 3\ncorpora"):
        built = mill.build(f'{table} = ["{corpus}"]', accept_changes=True)
        assert built.column("text") == ["a row of my own"]
