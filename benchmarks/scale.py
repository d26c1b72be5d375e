"""Build, verify and stream inputs of extreme size or shape, and check their counts.

    uv run benchmarks/scale.py DIR [CASE ...]

Inputs are generated in DIR once. Each store is deleted afterwards.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import CORPUSMILL, measure, parser_for

MILLION = 1_000_000


class Case(NamedTuple):
    rows: int
    duplicates: int = 0
    rejected: int = 0
    format: str | None = None


CASES = {
    "uie-19.5M": Case(19_500_000, 195_000, 1950, "uie"),
    "uie-195M": Case(195_000_000, 1_950_000, 19_500, "uie"),
    "5GB-file": Case(MILLION, 10_000),
    "2GiB-columns": Case(MILLION),
    "50M-short": Case(50 * MILLION, 500_000),
    "1M-different": Case(MILLION),
    "1M-copies": Case(MILLION, MILLION - 1),
    "1M-near-copies": Case(MILLION, MILLION - 1),
}


def generate(name: str, folder: Path) -> None:
    import synthetic as made

    rows = CASES[name].rows
    plain = partial(made.write, folder, count=rows, per_file=rows, suffix=".jsonl")
    writers: dict[str, Callable[[], None]] = {
        "5GB-file": lambda: plain(lambda n: made.documents(made.originals(n), 850, n)),
        "2GiB-columns": lambda: made.write_wide(folder, rows),
        "50M-short": lambda: made.write(folder, made.short_documents, rows, MILLION),
        "1M-different": lambda: plain(lambda n: made.documents(n, 200, n)),
        "1M-copies": lambda: plain(lambda n: made.documents(0 * n, 200, 0 * n)),
        "1M-near-copies": lambda: plain(lambda n: made.documents(0 * n, 200, n)),
    }
    writers.get(name, lambda: made.write(folder, made.uie_rows, rows, MILLION))()


def stream(place: str) -> None:
    """One shuffled epoch of all columns, and a resume near its end."""
    import corpusmill

    corpus = corpusmill.open(place)
    size = 4096 if corpus.splits["train"] > 10 * MILLION else 256
    batches = partial(corpus.stream, batch_size=size, seed=1, format="arrow")
    start, rows, first, state = time.perf_counter(), 0, None, None
    for batch in (epoch := batches()):
        first = first or time.perf_counter() - start
        rows += len(batch)
        if not state and rows >= 0.9 * corpus.splits["train"] - size:
            state = epoch.state_dict()
    seconds, start = time.perf_counter() - start, time.perf_counter()
    (resumed := batches()).load_state_dict(state)
    next(iter(resumed), None)
    print(json.dumps([rows, seconds, first, time.perf_counter() - start]))


def run(name: str, home: Path) -> str:
    case, data, store = CASES[name], home / name, home / "store"
    if not data.exists():
        (draft := home / "draft").mkdir(parents=True, exist_ok=True)
        # In a process of its own, or its memory would count into that of the builds.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(generate, name, draft).result()
        draft.rename(data)
    recipe = home / "corpus.toml"
    recipe.write_text(
        f'[[source]]\npath = "{name}"\n' + f'format = "{case.format}"' * bool(case.format)
    )
    shutil.rmtree(store, ignore_errors=True)
    options = ["--store", store, "--scratch", home / "scratch", "--memory", "4GB", "--json"]
    build = measure([CORPUSMILL, "build", recipe, *options])
    counts = json.loads(build.stdout)["counts"]
    found = counts["read"], counts["duplicates"], counts["rejected"]
    verify = measure([CORPUSMILL, "verify", store / "corpus"])
    read = measure([sys.executable, __file__, store / "corpus", "--stream"])
    rows, seconds, first, resume = json.loads(read.stdout)
    shutil.rmtree(store)
    right = found == case[:3] and rows == counts["published"]
    return (
        f"| {name} | {'as planted' if right else f'WRONG: {counts}, streamed {rows}'} "
        f"| {build.seconds:.1f} s | {build.seconds / case.rows * 1e6:.2f} µs "
        f"| {build.peak_bytes / 1e6:,.0f} MB | {verify.seconds:.1f} s | {seconds:.1f} s "
        f"| {first:.2f} s | {resume:.2f} s | {read.peak_bytes / 1e6:,.0f} MB |"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--stream", action="store_true", help="only stream the corpus at DIR")
    arguments = parser.parse_args()
    if arguments.stream:
        stream(str(arguments.home))
        return
    print(
        "| Input | Counts | Build | A row | Peak | Verify | Epoch | First batch | Resume | Peak |"
    )
    print("|---|---|" + "---:|" * 8)
    for name in arguments.cases or CASES:
        print(run(name, arguments.home.absolute()), flush=True)


if __name__ == "__main__":
    main()
