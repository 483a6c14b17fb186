"""A table's rows as features: standardised columns, or a kernel's values at some centres."""

__all__ = ["Kernel", "Standardised", "Weights"]

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.kernel.ridge import Features
from beliefnets.models.memo import memoised
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.scores import NormalScores

_SOFTNESS, _FARTHEST = 4.0, 1e6
_KNOTS, _REACH = 17, 3.2
_MOST_ADDITIVE, _AT_ONCE = 256, 128
_SEARCH_ROWS, _SEARCH_VALUES, _STEPS, _RATE, _SCALE_DEVIATION = 350, 2**17, 30, 0.25, 2.0


class Standardised(Features):
    """Each number less its mean and over its deviation, and the categories as they are.

    If ``soft``, a number z then becomes 4 asinh(z/4), so that no far value decides alone.
    """

    kind = "standardised"
    mean: Tensor
    deviation: Tensor

    def __init__(self, inputs: int, soft: bool) -> None:
        super().__init__(inputs=inputs, soft=soft)
        self.width = inputs
        self.register_buffer("mean", torch.zeros(inputs, dtype=torch.float64))
        self.register_buffer("deviation", torch.ones(inputs, dtype=torch.float64))

    def fit(self, x: Tensor, numeric: int) -> "Standardised":
        self.mean, deviation = x.mean(0), x[:, :numeric].std(0, correction=0) if numeric else x.new_zeros(0)
        # A column that never varied says nothing, whatever it holds later.
        self.deviation[:numeric] = deviation.where(deviation > 1e-11 * self.mean[:numeric].abs(), torch.inf)
        return self

    def forward(self, x: Tensor) -> Tensor:
        z = ((x - self.mean) / self.deviation).clamp(-_FARTHEST, _FARTHEST)
        return _SOFTNESS * (z / _SOFTNESS).asinh() if self.arguments["soft"] else z


class Weights(NamedTuple):
    """Of a kernel's parts."""

    scales: Tensor
    """(columns,): what each column's squared difference counts for in the distance."""
    shares: Tensor
    """(columns,): what its own kernel counts for in a."""
    terms: Tensor
    """Of the Matérn term, the linear one, a and a²."""


