"""Print rows as a model sees them."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from corpusmill.cli.rows import dumps
from corpusmill.core.display import printable
from corpusmill.errors import UsageError
from corpusmill.manifest import PROVENANCE
from corpusmill.reader import Corpus
from corpusmill.write.tokens.align import TokenBytes


def token_lines(corpus: Corpus, split: str, count: int, *, as_json: bool) -> Iterator[str]:
    """The first rows' tokens as text, with the learnt part marked. JSON has the ids too."""
    entry = corpus.manifest.tokens
    if not entry:
        raise UsageError(f"{corpus.name} has no tokens. Build it with [tokenize].")
    spelling = TokenBytes(json.loads(corpus.tokenizer_json() or ""), entry.vocab_size)
    sides = ["chosen_", "rejected_"] if entry.pairs else [""]
    for row in corpus.head(split, count, [*PROVENANCE, *entry.columns]).to_pylist():
        if not entry.masked:
            row["input_ids"].append(entry.eos)
            row["loss_mask"] = [True] * len(row["input_ids"])
        for side in sides:
            row[f"{side}text"] = _marked(row[f"{side}input_ids"], row[f"{side}loss_mask"], spelling)
        yield from [dumps(row)] if as_json else _readable(row, sides)


def _marked(ids: list[int], mask: list[bool], spelling: TokenBytes) -> str:
    texts = []
    for is_learnt, run in groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1]):
        text = spelling.spell([token for token, _ in run]).decode(errors="replace")
        texts.append(f"⟦{text}⟧" if is_learnt else text)
    return "".join(texts)


def _readable(row: dict[str, Any], sides: list[str]) -> Iterator[str]:
    for side in sides:
        mask = row[f"{side}loss_mask"]
        place = printable(f"{row['_file']}:{row['_line']} {side.removesuffix('_')}".rstrip())
        lines = row[f"{side}text"].removesuffix("\n").split("\n")
        yield f"{place}: {len(mask):,} tokens, {sum(mask):,} learnt"
        yield from (f"    {printable(line)}" for line in lines)
