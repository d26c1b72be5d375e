import datetime
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mill import KEEP_ALL, LENIENT, Mill, jsonl, quick

GOOD = [{"id": n, "text": f"row {n}"} for n in range(200)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"id": 1, "text": "cut off', "Not valid JSON"),
        (b'{"id": 1, "text": "a\tb"}', "tab inside a string"),
        (b'{"id": 1, "text": "a"} {"id": 2, "text": "b"}', "Not valid JSON"),
        (b'{"id": 1, "text": "a"}\r{"id": 2, "text": "b"}', "lone CR"),
        (b'{"id": 1, "text": "caf\xe9"}', "not UTF-8"),
        (b'{"id": 1, "text": "\\ud83d"}', "surrogate"),
        (b'{"id": 1, "text": "a", "text": "b"}', "comes twice"),
        (b'{"id": "one", "text": "a"}', "`id` is a string, but should be int64"),
        (b'{"id": 1, "text": ["a"]}', "`text` is a list, but should be string"),
        (b'{"id": 1, "text": null}', "`text` is missing"),
        (b'{"id": 1, "text": ' + b"[" * 5000 + b"]" * 5000 + b"}", "deeper than the limit"),
        (b"[1, 2]", "a list, not an object"),
        (b"{}", "empty object"),
    ],
)
def test_a_bad_row_is_set_aside_and_costs_no_other(mill, line, reason):
    mill.write(
        "a.jsonl", jsonl(GOOD[:70]).encode() + b"\n" + line + b"\n" + jsonl(GOOD[70:]).encode()
    )
    built = mill.build()
    assert built.rows() == GOOD
    (reject,) = built.rejects
    assert (reject["file"], reject["line"], reject["raw"]) == ("a.jsonl", 72, line)
    assert reason in reject["reason"]


def test_lines_are_counted_across_parts(mill, small_parts):
    lines = [json.dumps({"text": f"row {n}"}) if n % 97 else "broken" for n in range(1, 2001)]
    mill.write("a.jsonl", "\r\n".join(lines))
    built = mill.build(LENIENT)
    assert [reject["line"] for reject in built.rejects] == list(range(97, 2001, 97))
    assert built.column("text") == [f"row {line}" for line in built.column("_line")]


def test_too_many_rejects_publish_nothing_and_show_the_first(mill):
    mill.write("a.jsonl", jsonl(GOOD) + "one\ntwo\nthree\n")
    message = mill.refusal()
    assert "above its max_reject_rate of 0.01: 3 of 203 rows" in message
    assert "a.jsonl:201: Not valid JSON" in message
    assert mill.build("[validate]\nmax_reject_rate = 0.02").counts.rejected == 3


def test_the_limit_holds_for_each_source(mill):
    mill.write("large/a.jsonl", GOOD)
    mill.write("small/a.jsonl", jsonl(GOOD[:5]) + "broken")
    message = mill.refusal('[[source]]\npath = "data/large"\n[[source]]\npath = "data/small"')
    assert "Source small is above" in message


def test_a_file_that_is_mostly_rejected_stops_the_build(mill):
    mill.write("a.jsonl", GOOD)
    mill.write("b.jsonl", "broken")
    assert "Most of b.jsonl is rejected" in mill.refusal()


def test_no_rows_make_no_corpus(mill):
    mill.write("a.jsonl", "\n\n")
    assert "no good rows" in mill.refusal()


def test_text_stays_as_it_was_typed(mill):
    texts = ["007", "NA", "null", "2020-01-01", "2020-01-01T10:00:00Z", "", " a\u2028b\x85c\0 "]
    rows = [{"value": text, "when": "2020-01-01", "big": 2**63 + 1} for text in texts]
    mill.write("a.jsonl", rows)
    built = mill.build()
    assert built.rows() == rows
    assert built.schema == {"value": "string", "when": "string", "big": "uint64"}


def test_a_row_of_several_megabytes_is_read(mill):
    rows = [*GOOD, {"id": -1, "text": "long " * 1_000_000}]
    mill.write("a.jsonl", rows)
    assert mill.build().rows() == rows


