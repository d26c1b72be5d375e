"""The main text of pages, from files and from a column."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill import UsageError
from corpusmill.ingest.html.extract import extract
from mill import LENIENT, quick, run, zipped
from warcs import FOOTER, MENU, PARAGRAPHS, gzipped, numbered, page

FIRST, LAST = PARAGRAPHS
TEX = r"\frac{a}{b}"
MATHML = f'<math><mi>a</mi><annotation encoding="application/x-tex">{TEX}</annotation></math>'


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<h2>Slack  water</h2><p>One <b>bo</b>ld &amp;\n <a href=x>linked</a>&nbsp;word.</p>",
            "Slack water\nOne bold & linked word.",
        ),
        (
            "<ul><li>Rope<ol><li>Long<li>Short</ol><li><p>Anchor</ul>",
            "- Rope\n  1. Long\n  2. Short\n- Anchor",
        ),
        (
            "<table><tr><th>Port<th>Rise<th>Fall<tr><td><p>Oban<td><td>4 m</table>",
            "Port | Rise | Fall\nOban | | 4 m",
        ),
        (
            "<pre><span>def</span> f(x):\n    if x &lt; 1:\n\n\t\treturn  2\n</pre>",
            "def f(x):\n    if x < 1:\n\n\t\treturn  2",
        ),
        (
            '<pre><div><span class="lineno">1</span>a:</div><div>  b<br>  c</div></pre>',
            "a:\n  b\n  c",
        ),
        (
            f"<p>So {MATHML} holds for 10<sup>6</sup> of them.</p>",
            f"So ${TEX}$ holds for 10^6 of them.",
        ),
        (
            f'<p>So <span class="katex">{MATHML}<span>ab</span></span> it is.</p>',
            f"So ${TEX}$ it is.",
        ),
        (
            f'<p>So <span class="MathJax">ab</span>'
            f'<script type="math/tex; mode=display">{TEX}</script> it is.</p>',
            f"So $${TEX}$$ it is.",
        ),
        (
            f'<p>So <img class="latex" alt="{TEX}"> it is<img class="texture" alt="no">.</p>',
            f"So ${TEX}$ it is.",
        ),
        (
            "<p>潮汐表在<b>码头</b>的\n办公室里，\n  <a href=x>每天</a>更新。</p>",
            "潮汐表在码头的办公室里，每天更新。",
        ),
        (
            "<p>So <math><mfrac><mi>a</mi><msqrt><msup><mi>x</mi><mn>2</mn></msup></msqrt></mfrac>"
            "</math> is under 2<sup>n</sup> on the 4<sup>th</sup>.</p>",
            r"So $\frac{a}{\sqrt{x^{2}}}$ is under 2^n on the 4th.",
        ),
        (
            '<table><tr><td>1<td class="blob-code">if a:<tr><td>2<td class="blob-code">  b</table>',
            "if a:\n  b",
        ),
        ('<p><code style="white-space: pre">if a:\n  b</code></p>', "if a:\n  b"),
        ("<p><code>if a:<br>&nbsp;&nbsp;b</code></p>", "if a:\n  b"),
        (
            "<table><tr><td rowspan=2>2020<td>Reds<td>9<tr><td>Blues<td>8</table>",
            "2020 | Reds | 9\n| Blues | 8",
        ),
        ("<ol start=4><li>Cast off<li>Steer</ol>", "4. Cast off\n5. Steer"),
        (
            '<section id="cookies"><p>A jar is where they go.</p></section>',
            "A jar is where they go.",
        ),
        ("<p>他写了\n“茶经”\n一书，影响深远。</p>", "他写了“茶经”一书，影响深远。"),
        ("<p>조수 표는\n항구 사무실에 있습니다.</p>", "조수 표는 항구 사무실에 있습니다."),
        (
            '<div class="accordion-panel" hidden><p>It opens when it is clicked.</p></div>',
            "It opens when it is clicked.",
        ),
    ],
)
def test_text_keeps_its_structure(html, text):
    assert extract(page(FIRST, inner=f"{html}<p>{LAST}</p>")) == (
        "Tides",
        f"{FIRST}\n{text}\n{LAST}",
    )


@pytest.mark.parametrize(
    "wrapper",
    [
        "<script>{}</script>",
        "<!-- {} -->",
        "<template><p>{}</p></template>",
        "<noscript>{}</noscript>",
        "<p hidden>{}</p>",
        '<div style="color: red; DISPLAY : none">{}</div>',
        '<p style="visibility:hidden">{}</p>',
        '<p aria-hidden="true">{}</p>',
        '<p class="a sr-only">{}</p>',
        '<p class="hidden">{}</p>',
        '<p style="position:absolute; left:-9999px">{}</p>',
        '<p style="font-size: 0">{}</p>',
        '<div class="cookie-notice"><p>We use cookies. {}</p><button>Accept</button></div>',
    ],
)
def test_what_a_reader_does_not_see_is_left_out(wrapper):
    junk = wrapper.format("This is a sentence that is as long as any other, and looks like prose.")
    assert extract(page(FIRST, inner=f"{junk}<p>{LAST}</p>"))[1] == f"{FIRST}\n{LAST}"


@pytest.mark.parametrize("wrapper", ["noscript", "div hidden", 'div class="hidden md:block"'])
def test_a_page_that_waits_for_a_script_is_read_all_the_same(wrapper):
    assert LAST in extract(f"<body>{MENU}<{wrapper}>" + f"<p>{FIRST}<p>{LAST}" * 5)[1]


def test_a_page_behind_a_modal_is_read_and_the_modal_is_not():
    modal = f'<div id="privacy-modal" style="display:none">{f"<p>{LAST}" * 9}</div>'
    assert extract(f'<div aria-hidden="true">{page(FIRST)}</div>{modal}')[1] == FIRST


def test_xhtml_may_close_a_script_by_a_slash():
    assert extract(page(FIRST, head='<script src="a.js"/>').encode())[1] == FIRST


def test_a_bare_page_is_all_text_and_a_menu_is_none():
    assert extract("<p>Hello there, world.</p>") == ("", "Hello there, world.")
    assert extract(MENU + FOOTER) == extract("") == ("", "")


def test_every_post_of_a_thread_counts():
    posts = [f"{n}: {text}" for n, text in enumerate(PARAGRAPHS * 3)]
    post = '<div class="post"><a class="author" href=u>ann</a><div class="body">{}</div></div>'
    lines = extract(MENU + "".join(map(post.format, posts)) + FOOTER)[1].split("\n")
    assert [line for line in lines if line != "ann"] == posts


PIECES = '<p> </p> <td> <table> <li> <ol> <pre> <xmp> </xmp> <plaintext> </plaintext> <math> <svg> <sup>1 <br> <!-- --> <? <title> <frameset> <a = =" " < > & &lt; \0 é 潮 \U0001f30a word class=hidden'  # noqa: E501


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", "\n", FIRST]), max_size=30))
def test_any_markup_gives_some_text(pieces):
    _, text = extract("".join(pieces).encode())
    assert text.count("narrow sound") <= pieces.count(FIRST)


def test_html_files_in_folders_and_archives_are_rows(mill):
    mill.write("a.HTML", page(FIRST))
    mill.write("b.zip", zipped({"c/d.htm": page(LAST, head=""), "c/menu.html": page()}))
    built = mill.build()
    assert built.rows(columns=["text", "title", "_file"]) == [
        {"text": FIRST, "title": "Tides", "_file": "a.HTML"},
        {"text": LAST, "title": None, "_file": "b.zip/c/d.htm"},
    ]
    assert [(row["file"], row["reason"]) for row in built.removed] == [
        ("b.zip/c/menu.html", "page: no main text")
    ]


@pytest.mark.parametrize("form", ["jsonl", "odd jsonl", "parquet", "binary parquet"])
def test_a_column_of_pages_becomes_their_text(mill, form):
    pages = [page(FIRST), page(), None, page(LAST)]
    rows = [{"Body": html, "id": n, "title": "Own" if n else None} for n, html in enumerate(pages)]
    if "jsonl" in form:
        rows[3]["id"] = 3 if form == "jsonl" else "3"
        mill.write("a.jsonl", rows)
    else:
        table = pa.Table.from_pylist(rows)
        table = table.set_column(
            0, "Body", table[0].cast("binary" if "binary" in form else "string")
        )
        pq.write_table(table, mill.write("a.parquet", b""))
    built = mill.build(f'html = "body"\n{LENIENT}')
    assert sorted(built.schema) == ["id", "text", "title"]
    assert built.rows(columns=["text", "title"]) == [
        {"text": FIRST, "title": "Tides"},
        {"text": LAST, "title": "Own"},
    ]
    assert [built.removed[0]["line"], built.rejects[0]["line"]] == [2, 3]
    assert "`html` names `page`, but" in mill.refusal('html = "page"', UsageError)


OWN = """
import pathlib
def text_of(html, url):
    if url.endswith("/1"):
        raise KeyError("odd")
    word = pathlib.Path(__file__).with_name("lists").joinpath("wo" + "rd").read_text()
    return None if url.endswith("/2") else f"{word} {len(html)} {url}"
