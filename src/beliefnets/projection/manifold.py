"""From features back to data: the manifold {x : A′x = z} of equation (9), its samples and its mean."""

__all__ = ["Manifolds", "check_method", "sample_manifold"]

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.checks import check_rows, reference_unit
from beliefnets.projection.frame import Frame, row_blocks, widen
from beliefnets.projection.hit_and_run import hit_and_run
from beliefnets.projection.newton import solve
from beliefnets.units.base import normal_like

_METHODS = ("exact", "asymptotic", "mean")


def sample_manifold(
    z: Tensor,
    weight: Tensor,
    data_range: str,
    energy: Tensor | None = None,
    *,
    method: str = "exact",
    generator: Generator | None = None,
    sweeps: int | None = None,
) -> Tensor:
    """Draw one x for each row of z, uniformly from the x in the range that have ``x @ weight == z``.

    Args:
        z: (B, M).
        weight: A, (N, M), of full rank with M < N. On the positive range its span must hold a strictly positive
            vector, or the manifold is unbounded.
        data_range: "unit", "positive" or "real".
        energy: (B,), the ``log_energy`` that the samples must have. The real range needs it.
        method: "exact"; "asymptotic" for the belief network of Figure 5, whose independent elements give z back in
            the mean; or "mean" for that network's mean λ(Ah), which lies on the manifold.
        generator: the source of randomness; torch's global one by default.
        sweeps: hit-and-run passes over the N − M directions. By default the chains run until they have mixed.

    Returns:
        (B, N), not differentiable.

    Raises:
        BeliefnetsError: for bad arguments, and for a manifold that is empty or unbounded.
    """
    check_rows(z, "z", weight, 1)
    if energy is not None and data_range != "real":
        raise BeliefnetsError(f"Only the real range takes an energy. Leave it out for {data_range!r}.")
    if sweeps is not None and sweeps < 1:
        raise BeliefnetsError(f"sweeps is {sweeps}. Give a positive number, or leave it out.")
    manifolds = Manifolds(z, weight, data_range)
    manifolds.check_found()
    return manifolds.draw(slice(None), energy, method, generator, sweeps)


class Manifolds:
    """The manifolds of a batch of z, located in float64.

    With an ``offset`` the natural parameters are Ah + offset, as in a Type II network. Their mean still has the
    features z, but only the asymptotic sampler and the mean depend on the offset.
    """

    @torch.no_grad()
    def __init__(self, z: Tensor, weight: Tensor, data_range: str, offset: Tensor | None = None) -> None:
        self._unit = reference_unit(data_range)
        self._is_real, self._is_positive = data_range == "real", data_range == "positive"
        self._caller = Frame(weight, z.dtype)
        self._basis = basis = self._caller.basis
        target = self._caller.from_features(z)
        offset = torch.zeros_like(basis[:, 0]) if offset is None else widen(offset)
        if self._is_real:
            self._h, self._offset = target - offset @ basis, offset
            self.found = torch.ones(len(z), dtype=torch.bool, device=z.device)
            self._solution = None
            return
        if self._is_positive:
            # An offset of 1 cancels the reference's e^−Σx, which leaves the uniform measure on the manifold. Moving
            # it along a vector of the span changes nothing but puts h = 0 inside the domain.
            positive = _positive_vector(basis)
            offset = 1 + offset - positive * ((1 + offset) / positive).max()
        self._solution = solve(target, self._caller.in_float64(), self._unit, offset=offset, tolerance=1e-7)
        self._solution.check_finished()
        self._h, self._offset = self._solution.h, offset
        self.found = self._solution.found.to(z.device)

    def check_found(self) -> None:
        if self._solution is not None:
            self._solution.check_found()

    def hidden(self) -> Tensor:
        """The h for which Ah is the paper's α, when there is no offset. On the positive range, α = a − 1."""
        shift = self._offset - 1 if self._is_positive else self._offset
        return self._caller.to_hidden(self._h + shift @ self._basis)

    @torch.no_grad()
    def draw(
        self,
        rows: Tensor | slice,
        energy: Tensor | None,
        method: str,
        generator: Generator | None,
        sweeps: int | None = None,
    ) -> Tensor:
        """One x for each chosen row, all of which must have been found. ``energy`` is that of the chosen rows."""
        check_method(method)
        a = self._h[rows] @ self._basis.T + self._offset
        if method == "mean" or len(a) == 0:
            x = self._unit.mean(a)
        elif self._is_real:
            x = a + self._residual(a, energy, method, generator)
        elif method == "asymptotic":
            x = self._unit.sample(a, generator)
        else:
            blocks = row_blocks(len(a), self._basis.numel() // 2, a.device)
            x = torch.cat([self._walk(a[block], generator, sweeps) for block in blocks])
        return self._caller.narrow(x)

    def _walk(self, a: Tensor, generator: Generator | None, sweeps: int | None) -> Tensor:
        _, mean, variance = self._unit.cumulants(a)
        return hit_and_run(mean, variance.sqrt(), self._basis, self._unit.support, generator, sweeps)

    def _residual(self, a: Tensor, energy: Tensor | None, method: str, generator: Generator | None) -> Tensor:
        """On the real range: a point on the sphere of squared radius r orthogonal to A, or noise of that energy."""
        if not isinstance(energy, Tensor) or energy.shape != a.shape[:1]:
            raise BeliefnetsError(
                f"The real range needs an energy tensor of shape ({len(a)},): without one the manifold is unbounded. "
                "Take it from log_energy(x, weight)."
            )
        radius = (widen(energy)[:, None] / 2).exp()
        if not self._caller.narrow(radius).isfinite().all():
            raise BeliefnetsError("The energy is not finite, or too large. It is log r, as log_energy returns it.")
        noise = normal_like(a, generator)
        inputs, features = self._basis.shape
        if method == "asymptotic":
            return radius * noise / (inputs - features) ** 0.5
        return radius * torch.nn.functional.normalize(noise - noise @ self._basis @ self._basis.T, dim=1)


def check_method(method: str) -> None:
    if method not in _METHODS:
        raise BeliefnetsError(f"Unknown sampling method {method!r}. Choose one of: {', '.join(_METHODS)}.")


def _positive_vector(basis: Tensor) -> Tensor:
    """A strictly positive vector in the span. One exists exactly when the positive range's manifolds are bounded."""
    nearest = basis @ basis.sum(0)
    if nearest.min() > 1e-6:
        return nearest
    from scipy.optimize import linprog  # slow to import, and rarely needed

    # Maximise t subject to t ≤ Qh ≤ 1.
    q, ones = basis.cpu(), torch.ones_like(basis[:, :1], device="cpu")
    constraints = torch.cat([torch.cat([-q, ones], 1), torch.cat([q, 0 * ones], 1)])
    best = linprog(
        [0] * q.shape[1] + [-1], constraints.numpy(), torch.cat([0 * ones, ones])[:, 0].numpy(), bounds=(None, None)
    )
    vector = basis @ basis.new_tensor(best.x[:-1] if best.success else [0] * q.shape[1])
    if vector.min() < 1e-9:
        raise BeliefnetsError(
            "The manifold is unbounded, so it has no uniform distribution: no combination of the weight's columns is "
            "positive in every element. Add a column of ones to the weight, and Σx to z."
        )
    return vector
