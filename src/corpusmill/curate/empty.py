"""Drop the documents that have no text."""

import pyarrow.compute as pc

from corpusmill.core.arrays import as_array
from corpusmill.curate.step import Batch, Step, StepResult

EMPTY = "empty"


class DropEmpty(Step):
    """Drops the documents that have nothing but white space. Records may have empty values."""

    def apply(self, batch: Batch) -> StepResult:
        """Find the empty documents."""
        if not batch.plan.documents:
            return StepResult()
        texts = as_array(batch.rows[batch.plan.content])
        is_empty = pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts))
        return StepResult(drop={EMPTY: is_empty.fill_null(False).to_numpy(zero_copy_only=False)})
