"""Mask e-mail addresses, IP addresses and phone numbers.

The texts are folded to one spelling, a kernel finds the few stretches where a value could be, and
a finder for each kind of value reads those.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator

from corpusmill.core.arrays import FieldPath, Indices, binary_array, bytes_and_offsets
from corpusmill.core.kernel import read_only
from corpusmill.core.schema.types import STRING
from corpusmill.curate.edits.candidates import Candidate, find_candidates
from corpusmill.curate.edits.context import Match
from corpusmill.curate.edits.emails import find_emails, find_spelled_emails
from corpusmill.curate.edits.fold import Folded, fold
from corpusmill.curate.edits.ips import find_ipv4, find_ipv6
from corpusmill.curate.edits.phones import find_phones
from corpusmill.curate.edits.strings import rewrite_strings
from corpusmill.curate.step import Batch, Step, StepResult
from corpusmill.errors import UsageError

Kind = Literal["email", "ip", "phone"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_Finder = Callable[[memoryview, int, int], Iterable[Match]]
_FINDERS: dict[int, tuple[Kind, _Finder]] = {
    Candidate.EMAIL: ("email", find_emails),
    Candidate.SPELLED_EMAIL: ("email", find_spelled_emails),
    Candidate.IPV4: ("ip", find_ipv4),
    Candidate.IPV6: ("ip", find_ipv6),
    Candidate.PHONE: ("phone", find_phones),
}


class MaskValues(Step):
    """`[edit] mask`: masks every string at any depth, so no column shows what another hides."""

    mask: list[Kind] | None = None

    @field_validator("mask", mode="before")
    @classmethod
    def _kinds(cls, kinds: object) -> object:
        if kinds is True:
            return list(KINDS)
        return [kinds] if isinstance(kinds, str) else kinds or None

    def apply(self, batch: Batch) -> StepResult:
        """Mask the values, and count them by kind."""
        counts: Counter[str] = Counter()
        rewrite = partial(masked, self.mask or (), counts)
        columns = rewrite_strings(batch, batch.rows.column_names, rewrite)
        return StepResult(columns=columns, counts=counts)

    def check_fields(self, paths: Collection[FieldPath], file: str) -> None:
        """Refuse a field whose name would be masked: rows would no longer agree on their fields."""
        names = pa.array((str(path[-1]) for path in paths), STRING)
        masked_names = masked(self.mask or (), Counter(), names)
        for path, before, after in zip(paths, names, masked_names, strict=True):
            if before != after:
                column = after if len(path) == 1 else path[0]
                raise UsageError(
                    f"{file}: `{column}` has a value that is to be masked as the name of a field. "
                    'Give that column the type "json" under [schema], or leave it out with '
                    "`columns`."
                )


def masked(kinds: Sequence[Kind], counts: Counter[str], texts: pa.Array) -> pa.Array:
    """The texts with each value replaced by `<EMAIL>`, `<IP>` or `<PHONE>`, and counted."""
    folded = fold(*bytes_and_offsets(texts))
    cuts: list[int] = []
    found: list[Kind] = []
    # Values that overlap become one, of the kind of the first and longest.
    for start, stop, kind in sorted(_values(kinds, folded), key=lambda each: (each[0], -each[1])):
        if cuts and start < cuts[-1]:
            cuts[-1] = max(cuts[-1], stop)
        else:
            cuts += [start, stop]
            found.append(kind)
    if not found:
        return texts
    counts.update(found)
    fills = [f"<{kind.upper()}>" for kind in found]
    return _spliced(texts, folded.original(np.array(cuts)), fills)


def _values(kinds: Sequence[Kind], folded: Folded) -> Iterator[tuple[int, int, Kind]]:
    """The start, the stop and the kind of each value in the folded bytes."""
    data = folded.data.data
    offsets = folded.offsets
    for candidate, row, start, stop in find_candidates(read_only(folded.data), read_only(offsets)):
        kind, find = _FINDERS[candidate]
        if kind in kinds:
            first = offsets.item(row)
            for match in find(data[first : offsets.item(row + 1)], start, stop):
                yield first + match.start(), first + match.end(), kind


def _spliced(texts: pa.Array, cuts: Indices, fills: list[str]) -> pa.Array:
    """Replace stretches of the texts' bytes. `cuts` has the start and the stop of each."""
    data, offsets = bytes_and_offsets(texts)
    # Every second stretch is one to replace.
    stretches = binary_array(data, np.concatenate([offsets[:1], cuts, offsets[-1:]]))
    order = np.arange(len(stretches))
    order[1::2] = len(stretches) + np.arange(len(fills))
    joined = pa.concat_arrays([stretches, pa.array(fills, stretches.type)]).take(order)
    growths = np.array([len(fill) for fill in fills]) - np.diff(cuts)[::2]
    total_growth = np.concatenate([[0], np.cumsum(growths)])
    new_offsets = offsets - offsets[0] + total_growth[np.searchsorted(cuts[::2], offsets)]
    result = binary_array(bytes_and_offsets(joined)[0], new_offsets).view(STRING)
    return pc.if_else(texts.is_valid(), result, None) if texts.null_count else result


def one_mask_per_source(steps: Sequence[Step], sources: Iterable[str]) -> list[Step]:
    """The steps, with all the kinds that a source masks found in one pass.

    Otherwise a phone number in an e-mail address would be masked first, and hide the address.
    """
    masks = [step for step in steps if isinstance(step, MaskValues)]
    if len(masks) < 2:
        return list(steps)
    combined = []
    for source in sources:
        asked_for = {kind for step in masks if step.applies_to(source) for kind in step.mask or ()}
        if asked_for:
            combined.append(MaskValues(mask=sorted(asked_for), sources=[source]))
    first = steps.index(masks[0])
    return [*steps[:first], *combined, *steps[first + len(masks) :]]
