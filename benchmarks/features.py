"""Time every feature through every interface, on a small and a large input.

    uv run benchmarks/features.py SMALL LARGE [--only NAME ...]

Both are folders of JSON Lines with `id` and `text`. A command's time is that of its process.
Python's is the call alone, after the imports. A deployment's is from Running to Completed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import islice
from pathlib import Path

from huggingface_hub import hf_hub_download
from timing import CORPUSMILL, OFFLINE, isolate_this_process, parser_for

from servers import deployed, serving_recipe

RULES = ("gopher_repetition", "gopher_quality", "c4", "fineweb")
BUILDS = {
    "build": "",
    "carve a split": "[split]\ndev = 0.01",
    "normalize": '[edit]\nnormalize = "NFKC"',
    "mask": "[edit]\nmask = true",
    "boilerplate": "[edit]\nboilerplate = 100",
    "where": '[[filter]]\nwhere = "length(text) > 200"',
    "keep_languages": '[[filter]]\nkeep_languages = ["en", "zh", "ru"]',
    "python": '[[filter]]\npython = "mine.py:keep"',
    **{name: f'[[filter]]\nrules = "{name}"' for name in RULES},
    "decontaminate": '[decontaminate]\nbenchmarks = "quiz.jsonl"',
    "against": '[dedup]\nagainst = "store/part"',
    "takedown": '[takedown]\nfile = "ids.txt"',
    "tokenize": '[tokenize]\ntokenizer = "tokenizer.json"',
}
FILTER = "import pyarrow.compute as pc\ndef keep(b): return pc.match_substring(b['text'], 'e')"
TIMED = "import corpusmill, time; corpusmill.{}; t = time.time(); {}; print(time.time() - t)"
STREAM = "sum(map(len, corpusmill.open('store/cli').stream(batch_size=256{})))"


def command(folder: Path, *words: object) -> float:
    start = time.perf_counter()
    subprocess.run([CORPUSMILL, *map(str, words)], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def call(folder: Path, entry: str, code: str) -> float:
    program = [sys.executable, "-c", TIMED.format(entry, code)]
    return float(subprocess.run(program, cwd=folder, capture_output=True, check=True).stdout)


def prepare(folder: Path, data: Path, tokenizer: str) -> Path:
    """What the recipes refer to. Returns the largest file, on which it is all based."""
    largest = max(data.glob("*.jsonl"), key=lambda path: path.stat().st_size)
    with largest.open(encoding="utf-8") as file:
        rows = list(map(json.loads, islice(file, 0, None, 10)))
    passages = (json.dumps({"q": row["text"][len(row["text"]) // 2 :][:300]}) for row in rows[:100])
    (folder / "quiz.jsonl").write_text("\n".join(passages))
    (folder / "ids.txt").write_text("\n".join(row["id"] for row in rows[:100]), "utf-8")
    (folder / "mine.py").write_text(FILTER)
    shutil.copy(tokenizer, folder / "tokenizer.json")
    (folder / "part.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(folder, "build", "part.jsonl", "--store", "store")
    return largest


def measure(folder: Path, data: Path, tokenizer: str, api: str, only: list[str]) -> dict[str, list]:
    largest, recipe, cli = (
        prepare(folder, data, tokenizer),
        folder / "r.toml",
        partial(command, folder),
    )

    def builds() -> list[float]:
        return [
            cli("build", recipe, "--name", "cli"),
            call(folder, "build", "corpusmill.build('r.toml', name='python')"),
            deployed(
                api, "build-corpus", recipe=str(recipe), name="served", store=f"{folder}/store"
            ),
        ]

    def write(text: str) -> None:
        recipe.write_text(f'store = "store"\n[[source]]\npath = {json.dumps(str(data))}\n{text}')

    times = {}
    for name in only or BUILDS:
        for corpus in ("cli", "python", "served"):
            shutil.rmtree(folder / "store" / corpus, ignore_errors=True)
        write(BUILDS[name])
        times[name] = builds()
    if only:
        return times
    times["refresh, unchanged"] = builds()
    times["stream, packed"] = [None, call(folder, "open", STREAM.format(", seq_len=1024")), None]
    times["export mmap"] = [cli("export", "store/cli", "--format=mmap", "--out=out"), None, None]
    write(BUILDS["takedown"])
    cli("build", recipe, "--name", "cli")
    times["stream"] = [None, call(folder, "open", STREAM.format("")), None]
    for name, words in {
        "check": ("check", data),
        "show": ("show", "store/cli"),
        "why": ("why", "store/cli", f"{largest.name}:2"),
        "sql": ("sql", "store/cli", "SELECT sum(length(text)) FROM train"),
        "report": ("report", "store/cli"),
        "diff": ("diff", "store/cli"),
        "verify": ("verify", "store/cli"),
        "export jsonl": ("export", "store/cli", "--format=jsonl", "--out=out"),
    }.items():
        times[name] = [cli(*words), None, None]
    purge = deployed(api, "gc-corpus", corpus=f"{folder}/store/cli", purge=True)
    return times | {"gc --purge": [cli("gc", "store/cli", "--purge"), None, purge]}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("inputs", nargs=2, type=Path)
    parser.add_argument("--only", nargs="+", choices=BUILDS, default=[])
    arguments = parser.parse_args()
    if "TOKENIZER" not in os.environ:
        os.environ["TOKENIZER"] = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    isolate_this_process()
    os.environ.update(OFFLINE)
    rows = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as home,
        serving_recipe([str(arguments.inputs[0])], dict(os.environ), home) as api,
    ):
        for number, data in enumerate(arguments.inputs):
            (folder := Path(home, str(number))).mkdir()
            times = measure(folder, data.absolute(), os.environ["TOKENIZER"], api, arguments.only)
            for name, some in times.items():
                rows[name] += ["" if each is None else f"{each:.2f}" for each in some]
    print("| Seconds | Small: CLI | Python | Deployment | Large: CLI | Python | Deployment |")
    print("|---|" + "---:|" * 6)
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
