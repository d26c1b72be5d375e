"""XNLI: a row for each pair in each language, or for each pair with its languages aligned.

Every file is first brought into the form of the train files, line for line: premise, hypothesis
and label, once for each language of a row.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice, zip_longest
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.schema.infer import Declared
from corpusmill.core.schema.types import STRING
from corpusmill.core.splits import SPLITS
from corpusmill.errors import DataError
from corpusmill.ingest.datasets.base import Arranged, Dataset, DatasetFile, Members
from corpusmill.ingest.formats.base import Format, Parsed, Piece, ReadOptions
from corpusmill.ingest.formats.delimited import plain_cells
from corpusmill.ingest.formats.header import Header
from corpusmill.ingest.formats.lines import cut_lines, line_texts
from corpusmill.ingest.formats.spans import Spool

LANGUAGES = tuple("ar bg de el en es fr hi ru sw th tr ur vi zh".split())  # noqa: SIM905
LABELS = ("entailment", "neutral", "contradiction")
_FIELDS = ("premise", "hypothesis", "label")
_HELD_OUT = (b"language", b"pairID", b"sentence1", b"sentence2", b"gold_label")

Layout = tuple[tuple[str, ...], bool, bool]
"""A row's languages; whether they are aligned; whether it gets a `language` column."""


def _languages(options: ReadOptions) -> tuple[tuple[str, ...], bool]:
    """Which, and whether they are aligned."""
    names = [name.lower() for name in options.languages or ["all"]]
    aligned = "all" in names if options.aligned is None else options.aligned
    return LANGUAGES if "all" in names else tuple(dict.fromkeys(names)), aligned


def members(options: ReadOptions) -> list[str]:
    """The archive members that the chosen languages need."""
    train = [f"multinli.train.{language}.tsv" for language in _languages(options)[0]]
    return [*train, "xnli.dev.tsv", "xnli.test.tsv"]


def arrange(files: Members, options: ReadOptions, spool: Spool) -> Arranged:
    """Rewrite each split and language in the form of the train files, and cut it into pieces."""
    by_name = {piece.file.rpartition("/")[2]: piece for each in files.values() for piece in each}
    languages, aligned = _languages(options)

    def member(name: str) -> Piece:
        if name not in by_name:
            raise DataError(f"{' and '.join(files)} should hold {name}. Check the `mirror`.")
        return by_name[name]

    pieces: list[Piece] = []
    for split in [options.split] if options.split else SPLITS[:3]:
        for group in [languages] if aligned else [(language,) for language in languages]:
            if split == "train":
                sources = [member(f"multinli.train.{language}.tsv") for language in group]
                lines = _aligned_lines(sources)
            else:
                sources = [member(f"xnli.{split}.tsv")]
                lines = _by_pair(sources[0], group, report=group[0] == languages[0])
            span = spool.add(iter(lambda: b"".join(islice(lines, 1000)), b""))  # noqa: B023
            layout: Layout = (group, aligned, len(languages) > 1)
            whole = Piece(sources[0].file, SPLITS.index(split), _FORMAT, span, span.size, 2, layout)
            pieces += cut_lines(whole)
    return pieces, {}


def _joined(lines: Iterable[bytes]) -> bytes:
    """One bad line stands for the whole row, since it would shift the cells behind it."""
    lines = [line.rstrip(b"\r\n") for line in lines]
    bad = (line for line in lines if line.count(b"\t") != 2)
    return next(bad, b"\t".join(lines)) + b"\n"


def _aligned_lines(sources: list[Piece]) -> Iterator[bytes]:
    with ExitStack() as stack:
        files = [islice(stack.enter_context(each.span.open()), 1, None) for each in sources]
        if len(files) == 1:
            yield from files[0]
        for number, lines in enumerate(zip_longest(*files), 2):
            if None in lines:
                raise DataError(
                    f"{sources[lines.index(None)].file} ends before line {number:,}, but other "
                    "languages go on, so the rows cannot be aligned."
                )
            yield _joined(lines)


def _by_pair(source: Piece, languages: tuple[str, ...], report: bool) -> Iterator[bytes]:
    """Each pair on the line of its first row. Other lines are blank, or bad if they `report` it."""
    head, *lines = bytes(source.span.read()).replace(b"\r\n", b"\n").split(b"\n")
    names = head.split(b"\t")
    if not set(_HELD_OUT) <= set(names):
        raise DataError(f"{source.file}:1: this is not XNLI's header. Check the `mirror`.")
    indices = [names.index(name) for name in _HELD_OUT]
    pairs: dict[bytes, dict[str, bytes]] = defaultdict(dict)
    out: list[bytes | dict[str, bytes]] = [b""] * len(lines)
    for number, line in enumerate(lines):
        if len(cells := line.split(b"\t")) != len(names):
            # One more field, if it might otherwise pass for a row.
            padded = line + b"\t" if line.count(b"\t") % 3 == 2 else line
            out[number] = padded if report else b""
            continue
        language, pair, *row = (cells[index] for index in indices)
        if (name := language.decode(errors="replace")) in languages:
            out[number] = b"" if pair in pairs else pairs[pair]
            pairs[pair][name] = b"\t".join(row)
    for each in out:
        if isinstance(each, bytes):
            yield each + b"\n"
        else:
            yield _joined(each.get(language, b"\t\t") for language in languages)


def parse(pieces: list[Piece], known: Declared) -> Parsed:
    """Parse the lines that `arrange` wrote into a premise, a hypothesis and a label."""
    languages, aligned, several = cast(Layout, pieces[0].layout)
    parsed, offsets, texts = line_texts(pieces)
    unreadable = set(parsed.rejects)
    header = Header(_FIELDS * len(languages), "\t", False)
    offsets, cells = plain_cells(offsets, texts, header, parsed)
    for offset in parsed.rejects.keys() - unreadable:
        parsed.rejects[offset] = "The line has too many or too few fields. A value may hold a tab."
    cells = [pc.if_else(pc.equal(column, ""), None, column) for column in cells]
    label = pc.coalesce(*cells[2::3])
    label = pc.if_else(pc.equal(label, "contradictory"), pa.scalar(LABELS[2], STRING), label)
    complete = label.is_valid().to_numpy(False)
    columns = {}
    for name, texts in zip(_FIELDS, (cells[0::3], cells[1::3]), strict=False):
        complete &= pc.coalesce(*texts).is_valid().to_numpy(False)
        columns[name] = pa.StructArray.from_arrays(texts, languages) if aligned else texts[0]
    columns["label"] = label
    if several and not aligned:
        columns["language"] = pa.repeat(pa.scalar(languages[0], STRING), len(offsets))
    incomplete = offsets[~complete].tolist()
    parsed.filtered = dict.fromkeys(incomplete, "an empty premise, hypothesis or label")
    unknown_label = complete & ~pc.is_in(label, pa.array(LABELS, STRING)).to_numpy(False)
    parsed.reject(offsets[unknown_label], f"The label is not one of: {', '.join(LABELS)}.")
    parsed.add(offsets, pa.table(columns), complete & ~unknown_label)
    return parsed


_FORMAT = Format("xnli", (), cut_lines, parse)

XNLI = Dataset(
    home="https://bj.bcebos.com/paddlenlp/datasets/",
    files={
        "XNLI-MT-1.0.zip": DatasetFile("fa3d8d6c3d1866cedc45680ba93c296e", ("train",)),
        "XNLI-1.0.zip": DatasetFile("53393158739ec671c34f205efc7d1666", ("dev", "test")),
    },
    members=members,
    arrange=arrange,
    format=_FORMAT,
    languages=LANGUAGES,
)
