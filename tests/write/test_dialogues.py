"""Dialogues and preference pairs, as the model will see them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corpusmill
from corpusmill import UsageError
from corpusmill.export import export
from letters import TOKENIZE, spelt, with_tokenizer
from mill import LENIENT, SAMPLES, Built, Mill, needs_samples, quick, run

CHATML = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content | trim }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|endoftext|>;"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant:{% endif %}"
)


def recipe(template=CHATML):
    return f"{TOKENIZE}chat_template = {json.dumps(template)}\n"


def dialogue(*texts, **last):
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    messages[-1] |= last
    return {"messages": messages}


def call(name, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def seen(built, side=""):
    """Each row's tokens, with the learnt runs in [brackets]."""
    texts = []
    for row in built.rows(columns=[f"{side}input_ids", f"{side}loss_mask"]):
        ids, mask = row.values()
        marked = (f"[{spelt([n])}]" if m else spelt([n]) for n, m in zip(ids, mask, strict=True))
        texts.append("".join(marked).replace("][", ""))
    return texts


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (CHATML, "^user:q$;^assistant:[a$];^user:r$;^assistant:[b$];"),
        # An answer ends at the next turn's token, so the last one gets that too.
        (
            "{% for m in messages %}<|turn|>{{ m.role[0] }}:{{ m.content | trim }}{% endfor %}",
            "^u:q^a:[a^]u:r^a:[b^]",
        ),
        # A vision model's reads only parts.
        (
            "{% for m in messages %}{{ m.role[0] }}:{% for part in m.content %}{{ part.text }}"
            "{% endfor %}<|endoftext|>{% endfor %}",
            "u: q$a:[a $]u:r$a:[b$]",
        ),
        # No loop over the turns shows in the output.
        (
            "{% set all %}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|endoftext|>\n"
            "{% endfor %}{% endset %}{{ all }}",
            "u: q$\na:[a $]\nu:r$\na:[b$]\n",
        ),
        (
            "{% for m in messages %}{% if m.role == 'user' %}({{ m.content }})"
            "{% else %}{% generation %}{{ m.content }}{% endgeneration %}.{% endif %}{% endfor %}",
            "( q)[a ].(r)[b].",
        ),
    ],
)
def test_the_whole_dialogue_is_rendered_and_only_its_answers_are_learnt(mill, template, expected):
    with_tokenizer(mill).write("a.jsonl", [dialogue(" q", "a ", "r", "b")])
    assert seen(mill.build(recipe(template))) == [expected]


@pytest.mark.parametrize("convert", ["", 'convert = "messages"\n'])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_each_call_keeps_its_own_arguments(mill, convert, suffix):
    calls = [call("tide", port="Oban"), call("add", y=1, x=2)]
    rows = [
        dialogue("q", None, tool_calls=[each]) | {"tools": [{"name": "t", f"key{n}": n}]}
        for n, each in enumerate(calls)
    ]
    with_tokenizer(mill).write("a.jsonl", rows)
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), mill.data / "a.parquet")
        (mill.data / "a.jsonl").unlink()
    template = CHATML.replace("tools | tojson", "tools[0] | tojson")
    assert seen(mill.build(convert + recipe(template))) == [
        '{"name": "t", "key0": 0}^user:q$;^assistant:'
        '[{"name": "tide", "arguments": {"port": "Oban"}}$];',
        '{"name": "t", "key1": 1}^user:q$;^assistant:'
        '[{"name": "add", "arguments": {"y": 1, "x": 2}}$];',
    ]


def test_sharegpts_calls_are_learnt_and_their_results_are_not(mill):
    turns = {
        "human": "q",
        "function_call": '{"name": "f", "arguments": {"b": null, "a": 1}}',
        "observation": "42",
        "gpt": "a",
    }
    row = {"conversations": [{"from": f, "value": v} for f, v in turns.items()], "tools": "[{}]"}
    with_tokenizer(mill).write("a.jsonl", [row])
    assert seen(mill.build(recipe())) == [
        '[{}]^user:q$;^assistant:[{"name": "f", "arguments": {"b": null, "a": 1}}$];'
        "^tool:42$;^assistant:[a$];"
    ]


