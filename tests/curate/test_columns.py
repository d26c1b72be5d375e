"""`[[column]]`: what each kind gives, and how seldom a model runs."""

import json
import random

import fasttext
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from onnx import TensorProto, helper, numpy_helper

from corpusmill import UsageError
from corpusmill.curate.models.fasttext import probabilities
from corpusmill.curate.models.fasttext_file import read_model
from corpusmill.history.gc import collect
from letters import with_tokenizer
from mill import KEEP_ALL, run
from texts import ENGLISH, GERMAN

COUNTING = """
import os
def score(batch):
    texts = batch["text"].to_pylist()
    with open(os.path.join(os.path.dirname(__file__), "seen.log"), "a") as log:
        log.writelines(text + "\\n" for text in texts)
    return [int(text.split()[0]) / 10 for text in texts]
def short(batch):
    return [1]
"""
SCORE = '[[column]]\nname = "q"\npython = "code/own.py:score"\n'


def column(**keys):
    return "[[column]]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in keys.items())


@pytest.fixture
def scored(mill):
    """Gives the texts that the function has been called on since the last time."""
    (mill.folder / "code").mkdir()
    (mill.folder / "code" / "own.py").write_text(COUNTING)
    log = mill.folder / "code" / "seen.log"

    def take():
        log.touch()
        texts = log.read_text().splitlines()
        log.unlink()
        return sorted(int(text.split()[0]) for text in texts)

    return take


def test_columns_are_published_in_order_and_leave_documents_documents(mill):
    mill.write(
        "a.jsonl",
        [{"text": ENGLISH, "id": "7"}, {"text": GERMAN, "id": "8"}, {"text": ENGLISH, "id": "9"}],
    )
    recipe = column(name="size", sql="length(text)") + column(name="half", sql="size * 0.5")
    recipe += column(name="tongue", language=True) + column(name="id", sql="id::INT + 1")
    recipe += column(name="text", sql="upper(text)") + "[[filter]]\nwhere = 'id > 0'"
    built = mill.build(recipe)
    assert list(built.schema.values()) == ["string", "int32", "int64", "float64", "string"]
    assert built.rows(columns=["id", "half", "tongue"]) == [
        {"id": 8, "half": len(ENGLISH) / 2, "tongue": "en"},
        {"id": 9, "half": len(GERMAN) / 2, "tongue": "de"},
    ]
    assert built.column("text")[0] == ENGLISH.upper()
    assert built.manifest.dedup.documents


def test_a_column_for_one_source_is_null_in_the_others(mill):
    mill.write("a.txt", "one")
    mill.write("b.txt", "two")
    recipe = '[[source]]\npath = "data/a.txt"\n[[source]]\npath = "data/b.txt"\n'
    recipe += column(name="n", sql="length(text)", sources=["b.txt"])
    assert mill.build(recipe).column("n") == [None, 3]
    assert mill.build(f"{recipe}[[filter]]\nwhere = 'n IS NULL'").column("text") == ["one"]


def test_a_model_sees_only_the_rows_that_need_it_and_each_only_once(mill, scored, small_parts):
    def write(numbers):
        mill.write("a.jsonl", [{"text": f"{n} {'x' * 200}"} for n in numbers])

    write([*range(100), 5])
    odd = "[[filter]]\nwhere = \"text NOT LIKE '%0 x%'\"\n"
    built = mill.build(SCORE + odd)
    assert scored() == [n for n in range(100) if n % 10]
    assert built.column("q")[:2] == [0.1, 0.2]
    collect(built.corpus.store, 1, None, True)

    for more in (
        "[[filter]]\nwhere = 'q > 5'",
        "[[filter]]\nwhere = 'q > 4'",
        "[select]\nby = 'q'\ntop = 0.5",
    ):
        mill.build(SCORE + odd + more)
    assert scored() == [5]  # its copy in another part, which now meets a filter that reads `q`
    write(range(-3, 102))  # which moves every cut between the parts
    assert mill.build(SCORE + odd).column("q")[:2] == [-0.3, -0.2]
    assert scored() == [-3, -2, -1, 101]
    mill.build(SCORE)
    assert scored() == list(range(0, 101, 10))
    (mill.folder / "code" / "own.py").write_text(COUNTING.replace("/ 10", "/ 2"))
    assert mill.build(SCORE).column("q")[0] == -1.5


