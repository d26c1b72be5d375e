"""Keep the rows that the user's own Python function accepts."""

import pyarrow as pa

from corpusmill.curate.filters.base import Filter, Verdict
from corpusmill.curate.step import StepError
from corpusmill.curate.user_function import UserFunction


class Function(UserFunction, Filter):
    """A `[[filter]]` with `python = "FILE:FUNCTION"`."""

    returns = "a boolean"

    key = "python"
    reads_any_column = True

    def judge(self, rows: pa.Table) -> Verdict:
        """Call the function."""
        keep = self.call(rows)
        if keep.type != pa.bool_() or len(keep) != len(rows):
            raise StepError(f"it should return a boolean for each of its {len(rows):,} rows")
        return Verdict({"": ~keep.fill_null(False).to_numpy(False)})
