"""File formats. To add one, write its file and give it a line here."""

from corpusmill.formats.base import Format
from corpusmill.formats.delimited import CSV, TSV
from corpusmill.formats.jsonl import JSONL
from corpusmill.formats.parquet import PARQUET

FORMATS: dict[str, Format] = {
    "jsonl": JSONL,
    "tsv": TSV,
    "csv": CSV,
    "parquet": PARQUET,
}


def format_of(name: str) -> str | None:
    """The format that a file's suffix names, in any letter case."""
    name = name.lower()
    return next((key for key, entry in FORMATS.items() if name.endswith(entry.suffixes)), None)
