"""Tokenize dialogues beside `datasets.map`, and pack them beside TRL's best-fit packing.

    python benchmarks/chat.py DIR --peers-python PYTHON

DIR holds JSON Lines with `text`, from whose paragraphs the dialogues are made. PYTHON has trl.
"""

import json
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from huggingface_hub import hf_hub_download
from timing import measure, parser_for

import corpusmill

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTHS = (1024, 2048, 8192, 32768, 131072)

MAP = """
import sys, time, datasets, transformers
data, folder, cache, cores = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
def tokenize(batch):
    return {"input_ids": tokenizer.apply_chat_template(batch["messages"])["input_ids"]}
start = time.perf_counter()
rows = datasets.load_dataset("json", data_files=data, cache_dir=cache)["train"]
rows = rows.map(tokenize, batched=True, num_proc=int(cores))
print(time.perf_counter() - start, sum(len(c.flatten()) for c in rows.data["input_ids"].chunks))
"""
PACK = """
import sys, time, datasets, pyarrow.compute as pc, pyarrow.parquet as pq, trl.data_utils
seq_len = int(sys.argv[1])
table = pq.read_table(sys.argv[2:], columns=["input_ids", "loss_mask"])
rows = datasets.Dataset(table.filter(pc.less_equal(pc.list_value_length(table[0]), seq_len)))
start = time.perf_counter()
packed = trl.data_utils.pack_dataset(rows, seq_len, "bfd")
print(time.perf_counter() - start, len(packed))
"""


def write_dialogues(texts: Path, path: Path, count: int) -> None:
    """One to three rounds. A question is one paragraph, and an answer one to four."""
    lines = (line for file in sorted(texts.glob("*.jsonl")) for line in file.open())
    paragraphs = [each for line in lines for each in json.loads(line)["text"].split("\n")]
    paragraphs = [each for each in paragraphs if 60 < len(each) < 1500]
    draw = random.Random(0)
    with path.open("w") as file:
        for _ in range(count):
            messages = []
            for _ in range(draw.choice([1, 1, 2, 3])):
                answer = "\n\n".join(draw.choices(paragraphs, k=draw.randint(1, 4)))
                messages.append({"role": "user", "content": draw.choice(paragraphs)})
                messages.append({"role": "assistant", "content": answer})
            print(json.dumps({"messages": messages}), file=file)


def build(folder: Path, name: str, source: Path) -> float:
    recipe = folder / f"{name}.toml"
    path = json.dumps(str(source.absolute()))
    recipe.write_text(f'store = "store"\n[[source]]\npath = {path}\n[tokenize]\ntokenizer = "."\n')
    shutil.rmtree(folder / "store" / name, ignore_errors=True)
    return measure([sys.executable, "-m", "corpusmill", "build", recipe]).seconds


def tokenizing(folder: Path, python: str, repeats: int) -> str:
    data = folder / "dialogues.jsonl"
    runs = []
    for _ in range(repeats):
        ours = build(folder, "dialogues", data)
        with tempfile.TemporaryDirectory() as cache:
            run = measure([python, "-c", MAP, data, folder, cache, len(os.sched_getaffinity(0))])
        seconds, tokens = run.stdout.split()
        runs.append((ours, float(seconds), run.seconds))
    ours, theirs, process = map(median, zip(*runs, strict=True))
    own_tokens = corpusmill.open(folder / "store/dialogues").manifest.splits["train"].tokens
    return (
        f"{own_tokens:,} tokens in {ours:.1f} s. datasets: {int(tokens):,} in {theirs:.1f} s, "
        f"{theirs / ours:.1f}x; with its imports {process:.1f} s, {process / ours:.1f}x"
    )


def epoch(corpus: corpusmill.Corpus, seq_len: int, **options: str) -> tuple[float, float, int]:
    """The seconds to pack, those to pack and stream an epoch, and its blocks."""
    start = time.perf_counter()
    stream = corpus.stream(batch_size=max(1, 65536 // seq_len), seq_len=seq_len, **options)
    packed = time.perf_counter()
    blocks = sum(len(batch["input_ids"]) for batch in stream)
    return packed - start, time.perf_counter() - start, blocks


def packing(corpus: corpusmill.Corpus, seq_len: int, python: str, repeats: int) -> str:
    runs = []
    for _ in range(repeats):
        seconds, blocks = measure([python, "-c", PACK, seq_len, *corpus.files()]).stdout.split()
        runs.append((*epoch(corpus, seq_len, too_long="skip"), float(seconds), int(blocks)))
    ours, streamed, own_blocks, theirs, blocks = map(median, zip(*runs, strict=True))
    return (
        f"{seq_len:,}: {own_blocks:,.0f} blocks in {ours:.2f} s, streamed in {streamed:.2f} s. "
        f"TRL: {blocks:,.0f} in {theirs:.2f} s. {own_blocks / blocks:.3f} of its blocks, "
        f"{theirs / ours:.1f}x its speed"
    )


def padding(corpus: corpusmill.Corpus, seq_len: int, pack: str) -> str:
    start = time.perf_counter()
    real = total = 0
    for batch in corpus.stream(batch_size=max(1, 65536 // seq_len), seq_len=seq_len, pack=pack):
        real += np.count_nonzero(batch["loss_mask"])
        total += batch["loss_mask"].size
    rate = real / (time.perf_counter() - start) / 1e6
    return f"{pack} {1 - real / total:.3%} of padding, {rate:.0f}M tokens/s"


def main() -> None:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("input", type=Path)
    parser.add_argument("--dialogues", type=int, default=200_000)
    parser.add_argument("--template", type=Path, help="another chat template than the model's")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["tokenizing", "packing"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as name:
        folder = Path(name)
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(hf_hub_download(MODEL, file), folder / file)
        if arguments.template:
            shutil.copy(arguments.template, folder / "chat_template.jinja")
        write_dialogues(arguments.input, folder / "dialogues.jsonl", arguments.dialogues)
        if arguments.only != "packing":
            print(tokenizing(folder, arguments.peers_python, arguments.repeats), flush=True)
        if arguments.only == "tokenizing":
            return
        build(folder, "dialogues", folder / "dialogues.jsonl")
        build(folder, "documents", arguments.input)
        dialogues = corpusmill.open(folder / "store/dialogues")
        for seq_len in (2048, 32768):
            print(packing(dialogues, seq_len, arguments.peers_python, arguments.repeats))
        documents = corpusmill.open(folder / "store/documents")
        for seq_len in LENGTHS:
            results = (padding(documents, seq_len, pack) for pack in ("cut", "whole"))
            print(f"{seq_len:,}:", "; ".join(results))


if __name__ == "__main__":
    main()
