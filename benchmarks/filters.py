"""Run the Gopher, C4 and FineWeb filters with corpusmill and with datatrove, side by side.

    uv run benchmarks/filters.py DIR --peers-python VENV/bin/python

It times the four filters in a row, from JSON Lines to Parquet, and then compares each filter's
verdicts on its own. DIR should hold English rows with `id` and `text`.
"""

import json
import tempfile
from collections import Counter
from pathlib import Path

from timing import CORPUSMILL, measure, parser_for

RULES = ("gopher_repetition", "gopher_quality", "c4", "fineweb")
PEER = Path(__file__).with_name("filters_datatrove.py")


def build(folder: Path, data: Path, name: str, rules: tuple[str, ...]) -> float:
    recipe = folder / f"{name}.toml"
    recipe.write_text(
        f"[[source]]\npath = {json.dumps(str(data))}\n[dedup]\nexact = false\nnear = false\n"
        + "".join(f'[[filter]]\nrules = "{each}"\n' for each in rules)
    )
    return measure([CORPUSMILL, "build", recipe, "--store", folder]).seconds


def main() -> None:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("input", type=Path)
    parser.add_argument("--verdicts", type=Path, help="datatrove's, from an earlier run")
    parser.add_argument("--untimed", action="store_true", help="only compare the verdicts")
    arguments = parser.parse_args()
    data, python = arguments.input.absolute(), arguments.peers_python
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not arguments.untimed:
            ours = build(folder, data, "all", RULES)
            theirs = measure([python, PEER, "chain", data, folder / "peer"]).seconds
            print(f"corpusmill {ours:.1f} s, datatrove {theirs:.1f} s: {theirs / ours:.1f}x\n")
        if not (path := arguments.verdicts):
            measure([python, PEER, "verdicts", data, path := folder / "verdicts.jsonl"])
        verdicts = list(map(json.loads, path.read_text().splitlines()))
        places = [
            (file.name, number)
            for file in sorted(data.glob("*.jsonl"))
            for number, _ in enumerate(file.open("rb"), 1)
        ]
        print("| Filter | datatrove drops | Agreement | Only we drop | Only datatrove drops |")
        print("|---|---:|---:|---|---|")
        for rules in RULES:
            build(folder, data, rules, (rules,))
            removed = measure([CORPUSMILL, "sql", folder / rules, "FROM removed", "--json"]).stdout
            dropped = {
                (r["file"], r["line"]): r["reason"] for r in map(json.loads, removed.splitlines())
            }
            pairs = [(dropped.get(p), v[rules]) for p, v in zip(places, verdicts, strict=True)]
            alone = [
                Counter(a.partition(": ")[2] for a, b in pairs if a and not b),
                Counter(b for a, b in pairs if b and not a),
            ]
            agreement = 1 - sum(each.total() for each in alone) / len(pairs)
            cells = (", ".join(f"{n} {why}" for why, n in each.most_common()) for each in alone)
            count = sum(bool(b) for _, b in pairs)
            print(f"| {rules} | {count:,} | {agreement:.2%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
