"""A table's rows as features: standardised columns, or a kernel's values at some centres."""

__all__ = ["Kernel", "Standardised", "Weights"]

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor

from beliefnets.models.kernel.ridge import Features
from beliefnets.models.memo import memoised
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.projection.backend import has_kernels
from beliefnets.projection.frame import row_blocks

_SOFTNESS, _FARTHEST = 4.0, 1e6
_KNOTS, _REACH = 17, 3.2
_MOST_ADDITIVE, _PASSES, _LEAST_COMPILED_WORK = 256, 16, 2**18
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
        z = self.scaling.of(numbers) if isinstance(self.scaling, NormalScores) else self.scaling(numbers)
        return torch.cat([z, hot], 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([*self._blocks(x)])

    def times(self, x: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([block @ weights for block in self._blocks(x)])

    def _blocks(self, x: Tensor) -> Iterator[Tensor]:
        own, z = (self.centres, self.scales, self.shares, self.terms), self.scaled(x)
        gram = memoised(self, own, lambda: _Gram(self, self.centres.double(), Weights(*own[1:])).rounded())
        is_large = len(z) * self.width >= _LEAST_COMPILED_WORK and not z.requires_grad
        of = gram.compiled if is_large and has_kernels(z.device) else gram
        return (of(z[rows]) for rows in row_blocks(len(z), _PASSES * self.width, z.device))

    def whitener(self) -> Tensor:
        """Nyström's: with it, the features' products are the kernel, as far as the centres span it."""
        centres = self.centres.double()
        gram = self.between(centres, centres, Weights(self.scales, self.shares, self.terms))
        identity = torch.eye(len(gram), dtype=gram.dtype)
        factor = torch.linalg.cholesky(gram + 1e-6 * gram.diagonal().mean() * identity)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T

    def between(self, z: Tensor, others: Tensor, weights: Weights) -> Tensor:
        """Of scaled rows: (B, inputs), (m, inputs) -> (B, m)."""
        return _Gram(self, others, weights)(z)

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


class _Gram:
    """A kernel's values between any scaled rows and these others."""

    def __init__(self, kernel: Kernel, others: Tensor, weights: Weights) -> None:
        cells, length, shares, knots = kernel.cells, kernel.length, weights.shares, _knots(others)
        self.scales, self.terms, self.numeric = cells.by_input(weights.scales), weights.terms, cells.numeric
        self.scaled, self.lengths = (others * self.scales).T, 3 * others.square() @ self.scales
        # a is linear in a row of the table for each column's knot, in one for each category, and in a constant.
        self.table, self.of_categories = others.new_zeros(0, _KNOTS, len(others)), None
        self.constant = others.new_zeros(1, len(others))
        if length is not None:
            (numbers, hot), unequal = others.tensor_split([cells.numeric], 1), math.exp(-math.sqrt(2) / length)
            of_knots = _tents(numbers) @ (-(knots[:, None] - knots).abs() / length).exp()
            self.table = (of_knots * shares[: cells.numeric, None]).permute(1, 2, 0).contiguous()
            self.constant = self.constant + unequal * shares[cells.numeric :].sum()
            if cells.sizes:
                self.of_categories = (hot * (1 - unequal) * cells.by_input(shares)[cells.numeric :]).T

    def rounded(self) -> Self:
        """With a table that float32 holds exactly. Reading it is most of the compiled kernel's time."""
        self._narrow = self.table.float()
        self.table = self._narrow.double()
        return self

    def __call__(self, z: Tensor) -> Tensor:
        (matern, linear, first, second), (products, lengths, a) = self.terms, self._linear_parts(z)
        squares = torch.add(self.lengths, products, alpha=-6).add_(lengths[:, None]).clamp(min=1e-12)
        # torch leaves sqrt and exp to MKL, which on AMD's processors takes three times as long as these.
        distances = squares * squares.rsqrt()
        decays = torch.add(matern.log2(), distances, alpha=-1 / math.log(2)).exp2_()
        if len(self.table):
            a = a.addmm(_tents(z[:, : self.numeric]).flatten(1), self.table.flatten(0, 1))
        values = torch.addcmul(decays, decays, distances).addcmul_(products, linear)
        return values.addcmul_(a, torch.addcmul(first, second, a))

    def compiled(self, z: Tensor) -> Tensor:
        from beliefnets.projection.compiled.gram import complete

        products, lengths, a = self._linear_parts(z)
        places = (z[:, : len(self.table)].clamp(-_REACH, _REACH) + _REACH) * ((_KNOTS - 1) / (2 * _REACH))
        given = products, lengths, self.lengths, places, self._narrow, a, self.terms
        complete(*(part.contiguous().numpy() for part in given))
        return products

    def _linear_parts(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rows' products with the others, their own squared lengths, and the categories' part of a."""
        a = (
            self.constant
            if self.of_categories is None
            else self.constant.addmm(z[:, self.numeric :], self.of_categories)
        )
        return z @ self.scaled, 3 * z.square() @ self.scales, a


def _knots(like: Tensor) -> Tensor:
    return torch.linspace(-_REACH, _REACH, _KNOTS, dtype=like.dtype, device=like.device)


def _tents(z: Tensor) -> Tensor:
    """Each number's share in each knot: (B, columns) -> (B, columns, knots)."""
    knots = _knots(z)
    return (z[..., None].clamp(-_REACH, _REACH) - knots).abs_().div_(knots[0] - knots[1]).add_(1).relu_()
