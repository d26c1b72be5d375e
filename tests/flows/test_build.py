import gzip
import json

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill import DataError, StoreError, UsageError
from mill import LENIENT, QUICKSTART, Built, jsonl, prose


def documents(count, start=0):
    return [{"id": n, "text": " ".join(prose(n, 60))} for n in range(start, start + count)]


def test_the_quickstart_shows_each_fate_of_a_row(tmp_path):
    corpusmill.build(QUICKSTART, store=tmp_path)
    built = Built(corpusmill.open(tmp_path / "quickstart"))
    assert dict(built.counts) == {
        "read": 30, "published": 25, "rejected": 1, "duplicates": 3, "leaked": 1, "filtered": 0,
    }  # fmt: skip
    reasons = sorted(row["reason"] for row in built.removed)
    assert reasons == ["duplicate", "leaked", "near-duplicate", "near-duplicate"]


def test_a_file_needs_no_recipe(mill, monkeypatch):
    monkeypatch.chdir(mill.folder)
    path = mill.write("notes.jsonl.gz", gzip.compress(jsonl(documents(3)).encode()))
    assert corpusmill.build(path).name == "notes"
    assert Built(corpusmill.open("corpora/notes")).rows() == documents(3)


def test_shards_are_plain_parquet_with_the_origin_of_each_row(mill):
    mill.write("en/a.jsonl", '\n{"text": "one"}\n\n{"text": "two"}')
    files = mill.build().corpus.files()
    found = duckdb.execute("SELECT * FROM read_parquet(?)", [files]).fetchall()
    assert found == [("one", "en/a.jsonl", 2), ("two", "en/a.jsonl", 4)]
    assert pq.ParquetFile(files[0]).metadata.row_group(0).column(0).compression == "ZSTD"


def test_any_number_of_workers_gives_the_same_files(mill, small_parts):
    for number in range(5):
        rows = documents(60, start=40 * number)
        rows += [{"id": -1, "text": f"{row['text']} {number}"} for row in documents(5)]
        mill.write(f"{number}.jsonl", jsonl(rows) + "broken\n")
    one, four = (mill.build(LENIENT, workers=n, name=f"with{n}") for n in (1, 4))
    assert one.counts.duplicates == 4 * 20 + 25
    assert len(one.checksums) > 20
    assert one.checksums == four.checksums


def test_a_corpus_is_the_same_on_any_machine(tmp_path):
    checksums = []
    for place in (tmp_path / "here", tmp_path / "else" / "where"):
        place.mkdir(parents=True)
        (place / "a.jsonl").write_text(jsonl(documents(3)))
        manifest = corpusmill.build(place, store=tmp_path / "store")
        checksums.append(manifest.splits["train"].shards[0].sha256)
    assert checksums[0] == checksums[1]


def test_a_change_makes_a_version_that_shares_the_unchanged_shards(mill, small_parts):
    mill.write("a.jsonl", documents(40))
    first = mill.build()
    assert mill.build().manifest.version == 1
    mill.write("b.jsonl", documents(40, start=40))
    second = mill.build()
    assert second.manifest.version == 2
    assert len(set(first.checksums) - set(second.checksums)) <= 1
    assert first.rows() == documents(40)
    assert second.rows() == documents(80)


def test_a_build_publishes_to_s3(mill, s3):
    mill.write("a.jsonl", documents(30))
    corpusmill.build(mill.data, store=f"{s3}/some/prefix")
    batches = corpusmill.open(f"{s3}/some/prefix/data").stream(batch_size=7)
    assert sorted(n for batch in batches for n in batch["id"]) == list(range(30))


def test_a_store_out_of_reach_fails_before_the_work(mill, s3):
    with pytest.raises(StoreError, match="Create the bucket"):
        corpusmill.build(mill.write("a.jsonl", "broken"), store=f"{s3}-missing")


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train.jsonl", "train"),
        ("dev/a.jsonl", "dev"),
        ("Validation.JSONL", "dev"),
        ("zh/valid-00001-of-00002.jsonl", "dev"),
        ("quant.json", "quant"),
        ("xnli.test.jsonl", "test"),
        ("train/test_cases.jsonl", "train"),
        ("test_data/train.jsonl", "train"),
        ("devices/contest.jsonl", "train"),
    ],
)
def test_a_name_gives_the_split(mill, name, split):
    mill.write(name, documents(1))
    assert mill.build().corpus.splits == {split: 1}


def test_names_above_the_source_say_nothing_and_the_recipe_outranks_names(mill):
    mill.write("dev/a.jsonl", documents(1))
    mill.write("test.jsonl", documents(2, start=1))
    built = mill.build(
        '[[source]]\npath = "data/dev/a.jsonl"\n[[source]]\npath = "data/test.jsonl"\nsplit = "val"'
    )
    assert built.corpus.splits == {"train": 1, "dev": 2}


