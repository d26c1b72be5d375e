"""JSON Lines as PaddleNLP names them, and Knover's TSV."""

import logging
import re

from corpusmill.core.chat import is_chat, plain_turns
from corpusmill.core.preference import holds_pairs
from corpusmill.core.schema.json_fields import json_rows
from corpusmill.core.schema.types import parse_type
from corpusmill.core.schema.values import Row
from corpusmill.errors import DataError, UsageError
from corpusmill.export.files import Files, tables
from corpusmill.reader import Corpus

log = logging.getLogger(__name__)

_NUMERICAL = ("token_ids", "type_ids", "pos_ids", "role_ids")
_UNSAFE = re.compile(r"[\t\r\n\x01]+|\[SEP\]")


def write_jsonl(corpus: Corpus, split: str, files: Files) -> None:
    """Write a split as JSON Lines, without its nulls."""
    file = files.open(f"{split}.json")
    types = {name: parse_type(kind) for name, kind in corpus.manifest.columns.items()}
    for table in tables(corpus, split):
        file.writelines(line + b"\n" for line in json_rows(table, types))


def write_knover(corpus: Corpus, split: str, files: Files) -> None:
    """Write a split of dialogues as Knover's TSV, or as its numerical format if they are ids."""
    columns = corpus.manifest.columns
    if holds_pairs(columns):
        raise UsageError(f"{corpus.name} holds preference pairs, which Knover cannot. Use jsonl.")
    file = files.open(f"{split}.tsv")
    changed = 0
    id_columns = [name for name in _NUMERICAL if name in columns]
    if not id_columns and not is_chat(columns):
        raise UsageError(f"{corpus.name} has no dialogues. Its columns: {', '.join(columns)}.")
    names = ["src", "tgt", "knowledge"] if "knowledge" in columns else ["src", "tgt"]
    if not id_columns:
        file.write("\t".join(names).encode() + b"\n")
    for table in tables(corpus, split, [*columns, "_file", "_line"]):
        for row in table.to_pylist():
            if id_columns:
                line = ";".join(" ".join(map(str, row[name])) for name in id_columns if row[name])
            else:
                cells = _cells(row)
                if any(_UNSAFE.search(turn) for name in names for turn in cells[name]):
                    changed += 1
                line = "\t".join(
                    _cell(cells[name], row.get(f"{name}_roles", row.get(f"{name}_role")))
                    for name in names
                )
            file.write(line.encode() + b"\n")
    if changed:
        log.warning(
            "In %s rows of %s, a tab, line break or [SEP] became a space.", f"{changed:,}", split
        )


def _cells(row: Row) -> dict[str, list[str]]:
    try:
        turns = plain_turns(row)
    except ValueError as error:
        raise DataError(f"{row['_file']}:{row['_line']}: {error}") from error
    answer = turns.pop().text if turns[-1].is_answer else ""
    knowledge = row.get("knowledge") or []
    knowledge = knowledge if isinstance(knowledge, list) else [knowledge]
    return {
        "src": [turn.text for turn in turns],
        "tgt": [answer],
        "knowledge": list(map(str, knowledge)),
    }


def _cell(turns: list[str], roles: list[int | None] | int | None) -> str:
    roles = roles if isinstance(roles, list) else [roles] * len(turns)
    marks = ["" if role is None else f"\x01{role}" for role in roles]
    marks = marks if len(marks) == len(turns) else [""] * len(turns)
    return " [SEP] ".join(
        _UNSAFE.sub(" ", turn) + mark for turn, mark in zip(turns, marks, strict=True)
    )
