"""A column with each text's language."""

from typing import Literal

import pyarrow as pa

from corpusmill.core.schema.types import STRING
from corpusmill.curate.columns.base import ModelColumn
from corpusmill.curate.filters.identify import identify
from corpusmill.curate.step import Batch


class LanguageColumn(ModelColumn):
    """A `[[column]]` with `language = true`."""

    libraries = ("pycld2",)

    language: Literal[True]

    def predict(self, texts: pa.Array, batch: Batch) -> pa.Array:
        """The code of each text's main language, as `keep_languages` knows it."""
        codes, _ = identify(texts, guess=True)
        return pa.array(codes[:, 0].tolist(), STRING)