def test_tools_come_back_from_an_export_as_they_were_written(mill):
    rows = [dialogue("q", "", tool_calls=[each]) for each in (call("f", b=None), call("g", a=1))]
    mill.write("a.jsonl", rows)
    (path,) = export(mill.build().corpus, "jsonl", mill.folder / "out")
    assert list(map(json.loads, path.read_text().splitlines())) == rows


@pytest.mark.parametrize("key", ["weight", "loss_weight"])
@pytest.mark.parametrize("tags", [False, True])
def test_a_turn_with_a_weight_of_0_is_not_learnt(mill, key, tags):
    row = dialogue("q", "a", "r", "b")
    row["messages"][1][key] = 0
    with_tokenizer(mill).write("a.jsonl", [row])
    answer = "{{ m.content }}<|endoftext|>"
    answer = f"{{% generation %}}{answer}{{% endgeneration %}}" if tags else answer
    template = f"{{% for m in messages %}}{{% if m.role == 'user' %}}{{{{ m.content }}}}{{% else %}}{answer}"  # noqa: E501
    assert seen(mill.build(recipe(template + "{% endif %}{% endfor %}"))) == ["qa$r[b$]"]


def test_a_prompt_of_messages_is_not_learnt_and_its_completion_is(mill):
    messages = dialogue("q", "a", "r", "b")["messages"]
    with_tokenizer(mill).write("a.jsonl", [{"prompt": messages[:3], "completion": messages[3:]}])
    assert seen(mill.build(TOKENIZE)) == ["q\na$r\n[b$]"]


@pytest.mark.parametrize(
    "escape", ["''.__class__.__mro__", "'{0.__class__.__mro__}'.format('')", "messages.clear()"]
)
def test_a_template_stays_in_its_sandbox(mill, escape):
    with_tokenizer(mill).write("a.jsonl", [dialogue("q", "a")])
    assert "unsafe" in mill.refusal(recipe(f"{{{{ {escape} }}}}{CHATML}"), UsageError)


def test_a_templates_today_is_the_recipes(mill):
    with_tokenizer(mill).write("a.jsonl", [dialogue("q", "a")])
    dated = recipe("{{ strftime_now('%Y-%m-%d') }}" + CHATML)
    assert seen(mill.build(dated))[0].startswith("2024-07-26^")
    assert seen(mill.build(f"{dated}date = 2031-02-03"))[0].startswith("2031-02-03^")


@pytest.fixture(scope="module")
def shared_mill(tmp_path_factory):
    return with_tokenizer(Mill(tmp_path_factory.mktemp("dialogues")))


@quick
@given(st.lists(st.sampled_from(["<|turn|>", "<|endoftext|>", "<|", "|>", "x", "q"]), min_size=1))
def test_text_that_spells_a_special_token_stays_text(shared_mill, parts):
    text = "".join(parts)
    shared_mill.write("a.jsonl", [dialogue(text, text, tool_calls=[call("f", **{text: text})])])
    made = json.dumps(call("f", **{text: text})["function"])
    assert seen(shared_mill.build(recipe())) == [f"^user:{text}$;^assistant:[{text}{made}$];"]


def test_rendering_in_other_processes_gives_the_same_rows(mill):
    with_tokenizer(mill)
    for name in "abcd":
        mill.write(f"{name}.jsonl", [dialogue(f"{name}{n}", "<|turn|>") for n in range(3000)])
    sources = "".join(f'[[source]]\npath = "data/{name}.jsonl"\n' for name in "abcd")
    done = run("build", mill.recipe(sources + recipe()), "--store", mill.store, "--workers", 4)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    expected = [f"^user:{name}{n}$;^assistant:[<|turn|>$];" for name in "abcd" for n in range(3000)]
    assert seen(Built(corpusmill.open(mill.store / "corpus"))) == expected


