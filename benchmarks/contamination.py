"""Plant benchmark passages in real rows, and see which rows decontamination removes.

    uv run benchmarks/contamination.py DIR OTHER

DIR is the corpus. The passages come from OTHER, another folder of JSON Lines. Whether a row
shares a run is also worked out here, by regular expressions and a set.
"""

import json
import random
import tempfile
from pathlib import Path

import regex
from timing import CORPUSMILL, measure, parser_for

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
TOKEN = regex.compile(rf"{UNSPACED}|[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]+", regex.V1)
PASSAGES = {"English": r"(?:[A-Za-z]+,? ){20}", "Chinese": r"(?:\p{Han}，?){25}"}
EACH = 500


def texts(folder: Path) -> list[str]:
    files = sorted(folder.glob("*.jsonl"))
    return [json.loads(line)["text"] for file in files for line in file.open(encoding="utf-8")]


def runs(text: str) -> zip:
    tokens = TOKEN.findall(text.lower())
    return zip(*(tokens[start:] for start in range(13)), strict=False)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("other", type=Path)
    arguments, draw = parser.parse_args(), random.Random(0)
    rows, other = texts(arguments.input), "\n".join(texts(arguments.other))
    passages = [
        passage
        for pattern in PASSAGES.values()
        for passage in draw.sample(sorted(set(regex.findall(pattern, other))), EACH)
    ]
    planted = draw.sample(range(len(rows)), len(passages))
    for number, passage in zip(planted, passages, strict=True):
        text, respelt = rows[number], passage.upper().replace(",", "").replace("，", " ")
        rows[number] = f"{text[: len(text) // 2]} {respelt} {text[len(text) // 2 :]}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, some in (("train", rows), ("quiz", passages)):
            lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in some)
            (folder / f"{file}.jsonl").write_text("".join(lines), "utf-8")
        recipe = folder / "c.toml"
        recipe.write_text(
            '[[source]]\npath = "train.jsonl"\n[decontaminate]\nbenchmarks = "quiz.jsonl"'
        )
        seconds = measure([CORPUSMILL, "build", recipe, "--store", folder]).seconds
        query = "SELECT line - 1 AS n FROM removed WHERE reason = 'contaminated'"
        found = measure([CORPUSMILL, "sql", folder / "c", query, "--json"]).stdout.splitlines()
    removed, known = (
        {json.loads(line)["n"] for line in found},
        {r for p in passages for r in runs(p)},
    )
    sharing = {number for number, text in enumerate(rows) if not known.isdisjoint(runs(text))}
    for index, language in enumerate(PASSAGES):
        count = len(removed.intersection(planted[index * EACH : (index + 1) * EACH]))
        print(f"{language}: found {count} of {EACH}.")
    print(
        f"Of {len(rows):,} rows, {len(sharing) - len(planted)} others share a run. "
        f"{len(removed - sharing)} clean rows were removed, and {len(sharing - removed)} missed. "
        f"The build took {seconds:.1f} s."
    )


if __name__ == "__main__":
    main()
