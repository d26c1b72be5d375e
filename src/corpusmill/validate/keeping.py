"""Validate a part only if no earlier build has, under the same rules."""

import json
from dataclasses import astuple
from typing import Any

import msgspec
import numpy as np

from corpusmill.dedup.plan import Plan
from corpusmill.errors import BadFileError
from corpusmill.kept import Kept, key_for, pack, unpacked
from corpusmill.parts import Part
from corpusmill.schema.census import Census, Slot, Tally
from corpusmill.schema.choose import Schema
from corpusmill.schema.types import parse_type
from corpusmill.splits import SPLITS
from corpusmill.validate.part import Agreement, Checked, validate_part
from corpusmill.validate.settings import Rules
from corpusmill.work import Work

_PRODUCTS = ("prints", "rejects", "filtered")
"""Its rows are not kept: they are as large as the input, and seldom needed again."""


def validate_or_recall(
    part: Part, rules: Rules, agreed: Agreement | None, work: Work, kept: Kept
) -> Checked | BadFileError | None:
    """None if it must be parsed, but has no pieces. A bad file that may be skipped is returned."""
    key = key_for("parts", part.digest, rules.bearing_on(part.source), agreed and _spelt(agreed))
    if blobs := kept.get(key):
        work.discard(part.key("rows"))
        for product, blob in zip(_PRODUCTS, blobs[1:], strict=True):
            work.put(part.key(product), unpacked(blob))
        return _decode(json.loads(blobs[0]), part, key, agreed)
    if part.pieces is None:
        return None
    try:
        checked = validate_part(part, rules, work, agreed, key)
    except BadFileError as error:
        if rules.skips_bad_files(part.source):
            return error
        raise
    kept.put(
        key,
        json.dumps(_encode(checked)).encode(),
        *(pack(work.get(part.key(p))) for p in _PRODUCTS),
    )
    return checked


def _spelt(agreed: Agreement) -> list[Any]:
    types = agreed.schema.type_names()
    return [types, sorted(agreed.schema.lenient), msgspec.to_builtins(agreed.plan)]


def _encode(checked: Checked) -> dict[str, Any]:
    return {
        "census": [
            (path, slot.position, {kind: astuple(tally) for kind, tally in slot.kinds.items()})
            for path, slot in checked.census.items()
        ],
        "used": _spelt(checked.used),
        "sets": [sorted(checked.filled), sorted(checked.seen)],
        "arrays": [
            each.ravel().tolist() for each in (checked.lines, checked.rejected, checked.rows)
        ],
        "plain": {name: getattr(checked, name) for name in ("respelt", "by_file", "filtered")},
    }


def _decode(saved: dict[str, Any], part: Part, key: str, agreed: Agreement | None) -> Checked:
    types, lenient, plan = saved["used"]
    schema = Schema({name: parse_type(kind) for name, kind in types.items()}, frozenset(lenient))
    filled, seen = map(frozenset, saved["sets"])
    lines, rejected, rows = (np.array(each, np.int64) for each in saved["arrays"])
    return Checked(
        part=part,
        key=key,
        given=agreed,
        census=Census(
            (tuple(path), Slot(position, {kind: Tally(*tally) for kind, tally in kinds.items()}))
            for path, position, kinds in saved["census"]
        ),
        used=agreed or Agreement(schema, msgspec.convert(plan, Plan)),
        filled=filled,
        seen=seen,
        lines=lines,
        rejected=rejected,
        rows=rows.reshape(-1, len(SPLITS)),
        **saved["plain"],
    )
