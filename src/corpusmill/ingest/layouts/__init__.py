"""Every value of `format`. To add one, write its file and give it a place here.

`ingest.formats` has those of files in general, and this package the layouts of certain tools.
"""

from corpusmill.ingest.formats.delimited import CSV, TSV
from corpusmill.ingest.formats.html import HTML
from corpusmill.ingest.formats.jsonl import JSONL
from corpusmill.ingest.formats.parquet import PARQUET
from corpusmill.ingest.formats.text import TEXT
from corpusmill.ingest.formats.warc import WARC
from corpusmill.ingest.formats.wet import WET
from corpusmill.ingest.formats.xlsx import XLSX
from corpusmill.ingest.layouts.knover import KNOVER
from corpusmill.ingest.layouts.uie import UIE

_ALL = (JSONL, TSV, CSV, XLSX, PARQUET, TEXT, HTML, WARC, WET, KNOVER, UIE)
FORMATS = {each.name: each for each in _ALL}
FORMAT_OF_SUFFIX = {suffix: each.name for each in FORMATS.values() for suffix in each.suffixes}


def format_of(name: str) -> str | None:
    """The format that a file's suffix names, in any letter case."""
    return FORMAT_OF_SUFFIX.get(name[name.rfind(".") :].lower())
