"""The kinds of `[[filter]]`. To add one, write its file and give it a line here."""

from pkgutil import resolve_name
from typing import Any

from corpusmill.core.settings import one_of
from corpusmill.curate.filters.base import Filter

_CLASSES = {
    "where": "where:Where",
    "keep_languages": "language:Language",
    "block_list": "block_list:BlockList",
    "python": "function:Function",
    "gopher_quality": "gopher_quality:GopherQuality",
    "gopher_repetition": "gopher_repetition:GopherRepetition",
    "c4": "c4:C4",
    "fineweb": "fineweb:FineWeb",
}
"""By the key of each kind, or else its value of `rules`."""

FILTERS: dict[str, type[Filter]] = {
    name: resolve_name(f"{__package__}.{path}") for name, path in _CLASSES.items()
}

_RULES = [name for name, kind in FILTERS.items() if kind.key == "rules"]
_KEYS = [name for name in FILTERS if name not in _RULES]


def _kind(table: Any) -> str | None:
    given = table if isinstance(table, dict) else dict(table) if isinstance(table, Filter) else {}
    kinds = [key for key in _KEYS if key in given]
    kinds += [str(given["rules"]).lower().replace("-", "_")] if "rules" in given else []
    return kinds[0] if len(kinds) == 1 else None


AnyFilter: Any = one_of(
    FILTERS,
    _kind,
    "filter",
    f"give it one of the keys {', '.join(_KEYS)} or rules, "
    f"where rules is one of: {', '.join(_RULES)}",
)