@pytest.fixture(scope="module")
def classifiers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fasttext")
    draw = random.Random(0)
    words = {
        "hq": ENGLISH.split(),
        "de": GERMAN.split(),
        "zh": list("潮汐表在码头的办公室里"),
        "é": ["x"],
    }
    lines = (
        f"__label__{k} {' '.join(draw.choices(words[k], k=9))}"
        for k in draw.choices([*words], [4, 3, 2, 1], k=600)
    )
    (folder / "train.txt").write_text("\n".join(lines))
    kinds = {
        "bigrams": {"wordNgrams": 2},
        "subwords": {"minn": 1, "maxn": 4, "wordNgrams": 3},
        "tree": {"loss": "hs", "minn": 2, "maxn": 3},
        "ova": {"loss": "ova", "wordNgrams": 2},
    }
    for name, options in kinds.items():
        model = fasttext.train_supervised(
            str(folder / "train.txt"), dim=9, bucket=3000, thread=1, epoch=9, verbose=0, **options
        )
        model.save_model(str(folder / f"{name}.bin"))
        if name == "subwords":
            model.quantize(cutoff=700, qnorm=True)
            model.save_model(str(folder / "small.ftz"))
    return folder


@pytest.mark.parametrize(
    "name", ["bigrams.bin", "subwords.bin", "tree.bin", "ova.bin", "small.ftz"]
)
def test_fasttext_probabilities_are_its_own(classifiers, name):
    texts = [
        ENGLISH,
        GERMAN,
        "潮汐 表在 Zoë 🌊\tx\ry",
        "",
        "the __label__hq __label__no of",
        "der </s> the of",
    ]
    theirs = fasttext.load_model(str(classifiers / name))
    model = read_model(classifiers / name, name)
    for text, ours in zip(
        texts, probabilities(model, pa.array(texts, pa.large_string())), strict=True
    ):
        found = dict(zip(*theirs.predict(text.replace("\n", " "), k=-1), strict=True))
        assert ours == pytest.approx([found.get(label, 1e-5) for label in model.labels], abs=1e-5)


def test_a_fasttext_column_is_a_score_or_a_label(mill, classifiers):
    mill.write("a.jsonl", [{"text": ENGLISH}, {"text": GERMAN}])
    path = str(classifiers / "bigrams.bin")
    built = mill.build(
        column(name="q", fasttext=path, label="__label__hq") + column(name="kind", fasttext=path)
    )
    assert built.column("q")[0] > built.column("q")[1]
    assert set(built.column("kind")) <= {"hq", "de"}
    assert len(built.manifest.recipe["column"][0]["sha256"]) == 64
    assert "no label 'good'. It has 4" in mill.refusal(
        column(name="q", fasttext=path, label="good"), UsageError
    )
    cut_off = mill.write("../cut.bin", (classifiers / "bigrams.bin").read_bytes()[:-9])
    assert "cut off" in mill.refusal(column(name="q", fasttext=str(cut_off)), UsageError)


def onnx_model(mill, pools):
    """It looks up a vector for each token, and as a classifier takes their mean."""
    table = np.random.default_rng(0).normal(size=(130, 3)).astype(np.float32)
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["hidden"])]
    nodes += [helper.make_node("ReduceMean", ["hidden"], ["logits"], axes=[1], keepdims=0)] * pools
    given = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])
    made = helper.make_empty_tensor_value_info("logits" if pools else "hidden")
    graph = helper.make_graph(
        nodes, "tiny", [given], [made], [numpy_helper.from_array(table, "table")]
    )
    path = with_tokenizer(mill).folder / "model.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    config = {"id2label": dict(enumerate(["bad", "fair", "good"])), "max_position_embeddings": 6}
    (mill.folder / "config.json").write_text(json.dumps(config))
    session = onnxruntime.InferenceSession(path)
    return lambda text: session.run(None, {"input_ids": np.array([list(text[:6].encode())])})[0][0]


