"""Measure what masking and boilerplate removal do to real code and real pages.

    uv run benchmarks/edits.py --files DIR... --pages FILE...

`--files` are folders of source files, HTML, Markdown and changelogs. `--pages` are JSON Lines with
a web page in `html`.

The truth comes from markup and syntax, never from the rules under test. To compare two releases,
run this script with the Python of each.
"""

import ast
import ipaddress
import random
import re
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from material import Document, read_files, read_pages
from timing import parser_for

from corpusmill.curate.edits.boilerplate import list_lines, remove_lines
from corpusmill.curate.edits.mask import KINDS, masked

PLANTED = 10_000
PART_DOCUMENTS = 2000
THRESHOLDS = (100, 5)
OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"

# The group `value` of each pattern is known to be an address, or known to be none.
REAL = {
    "e-mail in a changelog's signature": r"(?m)^ -- .* <(?P<value>\S+@\S+\.\w\w+)>  ",
    "IPv4 as a URL's host": rf"(?m)^.*?://(?P<value>{OCTET}(?:\.{OCTET}){{3}})[:/].*",
}
LOOK_ALIKES = {
    "version in a changelog's heading": r"(?m)^\S+ \((?:\d:)?(?P<value>\d+(?:\.\d+){3})\S*\) \w+;",
}

Case = tuple[str, str]
"""A text, and a value in it."""


