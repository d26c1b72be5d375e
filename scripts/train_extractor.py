"""Train the model that chooses a page's main text, and cross-validate it by host.

    uv run --with catboost --with torch scripts/train_extractor.py PAGES [--folds 5] [--save]

PAGES is JSON Lines with a page's `url`, `html`, its main text as `truth`, and optionally its `set`.
With --folds, each host's pages are scored by a model that never saw that host. --save trains on all
pages, and replaces the model in the package.
"""

import argparse
import json
import re
import tempfile
import unicodedata
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import torch
from catboost import CatBoostClassifier
from plain_pages import plain_pages

from corpusmill.ingest.html.extract import Scanned, main_text, scan_page
from corpusmill.ingest.html.features import add_context, first_features
from corpusmill.ingest.html.model import WEIGHTS, Network, Trees, apply_network, score_blocks

SHINGLE = 4
DEPTH = 6
TREES = 600
HIDDEN_UNITS = 64
STEPS = 1500
BATCH = 256
INNER_FOLDS = 4
PLAIN_PAGES = 800
PLAIN_WEIGHTS = {"weight": 0.15, "line_worth": 15}
"""Their short lines are what they are there for."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class Example(NamedTuple):
    """A page, with a label and a weight for each block."""

    set: str
    host: str
    truth: str
    scanned: Scanned
    labels: np.ndarray
    weights: np.ndarray


def words_of(text):
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def shingles_of(words):
    size = min(SHINGLE, len(words))
    return [tuple(words[n : n + size]) for n in range(len(words) - size + 1)] if words else []


def f1(truth, text):
    wanted, found = (Counter(shingles_of(words_of(each))) for each in (truth, text))
    return 2 * (wanted & found).total() / max(wanted.total() + found.total(), 1)


def label(row):
    """A block's label is the share of its words that lie in a shingle of the truth."""
    scanned = scan_page(row["html"].encode(), "utf-8")
    spans = scanned.page.blocks[["start", "stop"]].tolist()
    blocks = [words_of(scanned.text[a:b].tobytes().decode()) for a, b in spans]
    shingles = shingles_of([word for block in blocks for word in block])
    wanted = Counter(shingles_of(words_of(row["truth"])))
    found = Counter(shingles)
    sizes = np.array(list(map(len, blocks)), np.int64)
    covered = np.zeros(sizes.sum() + 1)
    for start, shingle in enumerate(shingles):
        if shingle in wanted:  # text that the page repeats is wanted only so often
            window = covered[start : start + len(shingle)]
            np.maximum(window, min(1, wanted[shingle] / found[shingle]), out=window)
    ends = np.cumsum(sizes)
    sums = np.append(0, np.cumsum(covered))
    labels = np.clip((sums[ends] - sums[ends - sizes]) / np.maximum(sizes, 1), 0, 1)
    # Each page counts the same in F1, so a word weighs more where the main text is short.
    worth = (sizes + row.get("line_worth", 1)) * (sizes > 0)
    weights = worth / ((worth * labels).sum() + 0.15 * worth.sum() + 30) * row.get("weight", 1)
    host = (urlsplit(row["url"]).hostname or "").removeprefix("www.")
    return Example(row.get("set", "all"), host, row["truth"], scanned, labels, weights)


def stacked(features, examples):
    """A row of features for each block of these pages, with its label and its weight."""
    labels = np.concatenate([example.labels for example in examples])
    weights = np.concatenate([example.weights for example in examples])
    return np.concatenate(features, axis=1).T, labels, weights


def fit_network(matrix, labels, weights):
    torch.manual_seed(0)
    sizes = (np.abs(column[column != 0]) for column in matrix[::7].T)
    scales = np.array([np.median(each) if len(each) else 1 for each in sizes], np.float32)
    inputs = torch.tensor(matrix / (np.abs(matrix) + scales))
    mean, spread = inputs.mean(0), inputs.std(0) + 0.1
    targets = torch.tensor(labels, dtype=torch.float32)
    hidden, output = torch.nn.Linear(len(scales), HIDDEN_UNITS), torch.nn.Linear(HIDDEN_UNITS, 1)
    dropout = torch.nn.Dropout(0.2)
    model = torch.nn.Sequential(dropout, hidden, torch.nn.ReLU(), dropout, output)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=STEPS)
    draws = torch.multinomial(torch.tensor(weights), STEPS * BATCH, replacement=True)
    for rows in draws.view(STEPS, BATCH):
        logits = model((inputs[rows] - mean) / spread)[:, 0]
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
        optimizer.step()
        schedule.step()
    folded = hidden.weight / spread
    arrays = folded, hidden.bias - folded @ mean, torch.cat([output.weight[0], output.bias])
    return Network(scales, *(array.detach().numpy() for array in arrays))


