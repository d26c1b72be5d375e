"""Any number of ranks, exact resume, and mixes."""

import json
import os
import subprocess
import sys
from collections import Counter
from hashlib import sha256
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill import StoreError, UsageError
from corpusmill.store.folder import FolderStore
from mill import quick
from published import ids, lay_out, layouts, record_reads


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("rows"), [[300, 200, 100], [1], [250, 149]])


def ranks_of(corpus, world_size, **options):
    return [
        corpus.stream(rank=r, world_size=world_size, columns=["id"], **options)
        for r in range(world_size)
    ]


def steps(streams, count=None):
    """For each step, each rank's ids."""
    return list(zip(*([batch["id"] for batch in islice(s, count)] for s in streams), strict=True))


def merged(taken):
    return [sorted(n for batch in step for n in batch) for step in taken]


@pytest.mark.parametrize("world_size", [2, 3, 5, 48, 64])
def test_a_step_holds_the_same_rows_on_any_number_of_ranks(corpus, world_size):
    alone = merged(steps(ranks_of(corpus, 1, global_batch_size=100)))
    assert merged(steps(ranks_of(corpus, world_size, global_batch_size=100))) == alone


@quick
@given(layouts, st.integers(1, 7), st.integers(0, 60), st.booleans(), st.booleans())
def test_every_row_comes_once_and_every_rank_has_every_step(
    tmp_path_factory, layout, world_size, extra, shuffle, drop_last
):
    corpus, size = lay_out(tmp_path_factory.mktemp("rows"), layout), world_size + extra
    order = ids(corpus, shuffle=shuffle)
    streams = ranks_of(
        corpus, world_size, global_batch_size=size, shuffle=shuffle, drop_last=drop_last
    )
    taken = steps(streams)
    assert {len(stream) for stream in streams} == {len(taken)}
    assert all(batch for step in taken for batch in step)
    plain = [sorted(order[start : start + size]) for start in range(0, len(order), size)]
    if drop_last:
        assert merged(taken) == plain[: len(order) // size]
        return
    assert merged(taken)[:-2] == plain[:-2]
    seen, repeated = [n for step in merged(taken) for n in step], sum(s.repeated for s in streams)
    assert set(seen) == set(order)
    assert len(seen) == len(order) + repeated
    assert bool(repeated) == (sum(map(len, plain[-2:])) < world_size * len(plain[-2:]))


def test_a_short_last_step_borrows_from_the_one_before(tmp_path):
    taken = steps(ranks_of(lay_out(tmp_path, [[5]]), 2, batch_size=2))
    assert [[len(batch) for batch in step] for step in taken] == [[2, 1], [1, 1]]


def test_a_row_is_repeated_only_where_nothing_else_helps_and_that_is_reported(tmp_path, caplog):
    streams = ranks_of(lay_out(tmp_path, [[2]]), 3, batch_size=4, shuffle=False)
    assert steps(streams) == [([0], [1], [0])]
    assert [stream.repeated for stream in streams] == [0, 0, 1]
    assert "Rank 2 repeats a row" in caplog.text


@pytest.mark.parametrize(
    "names", [("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"), ("RANK", "WORLD_SIZE")]
)
def test_the_launcher_gives_the_rank(corpus, monkeypatch, names):
    order = ids(corpus)
    monkeypatch.setenv(names[1], "3")
    with pytest.raises(UsageError, match="name no rank"):
        ids(corpus)
    assert ids(corpusmill.open(corpus.store.url()), rank=2, world_size=3) == order[2::3]
    monkeypatch.setenv(names[0], "1")
    assert ids(corpus) == order[1::3]
    assert ids(corpus, world_size=1) == order


@pytest.mark.parametrize("world_size", [8, 48])
def test_the_ranks_together_fetch_the_data_about_once(tmp_path, monkeypatch, world_size):
    corpus = lay_out(tmp_path, [[3] * 10] * 200)
    reads = record_reads(corpus.store, monkeypatch)
    steps(ranks_of(corpus, 1, batch_size=999))
    alone = len(reads)
    steps(ranks_of(corpus, world_size, batch_size=999))
    assert len(reads) - alone < 1.3 * alone


cuts = st.lists(st.tuples(st.integers(1, 6), st.integers(0, 9)), max_size=4)


def resumed(make, cuts):
    """The steps of a job that is stopped after each cut, and goes on with other ranks."""
    taken, state = [], None
    for world_size, count in [*cuts, (2, None)]:
        streams = [make(rank=rank, world_size=world_size) for rank in range(world_size)]
        for stream in streams if state else ():
            stream.load_state_dict(json.loads(state))
        taken += merged(steps(streams, count))
        (state,) = {json.dumps(stream.state_dict()) for stream in streams}
        assert len(state) < 500
    return taken


@quick
@given(layouts, cuts, st.integers(12, 200), st.booleans())
def test_resume_on_other_ranks_repeats_and_misses_no_row(
    tmp_path_factory, layout, cuts, size, shuffle
):
    corpus = lay_out(tmp_path_factory.mktemp("rows"), layout)
    options = {"global_batch_size": size, "epochs": 3, "shuffle": shuffle, "drop_last": True}
    assert resumed(lambda **rank: corpus.stream(**options, **rank), cuts) == merged(
        steps([corpus.stream(**options)])
    )


def test_resume_between_the_last_two_steps_and_with_another_batch_size(corpus):
    order = ids(corpus, epochs=2)
    streams = ranks_of(corpus, 6, global_batch_size=333, epochs=2)
    before = merged(steps(streams, 3))
    later = corpus.stream(batch_size=7, epochs=2)
    later.load_state_dict(streams[0].state_dict())
    assert sorted(n for step in before for n in step) == sorted(order[:994])
    assert [n for batch in later for n in batch["id"]] == order[994:]


def test_a_finished_state_gives_nothing_until_there_are_more_epochs(corpus):
    done = corpus.stream(batch_size=400)
    list(done)
    for epochs, batches in ((1, 0), (2, 3)):
        stream = corpus.stream(batch_size=400, epochs=epochs)
        stream.load_state_dict(done.state_dict())
        assert sum(1 for _ in stream) == batches


def test_skip_jumps_inside_a_loop_and_over_epochs_without_reading(corpus, monkeypatch):
    batches = list(corpus.stream(batch_size=300, epochs=4))
    stream, seen = corpus.stream(batch_size=300, epochs=None), []
    reads = record_reads(corpus.store, monkeypatch)
    stream.skip(2)
    assert not reads
    for batch in islice(stream, 3):
        seen.append(batch)
        stream.skip(5)
    assert seen == batches[2::6]
    assert stream.epoch == 5


def test_a_resume_reads_only_what_is_left(tmp_path, monkeypatch):
    corpus = lay_out(tmp_path, [[2] * 100] * 20)
    stream = corpus.stream(batch_size=100)
    stream.skip(36)
    reads = record_reads(corpus.store, monkeypatch)
    assert sum(len(batch["id"]) for batch in stream) == 400
    assert len(reads) < 400


def test_a_state_names_its_version_and_refuses_other_data(tmp_path):
    first = lay_out(tmp_path / "rows", [[50]])
    stream = first.stream(batch_size=20)
    next(iter(stream))
    state = stream.state_dict()
    second = lay_out(tmp_path / "rows", [[60]])
    again = corpusmill.open(tmp_path / "rows", state=state).stream(batch_size=20)
    again.load_state_dict(state)
    assert list(again) == list(stream)
    lay_out(tmp_path / "other", [[50]])
    for call, message in (
        (
            lambda: second.stream(batch_size=1).load_state_dict(state),
            "other data: rows@1 train, and this stream reads rows@2",
        ),
        (
            lambda: first.stream(batch_size=1, seed=1).load_state_dict(state),
            "with seed 0, but this one has 1",
        ),
        (lambda: stream.load_state_dict({"step": 3}), "not a state"),
        (lambda: corpusmill.open(tmp_path / "rows@2", state=state), "from rows@1"),
        (lambda: corpusmill.open(tmp_path / "other", state=state), "no version of other"),
    ):
        with pytest.raises(UsageError, match=message):
            call()


@pytest.mark.parametrize("machines", [{}, {"LOCAL_WORLD_SIZE": "3"}], ids=["several", "one"])
def test_all_ranks_open_one_version_though_a_refresh_lands_and_the_next_job_the_new_one(
    tmp_path, machines
):
    def opened(rank):
        env = os.environ | machines | {"RANK": str(rank), "WORLD_SIZE": "3"}
        code = "import sys, corpusmill; print(corpusmill.open(sys.argv[1]).version)"
        return int(subprocess.check_output([sys.executable, "-c", code, tmp_path], env=env))

    lay_out(tmp_path, [[5]])
    assert opened(1) == 1
    lay_out(tmp_path, [[6]])
    assert [opened(0), opened(2)] == [1, 1]
    assert [opened(2), opened(0)] == [2, 2]


def test_ranks_that_cannot_agree_say_so(tmp_path, monkeypatch):
    def read_only(*_):
        raise StoreError("read-only")

    lay_out(tmp_path, [[5]])
    lay_out(tmp_path, [[6]])
    monkeypatch.setattr(FolderStore, "create", read_only)
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(StoreError, match="was published while this job started"):
        corpusmill.open(tmp_path)
    assert corpusmill.open(f"{tmp_path}@2").version == 2


def distance(numbers, shares, source_of):
    counts = Counter(map(source_of, numbers))
    return (
        sum(abs(counts[source] / len(numbers) - share) for source, share in enumerate(shares)) / 2
    )


def test_a_corpus_sorted_by_source_is_well_mixed_in_each_batch_and_over_100(tmp_path):
    sizes = [9000, 700, 15000, 3300, 5000, 7000]
    source_of = [source for source, size in enumerate(sizes) for _ in range(size)].__getitem__
    corpus, shares = (
        lay_out(tmp_path, [[size // 10] * 10 for size in sizes]),
        [s / 40000 for s in sizes],
    )
    batches = merged(steps(ranks_of(corpus, 1, batch_size=256), 100))
    assert max(distance(batch, shares, source_of) for batch in batches) < 0.1
    assert distance([n for batch in batches for n in batch], shares, source_of) < 0.025


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Corpora whose ids start at 0, 10,000 and 20,000."""
    folder = tmp_path_factory.mktemp("mix")
    layouts = [[500] * 4] * 2, [[300, 300]], [[7]]
    return [lay_out(folder / f"c{n}", layout, first=10_000 * n) for n, layout in enumerate(layouts)]


def mixed(three, epochs=(1, 9, None), **options):
    streams = (
        c.stream(columns=["id"], epochs=e, **options) for c, e in zip(three, epochs, strict=True)
    )
    return corpusmill.mix(dict(zip(streams, (6.9, 3, 0.1), strict=True)))


def test_a_mix_keeps_its_weights_and_repeats_no_row_before_its_source_is_used_up(three):
    batches = [batch["id"] for batch in mixed(three, batch_size=256)]
    for batch in batches[:-1]:
        assert distance(batch, (0.69, 0.3, 0.01), lambda n: n // 10_000) < 0.02
    order = [n for batch in batches for n in batch]
    for source, size in enumerate((4000, 600, 7)):
        own = [n for n in order if n // 10_000 == source]
        passes = [own[start : start + size] for start in range(0, len(own), size)]
        assert all(len(set(each)) == len(each) for each in passes)
        assert len(own) == size if source == 0 else passes[0] != passes[1]
    assert sha256(repr(order).encode()).hexdigest()[:16] == "b9ca298103413b9f", (
        "the same in every release"
    )


@quick
@given(cuts, st.integers(200, 900))
def test_a_mix_is_as_elastic_and_resumable_as_one_stream(three, cuts, size):
    options = {"global_batch_size": size, "drop_last": True, "epochs": (1, 1, None)}
    assert resumed(lambda **rank: mixed(three, **options, **rank), cuts) == merged(
        steps([mixed(three, **options)])
    )


def test_sources_of_one_corpus_mix_by_weight(tmp_path):
    corpus = lay_out(tmp_path, [[400], [900], [50], [900]], sources=["zh", "en", "de", "en"])
    order = ids(corpus, sources={"zh": 0.4, "en": 0.6})
    assert order == ids(corpus, sources={"en": 3, "zh": 2, "de": 0})
    assert len(set(order)) == len(order) == pytest.approx(1000, abs=5)
    assert set(range(400)) <= set(order)
    assert not set(range(1300, 1350)) & set(order)


def test_a_mix_joins_columns_and_refuses_what_does_not_fit(three, mill):
    a, b = (
        three[0].stream(batch_size=8, columns=["id"]),
        three[1].stream(batch_size=8, columns=["text"]),
    )
    batch = next(iter(corpusmill.mix({a: 1, b: 1})))
    assert [n is None for n in batch["id"]] == [text is not None for text in batch["text"]]
    mill.write("a.jsonl", [{"id": "x"}])
    for other, message in (
        (three[1].stream(batch_size=9), "one global_batch_size"),
        (mill.build().corpus.stream(batch_size=8), "`id` is string in corpus, but int64"),
    ):
        with pytest.raises(UsageError, match=message):
            corpusmill.mix({a: 1, other: 1})
    with pytest.raises(UsageError, match=r"weight 0\.5, 0\.5"):
        corpusmill.mix({a: 1, b: 3}).load_state_dict(corpusmill.mix({a: 1, b: 1}).state_dict())
