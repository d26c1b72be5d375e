"""Build from and onto MinIO with two one-core Ray nodes, and with two local workers.

    uv run --extra ray benchmarks/cluster.py DIR [--kill]

Start-up is the time of a build of one row, which is taken off each side's time.
"""

import json
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from ray_nodes import ADDRESS, cluster
from timing import CORPUSMILL, isolate_this_process, parser_for

from servers import BUCKET, client, minio


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--kill", action="store_true", help="at last, kill a node mid-build")
    arguments = parser.parse_args()
    isolate_this_process()
    with (
        tempfile.TemporaryDirectory() as name,
        minio() as plain,
        cluster(plain | {"XDG_CACHE_HOME": f"{name}/driver"}, Path(name)) as (env, nodes, _),
    ):
        s3 = client(env)
        for path in arguments.input.iterdir():
            s3.upload_file(str(path), BUCKET, f"large/{path.name}")
        for file in "ab":
            s3.put_object(Bucket=BUCKET, Key=f"small/{file}.csv", Body=b"text\none row")

        def build(source: str, *options: str) -> tuple[float, dict]:
            for downloads in Path(name).glob("*/corpusmill/downloads"):
                shutil.rmtree(downloads)
            store = f"s3://{BUCKET}/store-{time.time_ns()}"
            command = [CORPUSMILL, "build", f"s3://{BUCKET}/{source}", "--store", store, "--json"]
            start = time.perf_counter()
            done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(done.stderr)
            return time.perf_counter() - start, json.loads(done.stdout)["splits"]

        sides = {"two local workers": ("--workers", "2"), "two Ray nodes": ("--ray", ADDRESS)}
        runs: dict[str, list[tuple[float, float]]] = {side: [] for side in sides}
        shards = []
        for _ in range(arguments.repeats):
            for side, options in sides.items():
                seconds, splits = build("large", *options)
                runs[side].append((seconds, build("small", *options)[0]))
                shards.append(splits)
        net = {}
        for side, pairs in runs.items():
            whole, start_up = map(median, zip(*pairs, strict=True))
            net[side] = whole - start_up
            print(f"{side}: {whole:.1f} s, of which start-up {start_up:.1f} s")
        print(f"Ray against local: {net['two Ray nodes'] / net['two local workers']:.2f}x")
        if arguments.kill:
            threading.Timer(whole * 0.6, nodes[1].kill).start()
            seconds, splits = build("large", "--ray", ADDRESS)
            shards.append(splits)
            print(f"With a node killed after {whole * 0.6:.0f} s: {seconds:.1f} s")
        print(f"All shards are equal: {all(each == shards[0] for each in shards)}")


if __name__ == "__main__":
    main()