class Kernel(Features):
    """A row's kernel with each centre: a Matérn 3/2 term, a linear term and, given a ``length``, a + a².

    a is a weighted mean over the columns of exp(−|Δ|/length), interpolated between 17 knots so that it is one matrix
    product. Unequal categories lie √2 apart. The numbers are first put on one scale by ``scaling``.
    """

    kind = "kernel"
    centres: Tensor
    scales: Tensor
    shares: Tensor
    terms: Tensor

    def __init__(
        self, scaling: NormalScores | Standardised, numeric: int, sizes: list[int], count: int, length: float | None
    ) -> None:
        length = length if numeric <= _MOST_ADDITIVE else None
        super().__init__(scaling=scaling, numeric=numeric, sizes=sizes, count=count, length=length)
        self.scaling, self.cells, self.width, self.length = scaling, Cells(numeric, sizes), count, length
        self.row_values = count
        even = torch.full((self.cells.columns,), 1 / self.cells.columns, dtype=torch.float64)
        self.register_buffer("centres", torch.zeros(count, self.cells.inputs))
        self.register_buffer("scales", even)
        self.register_buffer("shares", even.clone())
        self.register_buffer("terms", even.new_tensor([1.0, 0.1, 1.0, 1.0]))

    def scaled(self, x: Tensor) -> Tensor:
        numbers, hot = x.double().tensor_split([self.cells.numeric], 1)
        z = self.scaling(numbers)
        return torch.cat([z[0] if isinstance(z, tuple) else z, hot], 1)

    def forward(self, x: Tensor) -> Tensor:
        own = self.centres, self.scales, self.shares, self.terms
        of = memoised(self, own, lambda: self._against(self.centres.double(), Weights(*own[1:]), quick=True))
        return torch.cat([*map(of, self.scaled(x).split(_AT_ONCE))])

    def whitener(self) -> Tensor:
        """Nyström's: with it, the features' products are the kernel, as far as the centres span it."""
        centres = self.centres.double()
        gram = self.between(centres, centres, Weights(self.scales, self.shares, self.terms))
        identity = torch.eye(len(gram), dtype=gram.dtype)
        factor = torch.linalg.cholesky(gram + 1e-6 * gram.diagonal().mean() * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T

    def between(self, z: Tensor, others: Tensor, weights: Weights) -> Tensor:
        """Of scaled rows: (B, inputs), (m, inputs) -> (B, m)."""
        return self._against(others, weights)(z)

    def _against(self, others: Tensor, weights: Weights, *, quick: bool = False) -> Callable[[Tensor], Tensor]:
        """``quick`` interpolates in float32, which is eight times as fast and too rough for a Cholesky factor."""
        scales, (matern, linear, first, second) = self.cells.by_input(weights.scales), weights.terms
        scaled, lengths, numeric = (others * scales).T, 3 * others.square() @ scales, self.cells.numeric
        table = None if self.length is None else self._additive(others, weights.shares, self.length)
        rounded = table[0].float() if table and quick and numeric else None

        def kernel(z: Tensor) -> Tensor:
            products = z @ scaled
            distances = (
                torch.add(lengths, products, alpha=-6).add_((3 * z.square() @ scales)[:, None]).clamp(min=1e-12).sqrt()
            )
            values = torch.addcmul(linear * products, torch.addcmul(matern, matern, distances), distances.neg().exp_())
            if table is None:
                return values
            numbers = z[:, :numeric]
            a = _tents(numbers).flatten(1) @ table[0] if rounded is None else _interpolated(numbers, rounded)
            a = a.addmm(z[:, numeric:], table[1]).add_(table[2]) if z.shape[1] > numeric else a
            return torch.addcmul(values, a, torch.addcmul(first, second, a))

        return kernel

    def _additive(self, others: Tensor, shares: Tensor, length: float) -> tuple[Tensor, Tensor, Tensor]:
        """What a is linear in: a row for each column's knot, one for each category, and a constant."""
        numeric, unequal, knots = self.cells.numeric, math.exp(-math.sqrt(2) / length), _knots(others)
        of_knots = (
            _tents(others[:, :numeric]) @ (-(knots[:, None] - knots).abs() / length).exp() * shares[:numeric, None]
        )
        of_categories = others[:, numeric:] * (1 - unequal) * self.cells.by_input(shares)[numeric:]
        return of_knots.flatten(1).T.contiguous(), of_categories.T, unequal * shares[numeric:].sum()

    @torch.enable_grad()
    def learn(self, x: Tensor, y: Tensor, generator: Generator) -> None:
        """The weights, by Adam on the marginal likelihood of some rows and their standardised targets, (n,).

        A prior holds the columns' log-scales near one another.
        """
        rows = torch.randperm(len(x), generator=generator)[: min(_SEARCH_ROWS, max(50, _SEARCH_VALUES // x.shape[1]))]
        z, y, identity = self.scaled(x[rows]), y[rows], torch.eye(len(rows), dtype=torch.float64)
        starts = (self.scales / 2).log(), torch.zeros_like(self.shares), z.new_tensor([0.5, 0.2, 0.3, 0.2, 0.2]).log()
        scales, shares, terms = logarithms = [start.clone().requires_grad_() for start in starts]
        optimizer = torch.optim.Adam(logarithms, _RATE)
        for _ in range(_STEPS):
            gram = self.between(z, z, Weights(scales.exp(), shares.softmax(0), terms[:4].exp()))
            gram = gram + (terms[4].exp() + 1e-4) * identity
            with torch.no_grad():
                # −log p has the gradient (K⁻¹ − αα′)/2 in K. The 1 is for the targets' unknown mean.
                inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + 1))
                slope = inverse.addr_(alpha := inverse @ y, alpha, alpha=-1) / 2
            spread = sum((own - own.mean()).square().sum() for own in (scales, shares)) / (2 * _SCALE_DEVIATION**2)
            optimizer.zero_grad()
            ((gram * slope).sum() + spread).backward()
            optimizer.step()
        self.scales, self.shares, self.terms = (
            scales.detach().exp(),
            shares.detach().softmax(0),
            terms.detach()[:4].exp(),
        )


def _knots(like: Tensor) -> Tensor:
    return torch.linspace(-_REACH, _REACH, _KNOTS, dtype=like.dtype, device=like.device)


def _tents(z: Tensor) -> Tensor:
    """Each number's share in each knot: (B, columns) -> (B, columns, knots)."""
    knots = _knots(z)
    return (z[..., None].clamp(-_REACH, _REACH) - knots).abs_().div_(knots[0] - knots[1]).add_(1).relu_()


def _interpolated(z: Tensor, table: Tensor) -> Tensor:
    """The tents times the table, from only the two knots that each number has a share in."""
    places = (z.clamp(-_REACH, _REACH) + _REACH) * ((_KNOTS - 1) / (2 * _REACH))
    below = places.long().clamp_(max=_KNOTS - 2)
    above, rows = places - below, below + _KNOTS * torch.arange(z.shape[1], device=z.device)
    weights = torch.cat([1 - above, above], 1).to(table.dtype)
    return F.embedding_bag(torch.cat([rows, rows + 1], 1), table, mode="sum", per_sample_weights=weights).to(z.dtype)