def test_a_tokenizer_that_changes_the_text_still_gets_an_exact_mask(mill):
    with_tokenizer(mill, normalizer={"type": "Lowercase"}).write("a.jsonl", [dialogue("Q", "AB")])
    assert seen(mill.build(recipe())) == ["^user:q$;^assistant:[ab$];"]


def test_rows_that_cannot_be_learnt_from_are_rejects_with_their_lines(mill):
    rows = [
        dialogue("q", "a"),
        dialogue("bad", "a"),
        dialogue("q"),
        dialogue("q", "b", weight=0),
        dialogue("q", "", tool_calls=[call("tide")]),
        {"messages": [{"role": "narrator", "content": "n"}, *dialogue("q", "a")["messages"]]},
        dialogue("bad", "a"),
    ]
    with_tokenizer(mill).write("a.jsonl", rows)
    template = recipe(
        "{% for m in messages if m.role != 'narrator' %}{{ m.content }}<|endoftext|>"
        "{% if m.content == 'bad' %}{{ raise_exception('No bad words.') }}{% endif %}{% endfor %}"
    )
    assert "a.jsonl:2: The chat template refuses the row: No bad words." in mill.refusal(template)
    assert "6 of 7 rows are rejects" in run("check", mill.recipe(template)).stderr
    built = mill.build(LENIENT + template)
    assert seen(built) == ["q$[a$]"]
    causes = ["refuses", "nothing to learn", "nothing to learn", "`tide`", "`narrator`", "refuses"]
    for line, (reject, cause) in enumerate(zip(built.rejects, causes, strict=True), 2):
        assert (reject["line"], json.loads(reject["raw"])) == (line, rows[line - 1])
        assert cause in reject["reason"]


def test_documents_and_dialogues_share_a_corpus_and_the_summary_counts_each(mill):
    with_tokenizer(mill, bos=True).write("web/a.jsonl", [{"text": "doc"}])
    mill.write("chat/a.jsonl", [dialogue("q", "a"), {"text": "x"}])
    sources = '[[source]]\npath = "data/web"\n[[source]]\npath = "data/chat"\n'
    assert seen(mill.build(sources + TOKENIZE)) == ["[^doc$]", "^q\n[a$]", "[^x$]"]
    for card in ([], ["--card"]):
        lines = map(str.split, run("show", mill.store / "corpus", *card).stdout.splitlines())
        tokens = {words[0]: words[-1] for words in lines if len(words) == 8}
        assert tokens.items() >= {"web": "5", "chat": "8", "total": "13"}.items()
    assert run("head", mill.store / "corpus", "--tokens", "-n", 2).stdout.splitlines()[2:] == [
        "chat/a.jsonl:1: 5 tokens, 2 learnt",
        "    <|turn|>q",
        "    ⟦a<|endoftext|>⟧",
    ]


def test_a_document_begins_with_the_tokenizers_bos_in_blocks_and_exports(mill):
    with_tokenizer(mill, bos=True).write("a.txt", "ab\nc\n")
    corpus = mill.build(TOKENIZE).corpus
    (batch,) = corpus.stream(batch_size=1, seq_len=7, shuffle=False)
    assert spelt(batch["input_ids"][0]) == "^ab$^c$"
    data = next(export(corpus, "mmap", mill.folder / "out")).read_bytes()
    assert spelt(data[::2]) == "^ab$^c$"


USER, GOOD, BAD = (dialogue("q", text)["messages"] for text in ("", "yes", "no"))