def fit_trees(matrix, labels, weights):
    model = CatBoostClassifier(
        loss_function="CrossEntropy",
        iterations=TREES,
        depth=DEPTH,
        learning_rate=0.05,
        l2_leaf_reg=30,
        rsm=0.1,
        random_strength=3,
        border_count=48,
        random_seed=0,
        verbose=False,
        allow_writing_files=False,
    )
    # Most blocks are short links that weigh next to nothing. A sample of those does as well.
    chances = np.minimum(weights / weights.mean(), 1)
    rows = np.random.default_rng(0).random(len(weights)) < chances
    model.fit(
        matrix[rows], labels[rows], sample_weight=weights[rows] / chances[rows] / weights.mean()
    )
    return as_trees(model)


def as_trees(model):
    with tempfile.NamedTemporaryFile() as file:
        model.save_model(file.name, format="json")
        saved = json.loads(Path(file.name).read_text())["oblivious_trees"]
    # A level that a tree lacks is never passed.
    trees = Trees(
        np.zeros((len(saved), DEPTH), np.uint8),
        np.full((len(saved), DEPTH), np.inf, np.float32),
        np.zeros((len(saved), 1 << DEPTH), np.float32),
    )
    for number, tree in enumerate(saved):
        trees.leaves[number, : len(tree["leaf_values"])] = tree["leaf_values"]
        for level, split in enumerate(tree["splits"] or ()):
            trees.features[number, level] = split["float_feature_index"]
            trees.thresholds[number, level] = split["border"]
    return trees


def fold_of(example, folds, salt):
    return zlib.crc32(f"{salt}{example.host}".encode()) % folds


def train(examples):
    """The trees learn from scores that a network gave to hosts that it had not seen."""
    described = [first_features(example.scanned.page) for example in examples]
    firsts = [features[:row] for features, row in described]
    seconds = [None] * len(examples)
    folds = [fold_of(example, INNER_FOLDS, "inner") for example in examples]
    for fold in range(INNER_FOLDS):
        others = [n for n, own in enumerate(folds) if own != fold]
        network = fit_network(*stacked([firsts[n] for n in others], [examples[n] for n in others]))
        for n in (n for n, own in enumerate(folds) if own == fold):
            features, row = described[n]
            scores = apply_network(network, features)
            stop = add_context(examples[n].scanned.page, scores, features, row)
            seconds[n] = features[:stop]
    return fit_network(*stacked(firsts, examples)), fit_trees(*stacked(seconds, examples))


def cross_validate(examples, made, folds):
    """Each page's text, from a model that was trained on other hosts."""
    texts = [""] * len(examples)
    for fold in range(folds):
        is_held_out = [fold_of(example, folds, "") == fold for example in examples]
        seen = [each for each, held in zip(examples, is_held_out, strict=True) if not held]
        model = train([each for each in seen + made if len(each.labels)])
        for n in np.flatnonzero(is_held_out):
            if len((scanned := examples[n].scanned).text):
                texts[n] = main_text(scanned, score_blocks(scanned.page, *model))
    return texts


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pages")
    parser.add_argument("--folds", type=int)
    parser.add_argument(
        "--texts", help="a file for the cross-validated texts, a JSON string a line"
    )
    parser.add_argument("--save", action="store_true")
    arguments = parser.parse_args()
    rows = map(json.loads, pa.input_stream(arguments.pages).read().splitlines())
    examples = list(map(label, rows))
    prose = [line for each in examples for line in each.truth.split("\n") if 60 < len(line) < 600]
    made = [label(row | PLAIN_WEIGHTS) for row in plain_pages(prose, PLAIN_PAGES)]
    if arguments.folds:
        texts = cross_validate(examples, made, arguments.folds)
        scores = defaultdict(list)
        for example, text in zip(examples, texts, strict=True):
            for name in (example.set, "overall"):
                scores[name].append(f1(example.truth, text))
        print(*(f"{name}: {fmean(own):.3f}" for name, own in sorted(scores.items())), sep="\n")
        if arguments.texts:
            Path(arguments.texts).write_text("".join(json.dumps(text) + "\n" for text in texts))
    if arguments.save:
        network, trees = train([each for each in examples + made if len(each.labels)])
        np.savez_compressed(WEIGHTS, **network._asdict(), **trees._asdict())


if __name__ == "__main__":
    main()
