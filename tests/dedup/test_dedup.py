import random
import tempfile
from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from corpusmill import UsageError
from mill import Mill, prose, quick

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def jaccard(*texts):
    """The documented similarity, written plainly."""
    sets = []
    for text in texts:
        spaced = regex.sub(f"[{UNSPACED}]", r" \g<0> ", text.lower())
        tokens = regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced)
        sets.append({tuple(tokens[at : at + 5]) for at in range(len(tokens) - 4)})
    return len(sets[0] & sets[1]) / len(sets[0] | sets[1])


def texts(*all_words):
    return [{"text": " ".join(words)} for words in all_words]


def fates(built):
    return [(row["line"], row["reason"], row["kept_line"]) for row in built.removed]


def test_the_earliest_copy_is_kept_and_named(mill):
    mill.write("b.jsonl", [{"id": 1, "text": "same"}, {"id": 2, "text": "same"}])
    mill.write("a.jsonl", [{"id": 3, "text": "other"}, {"id": 4, "text": "same"}])
    built = mill.build()
    assert built.column("id") == [3, 4]
    assert built.removed == [
        {"file": "b.jsonl", "line": line, "reason": "duplicate"}
        | {"kept_file": "a.jsonl", "kept_line": 2, "similarity": 1.0}
        for line in (1, 2)
    ]


def test_short_texts_match_only_when_equal_but_for_white_space(mill):
    short = ["x == 1", "x != 1", "X == 1", " x  ==\n1", "now here", "nowhere", "你 好", "你好"]
    mill.write("a.jsonl", [{"text": text} for text in short])
    assert fates(mill.build()) == [(4, "duplicate", 1), (8, "duplicate", 7)]


@pytest.mark.parametrize(
    ("first", "last", "space"),
    [("a", "z", " "), ("а", "я", " "), ("क", "ह", " "), ("一", "龥", ""), ("ก", "ฮ", "")],
)
def test_near_duplicates_are_found_in_any_script(mill, first, last, space):
    draw = random.Random(0)

    def words():
        size = 4 if space else 1
        return [
            "".join(chr(draw.randint(ord(first), ord(last))) for _ in range(size))
            for _ in range(200)
        ]

    one, other = words(), words()
    rows = [space.join(w) for w in (one, other, one[:100] + other[:2] + one[102:])]
    rows[2] = rows[2].upper() + "!"
    mill.write("a.jsonl", [{"text": text} for text in rows])
    built = mill.build()
    assert fates(built) == [(3, "near-duplicate", 1)]
    assert built.removed[0]["similarity"] == pytest.approx(jaccard(rows[0], rows[2]))


def test_a_row_goes_only_for_a_row_that_stays(mill):
    words = prose(0, 400)
    mill.write("a.jsonl", texts(words[:200], words[15:215], words[30:230], words[15:215]))
    assert fates(mill.build()) == [(2, "near-duplicate", 1), (4, "near-duplicate", 1)]


def test_pages_from_one_template_are_all_kept(mill):
    pages = texts(*(prose("template", 250) + prose(n, 55) for n in range(16_000)))
    assert jaccard(pages[0]["text"], pages[1]["text"]) == pytest.approx(0.69, abs=0.005)
    mill.write("a.jsonl", pages)
    assert mill.build().counts.published == 16_000
    assert mill.build("[dedup]\nnear = 0.6").counts.published < 10


def test_records_are_compared_on_all_but_their_id(mill):
    premise = " ".join(prose(0))
    rows = [{"id": n, "text": premise, "label": label} for n, label in enumerate("aba")]
    mill.write("a.jsonl", [*rows, {"label": "b", "text": premise, "id": 9}])
    built = mill.build()
    assert built.column("id") == [0, 1]
    assert "`label` makes these rows records" in built.manifest.dedup.note
    assert mill.build('[dedup]\non = ["text"]').column("id") == [0]


def test_records_that_differ_only_in_shape_are_kept(mill):
    pairs = [("ab", "c"), ("a", "bc"), ("c", "ab"), ("abc", ""), ("abc", None), (None, "abc")]
    lists = [[["a"], ["b"]], [["a", "b"]], [["b", "a"]], [[], ["a", "b"]], [[]], []]
    mill.write("a.jsonl", [{"a": a, "b": b} for a, b in pairs] + [{"l": each} for each in lists])
    assert mill.build().counts.duplicates == 0


def test_train_rows_that_match_dev_or_test_are_leaks(mill):
    held, other = prose(0), prose(1)
    mill.write("a_train.jsonl", texts(held, [*other, "more"], *map(prose, range(2, 6))))
    mill.write("dev.jsonl", texts(held, held))
    mill.write("test.jsonl", texts(held, other))
    built = mill.build()
    assert built.corpus.splits == {"train": 4, "dev": 2, "test": 2}
    assert [(r["reason"], r["kept_file"], r["kept_line"]) for r in built.removed] == [
        ("leaked", "dev.jsonl", 1),
        ("leaked", "test.jsonl", 2),
    ]


def test_quant_neither_loses_rows_nor_causes_removals(mill):
    mill.write("quant.jsonl", texts("a", "a", "b"))
    mill.write("train.jsonl", texts("a"))
    mill.write("dev.jsonl", texts("b"))
    assert mill.build().corpus.splits == {"train": 1, "dev": 1, "quant": 3}


def test_leak_on_says_what_makes_a_leak(mill):
    mill.write("train.jsonl", [{"src": src, "tgt": tgt} for src, tgt in ["ax", "bx", "by", "by"]])
    mill.write("dev.jsonl", [{"src": "a", "tgt": "z"}])
    assert fates(mill.build()) == [(4, "duplicate", 3)]
    assert fates(mill.build('[dedup]\nleak_on = "src"')) == [(1, "leaked", 1), (4, "duplicate", 3)]


def test_a_train_split_that_mostly_leaks_stops_the_build(mill):
    mill.write("train.jsonl", texts("a", "b", "c"))
    mill.write("dev.jsonl", texts("a", "b"))
    assert "put max_leak_rate = 1 under [dedup]" in mill.refusal()
    assert mill.build("[dedup]\nmax_leak_rate = 1").column("text") == ["c"]


def test_each_kind_of_matching_can_be_turned_off(mill):
    words = prose(0)
    mill.write("a.jsonl", texts(words, words, words[1:]))
    assert mill.build("[dedup]\nnear = false").counts.duplicates == 1
    assert mill.build("[dedup]\nnear = false\nexact = false").counts.duplicates == 0


def test_near_on_records_is_refused_not_ignored(mill):
    mill.write("a.jsonl", [{"src": "a", "tgt": "b"}])
    assert "near works on one string column" in mill.refusal("[dedup]\nnear = 0.9", UsageError)


@quick
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=40))
def test_removals_are_verified_and_no_close_pair_is_left(small_parts, picks):
    rows = texts(*(prose(seed, 300)[start : start + 150] for seed, start in picks))
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        mill.write("a.jsonl", rows)
        built = mill.build()
        kept = dict(zip(built.column("_line"), built.column("text"), strict=True))
    for removal in built.removed:
        similarity = jaccard(rows[removal["line"] - 1]["text"], kept[removal["kept_line"]])
        assert removal["kept_line"] < removal["line"]
        assert removal["similarity"] == pytest.approx(similarity)
        assert similarity >= 0.8
    assert all(jaccard(kept[a], kept[b]) < 0.9 for a in kept for b in kept if a < b)
