import csv
import io
import json
import tempfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mill import KEEP_ALL, LENIENT, SAMPLES, Mill, needs_samples, quick

PAIRS = [{"src": f"问题 {n}", "tgt": f"answer {n}"} for n in range(150)]


def table(rows, delimiter="\t", head=("src", "tgt")):
    return "".join(delimiter.join(cells) + "\n" for cells in [head, *(r.values() for r in rows)])


def test_a_stray_tab_costs_its_row_alone(mill):
    lines = table(PAIRS).splitlines()
    lines.insert(100, "头疼怎么办\t\t建议多休息")
    mill.write("train.tsv", "\n".join(lines))
    built = mill.build()
    assert built.rows() == PAIRS
    assert built.rejects == [
        {
            "file": "train.tsv",
            "line": 101,
            "reason": "3 fields, but the header has 2 (src, tgt). A value probably holds a tab.",
            "raw": "头疼怎么办\t\t建议多休息".encode(),
        }
    ]


def test_tsv_has_no_quoting_unless_asked(mill):
    mill.write("a.tsv", 'src\ttgt\n"Hello\t007\nthere"\tNA\n')
    assert mill.build().rows() == [{"src": '"Hello', "tgt": "007"}, {"src": 'there"', "tgt": "NA"}]
    assert mill.build("quoting = true").rows() == [{"src": "Hello\t007\nthere", "tgt": "NA"}]


def test_a_stray_quote_swallows_no_other_row(mill):
    lines = table(PAIRS, ",").splitlines()
    lines.insert(3, '"open,never closed')
    lines.append('"two\nlines","a ""quote"""')
    lines.append("last,row")
    mill.write("a.csv", "\r\n".join(lines))
    built = mill.build()
    assert built.rows()[:-1] == [*PAIRS, {"src": "two\nlines", "tgt": 'a "quote"'}]
    assert built.column("_line")[-2:] == [153, 155]
    assert [reject["line"] for reject in built.rejects] == [4]


@pytest.mark.parametrize("suffix", ["tsv", "csv"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text, mark: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text, mark: text.replace(mark, ";"),
        lambda text, mark: text.replace(mark, "," if mark == "\t" else "\t"),
        lambda text, mark: f"Exported on Monday{mark}\n\n{text}",
        lambda text, mark: text.replace("\n", f"\n{mark}\n\n", 3),
        lambda text, mark: text.replace("\n", f"{mark}{mark}\n"),
        lambda text, mark: text.replace(f"src{mark}tgt", f" src {mark} tgt"),
    ],
    ids=["windows", "semicolons", "other", "title", "empty rows", "empty columns", "spaces"],
)
def test_a_table_reads_the_same_however_it_was_saved(mill, suffix, save):
    mark = "\t" if suffix == "tsv" else ","
    mill.write(f"a.{suffix}", save(table(PAIRS, mark), mark))
    assert mill.build().rows() == PAIRS


def test_a_space_after_each_comma_belongs_to_the_comma(mill):
    mill.write("a.csv", 'src, tgt\na, "b, c"\nd,  e\nf,g\n')
    assert mill.build().column("tgt") == ["b, c", " e", "g"]


def test_a_table_without_a_header_asks_for_one(mill):
    mill.write("a.tsv", "头疼怎么办。\t多休息\n你好\t1\n")
    assert "a.tsv:1: this does not look like a header" in mill.refusal()
    assert mill.build('header = ["src", "tgt"]').column("src") == ["头疼怎么办。", "你好"]


def test_files_may_order_their_columns_differently(mill):
    mill.write("a.tsv", "src\ttgt\na\tb\n")
    mill.write("b.tsv", "tgt\tsrc\nb\ta\nd\tc\n")
    assert mill.build().rows() == [{"src": "a", "tgt": "b"}, {"src": "c", "tgt": "d"}]


def test_a_header_in_the_middle_is_no_row(mill):
    mill.write("a.tsv", table(PAIRS[:75]) + table(PAIRS[75:]))
    built = mill.build()
    assert built.rows() == PAIRS
    assert built.rejects[0]["reason"] == "The row repeats the header."


