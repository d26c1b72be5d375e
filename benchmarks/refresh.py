"""Time refreshes and the Prefect deployment against a full build, onto MinIO.

    uv run benchmarks/refresh.py DIR [--repeats 3]

DIR holds JSON Lines. It is linked into a temporary folder, where the file nearest to the mean size
loses its first row and gains a new one. The table goes to stdout as Markdown.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from timing import parser_for

from servers import BUCKET, Env, deployed, minio, serving_recipe

STORE = f"s3://{BUCKET}"


def build(folder: Path, name: str, env: Env, version: int) -> float:
    command = [
        sys.executable,
        "-m",
        "corpusmill",
        "build",
        folder,
        "--store",
        STORE,
        "--name",
        name,
        "--json",
    ]
    start = time.perf_counter()
    result = subprocess.run(command, env=env, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    if json.loads(result.stdout)["version"] != version:
        raise SystemExit(f"{name} should be at version {version}.")
    return seconds


def change_one_file(folder: Path, number: int) -> None:
    sizes = {path: path.stat().st_size for path in sorted(folder.iterdir())}
    path = min(sizes, key=lambda path: abs(sizes[path] - mean(sizes.values())))
    rest = path.read_bytes().partition(b"\n")[2]
    path.unlink()
    path.write_bytes(
        rest + json.dumps({"id": f"new {number}", "text": f"new {number}"}).encode() + b"\n"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    times = defaultdict(list)
    with minio() as env, tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as home:
        (folder := Path(home, "input")).mkdir()
        for path in arguments.input.absolute().glob("*.jsonl"):
            (folder / path.name).symlink_to(path)
        with serving_recipe([str(folder), "--store", STORE], env, home) as api:
            for number in range(arguments.repeats):
                times["Full build"].append(build(folder, f"cli{number}", env, 1))
                times["Nothing changed"].append(build(folder, f"cli{number}", env, 1))
                change_one_file(folder, number)
                times["One file changed"].append(build(folder, f"cli{number}", env, 2))
                times["Full build by the deployment"].append(
                    deployed(api, "build-corpus", name=f"run{number}")
                )
    print("| Run | Median time | Range | Against the full build |\n|---|---:|---:|---:|")
    for name, each in times.items():
        spread = f"{min(each):.1f} to {max(each):.1f} s"
        share = median(each) / median(times["Full build"])
        print(f"| {name} | {median(each):.1f} s | {spread} | {share:.0%} |")


if __name__ == "__main__":
    main()
