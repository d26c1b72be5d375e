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
    """Compile a function with Numba, once for each install. It runs without the GIL.

    Numba's cache watches only a kernel's own file. After changing one that other files' kernels
    call, delete the `__pycache__` folders.
    """
    return cast(Callable[P, T], numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only view, for a kernel's input.

    Numba would otherwise compile the kernel twice: for writable arrays and for read-only ones.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
