"""The kinds of `[[filter]]`. To add one, write its file and give it a line here."""

from typing import Annotated, Any, Union

from pydantic import Discriminator, Tag

from corpusmill.curate.filters.base import Filter
from corpusmill.curate.filters.c4 import C4
from corpusmill.curate.filters.fineweb import FineWeb
from corpusmill.curate.filters.function import Function
from corpusmill.curate.filters.gopher_quality import GopherQuality
from corpusmill.curate.filters.gopher_repetition import GopherRepetition
from corpusmill.curate.filters.language import Language
from corpusmill.curate.filters.where import Where

FILTERS: dict[str, type[Filter]] = {
    "where": Where,
    "keep_languages": Language,
    "python": Function,
    "gopher_quality": GopherQuality,
    "gopher_repetition": GopherRepetition,
    "c4": C4,
    "fineweb": FineWeb,
}

_RULES = [name for name, kind in FILTERS.items() if kind.key == "rules"]
_KEYS = [name for name in FILTERS if name not in _RULES]


def _kind(table: Any) -> str | None:
    given = table if isinstance(table, dict) else dict(table) if isinstance(table, Filter) else {}
    kinds = [key for key in _KEYS if key in given]
    kinds += [str(given["rules"]).lower().replace("-", "_")] if "rules" in given else []
    return kinds[0] if len(kinds) == 1 else None


AnyFilter: Any = Annotated[
    Union[tuple(Annotated[kind, Tag(name)] for name, kind in FILTERS.items())],  # noqa: UP007
    Discriminator(
        _kind,
        custom_error_type="filter",
        custom_error_message=f"give it one of the keys {', '.join(_KEYS)} or rules, "
        f"where rules is one of: {', '.join(_RULES)}",
    ),
]