@pytest.mark.parametrize(
    ("typed", "kind", "values"),
    [
        (["1", "2.5"], "float64", [1.0, 2.5]),
        (["1.10", '"a"', "7"], "string", ["1.10", "a", "7"]),
        (["0.5", "9007199254740993"], "string", ["0.5", "9007199254740993"]),
        (["1", "1" + "0" * 30], "string", ["1", "1" + "0" * 30]),
        (["[]", "null", '["a"]'], "list<string>", [[], None, ["a"]]),
        (['"a"', "NaN"], "string", ["a", None]),
        (
            ['{"a": 1}', '{"b": [true]}'],
            "struct<a: int64, b: list<bool>>",
            [{"a": 1, "b": None}, {"a": None, "b": [True]}],
        ),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_schema_comes_from_all_files_in_any_order(mill, small_parts, typed, kind, values, step):
    for number, value in enumerate(typed[::step]):
        mill.write(f"{number}.jsonl", f'{{"pad": "{number}{"." * 3000}", "v": {value}}}\n')
    built = mill.build()
    assert built.schema["v"] == kind
    assert built.column("v") == values[::step]


def test_a_key_that_appears_late_joins_the_schema(mill, small_parts):
    mill.write("a.jsonl", [*GOOD, {"id": 200, "text": "row 0", "label": "x"}, GOOD[0]])
    built = mill.build()
    assert built.schema == {"id": "int64", "text": "string", "label": "string"}
    assert built.column("label") == [None] * 200 + ["x"]


def test_a_conflict_names_both_places_and_the_line_that_settles_it(mill):
    mill.write("a.jsonl", [{"n": n, "meta": "x"} for n in range(10)])
    mill.write("b.jsonl", [{"n": n, "meta": {"a": 1}} for n in range(8)])
    message = mill.refusal()
    assert "a string at a.jsonl:1 (10 in all), but an object at b.jsonl:1" in message
    built = mill.build(f"[schema]\n{message.splitlines()[-1]}")
    assert built.column("meta") == ['"x"'] * 10 + ['{"a":1}'] * 8


def test_a_column_in_two_spellings_is_one_column(mill):
    mill.write("a.jsonl", [*GOOD, {"id": 1, "TEXT": "x"}])
    mill.write("b.csv", "ID,Text\n2,y\n3,z\n4,zz\n")
    built = mill.build()
    assert built.schema == {"id": "string", "text": "string"}
    assert built.column("text")[-5:] == ["row 199", "x", "y", "z", "zz"]


def test_columns_that_share_rows_stay_apart_whatever_their_spelling(mill):
    rows = [{"a": 1, "A": 2}, {"a": None, "A": 3}]
    mill.write("a.jsonl", rows)
    assert mill.build().rows() == mill.build('[schema]\na = "int64"').rows() == rows


def test_a_declared_schema_converts_and_checks(mill):
    lines = ["n\tday\tlabel", " 7\t2024-02-01\tyes", "\t\tno", "x\t\tno", "1\t\tmaybe", "2\t\tno"]
    mill.write("a.tsv", "\n".join(lines))
    built = mill.build(
        f'{LENIENT}[schema]\nn = "int64"\nday = "date"\n'
        'label = { type = "string", values = ["yes", "no"] }'
    )
    assert built.rows()[:2] == [
        {"n": 7, "day": datetime.date(2024, 2, 1), "label": "yes"},
        {"n": None, "day": None, "label": "no"},
    ]
    assert [reject["reason"] for reject in built.rejects] == [
        '`n` is "x", but should be int64.',
        '`label` is "maybe", which is not one of "yes", "no".',
    ]


def test_a_required_column_rejects_rows_without_it(mill):
    mill.write("a.jsonl", [{"a": 1, "b": 2}, {"a": 2}, {"a": 3, "b": 2}])
    built = mill.build(f'{LENIENT}[schema]\nb = {{ type = "int64", required = true }}')
    assert [(r["line"], r["reason"]) for r in built.rejects] == [(2, "`b` is missing or null.")]


def test_keys_without_end_are_refused_with_a_way_out(mill):
    mill.write("a.jsonl", [{"text": str(n), "meta": {f"k{n}": n}} for n in range(1500)])
    assert 'put meta = "json" under [schema]' in mill.refusal()
    assert mill.build('[schema]\nmeta = "json"').column("meta")[7] == '{"k7":7}'


rows = st.fixed_dictionaries(
    {"n": st.integers(-(2**63), 2**63 - 1)},
    optional={
        "s": st.none() | st.text(),
        "f": st.floats(allow_nan=False, allow_infinity=False),
        "l": st.lists(st.fixed_dictionaries({"x": st.lists(st.text(max_size=3), max_size=2)})),
    },
)
junk = st.binary(max_size=20).map(lambda data: b"!" + data.replace(b"\n", b"").rstrip(b"\r"))


@quick
@given(st.lists(rows | junk, max_size=80), rows)
def test_every_line_comes_back_as_a_row_or_as_a_reject(small_parts, lines, last):
    lines = [*lines, last]
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        raw = (line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines)
        mill.write("a.jsonl", b"\n".join(raw))
        built = mill.build(LENIENT + KEEP_ALL)
        found = {reject["line"]: reject["raw"] for reject in built.rejects}
        found |= dict(zip(built.column("_line"), built.rows(), strict=True))
    blank = dict.fromkeys(built.schema)
    assert found == {n: x if isinstance(x, bytes) else blank | x for n, x in enumerate(lines, 1)}
