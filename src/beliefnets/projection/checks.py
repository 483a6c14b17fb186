"""The checks that every public function makes of its arguments."""

__all__ = ["check_range", "check_rows", "reference_unit"]

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.ranges import range_named
from beliefnets.units.base import ContinuousUnit, Support
from beliefnets.units.gaussian import Gaussian


def reference_unit(data_range: str) -> ContinuousUnit:
    """The unit of the data range with this name, which must be a known one."""
    return range_named(data_range).unit


def check_rows(
    rows: Tensor, name: str, weight: Tensor, axis: int, support: Support = Gaussian.support, remedy: str = ""
) -> None:
    """Require (B, K) rows within the support that fit an (N, M) weight, where K is the weight's size along ``axis``."""
    for label, value in ((name, rows), ("weight", weight)):
        if not isinstance(value, Tensor):
            raise BeliefnetsError(f"{label} is a {type(value).__name__}. Pass a tensor: torch.as_tensor({label}).")
        if value.dtype not in (torch.float32, torch.float64):
            raise BeliefnetsError(f"{label} has dtype {value.dtype}. Convert it with .float() or .double().")
        if value.ndim != 2:
            raise BeliefnetsError(f"{label} has shape {tuple(value.shape)}. Reshape it to a matrix, with two axes.")
    if rows.device != weight.device:
        raise BeliefnetsError(f"{name} is on {rows.device} and weight on {weight.device}. Move them to one device.")
    if rows.shape[1] != weight.shape[axis]:
        raise BeliefnetsError(
            f"{name} has {rows.shape[1]} columns, but a weight of shape {tuple(weight.shape)} needs "
            f"{weight.shape[axis]}. The weight is (inputs, features): transpose that of a torch.nn.Linear."
        )
    check_range(rows, support, name, remedy)


def check_range(x: Tensor, support: Support, name: str, remedy: str = "Rescale the data into that range.") -> None:
    """Require every element of a matrix to be finite and within the support, and name the first that is not."""
    if x.numel() == 0 or support.contains(torch.stack(x.detach().aminmax())).all():
        return
    row = int((~support.contains(x)).any(1).byte().argmax())
    column = int((~support.contains(x[row])).byte().argmax())
    value = x[row, column].detach()
    place = f"{name} holds {float(value):g} at row {row}, column {column} (counting from 0)"
    if not value.isfinite():
        raise BeliefnetsError(f"{place}, which is not finite. Remove or fill in such values.")
    raise BeliefnetsError(f"{place}, outside the range {support}. {remedy}")
