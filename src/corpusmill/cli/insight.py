"""Commands that show what became of rows."""

from collections.abc import Iterator
from numbers import Number
from pathlib import Path
from typing import Any

import corpusmill
from corpusmill.cli.looking import Count
from corpusmill.errors import StoreError, UsageError

TEXT_SHOWN = 600
CELL_SHOWN = 80
ROWS_SHOWN = 100


def why(corpus: str, location: str, /, *, json: bool = False) -> None:
    """Say what became of a row: published, rejected, filtered or removed.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        location: FILE:LINE, as in train.jsonl:8.
        json: Print one object, with the rows whole.
    """
    from corpusmill.cli.rows import dumps
    from corpusmill.core.display import printable
    from corpusmill.insight.why import why as find

    answer = find(corpusmill.open(corpus), location)
    print(dumps(answer) if json else "\n".join(map(printable, _described(answer))))


def _described(answer: dict[str, Any]) -> Iterator[str]:
    from corpusmill.cli.rows import row_lines
    from corpusmill.core.display import excerpt_of
    from corpusmill.insight.differences import differences

    heading = f"{answer['file']}:{answer['line']}: {answer['fate']}"
    if "corpus" in answer:
        heading += f" in {answer['corpus']}"
    if answer["fate"] == "published":
        yield f"{heading} in {answer['split']}, at index {answer['index']:,} of {answer['shard']}"
        yield from row_lines(answer["row"], TEXT_SHOWN)
        return
    yield f"{heading}: {answer['reason']}"
    if answer["fate"] == "rejected":
        yield f"    {excerpt_of(answer['raw'])}"
        return
    if answer.get("threshold") is not None:
        value = "null" if answer["value"] is None else f"{answer['value']:.6g}"
        names = ("score", "cut-off") if answer["reason"] == "select" else ("value", "limit")
        yield f"    Its {names[0]} is {value}, and the {names[1]} is {answer['threshold']:.6g}."
    text = answer["text"]
    kept = answer["kept"]
    if text is not None:
        yield from row_lines({"text": text if answer["whole"] else f"{text}…"}, TEXT_SHOWN)
    if answer["kept_file"]:
        other = f"{answer['kept_file']}:{answer['kept_line']}"
        if answer["similarity"] is None:
            yield f"It shares a run of tokens with {other}"
        else:
            ending = f". That row is kept in {kept['split']}:" if kept else "."
            yield f"It matches {other}, with a similarity of {answer['similarity']:.2f}{ending}"
    if kept:
        yield from row_lines(kept["row"], TEXT_SHOWN)
    marked = differences(kept["text"], text, answer["whole"]) if kept and text else []
    if any(side != "both" for side, _ in marked):
        forms = {"both": "{}", "kept": "{{+{}+}}", "removed": "[-{}-]"}
        yield "Differences, {+kept+} and [-removed-]:"
        yield "    " + "".join(forms[side].format(words) for side, words in marked)


def sql(corpus: str, query: str, /, *, rows: Count | None = None, json: bool = False) -> None:
    """Run a DuckDB query. The tables are the splits, rejects and removed.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        query: Such as "SELECT reason, count(*) FROM removed GROUP BY ALL".
        rows: How many to print. Default: 100, or all with --json.
        json: Print them whole, as JSON Lines.
    """
    from corpusmill.cli.results import result_rows
    from corpusmill.cli.rows import dumps
    from corpusmill.insight.sql import database_of

    with database_of(corpusmill.open(corpus)) as database:
        result = database.sql(query)
        if result is None:
            return
        names = result.columns
        if not json:
            most = ROWS_SHOWN if rows is None else rows
            found = list(result_rows(result.limit(most + 1)))
            _print_table(names, found[:most])
            if len(found) > most:
                print("… and more. Print them with -n or --json.")
            return
        if len(set(names)) < len(names):
            raise UsageError(
                "Two columns have one name, which JSON cannot hold. Rename one with AS."
            )
        for row in result_rows(result if rows is None else result.limit(rows)):
            print(dumps(dict(zip(names, row, strict=True))))


def _print_table(names: list[str], rows: list[tuple[object, ...]]) -> None:
    """Columns of numbers are aligned on the right, and others on the left."""
    from corpusmill.cli.rows import cell
    from corpusmill.history.summary import table

    heads = [cell(name, CELL_SHOWN) for name in names]
    cells = [[cell(value, CELL_SHOWN) for value in row] for row in rows]
    left = [
        not any(isinstance(row[column], Number) for row in rows) for column in range(len(names))
    ]
    print(*table(heads, cells, left=left), sep="\n")


def report(corpus: str, /, *, out: Path | None = None) -> None:
    """Write one HTML page about a version, and print its path.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        out: The file. Default: NAME@VERSION.html, in the working directory.
    """
    from corpusmill.insight.report import report as render

    opened = corpusmill.open(corpus)
    page = render(opened)
    path = out or Path()
    if path.is_dir():
        path /= Path(f"{opened.name}@{opened.version}.html").name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from error
    print(path)
