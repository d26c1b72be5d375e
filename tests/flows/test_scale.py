"""What a large build leans on, at sizes that a test can afford."""

import gzip

import numpy as np
import pyarrow as pa
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.work.part_store import PartStore
from corpusmill.work.products import HASH, Product
from corpusmill.work.scratch import Scratch
from mill import jsonl, prose, quick, run


def test_planted_uie_rows_are_counted_exactly_and_stream_whole_from_smaller_shards(
    mill, monkeypatch
):
    monkeypatch.setattr("corpusmill.write.parquet.ROW_GROUP_BYTES", 1 << 17)
    monkeypatch.setattr("corpusmill.write.parquet.LEAST_CHUNK_BYTES", 1)
    mill.data.mkdir()
    synthetic.write(mill.data, synthetic.uie_rows, 30_000, 10_000)
    built = mill.build('format = "uie"')
    assert (built.counts.read, built.counts.duplicates, built.counts.rejected) == (30_000, 300, 3)
    shards = built.manifest.splits["train"].shards
    assert len(shards) > 3 and max(len(shard.row_groups) for shard in shards) <= 512 // 20
    streamed = [text for batch in built.corpus.stream(batch_size=999) for text in batch["text"]]
    assert sorted(streamed) == sorted(built.column("text"))
    assert run("verify", mill.store / "corpus").returncode == 0


@pytest.mark.parametrize("recipe", ["", "[edit]\nboilerplate = 5"])
def test_waves_change_no_shard_and_only_one_is_unpacked_at_a_time(
    mill, small_parts, monkeypatch, recipe
):
    for n in range(30):
        rows = [{"text": " ".join(prose(n * k % 17, 60)) + "\nfooter"} for k in range(n % 4 * 5)]
        # The last file changes a column's type, so that all the others are parsed again.
        rows += [{"text": f"own {n}", "score": 1 if n < 29 else 0.5}]
        mill.write(f"{n:02}.jsonl.gz", gzip.compress(jsonl(rows).encode()))
    at_once, held, release = mill.build(recipe, store=mill.folder / "one"), [], Scratch.release

    def counting(work):
        held.append(len(work._notes))
        release(work)

    monkeypatch.setattr("corpusmill.ingest.sources.unpack.WAVE_BYTES", 1)
    monkeypatch.setattr(Scratch, "release", counting)
    assert mill.build(recipe, workers=2).checksums == at_once.checksums
    assert 4 <= max(held) <= 10


@quick
@given(
    st.lists(st.integers(0, 3000), min_size=1, max_size=3), st.integers(0, 60), st.integers(0, 60)
)
def test_a_gather_gives_just_the_rows_in_its_range(tmp_path_factory, sizes, low, width):
    store = PartStore(Scratch(folder := tmp_path_factory.mktemp("work"), folder))
    product, draw = Product("pairs", {"key": HASH, "twice": HASH}), np.random.default_rng(low)
    keys = [draw.integers(0, 1 + size % 50, size).astype(np.uint64) for size in sizes]
    for number, some in enumerate(keys):
        store.put_sorted(product, str(number), pa.table({"key": some, "twice": 2 * some}))
    found = store.gather(product, map(str, range(len(keys))), low, low + width)
    wanted = [2 * key for key in np.concatenate(keys).tolist() if low <= key <= low + width]
    assert sorted(found["twice"].to_pylist()) == sorted(wanted)
