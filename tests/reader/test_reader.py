import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill import NotFoundError, StoreError, UsageError
from corpusmill.manifest import Shard
from corpusmill.reader import interleave, prefetch
from corpusmill.reader.lanes import LANES, plain_lanes
from corpusmill.reader.order import Order, Share
from corpusmill.reader.rows import Rows
from corpusmill.store import open_store
from corpusmill.store.versions import manifest_key
from mill import quick
from published import Layout, ids, lay_out, layouts, record_reads, row
from website import Fault


@pytest.fixture(scope="module")
def corpus(tmp_path_factory: pytest.TempPathFactory) -> corpusmill.Corpus:
    return lay_out(tmp_path_factory.mktemp("rows"), [[300, 200, 100], [1], [250, 149]])


# Opening


def test_a_name_opens_the_newest_version_and_a_number_or_manifest_an_older_one(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    root = tmp_path / "me@2" / "rows"
    first = lay_out(root, [[3]])
    lay_out(root, [[5]])
    assert corpusmill.open(root).splits == corpusmill.open(f"{root}/").splits == {"train": 5}
    monkeypatch.chdir(root)
    for ref in (f"{root}@1", root / manifest_key(1), manifest_key(1), "../rows@1"):
        old = corpusmill.open(ref)
        assert (old.name, old.version, ids(old, shuffle=False)) == ("rows", 1, [0, 1, 2])
    assert sorted(ids(first)) == [0, 1, 2]


def test_a_missing_corpus_or_version_is_explained(tmp_path: Path) -> None:
    with pytest.raises(NotFoundError, match=r"no corpus at .*absent.*STORE/NAME"):
        corpusmill.open(tmp_path / "absent")
    lay_out(tmp_path, [[1]])
    with pytest.raises(NotFoundError, match=r"no version 7\. Its newest is 1"):
        corpusmill.open(f"{tmp_path}@7")


def test_a_corpus_streams_from_s3_as_from_a_folder(s3: str, corpus: corpusmill.Corpus) -> None:
    lay_out(f"{s3}/rows", [shard.row_groups for shard in corpus.manifest.splits["train"].shards])
    remote = corpusmill.open(f"{s3}/rows/{manifest_key(1)}")
    assert list(remote.stream(batch_size=100)) == list(corpus.stream(batch_size=100))
    assert remote.files()[0].startswith(f"{s3}/rows/data/")


def test_files_are_plain_parquet_in_file_order(corpus: corpusmill.Corpus) -> None:
    assert pq.read_table(corpus.files("train"))["id"].to_pylist() == list(range(1000))


@pytest.mark.parametrize("name", ["dev", "val", "valid", "validation"])
def test_dev_goes_by_its_other_names(tmp_path: Path, name: str) -> None:
    assert ids(lay_out(tmp_path, [[2]], "dev"), split=name, shuffle=False) == [0, 1]


def test_reading_imports_nothing_of_the_builder(corpus: corpusmill.Corpus) -> None:
    code = (
        "import sys, corpusmill; list(corpusmill.open(sys.argv[1]).stream(batch_size=9)); "
        "print({'boto3', 'duckdb', 'numba', 'prefect'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, corpus.store.url()], text=True)
    assert output == "set()\n"


# Order


@quick
@given(layouts, st.integers(), st.integers(0, 3), st.integers(1, 200))
def test_each_lane_takes_one_equal_stretch_and_each_position_one_row(
    layout: Layout, seed: int, epoch: int, lanes: int
) -> None:
    shards = [Shard.model_construct(rows=sum(groups), row_groups=groups) for groups in layout]
    placed = planned(shards, seed, epoch, lanes)
    everything = list(range(sum(map(sum, layout))))
    assert [position for position, _ in placed] == everything
    assert sorted(number for _, number in placed) == everything
    for lane in range(min(lanes, len(placed))):
        taken = [number for _, number in placed[lane::lanes]]
        assert max(taken) - min(taken) + 1 == len(taken)


def planned(shards: list[Shard], seed: int | None, epoch: int, lanes: int) -> list[tuple[int, int]]:
    """Each position with the row that goes there."""
    placed: list[tuple[int, int]] = []
    everything = Share(0, sum(shard.rows for shard in shards))
    for visit in Order(Rows.of(shards), plain_lanes(lanes), seed).visits(everything, epoch):
        first = sum(shard.rows for shard in shards[: visit.shard])
        first += sum(shards[visit.shard].row_groups[: visit.group])
        group = pa.table({"n": range(shards[visit.shard].row_groups[visit.group])})
        rows = visit.pick(group)["n"].to_numpy()
        placed += zip(visit.positions.tolist(), (first + rows).tolist(), strict=True)
    return sorted(placed)


@quick
@given(layouts, st.integers(0, 99), st.booleans(), st.integers(1, 400), st.integers(8, 20))
def test_the_stream_follows_the_plan_whatever_the_batch_size_and_memory(
    tmp_path_factory: pytest.TempPathFactory,
    layout: Layout,
    seed: int,
    shuffle: bool,
    batch_size: int,
    memory_bits: int,
) -> None:
    corpus = lay_out(tmp_path_factory.mktemp("rows"), layout)
    order = planned(
        corpus.manifest.splits["train"].shards, *((seed, 0, LANES) if shuffle else (None, 0, 1))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interleave, "WINDOW_BYTES", 1 << memory_bits)
        patch.setattr(prefetch, "BUDGET", 1 << memory_bits)
        streamed = ids(corpus, batch_size, seed=seed, shuffle=shuffle, columns=["id"])
    assert streamed == [number for _, number in order]


def test_the_order_is_the_same_in_every_release(tmp_path: Path) -> None:
    corpus = lay_out(tmp_path, [[7, 3, 11]] * 40 + [[1500, 1], [1]] + [[2, 2]] * 9)
    order = ids(corpus, seed=7, epochs=2, columns=["id"])
    assert order[:8] == [1764, 2207, 449, 2205, 1185, 1961, 1663, 2159]
    assert sha256(repr(order).encode()).hexdigest()[:16] == "dc28fda84eb057d3"


def test_without_shuffling_rows_come_whole_and_in_file_order(corpus: corpusmill.Corpus) -> None:
    (batch,) = corpus.stream(batch_size=5000, shuffle=False, format="arrow")
    assert batch.to_pylist() == [row(number) for number in range(1000)]


def test_shuffling_keeps_the_columns_of_a_row_together(corpus: corpusmill.Corpus) -> None:
    (batch,) = corpus.stream(batch_size=5000, format="arrow")
    assert batch.to_pylist() == [row(number) for number in batch["id"].to_pylist()]


@pytest.mark.parametrize("rows", [20, 1000])
def test_each_seed_and_epoch_has_every_row_in_an_order_of_its_own(
    tmp_path: Path, rows: int
) -> None:
    corpus = lay_out(tmp_path, [[rows]])
    both = ids(corpus, epochs=2)
    orders = [both[:rows], both[rows:], ids(corpus, seed=1), list(range(rows))]
    assert all(sorted(order) == list(range(rows)) for order in orders)
    assert len(set(map(tuple, orders))) == 4


def test_every_batch_samples_the_whole_of_a_sorted_split(corpus: corpusmill.Corpus) -> None:
    for batch in corpus.stream(batch_size=256, drop_last=True):
        quarters = Counter(number // 250 for number in batch["id"])
        assert sum(abs(quarters[quarter] / 256 - 0.25) for quarter in range(4)) / 2 < 0.1


# Batches


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [400, 400, 200]), (True, [400, 400])])
def test_only_the_last_batch_of_an_epoch_is_short(
    corpus: corpusmill.Corpus, drop_last: bool, sizes: list[int]
) -> None:
    stream = corpus.stream(batch_size=400, epochs=2, drop_last=drop_last)
    assert [len(batch["id"]) for batch in stream] == sizes * 2
    assert len(stream) == len(sizes) * 2


