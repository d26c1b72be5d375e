"""What every `[[filter]]` has."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BeforeValidator, field_validator

from corpusmill.core.arrays import Mask, as_array
from corpusmill.core.schema.text import column_named, string_column
from corpusmill.core.schema.types import STRING
from corpusmill.core.settings import ForSources
from corpusmill.curate.filters.dependencies import Dependencies
from corpusmill.curate.filters.identify import Languages
from corpusmill.curate.text import Lines, strings_in

_OTHER_REASONS = ("duplicate", "near-duplicate", "leaked", "contaminated", "takedown")


def _threshold(value: object) -> object:
    if value is False or (isinstance(value, int | float) and value is not True and value >= 0):
        return value
    raise ValueError("it should be a number of 0 or more, or false")


Limit = Annotated[int | float | Literal[False], BeforeValidator(_threshold)]
"""A threshold, or false for no such rule."""


class Verdict(NamedTuple):
    dropped: dict[str, Mask]
    """For each rule, the rows that break it. A row's reason is the first that it breaks."""
    texts: pa.Array | None = None
    """The texts, if the filter also cuts lines from them."""


class StepError(Exception):
    """A filter cannot be applied to rows with these columns."""


class Filter(ForSources):
    key: ClassVar[str]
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

    @property
    def dependencies(self) -> Dependencies | None:
        """What its verdicts depend on besides its settings, if that is only found as it runs."""
        return None

    def cache_key(self) -> str:
        """All else that they depend on."""
        return self.model_dump_json()

    def reading(self, content: str | None) -> Self:
        """This filter for a source whose text is in that column."""
        if not content or "column" in self.model_fields_set:
            return self
        return self.model_copy(update={"column": content})

    def judge(self, rows: pa.Table) -> Verdict:
        """A row's fate must not depend on the other rows."""
        raise NotImplementedError

    def words(self, rows: pa.Table) -> pa.Array:
        """To tell a language by: all strings in the column, or in a record that has no `text`."""
        name = column_named(self.column, rows.column_names)
        if rows[name].type == STRING if name else "column" in self.model_fields_set:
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
        if not (name := string_column(self.column, rows)):
            raise StepError(
                f"it reads `{self.column}`, which is no string column. Name one with `column`, "
                "or leave this source out with `sources`. "
                f"The columns are: {', '.join(rows.column_names)}"
            )
        texts = as_array(rows[name])
        return texts.fill_null("") if texts.null_count else texts


def above(values: NDArray[Any], limit: float | bool) -> Mask:
    mask: Mask = (values > limit) & (limit is not False)
    return mask
