"""What became of one row."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow.compute as pc

from corpusmill import reader
from corpusmill.errors import NotFoundError, UsageError
from corpusmill.insight.lookup import Row, find_published, find_records, kept_rows
from corpusmill.manifest import PROVENANCE, Location, Manifest
from corpusmill.reader import Corpus
from corpusmill.reader.fetch import read_whole

NAMES_SHOWN = 5
DEDUPLICATED = ("duplicate", "near-duplicate", "leaked")


def why(corpus: Corpus, where: str) -> Row:
    """Tell what became of the row at `FILE:LINE`.

    `fate` is published, rejected, filtered or removed. docs/insight.md has the other keys.
    """
    name, _, number = where.rpartition(":")
    if not name or not number.isdecimal() or not 0 < int(number) < 1 << 62:
        raise UsageError(f"{where!r} is not FILE:LINE, as in train.jsonl:8. Lines count from 1.")
    try:
        return _fate(corpus, _label(corpus.manifest, name), int(number))
    except NotFoundError:
        if inherited := _fate_through_parents(corpus, name, int(number)):
            return inherited
        raise


def _fate_through_parents(corpus: Corpus, name: str, line: int) -> Row | None:
    """The fate of a row that came, or would have come, by way of a corpus that is a source."""
    for source in corpus.manifest.sources:
        if not source.corpus:
            continue
        # Its inputs are named PREFIX/SPLIT/SHARD, and its rows' files have that prefix too.
        prefix = "".join(f"{folder}/" for folder in source.inputs[0].file.split("/")[:-2])
        with suppress(NotFoundError):
            return _fate(corpus, name if name.startswith(prefix) else prefix + name, line)
        with suppress(NotFoundError):
            answer = why(reader.open(source.corpus), f"{name.removeprefix(prefix)}:{line}")
            if answer["fate"] == "published":
                return _fate(corpus, prefix + answer["file"], line)
            return {"corpus": source.corpus} | answer
    return None


def _fate(corpus: Corpus, file: str, line: int) -> Row:
    manifest = corpus.manifest
    location = file, line
    answer: Row = {"file": file, "line": line}
    if found := find_records(corpus, manifest.rejects, [location]).get(location):
        return answer | {"fate": "rejected"} | found
    if found := find_records(corpus, manifest.removed, [location]).get(location):
        excerpt = find_records(corpus, manifest.excerpts, [location]).get(location, {})
        answer |= {"fate": "removed" if found["reason"] in DEDUPLICATED else "filtered"} | found
        answer |= {key: excerpt.get(key) for key in ("text", "whole")}
        other = found["kept_file"], found["kept_line"]
        is_kept = answer["fate"] == "removed" and other[0]
        return answer | {"kept": kept_rows(corpus, [other]).get(other) if is_kept else None}
    if found := find_published(corpus, [location]).get(location):
        return answer | {"fate": "published"} | found
    before = max(_lines_before(corpus, location), default=None)
    raise NotFoundError(
        f"No row starts at {file}:{line}. It is blank, a header, inside a row or past the end."
        + (f" The row before it starts at line {before}." if before else "")
    )


def _label(manifest: Manifest, name: str) -> str:
    """The file as the corpus knows it, from a longer or a shorter path."""
    labels = [each.file for source in manifest.sources for each in source.inputs]
    path = "/" + name.replace("\\", "/").removeprefix("./") + "/"
    # A member of an archive has the archive's label and more.
    if inside := [label for label in labels if f"/{label}/" in path]:
        label = max(inside, key=len)
        return path[path.rindex(f"/{label}/") + 1 : -1]
    for start in (index for index, character in enumerate(path[:-1]) if character == "/"):
        close = [label for label in labels if f"/{label}/".endswith(path[start:])]
        if len(close) == 1:
            return close[0]
        if close:
            raise UsageError(f"{name} could be any of: {', '.join(close[:NAMES_SHOWN])}.")
    for source in manifest.sources:
        if cause := source.skipped.get(name):
            raise NotFoundError(f"{name} was skipped: {cause}.")
    more = ", …" if len(labels) > NAMES_SHOWN else ""
    raise NotFoundError(
        f"Version {manifest.version} was not built from {name}. Its files: "
        f"{', '.join(labels[:NAMES_SHOWN])}{more}"
    )


def _lines_before(corpus: Corpus, location: Location) -> Iterator[int]:
    manifest = corpus.manifest
    for files, names in (
        (manifest.shards(), PROVENANCE),
        (manifest.rejects + manifest.removed, ("file", "line")),
    ):
        for file in files:
            if file.may_hold(location):
                table = read_whole(corpus.store, file, list(names))
                earlier = (pc.field(names[0]) == location[0]) & (pc.field(names[1]) < location[1])
                yield pc.max(table.filter(earlier).column(1)).as_py() or 0