def test_an_empty_split_has_no_batches(tmp_path: Path) -> None:
    corpus = lay_out(tmp_path, [])
    assert list(corpus.stream(batch_size=1)) == []
    assert corpus.head().shape == (0, 4)


def test_columns_come_as_asked_for_provenance_included(corpus: corpusmill.Corpus) -> None:
    stream = corpus.stream(batch_size=1, shuffle=False, columns=["_line", "meta.odd", "id"])
    batch = next(iter(stream))
    assert list(batch.items()) == [("_line", [1]), ("meta.odd", ["a dot in a name"]), ("id", [0])]


def test_long_texts_come_back_whole_with_their_nulls(mill, small_parts) -> None:
    texts = [None, "", "twelve bytes", "thirteen byte", "长" * 3000]
    rows = [
        {"n": n, "a": texts[n % 5], "b": f"{n} " * 300, "l": ["x"] * (n % 3)} for n in range(900)
    ]
    mill.write("a.jsonl", rows)
    corpus = mill.build().corpus
    for options in ({}, {"shuffle": False}, {"columns": ["l", "n", "a"]}):
        lists = list(corpus.stream(batch_size=100, **options))
        assert lists == [
            b.to_pydict() for b in corpus.stream(batch_size=100, format="arrow", **options)
        ]
        assert all(batch["a"] == [texts[n % 5] for n in batch["n"]] for batch in lists)


