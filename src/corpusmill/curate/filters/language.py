"""Keep the rows in some languages."""

import numpy as np
import pyarrow as pa

from corpusmill.core.settings import Share
from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.filters.identify import UNKNOWN, Languages, identify


class Language(Filter):
    """A `[[filter]]` with `keep_languages`."""

    key = "keep_languages"
    libraries = ("pycld2",)

    keep_languages: Languages
    min_share: Share = 0.5

    @property
    def label(self) -> str:
        """How the reasons of its rows begin."""
        return self.name or "language"

    def judge(self, rows: pa.Table) -> Verdict:
        """Drop rows by their main language, which the reason names, or for a low share."""
        codes, shares = identify(self.words(rows), guess=True)
        main = codes[:, 0]
        share = (shares * np.isin(codes, self.keep_languages)).sum(axis=1)
        others = {code: main == code for code in np.setdiff1d(main, self.keep_languages).tolist()}
        values = {"min_share": np.where(main == UNKNOWN, np.nan, share)}
        return Verdict(others | self.broken(values), measures=self.measured(values))
