"""What every `[[filter]]` has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BeforeValidator, field_validator

from corpusmill.core.arrays import Mask, as_array
from corpusmill.core.schema.text import column_named, string_column
from corpusmill.core.schema.types import STRING
from corpusmill.curate.filters.identify import Languages, are_in
from corpusmill.curate.step import Batch, Measure, Step, StepError, StepResult
from corpusmill.curate.text import Lines, strings_in
from corpusmill.work.keys import library_version

_OTHER_REASONS = ("duplicate", "near-duplicate", "leaked", "contaminated", "takedown")


def _threshold(value: object) -> object:
    if value is False or (isinstance(value, int | float) and value is not True and value >= 0):
        return value
    raise ValueError("it should be a number of 0 or more, or false")


Limit = Annotated[int | float | Literal[False], BeforeValidator(_threshold)]
"""A threshold, or false for no such rule."""


class Verdict(NamedTuple):
    """What a filter makes of some rows."""

    dropped: dict[str, Mask]
    """For each rule, the rows that break it. A row's reason is the first that it breaks."""
    texts: pa.Array | None = None
    """The texts, if the filter also cuts lines from them."""
    measures: Mapping[str, Measure] = {}
    """For some of the rules, what they have measured."""


class Filter(Step):
    """A step that is a `[[filter]]`. A kind of filter has only to `judge` rows."""

    key: ClassVar[str] = "rules"
    """The key that makes a `[[filter]]` one of this kind."""
    reads_any_column: ClassVar[bool] = False
    """Whether it is given all the corpus's columns, with nulls in those that its rows lack."""

    name: str | None = None
    languages: Languages | None = None
    column: str = "text"

    @field_validator("name")
    @classmethod
    def _its_own(cls, name: str) -> str:
        if name.partition(":")[0] in _OTHER_REASONS:
            raise ValueError(f"{name!r} is the reason for other removals. Choose another")
        return name

    @property
    def label(self) -> str:
        """How the reasons of its rows begin."""
        return self.name or str(getattr(self, self.key))

    def reads(self, column: str) -> bool:
        """Whether that is its `column`."""
        return column.lower() == self.column.lower()

    def broken(self, values: Mapping[str, NDArray[Any]]) -> dict[str, Mask]:
        """For each rule `min_…` or `max_…`, the rows whose values lie beyond its setting."""
        return {
            rule: above(each, getattr(self, rule))
            if rule[:3] == "max"
            else each < getattr(self, rule)
            for rule, each in values.items()
        }

    def measured(self, values: Mapping[str, NDArray[Any]]) -> dict[str, Measure]:
        """Values by their rules, each with its setting. Rules that are off are left out."""
        settings = {rule: getattr(self, rule) for rule in values}
        return {r: Measure(values[r], float(s)) for r, s in settings.items() if s is not False}

    def judge(self, rows: pa.Table) -> Verdict:
        """Say which rows break which of its rules."""
        raise NotImplementedError

    def cache_key(self) -> list[object]:
        """As for any step, and with `languages`, the release of the language model."""
        return [*super().cache_key(), self.languages and library_version("pycld2")]

    def apply(self, batch: Batch) -> StepResult:
        """Judge the rows that are in its `languages`."""
        rule = self
        if "column" in self.model_fields_set:
            if self.column in batch.schema.columns and self.column not in batch.rows.column_names:
                batch = replace(batch, rows=batch.padded([*batch.rows.column_names, self.column]))
        elif batch.plan.content:
            rule = self.model_copy(update={"column": batch.plan.content})
        try:
            return rule._apply(batch)
        except StepError as error:
            raise StepError(f"The filter `{self.label}` failed: {error}.") from error

    def _apply(self, batch: Batch) -> StepResult:
        rows = batch.padded(batch.schema.columns) if self.reads_any_column else batch.rows
        is_judged = np.ones(len(rows), np.bool_)
        if self.languages:
            is_judged = are_in(self.words(batch.rows), self.languages, guess=True)
            rows = rows.filter(is_judged)
        if not len(rows):
            return StepResult()
        verdict = self.judge(rows)
        drop = {}
        measures = {}
        for rule, breaks in verdict.dropped.items():
            reason = f"{self.label}: {rule}" if rule else self.label
            drop[reason] = is_judged.copy()
            drop[reason][is_judged] = breaks
            if measure := verdict.measures.get(rule):
                measures[reason] = Measure(np.full(len(is_judged), np.nan), measure.threshold)
                measures[reason].values[is_judged] = measure.values
        if verdict.texts is None:
            return StepResult(drop, measures=measures)
        column = column_named(self.column, rows.column_names) or self.column
        texts = as_array(batch.rows[column])
        is_edited = is_judged.copy()
        differs = pc.not_equal(verdict.texts, self.texts(rows)).to_numpy(False)
        is_edited[is_judged] = differs
        texts = pc.replace_with_mask(texts, is_edited, verdict.texts.filter(differs))
        edited = np.count_nonzero(is_edited & ~np.any(list(drop.values()), axis=0))
        counts = {f"{self.label}: rows edited": int(edited)}
        return StepResult(drop, {column: texts}, counts, measures=measures)

    def words(self, rows: pa.Table) -> pa.Array:
        """The texts to tell a language by: all strings in the column, or else in the record."""
        name = column_named(self.column, rows.column_names)
        is_plain = rows[name].type == STRING if name else "column" in self.model_fields_set
        if is_plain:
            return self.texts(rows)
        found = [
            (texts, row_of(np.arange(len(texts))))
            for texts, row_of in strings_in(rows.select([name]) if name else rows)
        ]
        values = pa.concat_arrays([pa.array([], STRING), *(texts for texts, _ in found)])
        owners = np.concatenate([np.empty(0, np.int64), *(each for _, each in found)])
        order = np.argsort(owners, kind="stable")
        return Lines(values.fill_null("").take(order), owners[order], len(rows)).joined()

    def texts(self, rows: pa.Table) -> pa.Array:
        """The texts in its `column`, with none null."""
        if not (name := string_column(self.column, rows)):
            raise StepError(
                f"it reads `{self.column}`, which is no string column. Name one with `column`, "
                "or leave this source out with `sources`. "
                f"The columns are: {', '.join(rows.column_names)}"
            )
        texts = as_array(rows[name])
        return texts.fill_null("") if texts.null_count else texts


def above(values: NDArray[Any], limit: float | bool) -> Mask:
    """Which values are above a limit. With `False` for it, none is."""
    mask: Mask = (values > limit) & (limit is not False)
    return mask
