"""Stream one shuffled epoch of `text` as Python strings: beside the peers, from S3, and on ranks.

    uv run benchmarks/read.py STORE/NAME --peers litdata datasets --peers-python VENV/bin/python
    uv run benchmarks/read.py STORE/NAME --s3 --ranks

The corpus is in a local folder. Each run is a process of its own. Tables go to stdout as Markdown.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import median

from timing import measure, parser_for

from servers import delayed, minio, upload

BATCH = 256
DELAY = 0.03

EPOCH = """
import json, sys, time
start = time.perf_counter()
import corpusmill
corpus = corpusmill.open(sys.argv[1])
opened = time.perf_counter()
stream = corpus.stream(batch_size=256, columns=["text"])
stream.skip(int(len(stream) * float(sys.argv[2])))
batches = iter(stream)
rows = len(next(batches)["text"])
first = time.perf_counter() - opened
rows += sum(len(batch["text"]) for batch in batches)
rate = rows / (time.perf_counter() - opened)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps({"open": opened - start, "first": first, "rows_per_s": rate, "peak": peak}))
"""


def epoch(corpus: str, env: dict[str, str] | None = None, done: float = 0) -> dict[str, float]:
    command = [sys.executable, "-c", EPOCH, corpus, str(done)]
    return json.loads(subprocess.check_output(command, env=env))


def medians(runs: list[dict[str, float]]) -> dict[str, float]:
    return {key: median(run[key] for run in runs) for key in runs[0]}


def against_peers(arguments: argparse.Namespace) -> None:
    manifest = json.loads(max(arguments.corpus.glob("manifests/*.json")).read_bytes())
    rates: dict[str, list[float]] = {tool: [] for tool in ("corpusmill", *arguments.peers)}
    with tempfile.TemporaryDirectory() as folder:
        for number, shard in enumerate(manifest["splits"]["train"]["shards"]):
            Path(folder, f"{number:06}.parquet").symlink_to(arguments.corpus / shard["path"])
        for _ in range(arguments.repeats):
            rates["corpusmill"].append(epoch(str(arguments.corpus))["rows_per_s"])
            for peer in arguments.peers:
                script = arguments.shared / "peers" / "read_peers.py"
                lines = measure([arguments.peers_python, script, folder, peer]).stdout.splitlines()
                rates[peer].append(json.loads(lines[-1])["rows_per_s"])
    print("| Tool | Rows/s | Range | corpusmill against it |\n|---|---:|---:|---:|")
    for tool, each in rates.items():
        spread = f"{min(each):,.0f} to {max(each):,.0f}"
        ratio = median(rates["corpusmill"]) / median(each)
        print(f"| {tool} | {median(each):,.0f} | {spread} | {ratio:.2f}x |")


def by_store(arguments: argparse.Namespace) -> None:
    with minio() as env, delayed(env, DELAY) as far:
        url = upload(arguments.corpus, env)
        stores = {
            "folder": (str(arguments.corpus), None),
            "MinIO": (url, env),
            f"MinIO, {DELAY * 1000:.0f} ms added": (url, far),
        }
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in stores}
        for _ in range(arguments.repeats):
            for name, store in stores.items():
                runs[name].append(epoch(*store) | {"resumed": epoch(*store, done=0.9)["first"]})
    print("| Store | Rows/s | Against the folder | Open | First batch | At 90% | Peak RSS |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, each in runs.items():
        got, local = medians(each), medians(runs["folder"])["rows_per_s"]
        print(
            f"| {name} | {got['rows_per_s']:,.0f} | {got['rows_per_s'] / local:.2f}x "
            f"| {got['open']:.2f} s | {got['first']:.2f} s | {got['resumed']:.2f} s "
            f"| {got['peak'] / 1e6:,.0f} MB |"
        )


def on_ranks(arguments: argparse.Namespace) -> None:
    import pyarrow.parquet as pq

    import corpusmill

    corpus, fetched = corpusmill.open(arguments.corpus), []
    get = corpus.store.get
    corpus.store.get = lambda *where: (fetched.append(len(data := get(*where))), data)[1]
    footers = map(pq.read_metadata, corpus.files())
    groups = (each.row_group(n) for each in footers for n in range(each.num_row_groups))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    size = sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema == "text")
    for world_size in (1, 8, 48, 64):
        fetched.clear()
        for rank in range(world_size):
            options = {"rank": rank, "world_size": world_size, "format": "arrow"}
            sum(map(len, corpus.stream(batch_size=BATCH, columns=["text"], **options)))
        print(f"{world_size} ranks together fetch {sum(fetched) / size:.2f}x the column.")

    true = Counter(pq.read_table(corpus.files(), columns=["source"])["source"].to_pylist())

    def distance(sources: list[str]) -> float:
        seen = Counter(sources)
        return sum(abs(seen[s] / len(sources) - n / true.total()) for s, n in true.items()) / 2

    streams = (corpus.stream(batch_size=BATCH, columns=["source"], seed=seed) for seed in range(5))
    runs = [[batch["source"] for batch in islice(stream, 100)] for stream in streams]
    print(
        f"Total variation from the true mix of {len(true)} sources, the worst of 5 seeds: "
        f"{max(distance(batch) for run in runs for batch in run):.3f} in a batch, and "
        f"{max(distance([s for batch in run for s in batch]) for run in runs):.3f} over 100 steps."
    )


def main() -> None:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("corpus", type=lambda path: Path(path).absolute())
    parser.add_argument("--peers", nargs="+", choices=("datasets", "litdata", "mosaic"))
    parser.add_argument(
        "--s3", action="store_true", help="a folder against MinIO, which is on PATH"
    )
    parser.add_argument(
        "--ranks", action="store_true", help="bytes fetched, and the mix of `source`"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared"
    )
    arguments = parser.parse_args()
    for wanted, run in (
        (arguments.peers, against_peers),
        (arguments.s3, by_store),
        (arguments.ranks, on_ranks),
    ):
        if wanted:
            run(arguments)
            print()


if __name__ == "__main__":
    main()
