"""Say what is wrong with a recipe, in the terms of its TOML."""

import difflib
from typing import Any

from pydantic_core import ErrorDetails

from corpusmill.core.schema.column import Column
from corpusmill.core.settings import Settings
from corpusmill.curate.decontaminate import Decontaminate
from corpusmill.curate.edits import Edit
from corpusmill.curate.filters import FILTERS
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
    "edit": Edit,
    "decontaminate": Decontaminate,
    "takedown": Takedown,
    "benchmarks": Source,
} | FILTERS


def explain(fault: ErrorDetails, root: type[Settings]) -> str:
    steps = fault["loc"]
    table = str(steps[0]) if len(steps) > 1 else ""
    place = ""
    if table == "source":
        place, steps = f"[[source]] {int(steps[1]) + 1}: ", steps[2:]
    elif table == "edit":
        place, steps = f"[[edit]] {int(steps[1]) + 1}: " if steps[1] else "[edit] ", steps[2:]
    elif table == "filter":
        place, table, steps = (
            f"[[filter]] {int(steps[1]) + 1}: ",
            str(steps[2:3] and steps[2]),
            steps[3:],
        )
    elif steps[1:2] == ("benchmarks",) and len(steps) > 2:
        place, table, steps = f"[{table}] benchmark {int(steps[2]) + 1}: ", "benchmarks", steps[3:]
    elif table:
        place, steps = f"[{table}] ", steps[1:]
    # Past the key, pydantic names the arms of a union.
    key = ".".join(map(str, steps[: 2 if table == "schema" else 1]))
    if fault["type"] == "extra_forbidden":
        fields = _TABLES.get(table, root).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        close = difflib.get_close_matches(str(steps[-1]).lower(), keys, 1)
        advice = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(keys)}."
        return f"{place}unknown key `{key}`. {advice}"
    if fault["type"] == "missing":
        return "it has no [[source]]." if key == "source" else f"{place}`{key}` is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{place}{f'`{key}`: ' if key else ''}{message}."
