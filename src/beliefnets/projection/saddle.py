"""The saddle point h = γ⁻¹(z), equations (12) and (13) of the duality paper."""

__all__ = ["saddle_point"]

from torch import Tensor

from beliefnets.projection.checks import check_rows, reference_unit
from beliefnets.projection.energy import least_squares
from beliefnets.projection.frame import Frame
from beliefnets.projection.implicit import attach_saddle_point
from beliefnets.projection.newton import MAX_STEPS, solve


def saddle_point(
    z: Tensor,
    weight: Tensor,
    data_range: str,
    *,
    start: Tensor | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
) -> Tensor:
    """The h that solves A′λ(Ah) = z, where λ is the mean of the range's unit.

    Args:
        z: (B, M).
        weight: A, (N, M), of full rank with M < N.
        data_range: "unit", "positive" or "real".
        start, tolerance, max_steps: as for ``log_projection``.

    Returns:
        (B, M), differentiable once in z and the weight.

    Raises:
        BeliefnetsError: for bad arguments, and for a z that no x inside the range produces.
    """
    unit = reference_unit(data_range)
    check_rows(z, "z", weight, 1)
    frame = Frame(weight, z.dtype)
    target = frame.from_features(z)
    if data_range == "real":
        return frame.narrow(frame.to_hidden(least_squares(target, frame)))
    solution = solve(target, frame, unit, start=start, tolerance=tolerance, max_steps=max_steps)
    solution.check_found()
    return frame.narrow(frame.to_hidden(attach_saddle_point(solution, target, frame)))
