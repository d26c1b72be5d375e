"""Compare a build's ids and masks with those of transformers, for real chat templates.

    python benchmarks/chat_fidelity.py FOLDER [TEMPLATE...]

The default is every template in the `trl` wheel. `.ci/run` installs the oracle in `.tools/oracle`.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from hard_dialogues import hard_dialogues

import corpusmill

ROOT = Path(__file__).resolve().parents[1]
ORACLE = ROOT / ".tools" / "oracle"
SAMPLES = ROOT.parent / "shared" / "samples" / "paddlenlp" / "llm"
RECIPE = """
[[source]]
path = "../dialogues.jsonl"
[validate]
max_reject_rate = 1
[dedup]
exact = false
[tokenize]
tokenizer = "."
"""


def run_oracle(folder, rows, templates):
    """Returns a folder for each template and vocabulary."""
    folder.mkdir(parents=True, exist_ok=True)
    dialogues = folder / "dialogues.jsonl"
    dialogues.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [sys.executable, ROOT / "benchmarks" / "chat_oracle.py", dialogues, folder]
    env = os.environ | {"PYTHONPATH": str(ORACLE), "HF_HUB_OFFLINE": "1"}
    subprocess.run([*command, *templates], env=env, check=True)
    return sorted(path.parent for path in folder.glob("*/expected.json"))


def built(folder):
    """The rows and the reasons for the rejects, by line."""
    (folder / "corpus.toml").write_text(RECIPE)
    try:
        corpusmill.build(folder / "corpus.toml", store=folder / "store")
    except corpusmill.CorpusmillError as error:
        return {}, {0: str(error)}
    corpus = corpusmill.open(folder / "store" / "corpus")
    rows = corpus.head(n=10**6, columns=["_line", "input_ids", "loss_mask"]).to_pylist()
    rejects = (row for table in corpus.rejects() for row in table.to_pylist())
    return {row["_line"]: row for row in rows}, {row["line"]: row["reason"] for row in rejects}


def compare(folder):
    """Count the dialogues by their outcomes."""
    rows, rejects = built(folder)
    outcomes = Counter()
    for line, theirs in enumerate(json.loads((folder / "expected.json").read_text()), 1):
        if not theirs:
            outcomes["transformers fails, or loses a call or an answer"] += 1
            continue
        if line not in rows:
            outcomes[f"rejected: {rejects.get(line, rejects.get(0)).split('`')[0][:70]}"] += 1
            continue
        ids, mask = rows[line]["input_ids"], rows[line]["loss_mask"]
        if ids == theirs["ids"]:
            outcomes["same ids"] += 1
        elif ids[:-1] == theirs["ids"] and mask[-1]:
            outcomes["same ids, and a stop token"] += 1
        else:
            outcomes["OTHER IDS"] += 1
        if theirs["mask"]:
            outcomes["same mask" if mask == theirs["mask"] else "OTHER MASK"] += 1
    return outcomes


def sample_dialogues():
    """PaddleNLP's samples for fine-tuning, as `messages`."""
    from corpusmill.validate.convert import convert

    files = sorted(SAMPLES.glob("data/*.json"))
    lines = (line for file in files for line in file.read_text().splitlines())
    return [{"messages": convert(json.loads(line), "messages")["messages"]} for line in lines]


def main(folder, *templates):
    total = Counter()
    for each in run_oracle(Path(folder), hard_dialogues(100) + sample_dialogues(), templates):
        outcomes = compare(each)
        total += outcomes
        print(each.name, dict(outcomes), flush=True)
    print(*(f"{count:>9,}  {outcome}" for outcome, count in total.most_common()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
