"""The kinds of `[[column]]`. To add one, write its file and give it a line here."""

from pkgutil import resolve_name
from typing import Any

from corpusmill.core.settings import one_of
from corpusmill.curate.columns.base import AddColumn

_CLASSES = {
    "sql": "expression:SqlColumn",
    "python": "function:PythonColumn",
    "fasttext": "fasttext:FastTextColumn",
    "onnx": "onnx:ClassifierColumn",
    "embed": "onnx:EmbeddingColumn",
    "language": "language:LanguageColumn",
}
"""By the key of each kind."""

COLUMNS: dict[str, type[AddColumn]] = {
    name: resolve_name(f"{__package__}.{path}") for name, path in _CLASSES.items()
}


def _kind(table: Any) -> str | None:
    given = dict(table) if isinstance(table, dict | AddColumn) else {}
    kinds = [key for key in COLUMNS if key in given]
    return kinds[0] if len(kinds) == 1 else None


AnyColumn: Any = one_of(COLUMNS, _kind, "column", f"give it one of the keys {', '.join(COLUMNS)}")
