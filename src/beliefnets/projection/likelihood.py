"""The projected likelihood of one layer, equation (11) of the duality paper."""

__all__ = ["Projection", "log_projection", "project", "project_in"]

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.checks import check_rows
from beliefnets.projection.energy import real_projection
from beliefnets.projection.frame import Frame, row_blocks, widen
from beliefnets.projection.implicit import solve
from beliefnets.projection.newton import MAX_STEPS
from beliefnets.projection.ranges import DataRange, range_named

_ROWS_AT_ONCE = 2048


class Projection(NamedTuple):
    log_ratio: Tensor
    """log p(x; H₀) − log p(z; H₀), (B,)."""
    h: Tensor
    """The saddle point, (B, M), without a graph: the ``start`` of the next call."""
    log_energy: Tensor | None
    """log r on the real range, (B,)."""


def log_projection(
    x: Tensor,
    weight: Tensor,
    data_range: str,
    *,
    start: Tensor | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Tensor:
    """log p(x; H₀) − log p(z; H₀) for z = A′x. Adding log g(z), for any feature density g, gives a log-density of x.

    The real range is exact, and there g is a density of z and ``log_energy`` together. On the others p(z; H₀) is the
    saddle-point approximation, whose error grows like M²/N.

    Args:
        x: (B, N), within the range.
        weight: A, (N, M), of full rank with M < N.
        data_range: "unit" for [0, 1], "positive" or "truncated_gaussian" for [0, ∞), or "real".
        start: (B, M), a guess at the saddle points. It changes the time taken, not the answer.
        tolerance: the solver's error in nats: by default 0.004 in float32 and 1e-9 in float64.
        max_steps: the most Newton steps for any row.

    Returns:
        (B,), differentiable in x and the weight, any number of times.

    Raises:
        BeliefnetsError: for bad arguments, and where the saddle point does not exist or does not converge.

    Examples:
        >>> import torch
        >>> x, weight = torch.full((1, 16), 0.5), torch.ones(16, 1)
        >>> round(-log_projection(x, weight, "unit").item(), 2)  # the log-density of a sum of 16 uniform numbers at 8
        -1.06
    """
    domain = _checked(x, weight, data_range)
    frame = Frame(weight, x.dtype)
    solve_rows = partial(project_in, frame, data_range=domain, tolerance=tolerance, max_steps=max_steps)
    needs_graph = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    if needs_graph or start is not None or x.device.type != "cpu" or len(x) <= _ROWS_AT_ONCE:
        return solve_rows(x, start=start).log_ratio
    # A graph would keep every row's saddle point. Without one, nothing but the answer need grow with the rows.
    try:
        return torch.cat([solve_rows(part).log_ratio for part in x.tensor_split(-(-len(x) // _ROWS_AT_ONCE))])
    except BeliefnetsError:
        # Once more, for a message that counts all the rows.
        return solve_rows(x).log_ratio


def project(
    x: Tensor,
    weight: Tensor,
    data_range: str,
    *,
    start: Tensor | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Projection:
    """``log_projection``, with its by-products."""
    domain = _checked(x, weight, data_range)
    return project_in(Frame(weight, x.dtype), x, domain, start=start, tolerance=tolerance, max_steps=max_steps)


def _checked(x: Tensor, weight: Tensor, data_range: str) -> DataRange:
    domain, remedy = range_named(data_range), f"Rescale it, or choose another data range than {data_range!r}."
    check_rows(x, "x", weight, 0, domain.unit.support, remedy)
    return domain


def project_in(
    frame: Frame,
    x: Tensor,
    data_range: DataRange,
    *,
    start: Tensor | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Projection:
    """The same for any linear map, and for an x that has been checked."""
    unit, z = data_range.unit, frame.project(x)
    if data_range.has_energy:
        log_ratio, log_r = real_projection(x, frame)
        h = frame.to_hidden(frame.basis.precondition(z)).detach()
        return Projection(frame.narrow(log_ratio), frame.narrow(h), frame.narrow(log_r))

    solution = solve(z, frame, unit, start=start, tolerance=tolerance, max_steps=max_steps)
    solution.check_found()
    log_ratio = frame.log_det - solution.log_density
    if not data_range.is_flat:
        blocks = row_blocks(len(x), x.shape[1], x.device)
        log_ratio = log_ratio + torch.cat([unit.log_base(widen(x[rows])).sum(1) for rows in blocks])
    return Projection(frame.narrow(log_ratio), frame.narrow(frame.to_hidden(solution.h.detach())), None)
