"""Every value of `format`. To add one, write its file and give it a place here.

`ingest.formats` has those of files in general, and this package the layouts of certain tools.
"""

from functools import cache

from corpusmill.ingest.formats.delimited import CSV, TSV
from corpusmill.ingest.formats.jsonl import JSONL
from corpusmill.ingest.formats.parquet import PARQUET
from corpusmill.ingest.formats.text import TEXT
from corpusmill.ingest.formats.wet import WET
from corpusmill.ingest.formats.xlsx import XLSX
from corpusmill.ingest.layouts.knover import KNOVER
from corpusmill.ingest.layouts.uie import UIE

FORMATS = {each.name: each for each in (JSONL, TSV, CSV, XLSX, PARQUET, TEXT, WET, KNOVER, UIE)}


def format_of(name: str) -> str | None:
    """The format that a file's suffix names, in any letter case."""
    return _format_of_suffix(name[name.rfind(".") :].lower())


@cache
def _format_of_suffix(suffix: str) -> str | None:
    return next((name for name, each in FORMATS.items() if suffix in each.suffixes), None)
