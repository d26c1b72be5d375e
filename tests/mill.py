"""A folder in which a test writes files, builds them as a user would, and reads the result."""

import io
import json
import random
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings

import corpusmill
from corpusmill.work.cache import unpack_table

ROOT = Path(__file__).resolve().parents[1]
QUICKSTART = ROOT / "examples" / "quickstart" / "recipe.toml"
SAMPLES = ROOT.parent / "shared" / "samples"
LENIENT = "[validate]\nmax_reject_rate = 1\n"
KEEP_ALL = "[dedup]\nexact = false\nnear = false\n"

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no ../shared/samples")
quick = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def jsonl(rows) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def prose(seed, words=200) -> list[str]:
    """Words that share no shingle with those of another seed."""
    draw = random.Random(seed)
    return [f"w{draw.randrange(10**6)}" for _ in range(words)]


def zipped(members: dict) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(members: dict, codec: str = "") -> bytes:
    """A member whose content is a Path is a link to it."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{codec}") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, Path):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), b""
            content = content.encode() if isinstance(content, str) else content
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def stored_bytes(store: Path) -> bytes:
    """Every file's content, decompressed."""
    found = []
    for path in filter(Path.is_file, store.rglob("*")):
        blobs = [path.read_bytes()]
        if path.suffix == ".parquet":
            blobs = [repr(pq.read_table(path).to_pylist()).encode()]
        elif "kept" in path.parts:
            blobs = msgspec.msgpack.decode(blobs[0][8:])
        for blob in blobs:
            is_arrow = blob.startswith(b"\xff\xff\xff\xff")
            found.append(repr(unpack_table(blob).to_pylist()).encode() if is_arrow else blob)
    return b"".join(found)


def run(*arguments, cwd=None, env=None) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "corpusmill", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=300)


class Built:
    def __init__(self, corpus: corpusmill.Corpus):
        self.corpus, self.manifest = corpus, corpus.manifest
        self.counts, self.schema = corpus.manifest.counts, corpus.manifest.columns
        self.rejects = [row for table in corpus.rejects() for row in table.to_pylist()]
        self.removed = [row for table in corpus.removed() for row in table.to_pylist()]
        accounted = sum(count for name, count in self.counts if name != "read")
        assert self.counts.read == accounted, "every row is accounted for"
        assert self.counts.rejected == len(self.rejects)
        assert self.counts.published == sum(corpus.splits.values())

    def rows(self, split="train", columns=None) -> list[dict]:
        names = columns or list(self.schema)
        tables = (pq.read_table(path) for path in self.corpus.files(split))
        return [row for table in tables for row in table.select(names).to_pylist()]

    def column(self, name, split="train") -> list:
        return [row[name] for row in self.rows(split, [name])]

    @property
    def checksums(self) -> list[str]:
        files = [shard for split in self.manifest.splits.values() for shard in split.shards]
        return [file.sha256 for file in (*files, *self.manifest.rejects, *self.manifest.removed)]


class Mill:
    def __init__(self, folder: Path):
        self.folder, self.data, self.store = folder, folder / "data", folder / "store"

    def write(self, name: str, content: str | bytes | list) -> Path:
        """A file under `data/`. A list becomes JSON Lines."""
        path = self.data / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def recipe(self, text: str = "") -> Path:
        """`text` goes on from a [[source]] for `data/`, unless it has sources of its own."""
        path = self.folder / "corpus.toml"
        source = "" if "[[source]]" in text else '[[source]]\npath = "data"\n'
        path.write_text(source + text, encoding="utf-8")
        return path

    def build(self, text: str = "", **options) -> Built:
        options.setdefault("store", self.store)
        manifest = corpusmill.build(self.recipe(text), **options)
        return Built(corpusmill.open(f"{options['store']}/{manifest.name}@{manifest.version}"))

    def refusal(self, text: str = "", error=corpusmill.DataError) -> str:
        """The message of a build that has to fail, and to publish nothing."""
        before = list(self.store.glob("*/manifests/*"))
        with pytest.raises(error) as caught:
            self.build(text)
        assert list(self.store.glob("*/manifests/*")) == before
        return str(caught.value)
