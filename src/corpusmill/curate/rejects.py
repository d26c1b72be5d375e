"""Gather a part's rejects, and keep what is masked or taken down out of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Indices, as_array
from corpusmill.core.schema.infer import Schema
from corpusmill.core.schema.json_fields import json_rows
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.mask import MaskValues, masked
from corpusmill.curate.step import Step
from corpusmill.validate.rows import ValidRows

_QUOTED_VALUE = re.compile(r"""(?<= is )(?:"(?:[^"\\]|\\.)*(?:"|…)|[\[{].*…|[\d+-][\d.]{7,})""")


def with_rejects_of_steps(valid: ValidRows, reasons: Mapping[int, str], schema: Schema) -> pa.Table:
    """The rejects of validation and those of the steps, whose bytes are the rows as JSON."""
    if not reasons:
        return valid.rejects
    indices = np.fromiter(reasons, np.int64)
    offsets, splits, _ = valid.positions.take(indices).columns
    raws = list(json_rows(valid.rows.take(indices), schema.columns))
    later = pa.table([offsets, splits, list(reasons.values()), raws], schema=valid.rejects.schema)
    return pa.concat_tables([valid.rejects, later]).sort_by("offset")


def publishable_rejects(rejects: pa.Table, steps: Sequence[Step], listed: list[int]) -> pa.Table:
    """A part's rejects without the content of the `listed` ones, or under masking, of any."""
    kinds = [kind for step in steps if isinstance(step, MaskValues) for kind in step.mask or ()]
    if not kinds:
        return without_content(rejects, np.array(listed, np.int64))
    # Bytes that would not parse cannot be masked with any certainty.
    rejects = without_content(rejects, rejects["offset"].to_numpy())
    reasons = masked(kinds, Counter(), as_array(rejects["reason"]))
    return rejects.set_column(rejects.column_names.index("reason"), "reason", reasons)


def without_content(rejects: pa.Table, offsets: Indices) -> pa.Table:
    """Rejects of which those at these offsets have no bytes, and no value in their reasons."""
    is_hidden = np.isin(rejects["offset"].to_numpy(), offsets)
    if not is_hidden.any():
        return rejects
    # A quoted value may be cut off past recognition, so it goes whatever it is.
    bare = pa.array(
        (_QUOTED_VALUE.sub("…", text) for text in rejects["reason"].to_pylist()), STRING
    )
    reasons = pc.if_else(is_hidden, bare, rejects["reason"])
    raws = pc.if_else(is_hidden, None, rejects["raw"])
    return pa.table([rejects["offset"], rejects["split"], reasons, raws], schema=rejects.schema)
