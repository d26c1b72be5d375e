import json

import pytest

from mill import KEEP_ALL, LENIENT, SAMPLES, needs_samples, run

KNOVER = 'format = "knover"\n'


def test_knover_turns_roles_and_knowledge_are_parsed(mill):
    lines = [
        "src\ttgt\tknowledge\ttopic",
        'Hi [SEP] "Hello[SEP]你好 \t Fine [SEP] thanks \tk1 [SEP] k2\t007',
        "a\x011 [SEP] b \x010\tc\x012\tk\tx",
    ]
    mill.write("train.tsv", "\n".join(lines))
    plain, roles = mill.build(KNOVER).rows()
    assert plain == {
        "src": ["Hi", '"Hello', "你好"], "src_roles": None, "tgt": "Fine [SEP] thanks",
        "tgt_role": None, "knowledge": ["k1", "k2"], "topic": "007",
    }  # fmt: skip
    assert [roles[name] for name in ("src", "src_roles", "tgt", "tgt_role")] == [
        ["a", "b"],
        [1, 0],
        "c",
        2,
    ]


def test_check_finds_whatever_would_crash_knovers_reader(mill):
    lines = [
        "\ufeffsrc\ttgt",
        "a\tb",
        "a\t\tb",
        "",
        "a\rb\tc",
        "alone",
        "a\x011 [SEP] b\tc",
        "a\x01\x011\tb",
    ]
    mill.write("train.tsv", "\n".join([*lines, "c\td\n"]))
    result = run("check", mill.data, "--format", "knover", "--json")
    assert result.returncode == 1
    report = json.loads(result.stdout)
    assert report["good"] == 2
    causes = [
        "byte order mark",
        "holds a tab",
        "blank",
        "lone CR",
        "1 field",
        "some have none",
        "one 0x01",
    ]
    assert [reject["line"] for reject in report["rejects"]] == [1, 3, 4, 5, 6, 7, 8]
    assert all(cause in r["reason"] for cause, r in zip(causes, report["rejects"], strict=True))


@pytest.mark.parametrize("head", ["Hello there\tHi", "src\tdata_id", "src\tsrc", "src\tmy tgt"])
def test_a_header_that_knover_cannot_use_is_refused(mill, head):
    mill.write("train.tsv", f"{head}\na\tb\n")
    assert "train.tsv:1: Knover needs a header" in mill.refusal(KNOVER)


def test_knovers_numerical_rows_become_lists(mill):
    lines = ["1 5 2;0 0 1;0 1 2", "1 2;0 1;0 1;1 0", "1 2;0;0 1", "1  2;0 1;0 1", "1;0;0"]
    mill.write("train.tsv", "\n".join(lines))
    built = mill.build(KNOVER + LENIENT)
    assert built.rows()[:2] == [
        {"token_ids": [1, 5, 2], "type_ids": [0, 0, 1], "pos_ids": [0, 1, 2], "role_ids": None},
        {"token_ids": [1, 2], "type_ids": [0, 1], "pos_ids": [0, 1], "role_ids": [1, 0]},
    ]
    assert [reject["line"] for reject in built.rejects] == [3, 4]


def test_a_file_list_is_followed_and_names_the_split(mill):
    mill.write("parts/b.tsv", "src\ttgt\nb\tb\n")
    mill.write("parts/a.tsv", "src\ttgt\na\ta\n")
    mill.write("valid_filelist", "./data/parts/b.tsv\n\n parts/a.tsv\n")
    for path in ("data", "data/valid_filelist"):
        built = mill.build(f'[[source]]\npath = "{path}"\n{KNOVER}{LENIENT}')
        assert built.corpus.splits == {"dev": 2}
        assert [(r["file"], r["line"]) for r in built.rejects] == [("valid_filelist", 2)]
    mill.write("valid_filelist", "parts/a.tsv\nparts/none.tsv\n")
    assert "valid_filelist:2: there is no file parts/none.tsv" in mill.refusal(KNOVER)


@needs_samples
@pytest.mark.parametrize("name", ["train_filelist", "train.tokenized.tsv", "train.numerical.tsv"])
def test_knovers_own_examples_lose_no_row(mill, name):
    built = mill.build(f"[[source]]\npath = '{SAMPLES}/knover/data/example/{name}'\n{KNOVER}")
    assert built.corpus.splits == {"train": 1000}


def test_paddlenlps_files_and_folders_may_mix_and_quant_falls_back_to_train(mill, caplog):
    mill.write("train.json", [{"src": "a", "tgt": "b"}])
    mill.write("train/more.json", json.dumps([{"src": ["c", "e"], "tgt": ["d", "f"]}], indent=2))
    mill.write("dev/part.jsonl", [{"src": "g", "tgt": ""}])
    corpus = mill.build().corpus
    assert corpus.splits == {"train": 2, "dev": 1}
    (batch,) = corpus.stream("quant", batch_size=9, shuffle=False)
    assert batch == {"src": [["c", "e"], ["a"]], "tgt": [["d", "f"], ["b"]]}
    assert "no quant split, so train stands in" in caplog.text


