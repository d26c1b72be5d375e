"""Build the same rows from every format, against what the plain libraries take to read them.

    uv run benchmarks/formats.py DIR [--only jsonl csv.gz ...] [--repeats 3]

DIR holds JSON Lines with `id` and `text`. A format's allowance is the plain read of its bytes plus
the build of the same rows from Parquet. The table goes to stdout as Markdown.
"""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from timing import measure, parser_for

SMALL_FILES = 300_000
BAD_EVERY = 1000
Rows = list[dict[str, str]]


def write_jsonl(rows: Rows) -> list[str]:
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]


def write_csv(rows: Rows) -> list[str]:
    lines = ["id,text\n"]
    for row in rows:
        csv.writer(line := io.StringIO()).writerow(row.values())
        lines.append(line.getvalue())
    return lines


def write_wet(rows: Rows) -> list[str]:
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: {}\r\nContent-Length: {}\r\n\r\n"
    return [head.format(r["id"], len(r["text"].encode())) + r["text"] + "\r\n\r\n" for r in rows]


def read_wet(file: io.BufferedIOBase) -> list[str]:
    texts = []
    for line in file:
        if line.startswith(b"Content-Length:"):
            texts.append(file.read(int(line[15:]) + 2).decode())
    return texts


def xz_file(path: Path, mode: str) -> IO[bytes]:
    return lzma.open(path, mode, preset=1 if "w" in mode else None)


@contextmanager
def zip_member(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with (
        zipfile.ZipFile(path, mode[0], zipfile.ZIP_DEFLATED) as archive,
        archive.open(path.stem, mode[0]) as member,
    ):
        yield member


def read_table(file: io.BufferedIOBase, **options: object) -> pa.Table:
    return pyarrow.csv.read_csv(
        file, pyarrow.csv.ReadOptions(block_size=1 << 24), pyarrow.csv.ParseOptions(**options)
    )


WRITERS = {
    "jsonl": write_jsonl,
    "json": lambda rows: [json.dumps(rows, ensure_ascii=False, indent=2)],
    "csv": write_csv,
    "tsv": lambda rows: ["id\ttext\n", *(f"{row['id']}\t{row['text']}\n" for row in rows)],
    "txt": lambda rows: [row["text"] + "\n" for row in rows],
    "wet": write_wet,
}
READERS = {
    "jsonl": lambda file: list(map(msgspec.json.decode, file)),  # Arrow takes no line over 1 MB
    "json": json.load,
    "csv": lambda file: read_table(file, newlines_in_values=True),
    "tsv": lambda file: read_table(file, delimiter="\t", quote_char=False),
    "txt": lambda file: list(io.TextIOWrapper(file, "utf-8")),
    "wet": read_wet,
}
BAD_ROWS = {"jsonl": '{"id": "cut off\n', "csv": "a,b,c\n", "tsv": "a\tb\tc\n"}
CODECS = {
    "": lambda path, mode: path.open(mode),
    "gz": lambda path, mode: gzip.GzipFile(path, mode, compresslevel=4),
    "zst": lambda path, mode: (
        pa.output_stream(path) if "w" in mode else io.BufferedReader(pa.input_stream(path))
    ),
    "bz2": bz2.BZ2File,
    "xz": xz_file,
    "zip": zip_member,
}
CASES = [
    *(kind + codec for kind in WRITERS for codec in ("", ".gz")),
    *(f"jsonl.{codec}" for codec in ("zst", "bz2", "xz", "zip")),
    "tar",
    "tar.gz",
]


def load(folder: Path) -> Rows:
    """With no tab or line break in a text, so that every format holds the same rows."""
    lines = (line for path in sorted(folder.glob("*.jsonl")) for line in path.open("rb"))
    rows = map(json.loads, lines)
    flat = ({"id": row["id"], "text": re.sub("[\t\r\n\0]+", " ", row["text"])} for row in rows)
    return [row for row in flat if row["text"].strip()]


def cut_small(rows: Rows) -> Rows:
    text = "".join(row["text"] for row in rows)
    size = len(text) // SMALL_FILES
    return [{"text": text[n * size : (n + 1) * size]} for n in range(SMALL_FILES)]


def write(path: Path, lines: list[str], codec: str) -> None:
    with CODECS[codec](path, "wb") as file:
        for line in lines:
            file.write(line.encode())


def write_tar(path: Path, rows: Rows, codec: str) -> None:
    with CODECS[codec](path, "wb") as file, tarfile.open(fileobj=file, mode="w") as archive:
        for number, row in enumerate(rows):
            entry = tarfile.TarInfo(f"pages/{number:06}.txt")
            entry.size = len(data := row["text"].encode())
            archive.addfile(entry, io.BytesIO(data))


def read_tar(file: io.BufferedIOBase) -> list[bytes]:
    with tarfile.open(fileobj=file) as archive:
        return [archive.extractfile(entry).read() for entry in archive]


def plain_read(path: Path, kind: str, codec: str) -> float:
    start = time.perf_counter()
    with CODECS[codec](path, "rb") as file:
        (READERS | {"tar": read_tar})[kind](file)
    return time.perf_counter() - start


def build(path: Path, rows: int) -> float:
    store = path.with_name("store")
    run = measure(
        [Path(sys.executable).with_name("corpusmill"), "build", path, "--store", store, "--json"]
    )
    shutil.rmtree(store)
    counts = json.loads(run.stdout)["counts"]
    if counts["read"] - counts["rejected"] != rows:
        raise SystemExit(f"{path.name} should give {rows:,} good rows, but gave {counts}.")
    return run.seconds


def compare(case: str, rows: Rows, folder: Path, repeats: int) -> str:
    kind, _, codec = case.partition(".")
    path, parquet, spoilt = (
        folder / name for name in (f"rows.{case}", "rows.parquet", f"bad.{case}")
    )
    if kind == "tar":
        write_tar(path, rows := cut_small(rows), codec)
        rows = [row for row in rows if row["text"].strip()]
    else:
        write(path, lines := WRITERS[kind](rows), codec)
    table = pa.Table.from_pylist(rows)
    pq.write_table(
        table.select(["text"]) if kind == "txt" else table, parquet, row_group_size=len(rows) // 100
    )
    timers = [
        lambda: build(path, len(rows)),
        lambda: plain_read(path, kind, codec),
        lambda: build(parquet, len(rows)),
    ]
    if case in BAD_ROWS:
        write(
            spoilt,
            [line + BAD_ROWS[case] * (n % BAD_EVERY == 1) for n, line in enumerate(lines)],
            "",
        )
        timers.append(lambda: build(spoilt, len(rows)))
    os.sync()  # or the first build would share the machine with the writing of its input
    timers[0]()  # the first run on a fresh file is slower, whatever it holds
    runs = [[timer() for timer in timers] for _ in range(repeats)]
    ours, read, base, *bad = map(median, zip(*runs, strict=True))
    return (
        f"| `{case}` | {ours:.2f} s | {read:.2f} s | {base:.2f} s | {ours / (read + base):.2f}x "
        f"| {f'{bad[0] / ours:.2f}x' if bad else ''} |"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = load(arguments.input)
    print(f"{arguments.input.name}: {len(rows):,} rows\n")
    print("| Input | Build | Plain read | Build from Parquet | Against their sum | With bad rows |")
    print("|---|---:|---:|---:|---:|---:|")
    for case in arguments.only:
        with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as folder:
            print(compare(case, rows, Path(folder), arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
