"""Say what is wrong with a recipe, in the terms of its TOML."""

import difflib
from typing import Any

from pydantic_core import ErrorDetails

from corpusmill.core.schema.column import Column
from corpusmill.core.settings import Settings
from corpusmill.curate.columns import COLUMNS
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.curate.edits import EditTable
from corpusmill.curate.filters import FILTERS
from corpusmill.curate.select import Select
from corpusmill.curate.takedown.settings import Takedown
from corpusmill.dedup.plan import Dedup
from corpusmill.ingest.sources.settings import Source
from corpusmill.validate.settings import Carve, Validate
from corpusmill.write.tokens.settings import Tokenize

_TABLES: dict[str, Any] = {
    "source": Source,
    "schema": Column,
    "validate": Validate,
    "dedup": Dedup,
    "split": Carve,
    "tokenize": Tokenize,
    "edit": EditTable,
    "decontaminate": Decontaminate,
    "takedown": Takedown,
    "benchmarks": Source,
    "select": Select,
    **{f"filter {name}": kind for name, kind in FILTERS.items()},
    **{f"column {name}": kind for name, kind in COLUMNS.items()},
}


def explain(fault: ErrorDetails, root: type[Settings]) -> str:
    """One of pydantic's errors, as a sentence that names the table and the key."""
    path = fault["loc"]
    table = str(path[0]) if len(path) > 1 else ""
    heading = ""
    if table == "source":
        heading, path = f"[[source]] {int(path[1]) + 1}: ", path[2:]
    elif table == "edit":
        heading, path = f"[[edit]] {int(path[1]) + 1}: " if path[1] else "[edit] ", path[2:]
    elif table in ("filter", "column"):
        heading = f"[[{table}]] {int(path[1]) + 1}: "
        table += f" {path[2:3] and path[2]}"  # its kind
        path = path[3:]
    elif path[1:2] == ("benchmarks",) and len(path) > 2:
        heading, table, path = f"[{table}] benchmark {int(path[2]) + 1}: ", "benchmarks", path[3:]
    elif table:
        heading, path = f"[{table}] ", path[1:]
    # Past the key, pydantic names the arms of a union.
    key = ".".join(map(str, path[: 2 if table == "schema" else 1]))
    if fault["type"] == "extra_forbidden":
        fields = _TABLES.get(table, root).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        close = difflib.get_close_matches(str(path[-1]).lower(), keys, 1)
        advice = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(keys)}."
        return f"{heading}unknown key `{key}`. {advice}"
    if fault["type"] == "missing":
        return "it has no [[source]]." if key == "source" else f"{heading}`{key}` is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{heading}{f'`{key}`: ' if key else ''}{message}."