def turns(
    *texts, roles=("system", "user", "assistant", "user", "assistant"), keys=("role", "content")
):
    return [dict(zip(keys, turn, strict=True)) for turn in zip(roles, texts, strict=False)]


ONE_DIALOGUE = [
    {"messages": turns("S", "Q1", "A1", "Q2\nI", "A2")},
    {"messages": turns(*([{"type": "text", "text": t}] for t in ("S", "Q1", "A1", "Q2\nI", "A2")))},
    {"src": ["Q1", "Q2\nI"], "tgt": ["A1", "A2"], "context": {"system": "S"}},
    {"src": ["Q1", "A1", "Q2\nI"], "tgt": "A2", "system": "S"},
    {"instruction": "Q2", "input": "I", "output": "A2", "system": "S", "history": [["Q1", "A1"]]},
    {"prompt": "Q2\nI", "completion": "A2", "system": "S", "history": [["Q1", "A1"]]},
    {
        "system": "S",
        "conversations": turns(
            "Q1", "A1", "Q2\nI", "A2", roles=["human", "gpt"] * 2, keys=("from", "value")
        ),
    },
    {
        "system": "S",
        "conversation": [{"human": "Q1", "assistant": "A1"}, {"human": "Q2\nI", "assistant": "A2"}],
    },
]


@pytest.mark.parametrize("files", [1, 8])
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("messages", ONE_DIALOGUE[0]),
        ("src_tgt", {"src": ["Q1", "Q2\nI"], "tgt": ["A1", "A2"], "system": "S"}),
    ],
)
def test_convert_merges_every_shape_before_deduplication(mill, small_parts, shape, expected, files):
    rows = [{"id": n} | row for n, row in enumerate(ONE_DIALOGUE)]
    for n in range(files):
        mill.write(
            f"{n}.jsonl",
            "".join(f"{json.dumps(row)}{' ' * 400 * (files - 1)}\n" for row in rows[n::files]),
        )
    built = mill.build(f'convert = "{shape}"')
    assert built.rows() == [expected | {"id": 0}]
    assert built.counts.duplicates == 7


def test_what_a_shape_cannot_hold_is_a_reject_not_a_loss(mill):
    call = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"name": "f", "arguments": {"x": 1}}],
    }
    rows = [
        {"messages": [{"role": "user", "content": "Q"}, call]},
        {"src": ["a"], "tgt": ["b", "c"]},
    ]
    rows += [{"text": "plain"}, {"messages": turns([{"type": "image"}])}]
    mill.write("a.jsonl", rows + [{"src": str(n), "tgt": n} for n in range(5)])
    built = mill.build(f'convert = "messages"\n{LENIENT}')
    assert built.column("messages")[0][1]["tool_calls"] == '[{"name":"f","arguments":{"x":1}}]'
    assert [reject["line"] for reject in built.rejects] == [2, 3, 4]
    assert "calls a tool" in mill.build(f'convert = "src_tgt"\n{LENIENT}').rejects[0]["reason"]


@needs_samples
@pytest.mark.parametrize("convert", ["", 'convert = "messages"', 'convert = "src_tgt"'])
@pytest.mark.parametrize(
    ("path", "rows"),
    [
        ("paddlenlp/llm/data", 25),
        ("paddlenlp/llm/dpo_data", 8),
        ("llama-factory", 591),
        ("fastchat", 500),
        ("ms-swift", 12),
    ],
)
def test_real_fine_tuning_files_load(mill, path, rows, convert):
    built = mill.build(
        f"[[source]]\npath = '{SAMPLES / path}'\n{convert}\n{KEEP_ALL}max_leak_rate = 1"
    )
    assert (built.counts.read, built.counts.rejected) == (rows, 0)


def uie(task, **fields):
    lists = ["tokens", "entity", "relation", "event", "spot", "asoc", "spot_asoc"]
    return {
        "text": "Rain fell",
        "record": "",
        **{name: [] for name in lists},
        "task": task,
    } | fields


def test_uie_has_its_nested_schema_even_where_lists_are_empty_and_keeps_every_task(mill):
    entity = [{"type": "weather", "offset": [0], "text": "Rain"}]
    rows = [uie("pair", entity=entity), uie("record"), uie("text")]
    mill.write("train.json", [*rows, uie("other")])
    mill.write("record.schema", "[]\n[]\n{}\n")
    built = mill.build(f'[[source]]\npath = "data/*.json"\nformat = "uie"\n{LENIENT}')
    assert built.rows() == rows
    assert built.schema["relation"] == (
        "list<struct<type: string, args: "
        "list<struct<type: string, offset: list<int64>, text: string>>>>"
    )
    assert '`task` is "other"' in built.rejects[0]["reason"]
    assert mill.build(f'format = "uie"\n{LENIENT}').rows() == rows


@needs_samples
def test_uies_own_example_comes_back(mill):
    path = mill.write("train.json", (SAMPLES / "uie/docs_example.jsonl").read_bytes())
    assert mill.build('format = "uie"').rows() == [{"task": None} | json.loads(path.read_bytes())]
