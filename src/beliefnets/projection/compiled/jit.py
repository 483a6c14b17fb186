"""How every kernel is compiled, and how its work is shared among threads."""

__all__ = ["Matrix", "in_threads", "inlined", "kernel"]

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
F = TypeVar("F", bound=Callable[..., Any])

# Python's error model would test every divisor, which stops a loop from being vectorised.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_THREAD_WORK = 2**26
"""Multiplications. A thread that had fewer would not win back its start."""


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


def in_threads(run: Callable[[int, int], None], count: int, work: int) -> None:
    """``run(begin, end)`` for parts of ``count`` items of so many multiplications each, on torch's threads."""
    if (threads := max(1, min(torch.get_num_threads(), count, count * work // _THREAD_WORK))) == 1:
        return run(0, count)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda part: run(*part), pairwise(count * index // threads for index in range(threads + 1))))
    return None
