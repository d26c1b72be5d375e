"""Commands that look at a published version."""

from itertools import islice
from typing import Annotated

from cyclopts import Parameter, validators

import corpusmill

Count = Annotated[int, Parameter(alias="-n", validator=validators.Number(gte=0))]


def show(corpus: str, /, *, card: bool = False, json: bool = False) -> None:
    """Summarise a version: its rows, splits, columns and sources.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        card: Print its dataset card, as Markdown.
        json: Print the manifest.
    """
    from corpusmill.history import card as cards
    from corpusmill.history.summary import print_summary

    if card:
        print(cards.card(corpusmill.open(corpus).manifest), end="")
    else:
        print_summary(corpusmill.open(corpus), json)


def head(
    corpus: str,
    /,
    *,
    split: str | None = None,
    rows: Count = 10,
    tokens: bool = False,
    json: bool = False,
) -> None:
    """Print the first rows of a split.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        split: Default: train, or the first that the corpus has.
        rows: How many.
        tokens: Show them as the model sees them, with the learnt part between ⟦ and ⟧.
        json: Print them whole, as JSON Lines.
    """
    from corpusmill.cli.rows import json_lines, readable_lines

    opened = corpusmill.open(corpus)
    split = split or next(iter(opened.splits))
    if tokens:
        from corpusmill.cli.tokens import token_lines

        lines = token_lines(opened, split, rows, as_json=json)
    else:
        table = opened.head(split, rows, [*opened.manifest.columns, "_file", "_line"])
        lines = json_lines(table) if json else readable_lines(table)
    for line in lines:
        print(line)


def rejects(corpus: str, /, *, rows: Count | None = None, json: bool = False) -> None:
    """Print the rejected rows: file, line, reason and raw bytes.

    Args:
        corpus: STORE/NAME, STORE/NAME@VERSION or a manifest's path.
        rows: How many. Default: all.
        json: Print them whole, as JSON Lines.
    """
    from corpusmill.cli.rows import json_lines
    from corpusmill.core.display import describe_rejects

    describe = json_lines if json else describe_rejects
    lines = (line for table in corpusmill.open(corpus).rejects() for line in describe(table))
    for line in islice(lines, rows):
        print(line)
