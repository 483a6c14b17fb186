"""From features back to data: the manifold {x : A′x = z} of equation (9), its samples and its mean."""

__all__ = ["Manifolds", "check_method", "sample_manifold"]

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.projection.checks import check_rows
from beliefnets.projection.frame import Frame, row_blocks, widen
from beliefnets.projection.hit_and_run import hit_and_run
from beliefnets.projection.implicit import solve
from beliefnets.projection.maps import LinearMap
from beliefnets.projection.ranges import range_named
from beliefnets.units.base import normal_like

_METHODS = ("exact", "asymptotic", "mean")
_MOST_WALKED_ELEMENTS = 2**22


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

    On the truncated Gaussian range the draw is not uniform, but weighted by that range's reference, exp(−Σx²/2).

    Args:
        z: (B, M).
        weight: A, (N, M), of full rank with M < N. On the positive range its span must hold a strictly positive
            vector, or the manifold is unbounded.
        data_range: "unit", "positive", "truncated_gaussian" or "real".
        energy: (B,), the ``log_energy`` that the samples must have. The real range needs it.
        method: "exact"; "asymptotic" for the belief network of Figure 5, whose independent elements give z back in
            the mean; or "mean" for that network's mean λ(Ah), which lies on the manifold.
        generator: the source of randomness; torch's global one by default.
        sweeps: hit-and-run passes over the N − M directions. By default the chains run until they have mixed.

    Returns:
        (B, N), not differentiable.

    Raises:
        BeliefnetsError: for bad arguments, and for a manifold that is empty or unbounded.

    Examples:
        >>> import torch
        >>> x = sample_manifold(torch.tensor([[1.0], [2.5]]), torch.ones(3, 1), "unit")
        >>> x.shape, x.sum(1).round(decimals=3)
        (torch.Size([2, 3]), tensor([1.0000, 2.5000]))
    """
    check_rows(z, "z", weight, 1)
    if energy is not None and not range_named(data_range).has_energy:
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
    def __init__(self, z: Tensor, weight: Tensor | LinearMap, data_range: str, offset: Tensor | None = None) -> None:
        self._range = range_named(data_range)
        self._unit = self._range.unit
        self._caller = Frame(weight, z.dtype)
        self._basis = basis = self._caller.basis
        target = self._caller.from_features(z)
        offset = target.new_zeros(basis.inputs) if offset is None else widen(offset)
        if self._range.has_energy:
            self._h, self._offset = basis.precondition(target - basis.project(offset[None])), offset
            self.found = torch.ones(len(z), dtype=torch.bool, device=z.device)
            self._solution = None
            return
        if self._range.needs_sum:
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
        shift = self._offset - 1 if self._range.needs_sum else self._offset
        return self._caller.to_hidden(self._h + self._basis.precondition(self._basis.project(shift[None])))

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
        # MPS has no float64, so its saddle points are on the CPU.
        rows = rows.to(self._h.device) if isinstance(rows, Tensor) else rows
        a = self._basis.expand(self._h[rows]) + self._offset
        if method == "mean" or len(a) == 0:
            x = self._unit.mean(a)
        elif self._range.has_energy:
            x = a + self._residual(a, energy, method, generator)
        elif method == "asymptotic":
            x = self._unit.sample(a, generator)
        else:
            x = self._walk(a, generator, sweeps)
        return self._caller.narrow(x)

    def _walk(self, a: Tensor, generator: Generator | None, sweeps: int | None) -> Tensor:
        """The chains' directions touch M inputs each, so this alone needs the matrix of any map."""
        inputs, features = self._basis.inputs, self._basis.features
        if not self._caller.is_orthonormal and inputs * features > _MOST_WALKED_ELEMENTS:
            raise BeliefnetsError(
                f"Exact sampling would need the dense matrix of a convolution with {inputs} inputs and {features} "
                'outputs, which is too large. Use method="asymptotic" or method="mean".'
            )
        matrix, support, parts = self._basis.matrix(), self._unit.support, []
        for block in row_blocks(len(a), inputs * features // 2, a.device):
            _, mean, variance = self._unit.cumulants(a[block])
            parts.append(
                hit_and_run(mean, variance.sqrt(), matrix, support, generator, sweeps, curved=self._range.is_curved)
            )
        return torch.cat(parts)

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
        noise, basis = normal_like(a, generator), self._basis
        if method == "asymptotic":
            return radius * noise / (basis.inputs - basis.features) ** 0.5
        return radius * torch.nn.functional.normalize(noise - basis.nearest(noise), dim=1)


def check_method(method: str) -> None:
    if method not in _METHODS:
        raise BeliefnetsError(f"Unknown sampling method {method!r}. Choose one of: {', '.join(_METHODS)}.")


def _positive_vector(span: LinearMap) -> Tensor:
    """A strictly positive vector in the span. One exists exactly when the positive range's manifolds are bounded."""
    nearest = span.nearest(span.values.new_ones(1, span.inputs))[0]
    if nearest.min() > 1e-6:
        return nearest
    from scipy.optimize import linprog  # slow to import, and rarely needed

    # Maximise t subject to t ≤ Qh ≤ 1.
    basis = span.matrix()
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