def test_a_name_that_says_two_splits_is_refused(mill):
    mill.write("train_dev.jsonl", documents(1))
    assert "says both dev and train" in mill.refusal()


def test_no_file_is_skipped_in_silence(mill, caplog):
    mill.write("a.jsonl", documents(1))
    mill.write("photo.png", b"\x89PNG")
    mill.write(".draft.jsonl", documents(1, start=1))
    mill.write("old/b.jsonl", documents(1, start=2))
    built = mill.build('exclude = "old"')
    assert built.column("id") == [0]
    skipped = {".draft.jsonl": "hidden", "photo.png": "no known suffix"}
    assert built.manifest.sources[0].skipped == skipped
    assert "Skipped photo.png" in caplog.text


def test_a_glob_picks_files(mill):
    for number, name in enumerate(["a.jsonl", "x/b.jsonl", "x/y/c.jsonl", "x/d.ndjson"]):
        mill.write(name, documents(1, start=number))
    assert mill.build('[[source]]\npath = "data/*/*.jsonl"').column("id") == [1]
    assert mill.build('[[source]]\npath = "data/**/*.jsonl"').column("id") == [0, 1, 2]


def test_the_store_is_never_a_source(mill, monkeypatch):
    mill.write("a.jsonl", documents(2))
    monkeypatch.chdir(mill.data)
    assert [corpusmill.build(".").counts.read for _ in range(2)] == [2, 2]


def test_files_of_two_sources_are_told_apart(mill):
    mill.write("en/a.jsonl", documents(1))
    mill.write("zh/a.jsonl", documents(2))
    built = mill.build('[[source]]\npath = "data/zh"\n[[source]]\npath = "data/en"\nname = "web"')
    assert [(r["file"], r["kept_file"]) for r in built.removed] == [("web/a.jsonl", "zh/a.jsonl")]
    assert [source.counts.published for source in built.manifest.sources] == [2, 0]


@pytest.mark.parametrize("path", ["data/none.jsonl", "data/*.tsv", "nowhere"])
def test_a_source_with_no_file_fails_the_build(mill, path):
    mill.write("a.jsonl", documents(1))
    assert path.split("/")[-1] in mill.refusal(f'[[source]]\npath = "{path}"')


def test_the_manifest_records_inputs_schema_and_recipe(mill):
    path = mill.write("a.jsonl", documents(2))
    mill.build("[dedup]\nnear = 0.9")
    manifest = json.loads((mill.store / "corpus/manifests/000001.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["schema"] == {"id": "int64", "text": "string"}
    assert manifest["recipe"]["dedup"]["near"] == 0.9
    (entry,) = manifest["sources"][0]["inputs"]
    assert (entry["file"], entry["bytes"]) == ("a.jsonl", path.stat().st_size)


def test_scratch_is_emptied_after_success_and_failure(mill):
    scratch = mill.folder / "scratch"
    mill.write("a.jsonl", documents(2))
    mill.build(scratch=scratch)
    mill.write("b.jsonl", "broken")
    with pytest.raises(DataError):
        mill.build(scratch=scratch)
    assert not list(scratch.iterdir())


def test_strings_and_lists_have_64_bit_offsets(mill):
    mill.write("a.jsonl", [{"tokens": ["a"], "text": "a"}])
    (batch,) = mill.build().corpus.stream(batch_size=1, format="arrow")
    assert batch.schema.types == [pa.large_list(pa.large_string()), pa.large_string()]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("splt = 'dev'", "[[source]] 1: unknown key `splt`. Did you mean `split`?"),
        ("split = 'eval'", "'eval' is not a split"),
        ("format = 'xls'", "'xls' is not a format"),
        ("[dedupe]", "unknown key `dedupe`. Did you mean `dedup`?"),
        ("[dedup]\nnear = 80", "threshold from 0.5 to 1"),
        ("[dedup]\non = 'body'", "names `body`, but the columns are: id, text"),
        ("[schema]\ntext = 'varchar'", "'varchar' is not a type"),
        ("[validate]\nmax_reject_rate = 5", "max_reject_rate"),
        ("path = ", "is not valid TOML"),
    ],
)
def test_a_wrong_recipe_is_explained(mill, recipe, message):
    mill.write("a.jsonl", documents(1))
    assert message in mill.refusal(recipe, UsageError)


@pytest.mark.parametrize("options", [{"workers": 0}, {"memory": "lots"}, {"memory": "100MB"}])
def test_a_wrong_limit_is_explained(mill, options):
    mill.write("a.jsonl", documents(1))
    with pytest.raises(UsageError, match=f"--{next(iter(options))} is"):
        mill.build(**options)