def test_numpy_batches_are_writable_arrays_of_the_same_rows(corpus: corpusmill.Corpus) -> None:
    lists = next(iter(corpus.stream(batch_size=7)))
    arrays = next(iter(corpus.stream(batch_size=7, format="numpy")))
    assert arrays["id"].dtype == np.int64
    assert arrays["id"].flags.writeable
    assert (arrays["id"].tolist(), arrays["text"].tolist()) == (lists["id"], lists["text"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test"}, "no split 'test'. It has: train"),
        ({"columns": ["txt"]}, "no column 'txt'. It has: id, text"),
        ({"columns": []}, "columns is empty"),
        ({"batch_size": 0}, "batch_size is 0, but must be at least 1"),
        ({"batch_size": 2.5}, "batch_size is 2.5, but must be a whole number"),
        ({"global_batch_size": 8}, "either batch_size"),
        ({"batch_size": None, "global_batch_size": 2, "rank": 0, "world_size": 3}, "at least 3"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "below the world_size"),
        ({"sources": {"zh": 1}}, "as the recipe names them: rows"),
        ({"sources": {"rows": -1}}, "numbers from 0 up"),
        ({"epochs": 0}, "epochs is 0"),
        ({"seed": None}, "seed is None"),
        ({"format": "torch"}, "one of: python, arrow, numpy"),
    ],
)
def test_a_wrong_argument_fails_before_the_loop(
    corpus: corpusmill.Corpus, options: dict[str, object], message: str
) -> None:
    with pytest.raises(UsageError, match=message):
        corpus.stream(**{"batch_size": 8} | options)


# Reading


@pytest.mark.parametrize("n", [0, 1, 300, 602, 5000])
def test_head_gives_the_first_rows(corpus: corpusmill.Corpus, n: int) -> None:
    head = corpus.head("train", n)
    assert head.column_names == list(row(0))
    assert head.to_pylist() == [row(number) for number in range(min(n, 1000))]


