"""Bring texts to one Unicode normal form."""

import unicodedata
from collections import Counter
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.strings import rewrite_strings
from corpusmill.curate.step import Batch, Step, StepResult


class Normalize(Step):
    """`[edit] normalize`: normalizes every string at any depth, but for ids and URLs."""

    normalize: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = None

    @field_validator("normalize", mode="before")
    @classmethod
    def _form(cls, form: object) -> object:
        if isinstance(form, str):
            return form.upper()
        return "NFC" if form is True else form or None

    def apply(self, batch: Batch) -> StepResult:
        """Normalize the strings, and count those that change."""
        counts: Counter[str] = Counter()
        names = (name for name in batch.rows.column_names if name.lower() not in ("id", "url"))
        columns = rewrite_strings(batch, names, partial(self._normalized, counts))
        return StepResult(columns=columns, counts=counts)

    def _normalized(self, counts: Counter[str], texts: pa.Array) -> pa.Array:
        is_changed = np.zeros(len(texts), np.bool_)
        results = []
        rows = np.flatnonzero(~pc.string_is_ascii(texts).fill_null(True).to_numpy(False))
        for row, text in zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True):
            normal = unicodedata.normalize(self.normalize or "NFC", text)
            if normal != text:
                is_changed[row] = True
                results.append(normal)
        counts["normalized"] += len(results)
        return (
            pc.replace_with_mask(texts, is_changed, pa.array(results, STRING)) if results else texts
        )
