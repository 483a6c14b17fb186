"""A table's rows as features: standardised columns, or a kernel's values at some centres."""

__all__ = ["Kernel", "Standardised", "Weights"]

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.models.kernel.ridge import Features
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.scores import NormalScores

_SOFTNESS, _FARTHEST = 4.0, 1e6
_KNOTS, _REACH = 17, 3.2
_MOST_ADDITIVE = 256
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
        self.row_values = 2 * count + _KNOTS * numeric * bool(length)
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
        return self.between(self.scaled(x), self.centres.double(), Weights(self.scales, self.shares, self.terms))

    def whitener(self) -> Tensor:
        """Nyström's: with it, the features' products are the kernel, as far as the centres span it."""
        centres = self.centres.double()
        gram = self.between(centres, centres, Weights(self.scales, self.shares, self.terms))
        identity = torch.eye(len(gram), dtype=gram.dtype)
        factor = torch.linalg.cholesky(gram + 1e-7 * gram.diagonal().mean() * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T

    def between(self, z: Tensor, others: Tensor, weights: Weights) -> Tensor:
        """Of scaled rows: (B, inputs), (m, inputs) -> (B, m)."""
        scales, (matern, linear, first, second) = self.cells.by_input(weights.scales), weights.terms
        products = z @ (others * scales).T
        squares = torch.add((z.square() @ scales)[:, None] + others.square() @ scales, products, alpha=-2)
        distances = (3 * squares).clamp(min=1e-12).sqrt()
        values = torch.addcmul(linear * products, matern * (1 + distances), (-distances).exp())
        if self.length is None:
            return values
        a = self._additive(z, others, weights.shares, self.length)
        return torch.addcmul(values, a, first + second * a)

    def _additive(self, z: Tensor, others: Tensor, shares: Tensor, length: float) -> Tensor:
        numeric, unequal = self.cells.numeric, math.exp(-math.sqrt(2) / length)
        knots = torch.linspace(-_REACH, _REACH, _KNOTS, dtype=z.dtype, device=z.device)

        def tents(rows: Tensor) -> Tensor:
            apart = (rows[:, :numeric, None].clamp(-_REACH, _REACH) - knots).abs_()
            return apart.div_(knots[0] - knots[1]).add_(1).relu_()

        of_knots = tents(others) @ (-(knots[:, None] - knots).abs() / length).exp() * shares[:numeric, None]
        of_categories = others[:, numeric:] * (1 - unequal) * self.cells.by_input(shares)[numeric:]
        left = torch.cat([tents(z).flatten(1), z[:, numeric:]], 1)
        return left @ torch.cat([of_knots.flatten(1), of_categories], 1).T + unequal * shares[numeric:].sum()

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
