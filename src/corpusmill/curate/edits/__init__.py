"""The `[edit]` table, and the edits that need no more than a row itself."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator

from corpusmill.core.arrays import FieldPath, as_array
from corpusmill.core.schema.choose import Declared, Schema, by_path
from corpusmill.core.schema.types import JSON, STRING
from corpusmill.core.settings import ForSources
from corpusmill.curate.edits.mask import KINDS, Kind, masked
from corpusmill.curate.sift import Sifted
from corpusmill.dedup.plan import DedupPlan
from corpusmill.errors import UsageError

DEFAULT_BOILERPLATE = 100

Change = Callable[[pa.Array], pa.Array]

_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")')


class Edit(ForSources):
    """An `[edit]` table."""

    normalize: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = None
    mask: list[Kind] | None = None
    boilerplate: Annotated[int, Field(ge=2)] | None = None
    """A line that this many different documents have is removed from them all."""
    column: str = "text"
    """The one that loses its boilerplate."""

    @field_validator("normalize", mode="before")
    @classmethod
    def _form(cls, form: object) -> object:
        return form.upper() if isinstance(form, str) else "NFC" if form is True else form or None

    @field_validator("mask", mode="before")
    @classmethod
    def _kinds(cls, kinds: object) -> object:
        return (
            list(KINDS) if kinds is True else [kinds] if isinstance(kinds, str) else kinds or None
        )

    @field_validator("boilerplate", mode="before")
    @classmethod
    def _documents(cls, count: object) -> object:
        return DEFAULT_BOILERPLATE if count is True else count or None

    def column_in(self, plan: DedupPlan) -> str:
        """The column that loses its boilerplate, in a source with this plan."""
        return self.column if self.column != "text" else plan.content or "text"

    def apply(self, sifted: Sifted, schema: Schema) -> None:
        """To every string at any depth: a value that one column hides must not show in another."""
        kinds = by_path(schema.columns)
        for name in sifted.table.column_names if self.normalize or self.mask else ():
            changes: list[Change] = []
            if self.normalize and name.lower() not in ("id", "url"):
                changes.append(partial(_normalized, self.normalize, sifted.edits))
            if self.mask:
                changes.append(partial(masked, self.mask, sifted.edits))
            for change in changes:
                if self.mask:  # it comes last
                    sifted.unmasked[name] = as_array(sifted.table[name])
                sifted.replace(
                    name, _rewritten(as_array(sifted.table[name]), change, (name,), kinds)
                )


def merge_edits(edits: Sequence[Edit], source: str) -> Edit:
    """One table that does all that these do to a source."""
    merged: dict[str, object] = {}
    for edit in edits:
        for key, value in edit.model_dump(exclude_defaults=True, exclude={"sources"}).items():
            if key == "mask":
                value = [kind for kind in KINDS if kind in (*value, *merged.get(key, ()))]  # type: ignore[misc]
            elif key in merged:
                raise UsageError(
                    f"Two [[edit]] tables set `{key}` for the source {source}. Give each `sources`."
                )
            merged[key] = value
    return Edit.model_validate(merged)


def _normalized(
    form: Literal["NFC", "NFKC", "NFD", "NFKD"], counts: Counter[str], texts: pa.Array
) -> pa.Array:
    changed, results = np.zeros(len(texts), np.bool_), []
    rows = np.flatnonzero(~pc.string_is_ascii(texts).fill_null(True).to_numpy(False))
    for row, text in zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True):
        if (normal := unicodedata.normalize(form, text)) != text:
            changed[row] = True
            results.append(normal)
    counts["normalized"] += len(results)
    return pc.replace_with_mask(texts, changed, pa.array(results, STRING)) if results else texts


def _rewritten(array: pa.Array, change: Change, path: FieldPath, kinds: Declared) -> pa.Array:
    kind = array.type
    if kind == STRING:
        return _rewritten_json(array, change) if kinds.get(path) == JSON else change(array)
    if not kind.num_fields:
        return array
    array = pa.concat_arrays([array])  # so that it is no slice
    nulls = array.is_null()
    if pa.types.is_struct(kind):
        fields = [
            _rewritten(each, change, (*path, name), kinds)
            for name, each in zip(kind.names, array.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=nulls)
    children = (array.keys, array.items) if pa.types.is_map(kind) else (array.values,)
    changed = (_rewritten(each, change, (*path, None), kinds) for each in children)
    return type(array).from_arrays(array.offsets, *changed, type=kind, mask=nulls)


def _rewritten_json(texts: pa.Array, change: Change) -> pa.Array:
    """String by string, so that it stays JSON and an escape hides nothing."""
    rows = [None if text is None else _JSON_STRING.split(text) for text in texts.to_pylist()]
    places = [(row, at) for row in filter(None, rows) for at in range(1, len(row), 2)]
    old = [json.loads(row[at]) for row, at in places]
    new = change(pa.array(old, STRING)).to_pylist()
    for (row, at), before, after in zip(places, old, new, strict=True):
        if before != after:
            row[at] = json.dumps(after, ensure_ascii=False)
    return pa.array([row and "".join(row) for row in rows], STRING)
