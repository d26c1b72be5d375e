"""Tokenize at build time against the bare tokenizer, stream packed blocks, and train from MinIO.

    uv run --extra cpu benchmarks/tokens.py DIR [--train STEPS]

DIR holds JSON Lines with `text`. The tokenizer is GPT-2's, from the Hub.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download
from timing import measure, parser_for
from tokenizers import Tokenizer

import corpusmill
from servers import minio, upload


def build(recipe: Path) -> float:
    shutil.rmtree(recipe.with_name("store") / recipe.stem, ignore_errors=True)
    return measure([sys.executable, "-m", "corpusmill", "build", recipe]).seconds


def bare(path: str, corpus: corpusmill.Corpus) -> float:
    """On all cores, with the texts at hand as Python strings, and nothing done with the result."""
    tokenizer, seconds = Tokenizer.from_file(path).compile(), 0.0
    for file in corpus.files():
        texts = pq.read_table(file, columns=["text"])["text"].to_pylist()
        start = time.perf_counter()
        tokenizer.encode_batch(texts, add_special_tokens=False, encode_special_tokens=True)
        seconds += time.perf_counter() - start
    return seconds


def packed(corpus: corpusmill.Corpus) -> float:
    start = time.perf_counter()
    tokens = sum(
        np.count_nonzero(b["loss_mask"]) for b in corpus.stream(batch_size=64, seq_len=1024)
    )
    return tokens / (time.perf_counter() - start)


def train(folder: Path, steps: int) -> str:
    corpus = corpusmill.open(folder)
    counts = np.zeros(corpus.vocab_size)
    for batch in corpus.stream(batch_size=4096, seq_len=1024, as_bytes=True):
        counts += np.bincount(batch["input_ids"][batch["loss_mask"]], minlength=len(counts))
    shares = counts[counts > 0] / counts.sum()
    with minio() as env, tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "corpusmill", "train", upload(folder, env), "--out", out]
        start = time.perf_counter()
        log = subprocess.check_output(
            [*command, "--steps", str(steps)], env=env, stderr=subprocess.STDOUT, text=True
        )
        first = [line for line in log.splitlines() if "first batch" in line]
        seconds = time.perf_counter() - start
        lines = list(map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines()))
    return (
        f"{folder.name}: dev loss {lines[-1]['dev_loss']:.2f} after {steps} steps "
        f"and {seconds:.0f} s; unigram entropy {-(shares * np.log(shares)).sum():.2f}; "
        f"{median(line['tokens_per_s'] for line in lines):,.0f} tokens/s; "
        f"{lines[-1]['data_wait']:.2%} waiting for data. {first[0]}"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train", type=int, metavar="STEPS", help="on the corpus's bytes")
    arguments = parser.parse_args()
    tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as name:
        folder, source = Path(name), json.dumps(str(arguments.input.absolute()))
        recipe = f'store = "store"\n[[source]]\npath = {source}\n[split]\ndev = 0.01\n'
        (folder / "bytes.toml").write_text(recipe)
        (folder / "gpt2.toml").write_text(
            f"{recipe}[tokenize]\ntokenizer = {json.dumps(tokenizer)}"
        )
        runs = []
        for _ in range(arguments.repeats):
            plain, tokenized = build(folder / "bytes.toml"), build(folder / "gpt2.toml")
            corpus = corpusmill.open(folder / "store/gpt2")
            runs.append((plain, tokenized, bare(tokenizer, corpus), packed(corpus)))
        plain, tokenized, alone, rate = map(median, zip(*runs, strict=True))
        print(
            f"{corpus.manifest.splits['train'].tokens:,} tokens. Plain build {plain:.1f} s, "
            f"with tokens {tokenized:.1f} s, bare tokenizer {alone:.1f} s: "
            f"{(tokenized - plain) / alone:.2f}x.\n"
            f"Packed in blocks of 1,024: {rate / 1e6:,.0f}M tokens/s."
        )
        if arguments.train:
            print(train(folder / "store/bytes", arguments.train))


if __name__ == "__main__":
    main()
