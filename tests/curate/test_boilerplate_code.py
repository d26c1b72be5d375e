"""Boilerplate removal leaves code alone, and still cleans the pages around it."""

import re

import numpy as np
import pyarrow as pa
import pytest

from corpusmill.curate.edits.boilerplate import list_lines, remove_lines
from mill import KEEP_ALL

COPIES = 3
MENU = "Home\n* About us\n[Sign in](/login)\n首页\nComments(0)\nWe use cookies. Accept all?"
FOOTER = "Share this\nreply\n© 2024 Example, Inc. All rights reserved."
PYTHON = '''\
# Licensed under the MIT License.
"""Helpers.

Examples
--------
See the guide.
"""
import os

def sign_N(x):
    if x > N:
        return 1
    else:
        pass
'''
SOURCES = {
    "python": PYTHON,
    "c": "/*\nAll rights reserved.\n*/\n#include <stdio.h>\nint\nf_N(void)\n{\n  return 0;\n}",
    "java": "\ufeffpackage a;\n\nclass A_N {\n  @Override\n  void run() {\n    go();\n  }\n}",
    "go": "// Copyright\npackage main\n\nconst (\n\tRed = iota\n\tGreen\n\tBlue\n\tC_N\n)",
    "ruby": "# frozen_string_literal: true\nmodule M_N\n  private\n  def go\n    super\n  end\nend",
    "shell": "#!/bin/sh\nset -e\nStart N\nWait\nStop",
    "here-document": "name=N\ncat <<EOF\nUsage\nOptions\nHelp\nEOF",
    "perl": "use strict;\nsub f_N { 1 }\n1;\n__END__\nNAME\nSYNOPSIS\nAUTHOR",
    "sql": "-- Report\nSELECT a_N,\n  B\nFROM t\nWHERE b\nORDER BY 1;",
    "yaml": "name: job N\non:\n  - Push\nsteps:\n  - run: make",
    "json": '{\n  "n": N,\n  "tags": [\n    "a"\n  ],\n  "ok": true\n}',
    "html": "<!DOCTYPE html>\n<html>\n<p>N</p>\n<a>\n  Home\n</a>\n</html>",
    "lisp": ";; Helpers\n(defun f-N (x)\n  (interactive)\n  nil)",
    "crlf": PYTHON.replace("\n", "\r\n"),
}
BLOCKS = {
    "fenced": "```text\nHome\nDone\n```",
    "fenced with tildes": "~~~\nHome\n~~~",
    "indented": "    try:\n        import os\n    except OSError:\n        Ignore\n        pass",
    "without its indents": "if (x) {\nfoo();\nbar\n} else {\nreturn 0;\n}",
    "a word between statements": "DECLARE\nr RECORD;\nDatum\nf(ARGS);\nBEGIN",
    "session": ">>> import os\n>>> bool(os)\nTrue",
    "commands": "pip install example\ncd build\nmake",
    "literal": "For example::\n\n    Hello\n    World",
}


def cleaned(texts, **columns):
    table = pa.table({"text": pa.array(texts, pa.large_string()), **columns})
    lines, counts = np.unique(list_lines(table, "text")["line"], return_counts=True)
    result = remove_lines(table, "text", lines[counts >= COPIES])
    return result.columns.get("text", table["text"]).to_pylist()


def variants(text):
    """Texts that differ only in the number that stands for a lone N."""
    return [re.sub(r"(?<![A-Z])N\b", str(n), text) for n in range(COPIES)]


def pages(body=""):
    """Pages with a menu and a footer, and the same without."""
    articles = [f"Article {n} begins.\n{body}\nArticle {n} ends." for n in range(COPIES)]
    return [f"{MENU}\n{article}\n{FOOTER}" for article in articles], articles


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_source_files_stay_whole_beside_pages_that_are_cleaned(source):
    files = variants(source)
    assert len(set(files)) == COPIES
    before, after = pages()
    assert cleaned([*files, None, "", *before]) == [*files, None, "", *after]


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_code_in_a_page_stays_while_its_menu_and_footer_go(block):
    before, after = pages(block)
    assert cleaned(before) == after


@pytest.mark.parametrize(
    "top", ["# Welcome", "![logo](a.png)", "var ads = [];", "title: News", "Menu\n~~~~", "-- Ad --"]
)
def test_a_page_that_opens_like_code_is_still_cleaned(top):
    texts = cleaned([f"{top}\n{page}" for page in pages()[0]])
    assert [text.partition("Article")[2] for text in texts] == [
        article.removeprefix("Article") for article in pages()[1]
    ]
    assert not any("cookies" in text for text in texts)


def test_markdown_that_is_mostly_code_loses_its_footer():
    articles = [f"# Recipe {n}\n<!-- draft {n} -->\n```python\n{PYTHON}```" for n in range(COPIES)]
    assert cleaned([f"{article}\nEdit this page" for article in articles]) == articles


def test_a_source_files_name_protects_it_whatever_it_holds():
    names = ["src/a.py", "Makefile", "B.CPP", "a.txt", "index.php", "https://a.example/b.pl", None]
    texts = [f"Line {n}\nShare this" for n in range(len(names))]
    expected = [*texts[:3], "Line 3", "Line 4", "Line 5", "Line 6"]
    paths = pa.array(names, pa.large_string())
    assert cleaned(texts, Path=paths) == expected
    assert cleaned(texts, meta=pa.StructArray.from_arrays([paths], ["file_name"])) == expected


def test_a_build_of_pages_and_python_files_cleans_only_the_pages(mill):
    before, after = pages()
    mill.write("code.jsonl", [{"text": text} for text in variants(PYTHON)])
    mill.write("web.jsonl", [{"text": text} for text in before])
    built = mill.build(f"{KEEP_ALL}[edit]\nboilerplate = {COPIES}")
    assert built.column("text") == [*variants(PYTHON), *after]


def test_a_file_that_is_one_row_is_known_by_its_name(mill):
    for n in range(COPIES):
        mill.write(f"files/{n}.py", f"Module{n}\nShare")
        mill.write(f"files/{n}.txt", f"Note {n}\nShare")
    source = '[[source]]\npath = "data/files"\nformat = "text"\nunit = "file"\n'
    built = mill.build(f"{source}{KEEP_ALL}[edit]\nboilerplate = {COPIES}")
    expected = [text for n in range(COPIES) for text in (f"Module{n}\nShare", f"Note {n}")]
    assert built.column("text") == expected