def test_two_columns_of_one_name_are_refused(mill):
    mill.write("a.csv", "a,a\n1,2\n")
    assert "a.csv:1: two columns are named `a`" in mill.refusal()


@pytest.mark.parametrize(("name", "mark"), [("a.tsv", b"\t"), ("a.csv", b",")])
def test_a_row_that_is_not_utf8_is_a_reject_that_names_encoding(mill, name, mark):
    mill.write(name, table(PAIRS, mark.decode()).encode() + "你好".encode("gbk") + mark + b"x\n")
    (reject,) = mill.build().rejects
    assert reject["line"] == 152
    assert "`encoding`" in reject["reason"]


cells = st.text('ab,"\n\r 中', max_size=200)


@quick
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=120))
def test_what_the_csv_module_writes_comes_back(small_parts, pairs):
    rows = [{"n": str(n), "a": a, "b": b} for n, (a, b) in enumerate(pairs)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["n", "a", "b"])
    writer.writeheader()
    writer.writerows(rows)
    with tempfile.TemporaryDirectory() as folder:
        mill = Mill(Path(folder))
        mill.write("a.csv", text.getvalue())
        assert mill.build(LENIENT + KEEP_ALL).rows() == rows


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("csv-spectrum/csvs/*")), ids=lambda p: p.stem)
def test_csv_spectrum_comes_back_value_for_value(mill, path):
    mill.write(path.name, path.read_bytes())
    expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
    assert mill.build().rows() == expected


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_a_workbook_reads_like_the_clean_csv(mill):
    mill.write(
        "a.csv",
        'prompt,answer\n"two\nlines, ""quoted""",7\n 你好,0.3\nday,2020-01-02\nyes?,TRUE\nnone,\n',
    )
    clean = mill.build(name="clean").rows()
    (mill.data / "a.csv").unlink()
    rows = [['two\nlines, "quoted"', 7], [" 你好", 0.1 + 0.2], [], ["day", date(2020, 1, 2)]]
    rows = [["prompt", "answer"], *rows, ["yes?", True], ["none", None]]
    mill.write(
        "A.XLSX", workbook(Data=[[], [None, "Our questions"], *([None, *row] for row in rows)])
    )
    mill.write("~$A.XLSX", b"\x03ann")
    built = mill.build()
    assert built.rows() == clean
    assert built.column("_line") == [4, 5, 7, 8, 9]


def test_sheets_are_members_and_unlike_ones_have_to_be_chosen(mill):
    pairs = {"train": [["q", "a"], ["1?", "x"]], "Dev": [["Q", "A"], ["2?", "y"]]}
    mill.write("a.xlsx", workbook(**pairs))
    assert mill.build().rows("dev", ["q", "_file"]) == [{"q": "2?", "_file": "a.xlsx/Dev"}]
    mill.write("a.xlsx", workbook(**pairs, Notes=[["about"], ["this"]]))
    assert 'members = ["train"]' in mill.refusal()
    assert mill.build('members = ["train"]').rows() == [{"q": "1?", "a": "x"}]


def test_a_damaged_or_vast_workbook_is_refused_with_the_cause(mill):
    mill.write("a.xlsx", workbook(Data=[["q"], ["a"]])[:-50])
    assert "a.xlsx is damaged" in mill.refusal()
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "stray"
    book.save(mill.data / "a.xlsx")
    assert "reaches to XFD1000000" in mill.refusal()


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_lines_may_end_in_a_lone_cr(mill, name):
    rows = ["q,a", "1,é", "", "2,y"] + ['3,"two\nlines"'] * (name == "a.csv")
    text = "\r".join(rows).replace(",", "\t" if name == "a.tsv" else ",")
    mill.write(name, text.replace("\r", "\n"))
    clean = mill.build(name="clean").rows(columns=["q", "a", "_line"])
    for end in ("", "\r", "\r\n"):
        mill.write(name, text + end)
        assert mill.build().rows(columns=["q", "a", "_line"]) == clean