@pytest.mark.parametrize("convert", ["", 'convert = "messages"\n'])
@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "q", "chosen": "yes", "rejected": "no"},
        {"prompt": USER[:1], "chosen": GOOD[1:], "rejected": BAD[1:]},
        {"chosen": GOOD, "rejected": BAD},
        {"prompt": "q", "chosen": GOOD, "rejected": BAD, "messages": GOOD},
        {
            "conversations": [{"from": "human", "value": "q"}],
            "chosen": {"from": "gpt", "value": "yes"},
            "rejected": {"from": "gpt", "value": "no"},
        },
        {"query": "q", "response": "yes", "rejected_response": "no"},
        {"src": ["q"], "tgt": [], "response": ["no", "yes"], "sort": [0, 1]},
    ],
)
def test_a_preference_pair_has_both_answers_and_streams_padded(mill, row, convert):
    with_tokenizer(mill).write("a.jsonl", [row])
    built = mill.build(convert + TOKENIZE)
    assert seen(built, "chosen_") + seen(built, "rejected_") == ["q\n[yes$]", "q\n[no$]"]
    (batch,) = built.corpus.stream(batch_size=1, seq_len=7)
    assert spelt(batch["chosen_input_ids"][0], batch["chosen_loss_mask"][0]) == "__yes$_"
    assert spelt(batch["rejected_input_ids"][0], batch["rejected_loss_mask"][0]) == "__no$__"
    with pytest.raises(UsageError, match=r"1 pairs of the 1 rows .* Raise it to 6"):
        built.corpus.stream(batch_size=1, seq_len=5)


def test_two_transcripts_are_learnt_from_where_they_part(mill):
    with_tokenizer(mill).write("a.jsonl", [{"chosen": "H: q A: sure", "rejected": "H: q A: sorry"}])
    built = mill.build(TOKENIZE)
    assert seen(built, "chosen_") == ["H: q A:[ sure$]"]
    for format in ("mmap", "knover"):
        with pytest.raises(UsageError, match="preference pairs"):
            export(built.corpus, format, mill.folder / "out")


def test_a_converted_pair_keeps_all_the_turns_that_its_sides_share(mill):
    chosen, rejected = (dialogue("q", "a", "r", last)["messages"] for last in "yn")
    with_tokenizer(mill).write("a.jsonl", [{"prompt": "r", "chosen": chosen, "rejected": rejected}])
    assert seen(mill.build(f'convert = "messages"\n{TOKENIZE}'), "chosen_") == ["q\na$r\n[y$]"]


@pytest.mark.parametrize("convert", ["", 'convert = "messages"\n'])
@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_masking_reaches_into_a_calls_arguments_and_leaves_them_json(mill, convert, spell):
    arguments = spell({"to": "Hi\nal@example.com", "at": "Host:\n8.8.4.4"})
    calls = [{"function": {"name": "f", "arguments": arguments}}]
    with_tokenizer(mill).write("a.jsonl", [dialogue("q", "", tool_calls=calls)])
    built = mill.build(f"{convert}[edit]\nmask = true\n{recipe()}")
    assert r'{"to": "Hi\n<EMAIL>", "at": "Host:\n<IP>"}' in seen(built)[0]
    assert "tool_calls: json" in built.schema["messages"]


def test_a_weight_of_0_is_never_lost(mill):
    rows = [dialogue("q", "a", "r", "b"), dialogue("q", "c", weight="1")]
    rows[0]["messages"][1]["weight"] = 0
    with_tokenizer(mill).write("a.jsonl", rows)
    assert seen(mill.build(TOKENIZE)) == ["q\na$r\n[b$]", "q\n[c$]"]
    assert "a.jsonl:1: An answer is not to be learnt" in mill.refusal('convert = "src_tgt"')


def test_a_file_with_nothing_to_learn_stops_the_build_however_small_it_is(mill):
    with_tokenizer(mill).write("train.jsonl", [dialogue(f"{n}", "a") for n in range(300)])
    mill.write("dev.jsonl", [dialogue("q", "a", role="chatgpt")])
    assert "Most of dev.jsonl is rejected" in mill.refusal(TOKENIZE)


@needs_samples
def test_paddlenlps_preference_sample_has_something_to_learn_on_both_sides(mill):
    source = f'[[source]]\npath = "{SAMPLES}/paddlenlp/llm/dpo_data"\n'
    rows = (
        with_tokenizer(mill)
        .build(source + TOKENIZE)
        .rows("dev", ["chosen_loss_mask", "rejected_loss_mask"])
    )
    assert len(rows) == 8
    assert all(sum(mask) > 1 for row in rows for mask in row.values())
