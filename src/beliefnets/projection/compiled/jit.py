"""How every kernel is compiled."""

__all__ = ["Matrix", "inlined", "kernel"]

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
F = TypeVar("F", bound=Callable[..., Any])

# Python's error model would test every divisor, which stops a loop from being vectorised.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compiled on its first call, and kept on disk. Its sums may be taken in any order; NaN still propagates."""
    options = _OPTIONS | {"nogil": True, "fastmath": {"contract", "reassoc", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)


def inlined(function: F) -> F:
    """For a kernel's formulas, whose order of operations is kept."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, fastmath={"contract"}, **_OPTIONS)(function)
