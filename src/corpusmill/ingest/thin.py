"""Take an even sample of a recipe's sources without reading them, for `corpusmill preview`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpusmill.ingest.formats.base import MAX_ROW_BYTES
from corpusmill.ingest.sources.listing import FileInfo, Listing
from corpusmill.ingest.sources.urls import is_url
from corpusmill.work.scratch import Scratch, writing_scratch

PILOT_WINDOWS = 500
PILOT_BYTES = 1 << 14
ROWS_PER_WINDOW = 2
"""Neighbouring rows are alike, so a sample comes from as many places as it can."""
OTHER_BYTES = 256 << 20
"""Files that cannot be entered in the middle are read whole, up to about so much of a source."""


class Sample(NamedTuple):
    """What stands in for one source."""

    listing: Listing
    share: float
    """Of the source's bytes."""
    has_true_lines: bool


def sample_sources(listings: list[Listing], rows: int, scratch: Scratch) -> list[Sample]:
    """About `rows` lines from all over the files of lines, and a few whole files of other kinds."""
    of_lines = [listing for listing in listings if _has_lines(listing)]
    total = sum(map(_estimated_lines, of_lines))
    share = 1.05 * rows / max(total, 1)
    samples = []
    for listing in listings:
        if listing not in of_lines:
            samples.append(_some_files(listing))
        elif share > 0.5:
            samples.append(Sample(listing, 1, has_true_lines=True))
        else:
            windows = math.ceil(
                rows / ROWS_PER_WINDOW * _size_of(listing) / sum(map(_size_of, of_lines))
            )
            samples.append(_some_lines(listing, share, windows, scratch))
    return samples


def _size_of(listing: Listing) -> int:
    return sum(info.size or listing.usual_size for info in listing.files.values())


def _has_lines(listing: Listing) -> bool:
    source = listing.source
    if source.dataset or source.encoding or source.unit == "file" or source.sha256 or source.md5:
        return False
    return source.format in (None, "jsonl", "text") and all(
        name.lower().endswith((".jsonl", ".ndjson", ".txt"))
        and info.size
        and not is_url(info.location)
        for name, info in listing.files.items()
    )


def _windows(listing: Listing, count: int) -> Iterator[tuple[str, list[int]]]:
    """Evenly spaced places in a source's bytes, by file."""
    names = list(listing.files)
    starts = np.cumsum([0, *(info.size or 0 for info in listing.files.values())])
    places = (np.arange(count) * (starts[-1] / count)).astype(np.int64)
    files = np.searchsorted(starts, places, side="right") - 1
    pairs = zip(files.tolist(), (places - starts[files]).tolist(), strict=True)
    for file, own in groupby(pairs, lambda pair: pair[0]):
        yield names[file], [place for _, place in own]


def _estimated_lines(listing: Listing) -> float:
    lines = size = 0
    for name, places in _windows(listing, PILOT_WINDOWS):
        with Path(listing.files[name].location).open("rb") as file:
            for place in places:
                file.seek(place)
                data = file.read(PILOT_BYTES)
                lines += data.count(b"\n")
                size += len(data)
    return max(lines, 1) * _size_of(listing) / max(size, 1)


def _some_lines(listing: Listing, share: float, count: int, scratch: Scratch) -> Sample:
    """Copy the lines that start in each window, so that a long one is no likelier than a short."""
    width = math.ceil(share * _size_of(listing) / count)
    files = {}
    for name, places in _windows(listing, count):
        copy = scratch.new_file()
        with writing_scratch(copy.parent), Path(listing.files[name].location).open("rb") as file:
            lines = []
            for place in places:
                file.seek(max(place - 1, 0))
                if place:
                    file.readline(width + 1)
                while file.tell() < place + width and (line := file.readline(MAX_ROW_BYTES)):
                    lines.append(line.removesuffix(b"\n") + b"\n")
            files[name] = FileInfo(str(copy), copy.write_bytes(b"".join(lines)), None)
    return Sample(replace(listing, files=files), share, has_true_lines=False)


def _some_files(listing: Listing) -> Sample:
    names = list(listing.files)
    count = min(max(OTHER_BYTES * len(names) // max(_size_of(listing), 1), 1), len(names))
    if count < len(names) and not listing.source.dataset:
        chosen = (names[(2 * n + 1) * len(names) // (2 * count)] for n in range(count))
        some = replace(listing, files={name: listing.files[name] for name in chosen})
        return Sample(some, _size_of(some) / _size_of(listing), has_true_lines=True)
    return Sample(listing, 1, has_true_lines=True)
