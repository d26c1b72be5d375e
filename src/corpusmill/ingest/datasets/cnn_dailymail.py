"""CNN/DailyMail, row for row as PaddleNLP's version 3.0.0 has it."""

import hashlib
from collections import defaultdict

import numpy as np
import pyarrow as pa

from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.core.splits import SPLITS
from corpusmill.ingest.datasets.base import Arranged, Dataset, DatasetFile, Members
from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions, uncut
from corpusmill.ingest.formats.lines import file_texts
from corpusmill.ingest.formats.spans import Spool

_ALL = SPLITS[:3]
_FILES = {
    "cnn_stories.tgz": DatasetFile("85ac23a1926a831e8f46a6b8eaf57263", _ALL),
    "dailymail_stories.tgz": DatasetFile("f9c5f565e8abe86c38bfa4ae8f96fd72", _ALL),
    "all_train.txt": DatasetFile("c8ca98cfcb6cf3f99a404552568490bc", ("train",)),
    "all_val.txt": DatasetFile("83a3c483b3ed38b1392285bed668bfee", ("dev",)),
    "all_test.txt": DatasetFile("4f3ac04669934dbc746b7061e68a0258", ("test",)),
}
_ENDS = tuple(".!?'\")`\u2019\u201d")
_MARKER = "@highlight"


def _story_id(piece: Piece) -> str:
    return piece.file.rpartition("/")[2].removesuffix(".story")


def arrange(files: Members, options: ReadOptions, spool: Spool) -> Arranged:
    """Give each story its split.

    A story is in a split if its name is the SHA-1 of a URL in that split's list.
    """
    splits: dict[str, list[int]] = defaultdict(list)
    stories: list[Piece] = []
    for file, pieces in files.items():
        if not file.endswith(".txt"):
            stories += pieces
            continue
        split = SPLITS.index(_FILES[file.rpartition("/")[2]].splits[0])
        for url in {line.strip() for line in bytes(pieces[0].span.read()).splitlines()}:
            splits[hashlib.sha1(url, usedforsecurity=False).hexdigest()].append(split)
    listed = [
        piece._replace(split=split) for piece in stories for split in splits[_story_id(piece)]
    ]
    unlisted = [] if options.split else [piece for piece in stories if not splits[_story_id(piece)]]
    return listed, {piece.file: "in no list of URLs" for piece in unlisted}


def _read_story(story: str) -> tuple[str, str]:
    article: list[str] = []
    highlights: list[str] = []
    lines = article
    for line in filter(None, map(str.strip, story.replace("\r", "\n").split("\n"))):
        if line.startswith(_MARKER):
            lines = highlights
        else:
            lines.append(line if line.endswith(_ENDS) or _MARKER in line else f"{line} .")
    return " ".join(article), "\n".join(highlights)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse each story into its article and its highlights. One that lacks either is filtered."""
    parsed, offsets, stories = file_texts(pieces)
    rows = []
    for offset, story in zip(offsets.tolist(), stories.to_pylist(), strict=True):
        article, highlights = _read_story(story)
        rows.append({"article": article, "highlights": highlights, "id": _story_id(pieces[offset])})
        if not (article and highlights):
            parsed.filtered[offset] = "no highlights" if article else "no article"
    schema = pa.schema(dict.fromkeys(("article", "highlights", "id"), STRING))
    keep = ~np.isin(offsets, list(parsed.filtered))
    parsed.add(offsets, pa.Table.from_pylist(rows, schema), keep)
    return parsed


CNN_DAILYMAIL = Dataset(
    home="https://bj.bcebos.com/paddlenlp/datasets/cnn_dailymail/",
    files=_FILES,
    members=lambda options: ["*.story"],
    arrange=arrange,
    format=Format("cnn_dailymail", (), uncut, parse),
)