def test_only_the_row_groups_and_columns_asked_for_are_fetched(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    corpus = lay_out(tmp_path, [[2000] * 4])
    size = Path(corpus.files()[0]).stat().st_size
    reads = record_reads(corpus.store, monkeypatch)
    corpus.head("train", 2000)
    assert len(reads) == 2
    assert sum(reads) < size / 3
    reads.clear()
    ids(corpus, columns=["id"], shuffle=False)
    assert sum(reads) < size / 4


def test_lanes_that_share_a_row_group_fetch_it_once(
    corpus: corpusmill.Corpus, monkeypatch: pytest.MonkeyPatch
) -> None:
    reads = record_reads(corpus.store, monkeypatch)
    ids(corpus)
    assert len(reads) == 3 + 6  # footers and row groups


def test_reading_ahead_keeps_to_its_budget_and_ends_with_the_loop(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    corpus = lay_out(tmp_path, [[20] * 100])
    group_bytes = corpus.manifest.splits["train"].shards[0].arrow_bytes // 100
    monkeypatch.setattr(prefetch, "BUDGET", 5 * group_bytes)
    monkeypatch.setattr(interleave, "WINDOW_BYTES", group_bytes)
    reads = record_reads(corpus.store, monkeypatch)
    before = set(threading.enumerate())
    for _ in corpus.stream(batch_size=1, shuffle=False):
        threads = set(threading.enumerate()) - before
        break
    for thread in threads:
        thread.join(60)
    assert threads
    assert not any(thread.is_alive() for thread in threads)
    assert len(reads) <= 10


@pytest.mark.parametrize("damage", ["flipped", "truncated", "emptied", "footer", "deleted"])
def test_a_damaged_shard_is_an_error_that_names_it(tmp_path: Path, damage: str) -> None:
    corpus = lay_out(tmp_path, [[50], [500]])
    shard = Path(corpus.files()[1])
    data = bytearray(shard.read_bytes())
    if damage == "flipped":
        data[pq.read_metadata(shard).row_group(0).column(1).dictionary_page_offset + 5000] ^= 1
    elif damage == "footer":
        data[-40] ^= 1
    shard.write_bytes({"truncated": data[:-100], "emptied": b""}.get(damage, data))
    if damage == "deleted":
        shard.unlink()
    with pytest.raises(StoreError, match=shard.name) as caught:
        ids(corpus)
    assert damage != "flipped" or "checksum" in str(caught.value)


def test_no_flipped_bit_gives_wrong_rows(mill) -> None:
    rows = [
        {"n": n, "text": f"row {n}", "tags": ["a"] * n, "odd": None if n % 2 else 1.5}
        for n in range(9)
    ]
    mill.write("a.jsonl", rows)
    corpus = mill.build().corpus
    shard, (entry,) = Path(corpus.files()[0]), corpus.manifest.splits["train"].shards
    data, columns = shard.read_bytes(), [*rows[0], "_file", "_line"]
    right, caught = corpus.head(columns=columns), 0
    for bit in range(0, 8 * (entry.bytes - entry.footer_bytes + 50), 3):
        shard.write_bytes(
            data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]
        )
        try:
            assert corpus.head(columns=columns) == right, bit
        except StoreError:
            caught += 1
    assert caught > 500


def test_an_error_in_the_background_reaches_the_caller_as_itself_and_loses_no_batch(
    corpus: corpusmill.Corpus, monkeypatch: pytest.MonkeyPatch
) -> None:
    class OwnError(Exception): ...

    def fail(*_: object) -> bytes:
        raise OwnError

    stream = corpus.stream(batch_size=100)
    with monkeypatch.context() as patch, pytest.raises(OwnError):
        patch.setattr(corpus.store, "get", fail)
        next(iter(stream))
    assert list(stream) == list(corpus.stream(batch_size=100))


def test_the_cache_spares_requests_keeps_to_its_size_and_heals(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    expected = ids(lay_out(tmp_path / "rows", [[40] * 30] * 3))
    corpus = corpusmill.open(tmp_path / "rows", cache=tmp_path / "cache")
    reads = record_reads(corpus.store, monkeypatch)
    assert ids(corpus) == expected
    size, entries = sum(reads), list(tmp_path.glob("cache/*/entries/*"))
    reads.clear()
    assert ids(corpus) == expected
    assert not reads
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[::-1])
    assert ids(corpus) == expected

    small = corpusmill.open(tmp_path / "rows", cache=tmp_path / "small", cache_size=size // 4)
    with ThreadPoolExecutor(4) as ranks:
        shares = list(ranks.map(lambda rank: ids(small, rank=rank, world_size=4), range(4)))
    assert shares == [expected[rank::4] for rank in range(4)]
    assert (
        size // 8
        < sum(path.stat().st_size for path in tmp_path.glob("small/*/entries/*"))
        <= size // 4
    )


def test_a_far_store_gives_the_same_rows_for_about_half_the_requests(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    corpus = lay_out(tmp_path, [[2] * 100] * 20)
    reads, options = (
        record_reads(corpus.store, monkeypatch),
        {"columns": [*row(0), "_file", "_line"]},
    )
    expected, near = ids(corpus, **options), len(reads)
    monkeypatch.setattr(corpus.store, "near", False)
    assert ids(corpus, **options) == expected
    assert len(reads) - near < 0.7 * near


def test_a_body_that_s3_cuts_off_is_fetched_again(site, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "any")
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    site.put("bucket/key", b"0123456789")
    site.faults = [Fault(cut=3), Fault(503), Fault(cut=3)]
    assert open_store("s3://bucket").get("key", (0, 10)) == b"0123456789"
    assert not site.faults


# What a build publishes


def test_a_built_corpus_streams_back_every_row_with_its_origin(tmp_path: Path) -> None:
    rows = [row(number) for number in range(20_000)]
    source = tmp_path / "rows.jsonl"
    source.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    manifest = corpusmill.build(source, store=tmp_path / "store", name="rows")
    assert len(manifest.splits["train"].shards[0].row_groups) > 1
    corpus = corpusmill.open(tmp_path / "store" / "rows")
    stream = corpus.stream(batch_size=256, columns=[*row(0), "_file", "_line"], format="arrow")
    assert pa.concat_tables(stream).sort_by("id").to_pylist() == [
        each | {"_file": "rows.jsonl", "_line": line} for line, each in enumerate(rows, 1)
    ]


@pytest.fixture
def quickstart(tmp_path: Path) -> corpusmill.Corpus:
    recipe = Path(__file__).parents[2] / "examples" / "quickstart" / "recipe.toml"
    corpusmill.build(recipe, store=tmp_path)
    return corpusmill.open(tmp_path / "quickstart")


def test_rejects_and_removals_name_the_rows_that_do_not_stream(
    quickstart: corpusmill.Corpus,
) -> None:
    assert pa.concat_tables(quickstart.rejects())["line"].to_pylist() == [8]
    removed = pa.concat_tables(quickstart.removed()).to_pylist()
    assert {each["line"]: (each["reason"], each["kept_line"]) for each in removed} == {
        12: ("duplicate", 3),
        16: ("near-duplicate", 1),
        19: ("near-duplicate", 2),
        20: ("leaked", 3),
    }
    assert set(ids(quickstart)) == {f"train-{n}" for n in set(range(1, 27)) - {8, 12, 16, 19, 20}}


def test_a_file_of_rejects_is_checked_before_use(quickstart: corpusmill.Corpus) -> None:
    rejects = Path(quickstart.store.url(quickstart.manifest.rejects[0].path))
    rejects.write_bytes(Path(quickstart.files()[0]).read_bytes())
    with pytest.raises(StoreError, match=f"{rejects.name} is damaged"):
        list(quickstart.rejects())
