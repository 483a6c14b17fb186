"""The choice between the torch code and the compiled kernels."""

__all__ = ["LEAST_COMPILED_WORK", "Backend", "can_compile", "choose_backend", "has_kernels"]

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.projection.curvature import Hessians, has_table
from beliefnets.projection.descent import Objective
from beliefnets.projection.maps import Dense, LinearMap
from beliefnets.units.base import ContinuousUnit
from beliefnets.units.truncated_exponential import TruncatedExponential

LEAST_COMPILED_WORK = 2**14
"""Rows times inputs. Loading the kernels takes about half a second, which a few rows would not win back."""
_FEWEST_LARGE_ROWS, _MOST_FEATURES = 8, 1024


class Backend(NamedTuple):
    curvature: Hessians
    objective: Objective


def choose_backend(basis: Tensor | LinearMap, unit: ContinuousUnit, offset: Tensor | None, rows: int) -> Backend:
    """It depends on the problem alone, and not on what has been loaded already, so that results repeat."""
    objective = Objective(basis, unit, offset)
    basis, matrix = objective.basis, objective.basis.values
    large = isinstance(basis, Dense) and rows * basis.inputs >= LEAST_COMPILED_WORK
    # Where a row is much work, the lanes that a few rows leave empty cost more than the kernels save.
    fits = large and (has_table(matrix) or (rows >= _FEWEST_LARGE_ROWS and basis.features <= _MOST_FEATURES))
    if not (fits and can_compile(matrix)):
        return Backend(basis.hessians(), objective)
    from beliefnets.projection.compiled.parts import CompiledCurvature, CompiledTedObjective

    if isinstance(unit, TruncatedExponential) and offset is None:
        objective = CompiledTedObjective(matrix, unit)
    return Backend(CompiledCurvature(matrix), objective)


def can_compile(tensor: Tensor) -> bool:
    """Whether the kernels take such a tensor. Asking imports numba."""
    return tensor.dtype == torch.float32 and has_kernels(tensor.device)


def has_kernels(device: torch.device) -> bool:
    """The same for a caller that converts its tensors to the kernel's type."""
    return device.type == "cpu" and _numba_works()


@cache
def _numba_works() -> bool:
    try:
        import numba
    except ImportError:
        # It refuses to load beside a NumPy that is newer than it knows.
        return False
    return not numba.config.DISABLE_JIT
