"""Choose the first rows of a large input, on which a recipe is tried before a whole pass."""

from itertools import groupby

import numpy as np

from corpusmill.ingest.formats.base import PART_BYTES
from corpusmill.ingest.parts import Part, cut_into_parts
from corpusmill.ingest.sources.inputs import Input
from corpusmill.ingest.sources.listing import Listing
from corpusmill.ingest.sources.unpack import Wave

LARGE_BYTES = 256 << 20
"""Up to this, a whole pass takes only seconds."""
SPREAD_FILES = 16

ONLY_A_SAMPLE = (
    f"This goes by the first rows of up to {SPREAD_FILES} files of each source. If only other rows "
    "have that column, declare it under [schema], or give their files a [[source]] of their own."
)


def is_large(listings: list[Listing]) -> bool:
    """Whether a whole pass may take long."""
    sizes = (found.size or each.usual_size for each in listings for found in each.files.values())
    return sum(sizes) > LARGE_BYTES


def first_files(listings: list[Listing], workers: int) -> Wave:
    """Of each source, the files that hold its first few parts."""
    files = {}
    for listing in listings:
        sizes = [found.size or listing.usual_size for found in listing.files.values()]
        count = int(np.searchsorted(np.cumsum(sizes), PART_BYTES * min(workers, SPREAD_FILES))) + 1
        files[listing.name] = list(listing.files)[: None if listing.source.dataset else count]
    return Wave(0, files)


def spread_files(listings: list[Listing]) -> Wave:
    """Of each source, files from its first to its last."""
    files = {}
    for listing in listings:
        names = list(listing.files)
        chosen = np.unique(np.linspace(0, len(names) - 1, SPREAD_FILES).astype(int))
        files[listing.name] = [names[index] for index in chosen]
    return Wave(0, files)


def sample_parts(inputs: list[Input], workers: int, *, spread: bool) -> list[Part]:
    """The first part of each input if they are `spread`, or else the first few of each source."""
    groups = groupby(inputs, lambda each: each.file if spread else each.source)
    count = 1 if spread else min(workers, SPREAD_FILES)
    return [part for _, group in groups for part in cut_into_parts(list(group))[:count]]