def strings(texts: list[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def count_masked(cases: list[Case]) -> int:
    """In how many of the texts an occurrence of the value is masked."""
    results = masked(KINDS, Counter(), strings([text for text, _ in cases])).to_pylist()
    pairs = zip(cases, results, strict=True)
    return sum(result.count(value) < text.count(value) for (text, value), result in pairs)


def parsed(text: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def matrix_products(documents: list[Document]) -> Iterator[Case]:
    """The Python lines with a matrix product, written without spaces around the @."""
    for document in documents:
        tree = document.kind == ".py" and " @ " in document.text and parsed(document.text)
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
                yield document.text.split("\n")[node.lineno - 1].replace(" @ ", "@"), "@"


def section_numbers(documents: list[Document]) -> Iterator[Case]:
    """The four numbers that start a heading, each with its whole page."""
    for document in documents:
        for heading in document.headings:
            if match := re.match(r"\d+(?:\.\d+){3}(?=\.? )", heading):
                yield document.text, match[0]


def planted(documents: list[Document], values: list[str]) -> Iterator[Case]:
    """Each value between two words of a real text, with all its surroundings."""
    draw = random.Random(0)
    texts = [document.text for document in documents if " " in document.text]
    for value in values:
        text = draw.choice(texts)
        gap = text.find(" ", draw.randint(0, text.rfind(" ")))
        yield f"{text[max(0, gap - 5000) : gap]} {value}{text[gap : gap + 5000]}", value


def made_up_values() -> dict[str, list[str]]:
    draw = random.Random(0)
    domains = ("example.org", "mail.example.cn", "example.de", "example.solutions", "corp.local")
    makers = {
        "e-mail": lambda: f"ann{draw.randrange(100)}@{draw.choice(domains)}",
        "IPv4": lambda: str(ipaddress.IPv4Address(draw.randrange(1 << 24, 224 << 24))),
        "IPv4 of numbers up to 40": lambda: ".".join(str(draw.randint(1, 40)) for _ in range(4)),
        "IPv6": lambda: str(ipaddress.IPv6Address(1 << 125 | draw.getrandbits(124))),
        "Chinese mobile": lambda: str(draw.randrange(13 * 10**9, 20 * 10**9)),
        "international phone": lambda: f"+44 20 7946 {draw.randrange(10**4):04}",
    }
    return {name: [make() for _ in range(PLANTED)] for name, make in makers.items()}


def report_masking(documents: list[Document]) -> None:
    def found(pattern: str) -> list[Case]:
        matches = (match for each in documents for match in re.finditer(pattern, each.text))
        return sorted({(match[0], match["value"]) for match in matches})

    links = {link for document in documents for link in document.links}
    real = {name: found(pattern) for name, pattern in REAL.items()}
    real["mailto: link"] = [(link, "@") for link in links if re.search(r"\w@.+\.\w\w", link)]
    real["tel: link"] = [(link, link[4:]) for link in links if re.match(r"tel:(\D*\d){8}", link)]
    for name, values in made_up_values().items():
        real[f"planted {name}"] = list(planted(documents, values))
    look_alikes = {name: found(pattern) for name, pattern in LOOK_ALIKES.items()}
    look_alikes["matrix product"] = sorted(set(matrix_products(documents)))
    look_alikes["section number"] = list(section_numbers(documents))
    images = {image for document in documents for image in document.images}
    look_alikes["image's URL"] = [(image, "@") for image in images if "@" in image]
    for name, cases in real.items():
        print(f"Missed, {name}: {len(cases) - count_masked(cases):,} of {len(cases):,}")
    for name, cases in look_alikes.items():
        print(f"Wrongly masked, {name}: {count_masked(cases):,} of {len(cases):,}")
    counts: Counter[str] = Counter()
    parts = [strings([each.text for each in part]) for part in in_parts(documents)]
    start = time.process_time()
    for part in parts:
        masked(KINDS, counts, part)
    print(f"Masked in all: {dict(counts)}, in {time.process_time() - start:.2f} CPU seconds")


def in_parts(documents: list[Document]) -> list[list[Document]]:
    starts = range(0, len(documents), PART_DOCUMENTS)
    return [documents[start : start + PART_DOCUMENTS] for start in starts]


def without_boilerplate(documents: list[Document], least: int) -> list[str]:
    """The texts after the edit, which is told no file's name. A dropped one is empty."""
    tables = [pa.table({"text": strings([each.text for each in p])}) for p in in_parts(documents)]
    list_lines(tables[0], "text")  # to compile the kernels before the clock starts
    start = time.process_time()
    listed = pa.concat_tables(list_lines(table, "text") for table in tables)
    seconds = time.process_time() - start
    counts = listed.group_by("line").aggregate([("document", "count_distinct")])
    common = np.sort(
        counts["line"].to_numpy()[counts["document_count_distinct"].to_numpy() >= least]
    )
    start = time.process_time()
    results = [remove_lines(table, "text", common) for table in tables]
    seconds += time.process_time() - start
    print(f"\nboilerplate = {least}, in {seconds:.2f} CPU seconds")
    return [
        "" if result.drop and result.drop["boilerplate"][row] else text
        for table, result in zip(tables, results, strict=True)
        for row, text in enumerate(result.columns.get("text", table["text"]).to_pylist())
    ]


def report_boilerplate(documents: list[Document], least: int) -> None:
    files: Counter[str] = Counter()
    changed: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    broken = 0
    for document, text in zip(documents, without_boilerplate(documents, least), strict=True):
        if document.kind.startswith("."):
            files[document.kind] += 1
            changed[document.kind] += text != document.text
            if document.kind == ".py" and text != document.text:
                broken += bool(parsed(document.text) and not parsed(text))
        elif text != document.text:
            gone = Counter(document.text.split("\n")) - Counter(text.split("\n"))
            for line, count in gone.items():
                # Bare numbers in a <pre> are mostly the numbers of its lines.
                is_code = line.strip() in document.code and not line.strip().isdigit()
                lost[f"{document.kind}, {'code' if is_code else 'other'}"] += count
    print(f"Source files changed: {changed.total():,} of {files.total():,}")
    print(*(f"{kind} {changed[kind]}/{files[kind]}" for kind in sorted(files)), sep=", ")
    print(f"Python files that no longer parse: {broken:,}")
    for name in sorted(lost):
        print(f"Lines removed, {name}: {lost[name]:,}")


def main() -> None:
    parser = parser_for(__doc__)
    for option in ("--files", "--pages"):
        parser.add_argument(option, type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    documents = [
        *(each for folder in arguments.files for each in read_files(folder)),
        *(each for file in arguments.pages for each in read_pages(file)),
    ]
    size = sum(len(document.text.encode()) for document in documents)
    print(f"{len(documents):,} documents, {size / 1e6:.0f} MB")
    report_masking(documents)
    # Plain text has no markup that would tell its code from its boilerplate.
    marked_up = [document for document in documents if document.kind != "prose"]
    for least in THRESHOLDS:
        report_boilerplate(marked_up, least)


if __name__ == "__main__":
    main()
