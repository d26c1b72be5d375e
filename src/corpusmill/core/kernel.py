"""Compile a loop with Numba."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
T = TypeVar("T")
Scalar = TypeVar("Scalar", bound=np.generic)


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """It releases the GIL, so threads fill all cores, and is compiled once for each install.

    Numba's cache watches only a kernel's own file. After changing one that other files' kernels
    call, delete the `__pycache__` folders.
    """
    return cast(Callable[P, T], numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """For a kernel's inputs: Numba would compile it once for writable arrays, and once more."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
