import json
import os
import subprocess
import sys

import pytest

from mill import QUICKSTART, run


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    return folder / "corpora" / "quickstart", run(
        "build", QUICKSTART, "--store", folder / "corpora"
    )


def test_a_build_ends_with_a_summary_that_accounts_for_every_row(built):
    corpus, result = built
    assert result.returncode == 0
    heads, counts = (line.split()[1:] for line in result.stdout.splitlines()[2:4])
    assert dict(zip(heads, counts, strict=True)) == {
        "read": "30", "published": "25", "rejected": "1",
        "duplicates": "3", "leaked": "1", "filtered": "0",
    }  # fmt: skip
    assert "Compared as documents on text: exact and near at 0.8." in result.stdout
    assert "Validated" in result.stderr
    assert run("show", corpus).stdout == result.stdout


def test_json_is_for_programs(built):
    corpus, _ = built
    assert json.loads(run("show", corpus, "--json").stdout)["counts"]["read"] == 30
    rows = run("head", corpus, "--split", "dev", "-n", 2, "--json").stdout.splitlines()
    assert [json.loads(row)["_line"] for row in rows] == [1, 2]
    reject = json.loads(run("rejects", corpus, "--json").stdout)
    assert list(reject) == ["file", "line", "reason", "raw"]


def test_output_is_utf8_in_any_locale(built):
    result = run("head", built[0], "-n", 30, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "的" in result.stdout


def test_rows_cannot_steer_the_terminal(mill):
    mill.write("a.jsonl", '{"text": "\\u001b[2J[bold]"}\n' * 200 + "\x1b[2J\tbroken")
    mill.build()
    assert "text: \\x1b[2J[bold]" in run("head", mill.store / "corpus").stdout
    assert "    \\x1b[2J⇥broken" in run("rejects", mill.store / "corpus").stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["build", "data"], 1, "a.jsonl:1: Not valid JSON"),
        (["show", "nothing"], 1, "There is no corpus at"),
        (["build", "nothing"], 2, "nothing does not exist"),
        (["build", "data", "--workers", "many"], 2, "--workers"),
        (["biuld"], 2, "build"),
    ],
)
def test_a_failure_has_its_cause_its_exit_code_and_no_traceback(mill, arguments, code, message):
    mill.write("a.jsonl", "broken")
    result = run(*arguments, cwd=mill.folder)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import corpusmill.cli", {"pyarrow", "pydantic", "prefect", "duckdb", "numba"}),
        (f"import corpusmill; corpusmill.build({str(QUICKSTART)!r})", {"prefect"}),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert not absent & set(loaded.stdout.split())


def test_check_publishes_nothing_and_fails_on_any_reject(mill):
    mill.write("a.jsonl", [{"text": f"row {n}"} for n in range(500)])
    assert run("check", "data", cwd=mill.folder).returncode == 0
    mill.write("b.tsv", "text\n" + "x\ty\n" + "good\n" * 9)
    result = run("check", "data", cwd=mill.folder)
    assert result.returncode == 1
    assert "b.tsv:2: 2 fields" in result.stdout
    assert "1 of 510 rows are rejects" in result.stderr
    assert not (mill.folder / "corpora").exists()


def test_init_prints_a_recipe_that_builds_the_same_corpus(mill):
    mill.write(
        "a.jsonl", [{"text": "a", 'odd "名"\n[x]': [{"a b": 1.5}], "none": None, "meta": {}}]
    )
    recipe = run("init", "data", cwd=mill.folder).stdout
    assert 'text = "string"' in recipe
    assert mill.build(recipe).checksums == mill.build().checksums
