"""UIE's rows: JSON Lines in which any list, at any depth, may be empty for a whole file."""

from dataclasses import replace

from corpusmill.core.schema.column import Column
from corpusmill.ingest.formats.jsonl import JSONL

_MENTION = "type: string, offset: list<int64>, text: string"
_ARGUMENTS = f"args: list<struct<{_MENTION}>>"
_TYPES = {
    "tokens": "list<string>",
    "entity": f"list<struct<{_MENTION}>>",
    "relation": f"list<struct<type: string, {_ARGUMENTS}>>",
    "event": f"list<struct<{_MENTION}, {_ARGUMENTS}>>",
    "spot": "list<string>",
    "asoc": "list<string>",
    "spot_asoc": "list<struct<span: string, label: string, asoc: list<list<string>>>>",
}

UIE = replace(
    JSONL,
    name="uie",
    suffixes=(),
    columns={
        "text": Column(type="string", required=True),
        "record": Column(type="string", required=True),
        **{name: Column(type=kind) for name, kind in _TYPES.items()},
        "task": Column(type="string", values=["pair", "record", "text"]),
    },
)
