"""With the real frameworks, each in a process of its own, since their workers are forked."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mill import KEEP_ALL
from published import ids, lay_out
from servers import free_ports

FRAMEWORKS = [
    pytest.param(name, marks=pytest.mark.skipif(not find_spec(name), reason=f"no {name}"))
    for name in ("paddle", "torch")
]

JOB = """
import json, sys, time, corpusmill
from corpusmill.store.leases.readers import find_readers

def run(workers):
    corpus = corpusmill.open(sys.argv[1])
    stream = corpus.stream(batch_size=30, columns=["id", "text"], rank=1, world_size=2)
    loader = getattr(stream, sys.argv[2] + "_loader")(num_workers=workers)
    seen, positions = [], []
    for batch in loader:
        assert all(text.startswith(f"第{int(n)}行") for n, text in zip(batch["id"], batch["text"]))
        seen += map(int, batch["id"])
        positions.append(stream.state_dict()["position"])
        assert find_readers(corpus.store, time.time()).running == {1: 1}, "workers take no lease"
        if len(positions) == 2:
            stream.skip(1)
    return seen, positions, len(loader), [int(n) for batch in loader for n in batch["id"]]

def exact(workers):
    corpus = corpusmill.open(sys.argv[3])
    stream = corpus.stream(batch_size=2, shuffle=False, format="numpy")
    full, holed = getattr(stream, sys.argv[2] + "_loader")(num_workers=workers)
    assert type(full["n"]).__name__ == "Tensor" and full["day"].dtype == "datetime64[D]"
    assert full["n"].tolist() + holed["n"].tolist() == [2**53 + 1] * 3 + [None]
    return full["big"].tolist() == [2**64 - 1] * 2

def fails(workers):
    stream = corpusmill.open(sys.argv[1]).stream(batch_size=30)
    try:
        list(getattr(stream, sys.argv[2] + "_loader")(num_workers=workers, collate_fn=len_of_none))
    except TypeError:
        return stream.state_dict()["position"] == 0

def len_of_none(batch):
    return len(None)

assert fails(0) and fails(2) and exact(0) and exact(1)
print(json.dumps([run(0), run(3)]))
"""

RANK = """
import json, sys, corpusmill

stream = corpusmill.open(sys.argv[1]).stream(batch_size=30)
with open(f"{sys.argv[1]}/rank{stream.rank}", "w") as file:
    json.dump([n for batch in stream for n in batch["id"]], file)

if sys.argv[2] == "paddle":
    from paddle.distributed import fleet

    assert corpusmill.open(sys.argv[1]).stream(batch_size=30).world_size == 2
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1, "mp_degree": 2}
    fleet.init(is_collective=True, strategy=strategy)
    stream = corpusmill.open(sys.argv[1]).stream(batch_size=30)
    assert (stream.rank, stream.world_size) == (0, 1), "both halves of a model get one batch"
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_loader_gives_the_streams_batches_with_any_number_of_workers(mill, s3, framework):
    own = ids(lay_out(f"{s3}/rows", [[100, 150], [150]]), epochs=2)[1::2]
    numbers = {
        "n": [2**53 + 1] * 3 + [None],
        "big": pa.array([2**64 - 1] * 4, pa.uint64()),
        "day": pa.array(range(4), pa.int32()).cast(pa.date32()),
    }
    pq.write_table(pa.table(numbers), mill.write("a.parquet", b""))
    typed = mill.build(KEEP_ALL).corpus.store.url()
    command = [sys.executable, "-c", JOB, f"{s3}/rows", framework, typed]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    expected = [own[:60] + own[90:200], [60, 120, 240, 300, 360, 0], 7, own[200:]]
    assert json.loads(result.stdout.splitlines()[-1]) == [expected, expected]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_frameworks_launcher_divides_the_rows(tmp_path, monkeypatch, framework):
    order = ids(lay_out(tmp_path, [[100, 150]]))
    (tmp_path / "job.py").write_text(RANK)
    monkeypatch.setenv("PADDLE_DISTRI_BACKEND", "gloo")
    (port,) = free_ports(1)
    launch = {
        "paddle": [
            "paddle.distributed.launch",
            "--host",
            "127.0.0.1",
            "--master",
            f"127.0.0.1:{port}",
        ],
        "torch": [
            "torch.distributed.run",
            "--master_addr",
            "127.0.0.1",
            "--master_port",
            str(port),
        ],
    }
    command = [
        sys.executable,
        "-m",
        *launch[framework],
        "--nproc_per_node",
        "2",
        "job.py",
        tmp_path,
        framework,
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [json.loads((tmp_path / f"rank{rank}").read_text()) for rank in (0, 1)] == [
        order[::2],
        order[1::2],
    ]
