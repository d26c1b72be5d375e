"""A build with a fastText filter beside datatrove's, then new thresholds, and `preview`.

    python benchmarks/scores.py DIR --peers-python PYTHON [--large DIR]

DIR holds JSON Lines files. The model has the shape of DCLM's (100 dimensions, two million buckets
of bigrams), and is trained here to tell every second file from the rest.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import fasttext
from timing import Run, measure, parser_for

import corpusmill

COLUMN = '[[column]]\nname = "quality"\nfasttext = "quality.bin"\nlabel = "hq"\n'
RULES = '[[filter]]\nrules = "gopher_repetition"\n[[filter]]\nrules = "gopher_quality"\n'
REPEATS = 3


def above(threshold: float) -> str:
    return f'{COLUMN}[[filter]]\nwhere = "quality >= {threshold}"\n'


def top(share: float) -> str:
    return f'{COLUMN}[select]\nby = "quality"\ntop = {share}\n'


def bare_seconds(source: Path, folder: Path) -> float:
    """Train the model, and time fastText's own `predict` on all texts, on one core."""
    texts, lines = [], []
    for number, path in enumerate(sorted(source.iterdir())):
        own = [json.loads(line)["text"].replace("\n", " ") for line in path.open()]
        lines += [f"__label__{'hq' if number % 2 else 'lq'} {text[:2000]}" for text in own[::5]]
        texts += own
    (folder / "train.txt").write_text("\n".join(sorted(lines, key=lambda line: line[::-1])))
    model = fasttext.train_supervised(
        str(folder / "train.txt"), wordNgrams=2, lr=0.5, thread=1, verbose=0
    )
    model.save_model(str(folder / "quality.bin"))
    start = time.perf_counter()
    model.predict(texts, k=-1)
    return time.perf_counter() - start


def run(command: str, source: Path, steps: str, folder: Path, *options: str) -> Run:
    recipe = folder / "web.toml"
    path = json.dumps(str(source.absolute()))
    recipe.write_text(f'store = "store"\n[[source]]\npath = {path}\n{steps}')
    return measure([sys.executable, "-m", "corpusmill", command, recipe, *options])


def from_scratch(source: Path, steps: str, folder: Path) -> float:
    shutil.rmtree(folder / "store", ignore_errors=True)
    return run("build", source, steps, folder).seconds


def compare_builds(source: Path, peers_python: str, folder: Path) -> None:
    print(f"fastText's own predict, on one core: {bare_seconds(source, folder):.1f} s", flush=True)
    script = Path(__file__).with_name("scores_datatrove.py")
    times: dict[str, list[float]] = {}
    for turn in range(REPEATS):
        peer = measure([peers_python, script, source, folder / "quality.bin", folder / str(turn)])
        seconds = {"datatrove": peer.seconds, "plain": from_scratch(source, "", folder)}
        seconds["fastText filter"] = from_scratch(source, above(0.5), folder)
        counts = corpusmill.open(folder / "store/web").manifest.counts
        seconds["new threshold"] = run("build", source, above(0.6), folder).seconds
        seconds["first top"] = run("build", source, top(0.4), folder).seconds
        seconds["new top"] = run("build", source, top(0.3), folder).seconds
        for name, value in seconds.items():
            times.setdefault(name, []).append(value)
    print(f"Passed: {counts.read - counts.filtered}. In datatrove: {peer.stdout.split()[-1]}")
    for name, values in times.items():
        print(f"{name}: {median(values):.1f} s", flush=True)


def compare_preview(source: Path, folder: Path) -> None:
    runs = [run("preview", source, RULES, folder, "--json") for _ in range(REPEATS)]
    print(f"preview: {median(each.seconds for each in runs):.1f} s")
    sample = json.loads(runs[0].stdout)
    from_scratch(source, RULES, folder)
    manifest = corpusmill.open(folder / "store/web").manifest
    for step in sample["steps"]:
        full = sum(
            count
            for each in manifest.sources
            for reason, count in each.filtered.items()
            if reason.startswith(step["step"])
        )
        share = sum(step["dropped"].values()) / sample["rows"]
        print(f"{step['step']}: {share:.1%}, and {full / manifest.counts.read:.1%} in the build")


def main() -> None:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("input", type=Path)
    parser.add_argument("--large", type=Path, help="the input of `preview`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as name:
        compare_preview(arguments.large or arguments.input, Path(name))
        compare_builds(arguments.input.absolute(), arguments.peers_python, Path(name))


if __name__ == "__main__":
    main()