def test_onnx_columns_are_what_the_runtime_gives(mill):
    texts = ["abc", "a longer text"]
    mill.write("a.jsonl", [{"text": text} for text in texts])
    logits = np.array(list(map(onnx_model(mill, pools=True), texts)))
    built = mill.build(
        column(name="q", onnx=".", label="good") + column(name="best", onnx="model.onnx")
    )
    assert built.column("q") == pytest.approx(
        np.exp(logits[:, 2]) / np.exp(logits).sum(axis=1), abs=1e-6
    )
    assert built.column("best") == [["bad", "fair", "good"][n] for n in logits.argmax(axis=1)]
    assert "no label 'x'" in mill.refusal(column(name="q", onnx=".", label="x"), UsageError)

    means = np.array([onnx_model(mill, pools=False)(text).mean(axis=0) for text in texts])
    vectors = np.array(mill.build(column(name="v", embed=".")).column("v"))
    assert vectors == pytest.approx(means / np.linalg.norm(means, axis=1, keepdims=True), abs=1e-6)
    assert "it is for `embed`" in mill.refusal(column(name="q", onnx="."), UsageError)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (column(name="q", fasttext="code/none.bin"), "there is no model at"),
        (column(name="q", fasttext="code/own.py"), "is no fastText model"),
        (column(name="q", python="code/own.py:short"), "it gave 1 values for 2 rows"),
        (column(name="q", sql="nope + 1"), "The column `q` failed: Binder Error"),
        (column(name="q", sql="random()"), "gives another value in each build"),
        (column(name="q", sql="count(*) OVER ()"), "each row alone"),
        (column(name="q", sql="1", language=True), "give it one of the keys"),
        (column(name="q", language=True, lable="x"), "[[column]] 1: unknown key `lable`"),
        (column(name="q", language=True, column="body"), "`body`, which is no string column"),
        (column(name="q", sql="interval 1 day"), "Parquet cannot hold its type"),
        (column(name="text", sql="1"), "it should give text"),
        (column(name="q", sql="1") * 2, "two are named `q`"),
    ],
)
def test_a_column_that_cannot_work_is_explained(mill, scored, recipe, message):
    mill.write("a.txt", "one\ntwo")
    assert message in mill.refusal(recipe, UsageError)


def test_on_a_large_input_a_late_column_fails_before_the_whole_pass(mill, scored, monkeypatch):
    monkeypatch.setattr("corpusmill.ingest.sample.LARGE_BYTES", 0)
    mill.write("a.txt", "one\ntwo")
    assert "first rows" in mill.refusal(column(name="q", python="code/own.py:short"), UsageError)
    assert "first rows" in mill.refusal("[select]\nby = 'nope'\nrows = 1", UsageError)


def test_preview_shows_the_funnel_the_quantiles_and_examples(mill):
    for name in "ab":
        mill.write(
            f"{name}.jsonl", [{"text": f"{n} {name}{' x' * (n % 50)}"} for n in range(20_000)]
        )
    recipe = '[[source]]\npath = "data/a.jsonl"\n[[source]]\npath = "data/b.jsonl"\n'
    recipe += column(name="text", sql="replace(text, ' b', ' B')")
    recipe += column(name="n", sql="split_part(text, ' ', 1)::INT")
    recipe += (
        "[[filter]]\nwhere = 'n >= 5000'\n[[filter]]\nrules = 'gopher_quality'\nmin_words = 26\n"
    )
    path = mill.recipe(f"{recipe}[select]\nby = 'n'\ntop = 0.5\n{KEEP_ALL}")
    found = json.loads(run("preview", path, "--rows", 2000, "--json").stdout)
    steps = {step["step"]: step for step in found["steps"]}
    assert (found["rows"], found["estimated_rows"]) == pytest.approx((2000, 40_000), rel=0.1)
    assert steps["column text"]["changed"] / found["rows"] == pytest.approx(0.5, abs=0.03)
    assert steps["n >= 5000"]["dropped"]["n >= 5000"] / found["rows"] == pytest.approx(
        0.25, abs=0.03
    )
    assert steps["gopher_quality"]["quantiles"]["gopher_quality: min_words"]["50"] in range(23, 30)
    printed = run("preview", path, "--rows", 2000).stdout
    assert all(
        text in printed for text in ("Dropped for n >= 5000:", "Changed by column text:", "99%")
    )
    assert not (mill.folder / "corpora").exists()


def test_a_failed_score_comes_last_and_an_infinite_one_can_be_reported(mill):
    mill.write("a.txt", "nan\n1\ninf\n2")
    recipe = column(name="z", sql="text::DOUBLE") + "[select]\nby = 'z'\nrows = 1"
    assert mill.build(recipe).column("text") == ["inf"]
    assert run("report", mill.store / "corpus", "--out", mill.folder / "r.html").returncode == 0


def test_a_takedown_by_a_rewritten_id_does_not_pass_unnoticed(mill):
    mill.write("a.jsonl", [{"id": "a", "text": "one"}, {"id": "b", "text": "two"}])
    recipe = column(name="id", sql="'w-' || id") + "[takedown]\nids = "
    assert "sets `id`" in mill.refusal(f"{recipe}['w-a']", UsageError)
    assert mill.build(f"{recipe}['a']").column("id") == ["w-b"]
