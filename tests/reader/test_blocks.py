"""Blocks of tokens: every token once, little padding, and one order on any number of ranks."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill import StoreError, UsageError
from corpusmill.reader.blocks.best_fit import best_fit
from letters import TOKENIZE, spelt, with_tokenizer
from mill import KEEP_ALL, Mill, quick

TEXTS = [f"{n}" + "x" * (n * 7 % 90) for n in range(600)]
DIALOGUES = [{"src": f"{n}" + "q" * (n * 5 % 70), "tgt": "a" * (n % 23)} for n in range(600)]


def built(factory, rows, recipe):
    """In three shards of many row groups."""
    mill = with_tokenizer(Mill(factory.mktemp("blocks")))
    sources = ""
    for number in range(3):
        mill.write(f"{number}.jsonl", rows[number * 200 : number * 200 + 200])
        sources += f'[[source]]\npath = "data/{number}.jsonl"\n'
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("corpusmill.write.parquet.ROW_GROUP_BYTES", 4000)
        patch.setattr("corpusmill.write.parquet.LEAST_CHUNK_BYTES", 1)
        return mill.build(sources + recipe + KEEP_ALL).corpus


@pytest.fixture(scope="module", params=["", TOKENIZE], ids=["bytes", "tokens"])
def documents(request, tmp_path_factory):
    return built(tmp_path_factory, [{"text": text} for text in TEXTS], request.param)


@pytest.fixture(scope="module", params=["", TOKENIZE], ids=["bytes", "tokens"])
def dialogues(request, tmp_path_factory):
    return built(tmp_path_factory, DIALOGUES, request.param)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr("corpusmill.reader.blocks.windows.WINDOW_TOKENS", 1500)
    monkeypatch.setattr("corpusmill.reader.blocks.windows.WINDOW_BLOCKS", 1)


def stream(corpus, seq_len, **options):
    size = {} if "global_batch_size" in options else {"batch_size": 64}
    return corpus.stream(seq_len=seq_len, as_bytes=not corpus.manifest.tokens, **size, **options)


def pieces(batches):
    """For each block, the texts of its pieces, without the padding. Prompts are in capitals."""
    blocks = []
    for batch in batches:
        for ids, positions, mask in zip(*batch.values(), strict=True):
            text = "".join(c if m else c.upper() for c, m in zip(spelt(ids), mask, strict=True))
            starts = np.flatnonzero(positions == 0).tolist()
            spans = list(zip(starts, [*starts[1:], len(ids)], strict=True))
            assert all(positions[a:b].tolist() == list(range(b - a)) for a, b in spans)
            blocks.append([text[a:b] for a, b in spans if mask[a:b].any() or text[a] != "$"])
    return blocks


def flat(blocks):
    return [piece for block in blocks for piece in block]


def as_piece(row):
    return f"{row['src'].upper()}\n{row['tgt']}$"


@quick
@given(st.integers(1, 3000), st.integers(0, 9))
def test_cut_has_every_token_once_and_pads_one_block(documents, seq_len, seed):
    everything = "".join(f"{text}$" for text in TEXTS)
    assert "".join(flat(pieces(stream(documents, seq_len, shuffle=False)))) == everything
    shuffled = stream(documents, seq_len, seed=seed)
    blocks = pieces(shuffled)
    assert Counter("".join(flat(blocks))) == Counter(everything)
    assert len(blocks) == -(-len(everything) // seq_len)
    assert len(shuffled) == -(-len(blocks) // 64)
    assert {piece for block in blocks for piece in block[1:-1]} <= {f"{text}$" for text in TEXTS}


@quick
@given(st.integers(8, 300), st.integers(0, 9))
def test_whole_cuts_only_the_documents_that_do_not_fit(documents, seq_len, seed):
    rows = [f"{text}$" for text in TEXTS]
    expected = [row[n : n + seq_len] for row in rows for n in range(0, len(row), seq_len)]
    found = flat(pieces(stream(documents, seq_len, pack="whole", seed=seed)))
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("pack", ["cut", "whole"])
def test_another_seed_gives_a_document_other_neighbours(documents, pack, monkeypatch):
    monkeypatch.undo()  # all in one window, where only the seed can tell them apart

    def neighbours(seed):
        blocks = pieces(stream(documents, 200, pack=pack, seed=seed))
        return {(one, other) for block in blocks for one in block for other in block if one < other}

    assert len(neighbours(0) & neighbours(1)) < 0.4 * len(neighbours(0))


def test_dialogues_are_packed_whole(dialogues):
    assert sorted(flat(pieces(stream(dialogues, 128)))) == sorted(map(as_piece, DIALOGUES))


@pytest.mark.parametrize("pad", [False, True])
def test_dialogues_that_do_not_fit_are_an_error_or_skipped_or_cut(dialogues, pad, caplog):
    rows = list(map(as_piece, DIALOGUES))
    fitting = [row for row in rows if len(row) <= 60]
    message = (
        rf'{600 - len(fitting)} dialogues of the 600 rows .* too_long="skip" .* too_long="cut"'
    )
    with pytest.raises(UsageError, match=message):
        stream(dialogues, 60, pad=pad)
    assert sorted(flat(pieces(stream(dialogues, 60, pad=pad, too_long="skip")))) == sorted(fitting)
    assert not caplog.text
    cut = [row[:60] for row in rows if row.index("\n") < 59]
    assert sorted(flat(pieces(stream(dialogues, 60, pad=pad, too_long="cut")))) == sorted(cut)
    assert f"{600 - len(cut)} of 600 rows in corpus@1 have nothing to learn" in caplog.text


def test_a_seq_len_that_leaves_nothing_to_learn_is_an_error(dialogues):
    with pytest.raises(UsageError, match="no train row with anything to learn"):
        stream(dialogues, 2, too_long="cut")


@quick
@given(st.integers(2, 400))
def test_cut_dialogues_lose_only_the_blocks_that_lie_within_a_prompt(dialogues, seq_len):
    tape = "".join(map(as_piece, DIALOGUES))
    blocks = [tape[start : start + seq_len] for start in range(0, len(tape), seq_len)]
    found = pieces(stream(dialogues, seq_len, pack="cut", shuffle=False))
    assert list(map("".join, found)) == [block for block in blocks if {*"a$"} & {*block[1:]}]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (0, {}),
        (0, {"pack": "whole"}),
        (0, {"pack": "whole", "sources": {"0.jsonl": 3, "2.jsonl": 1}}),
        (0, {"sources": {"0.jsonl": 3, "2.jsonl": 1}}),
        (1, {"too_long": "cut"}),
        (1, {"pack": "cut"}),
        (1, {"pad": True, "too_long": "skip"}),
    ],
)
def test_blocks_are_elastic_and_resume_exactly(documents, dialogues, kind, options):
    corpus = (documents, dialogues)[kind]
    options = options | {"global_batch_size": 30, "epochs": 2, "drop_last": True}

    def steps(world_size, state=None):
        ranks = [
            stream(corpus, 64, rank=r, world_size=world_size, **options) for r in range(world_size)
        ]
        for each in ranks if state else ():
            each.load_state_dict(state)
        return [sorted(pieces(step)) for step in zip(*ranks, strict=True)]

    skipped = stream(corpus, 64, **options)
    skipped.skip(7)
    assert steps(5, skipped.state_dict()) == steps(1)[7:] != []
    with pytest.raises(UsageError, match="from other data"):
        stream(corpus, 48, **options).load_state_dict(skipped.state_dict())


def test_documents_and_dialogues_mix_each_in_their_own_way(documents, dialogues):
    streams = {stream(documents, 128): 1, stream(dialogues, 128): 1}
    if documents.vocab_size != dialogues.vocab_size:
        with pytest.raises(UsageError, match="one tokenizer"):
            corpusmill.mix(streams)
        return
    found = flat(pieces(corpusmill.mix(streams)))
    assert {piece for piece in found if "\n" in piece} <= set(map(as_piece, DIALOGUES))
    assert 200 < sum("\n" in piece for piece in found) < len(found) - 200


def test_a_padded_document_that_is_cut_off_is_reported(documents):
    with pytest.warns(UserWarning, match="are cut off"):
        batch = next(iter(stream(documents, 4, pad=True, shuffle=False)))
    assert list(map(spelt, batch["input_ids"][:2])) == ["0$$$", "1xxx"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seq_len": 8}, r"\[tokenize\], or pass as_bytes=True"),
        ({"seq_len": 8, "pack": "best"}, 'must be "whole" or "cut"'),
        ({"seq_len": 8, "too_long": True}, 'must be "skip" or "cut"'),
        ({"seq_len": 8, "pack": "cut", "pad": True}, "leave out pack"),
        ({"pack": "whole"}, "need a seq_len"),
    ],
)
def test_wrong_arguments_for_blocks_are_explained(mill, options, message):
    mill.write("a.txt", "one")
    with pytest.raises(UsageError, match=message):
        mill.build().corpus.stream(batch_size=1, **options)


def test_a_damaged_index_is_noticed(mill):
    with_tokenizer(mill).write("a.jsonl", DIALOGUES)
    corpus = mill.build(TOKENIZE).corpus
    (shard,) = corpus.manifest.shards()
    path = mill.store / "corpus" / shard.path
    data = bytearray(path.read_bytes())
    data[-shard.footer_bytes - 5] ^= 1
    path.write_bytes(data)
    with pytest.raises(StoreError, match="is damaged"):
        stream(corpus, 128)


@pytest.mark.parametrize("capacity", [1024, 8192])
def test_best_fit_fills_bins_to_the_brim_and_no_further(capacity):
    draw = random.Random(0)
    sizes = np.array([min(capacity, int(draw.lognormvariate(5, 1)) + 1) for _ in range(9000)])
    filled = np.bincount(best_fit(sizes, capacity, 7), sizes)
    assert filled.max() <= capacity
    assert filled.mean() > 0.99 * capacity
