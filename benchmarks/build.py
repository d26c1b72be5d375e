"""Build one folder of JSON Lines with corpusmill and with its peers, side by side.

    uv run benchmarks/build.py DIR --peers daft datatrove --peers-python VENV/bin/python --judge

The tools take turns, so that a busy moment on the machine costs them alike. Each run is a whole
process with an empty store. The table goes to stdout as Markdown, and progress to stderr.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import Run, measure, parser_for

OURS = "corpusmill"
PEERS = ("daft", "datatrove")


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("input", type=Path, help="a folder of .jsonl files with `id` and `text`")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["daft"], help="default: daft")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; default: 3")
    parser.add_argument(
        "--shared",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared",
        help="holds peers/ and tools/; default: ../shared from the checkout",
    )
    parser.add_argument(
        "--judge", action="store_true", help="check our removals against exact Jaccard similarity"
    )
    arguments = parser.parse_args()
    arguments.input = arguments.input.absolute()
    if not any(arguments.input.glob("*.jsonl")):
        parser.error(f"{arguments.input} has no .jsonl files")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if (arguments.peers or arguments.judge) and not arguments.shared.is_dir():
        parser.error(f"{arguments.shared} does not exist; give --shared")
    return arguments


def command(tool: str, out: Path, arguments: argparse.Namespace) -> list[str | Path]:
    if tool == OURS:
        return [Path(sys.executable).with_name(OURS), "build", arguments.input, "--store", out]
    script = arguments.shared / "peers" / f"build_{tool}.py"
    return [arguments.peers_python, script, arguments.input, out]


def judge(store: Path, arguments: argparse.Namespace) -> str:
    # Read as JSON: Linux counts the memory of this process into the peak of each child it starts.
    (manifest,) = store.glob("*/manifests/*.json")
    shards = json.loads(manifest.read_bytes())["splits"]["train"]["shards"]
    paths = [manifest.parents[1] / shard["path"] for shard in shards]
    script = arguments.shared / "tools" / "dedup_judge.py"
    verdict = json.loads(measure([sys.executable, script, arguments.input, *paths]).stdout)
    return (
        "Of {rows:,} rows, corpusmill removed {removed:,}: "
        "{wrongly_removed:,} wrongly, and it missed {missed:,}."
    ).format(**verdict)


def table(runs: dict[str, list[Run]]) -> str:
    ours = median(run.seconds for run in runs[OURS])
    lines = [
        "| Tool | Median time | Range | Time against corpusmill | Median peak RSS |",
        "|---|---:|---:|---:|---:|",
    ]
    for tool, measured in runs.items():
        times = [run.seconds for run in measured]
        peak = median(run.peak_bytes for run in measured)
        lines.append(
            f"| {tool} | {median(times):.2f} s | {min(times):.2f} to {max(times):.2f} s "
            f"| {median(times) / ours:.2f}x | {peak / 1e6:,.0f} MB |"
        )
    return "\n".join(lines)


def main() -> None:
    arguments = parse_arguments()
    files = list(arguments.input.glob("*.jsonl"))
    # Or the first tool to run would pay for bringing the input into the page cache.
    size = 0
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                size += len(block)
    runs: dict[str, list[Run]] = {tool: [] for tool in (OURS, *arguments.peers)}
    verdict = None
    for repeat in range(1, arguments.repeats + 1):
        for tool, measured in runs.items():
            with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as folder:
                out = Path(folder) / "out"
                measured.append(run := measure(command(tool, out, arguments)))
                print(f"{tool}, run {repeat}: {run.seconds:.2f} s", file=sys.stderr)
                if arguments.judge and tool == OURS and verdict is None:
                    verdict = judge(out, arguments)
    print(
        f"{arguments.input.name}: {size / 1e6:,.0f} MB; files: {len(files)}; "
        f"cores: {len(os.sched_getaffinity(0))}; runs of each tool: {arguments.repeats}\n"
    )
    print(table(runs))
    if verdict:
        print(f"\n{verdict}")


if __name__ == "__main__":
    main()