"""


def test_a_users_function_takes_the_extractors_place_and_runs_again_when_it_must(mill):
    (mill.folder / "own.py").write_text(OWN)
    (word := mill.folder / "lists" / "word").parent.mkdir()
    mill.write("a.warc.gz", gzipped(numbered(4)))
    recipe = f'extractor = "own.py:text_of"\n{LENIENT}'
    for content in ("first", "second"):
        word.write_text(content)
        built = mill.build(recipe)
        assert [text.split()[::2] for text in built.column("text")] == [
            [content, f"http://a.example/{n}"] for n in (0, 3)
        ]
    assert built.column("title") == ["Tides"] * 2
    assert built.rejects[0]["reason"] == "The extractor failed: own.py:5: KeyError: 'odd'."
    assert mill.build(recipe).manifest.version == 2
    assert "has no function none" in mill.refusal('extractor = "own.py:none"', UsageError)


def test_other_processes_give_the_same_rows(mill):
    padding = f"<!-- {'x' * 3_000_000} -->"
    sources = ""
    for n, record in enumerate(numbered(4)):
        mill.write(f"{n}.html", record.decode().partition("\r\n\r\n<!")[2].join(["<!", padding]))
        sources += f'[[source]]\npath = "data/{n}.html"\n'
    built = [
        run("build", mill.recipe(sources), "--store", mill.store / n, "--workers", n, "--json")
        for n in "14"
    ]
    one, four = (json.loads(done.stdout)["splits"] for done in built)
    assert one == four
    assert one["train"]["rows"] == 4


def test_a_build_without_pages_loads_no_parser():
    code = "import sys, corpusmill.flows.build_corpus; print('turbohtml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
