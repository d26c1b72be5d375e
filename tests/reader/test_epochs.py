"""Loop after loop over one stream gives epoch after epoch, and resumes anywhere among them."""

import json
from itertools import islice

import numpy as np
import pytest

import corpusmill
from mill import KEEP_ALL
from published import ids, lay_out

BATCH = 20
STEPS = 3


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("rows"), [[30, 20]])


@pytest.fixture(scope="module")
def epochs(corpus):
    """The order of each of the first epochs."""
    order = ids(corpus, epochs=6)
    return [order[start : start + 50] for start in range(0, len(order), 50)]


def loop(batches):
    return [n for batch in batches for n in batch["id"]]


def test_each_loop_gives_the_next_epoch(corpus, epochs):
    stream = corpus.stream(batch_size=BATCH)
    for epoch in range(3):
        assert (stream.epoch, len(stream)) == (epoch, STEPS)
        assert loop(stream) == epochs[epoch]


def test_each_loop_gives_as_many_new_epochs_as_were_asked_for(corpus, epochs):
    stream = corpus.stream(batch_size=BATCH, epochs=2)
    assert [loop(stream), loop(stream)] == [epochs[0] + epochs[1], epochs[2] + epochs[3]]


def test_a_loop_goes_on_after_a_break_even_at_the_last_batch(corpus, epochs):
    stream = corpus.stream(batch_size=BATCH)
    assert loop(islice(stream, 1)) + loop(stream) == epochs[0]
    still_open = iter(stream)
    assert loop(islice(still_open, STEPS)) == epochs[1]
    assert loop(islice(stream, STEPS)) == epochs[2]
    stream.skip(1)
    assert loop(stream) == epochs[3][BATCH:]


@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_job_resumes_from_inside_any_loop_and_from_between_two(corpus, epochs, sets_epoch):
    def job(first_epoch=0, state=None):
        """Its rows, and each checkpoint that it could save, with the rows before that."""
        stream, seen, checkpoints = corpus.stream(batch_size=BATCH), [], []
        if state:
            stream.load_state_dict(json.loads(state))
        for epoch in range(first_epoch, 3):
            if sets_epoch:
                stream.set_epoch(epoch)
            for batch in stream:
                seen += batch["id"]
                checkpoints.append((list(seen), epoch, json.dumps(stream.state_dict())))
            checkpoints.append((list(seen), epoch + 1, json.dumps(stream.state_dict())))
        return seen, checkpoints

    unbroken, checkpoints = job()
    assert unbroken == epochs[0] + epochs[1] + epochs[2]
    for before, epoch, state in checkpoints:
        assert before + job(epoch, state)[0] == unbroken


def test_set_epoch_picks_an_order_and_never_rewinds_the_current_loop(corpus, epochs):
    stream = corpus.stream(batch_size=BATCH)
    for epoch in (4, 4, 1):
        stream.set_epoch(epoch)
        assert loop(stream) == epochs[epoch]
    next(iter(stream))
    stream.set_epoch(3)
    assert loop(stream) == epochs[3]

    endless = corpus.stream(batch_size=BATCH, epochs=None)
    endless.skip(2 * STEPS)
    endless.set_epoch(0)  # as a trainer does that counts the whole job as one epoch
    assert loop(islice(endless, STEPS)) == epochs[2]


def test_a_finished_state_of_the_first_release_still_gives_an_empty_loop(corpus, epochs):
    stream = corpus.stream(batch_size=BATCH)
    sources = stream.state_dict()["sources"]
    old = {"format_version": 1, "lanes": 192, "sources": sources, "epoch": 1, "position": 0}
    stream.load_state_dict(old)
    assert [loop(stream), loop(stream)] == [[], epochs[1]]


def test_epochs_pass_even_if_they_have_no_step(corpus):
    stream = corpus.stream(batch_size=99, drop_last=True)
    assert [loop(stream), loop(stream), stream.epoch] == [[], [], 2]


def test_no_two_passes_over_a_source_share_an_order_in_any_loop_over_a_mix(corpus, tmp_path):
    small = lay_out(tmp_path, [[20]], first=100)

    def mixed():
        streams = corpus.stream(batch_size=BATCH), small.stream(batch_size=BATCH, epochs=None)
        return corpusmill.mix(dict.fromkeys(streams, 1))

    stream = mixed()
    first = loop(stream)
    resumed = mixed()
    resumed.load_state_dict(stream.state_dict())
    second = loop(stream)
    assert loop(resumed) == second != first
    passes = set()
    for order in (first, second):
        assert sorted(n for n in order if n < 100) == list(range(50))
        repeated = [n for n in order if n >= 100]
        passes |= {tuple(repeated[:20]), tuple(repeated[20:40])}
    assert len(passes) == 4


def test_blocks_come_in_a_new_order_too(mill):
    mill.write("a.txt", "".join(f"line {n}\n" for n in range(200)))
    stream = mill.build(KEEP_ALL).corpus.stream(batch_size=BATCH, seq_len=16, as_bytes=True)
    first, second = ([row for b in stream for row in b["input_ids"].tolist()] for _ in range(2))
    assert first != second
    assert sorted(np.ravel(first)) == sorted(np.ravel(second))


def test_set_epoch_rewinds_a_loop_that_was_left_early(mill):
    mill.write("a.jsonl", [{"n": n} for n in range(40)])
    stream, firsts = mill.build().corpus.stream(batch_size=10), []
    for _ in range(3):
        stream.set_epoch(0)
        firsts.append(next(iter(stream)))
    assert firsts[0] == firsts[1] == firsts[2]
