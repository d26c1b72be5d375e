"""Check a caller's arguments."""

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import TypeVar

from corpusmill.errors import UsageError

K = TypeVar("K")


def whole_number(name: str, value: int, least: int | None = None) -> int:
    """An argument as a plain `int`, or a `UsageError` that names it."""
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} is {value!r}, but must be a whole number.") from None
    if least is not None and number < least:
        raise UsageError(f"{name} is {number}, but must be at least {least}.")
    return number


def positive_weights(weights: Mapping[K, float]) -> dict[K, float]:
    """Check a caller's weights, and return those above 0 as floats."""
    values: list[object] = list(weights.values()) if isinstance(weights, Mapping) else []
    if not all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in values) or not any(values):
        raise UsageError("Weights must be a dict of numbers from 0 up, and one must be above 0.")
    return {key: float(weight) for key, weight in weights.items() if weight}
