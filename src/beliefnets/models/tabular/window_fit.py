"""Fitting the mixtures of a table's windows, by a few steps of EM that take all windows and classes together."""

__all__ = ["fit_windows"]

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Generator, Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.windows import BITS, Windows, class_bounds, powers_of
from beliefnets.projection.frame import row_blocks

_PRIOR_ROWS, _LEANING = 1.0, 0.1
_EM_STEPS = 2
_LEAST_ROWS = 1.2


def fit_windows(
    windows: list[Tensor],
    z: Tensor,
    y: Tensor,
    cells: Cells,
    components: list[int],
    blur: float,
    generator: Generator,
    repeats: Tensor | None = None,
    seen: Tensor | bool = True,
) -> Windows:
    """From each window's columns, each class's number of components, and the deviation that blurs each number.

    Every window starts its components from other rows, so that their errors average out. ``repeats`` counts each row
    with its near copies, and ``seen`` masks the inputs that a window may take.
    """
    taken = torch.zeros(len(windows), cells.columns + 1, dtype=torch.bool)
    taken = cells.by_input(taken.scatter_(1, pad_sequence(windows, True, cells.columns), True)) & seen
    model = Windows(len(windows), width := int(taken.sum(1).max()), sum(components), len(components))
    model.inputs = torch.arange(cells.inputs).where(taken, cells.inputs).sort().values[:, :width].contiguous()
    model.labels = torch.arange(len(components)).repeat_interleave(torch.tensor(components))
    rows, estimate = _Rows(model, z, y, repeats), _Estimate(model, cells, blur)
    of_classes = rows.class_sums()
    overall = estimate.smoothed(of_classes.sum(2, keepdim=True), estimate.vague, _PRIOR_ROWS)
    prior = estimate.smoothed(of_classes, overall, _PRIOR_ROWS).index_select(2, model.labels)
    model.natural = estimate.natural(estimate.smoothed(rows.seeds(components, generator), prior, _LEANING / 4))
    for _ in range(_EM_STEPS):
        sums, sizes, pairs = rows.expected_sums()
        # A component of one row and its near copies would be that row. It becomes the class's broad one.
        sums *= sizes.square() > _LEAST_ROWS * pairs
        model.natural = estimate.natural(estimate.smoothed(sums, prior, _LEANING))
        model.log_weights = (sizes + 0.1).log()
    model.log_weights = torch.cat([own.log_softmax(2) for own in model.log_weights.split(components, 2)], 2)
    return model


class _Rows:
    """The training rows in the order of their classes. Sums of their statistics are (windows, 3 × width, ·)."""

    def __init__(self, model: Windows, z: Tensor, y: Tensor, repeats: Tensor | None) -> None:
        order, ones = y.argsort(stable=True), torch.ones(len(y))
        self.model, self.y, self.compiles = model, y[order], model.compiles(z)
        self.z, self.places, self.constants = model.gathered(z[order])
        # Two more statistics: a 1, whose weight is the component's own, and each row's repeats.
        self.more = torch.stack([ones, ones if repeats is None else repeats[order].float()], 1)

    def class_sums(self) -> Tensor:
        totals = torch.zeros(self.model.classes, 3 * self.z.shape[1] + 2)
        for powers, y in self._blocks():
            totals.index_add_(0, y, powers)
        return totals.T[self.places]

    def seeds(self, components: list[int], generator: Generator) -> Tensor:
        """For each component, the statistics of a random row of its class."""
        starts = [
            first + torch.rand(len(self.places), last - first, generator=generator).topk(count).indices
            for (first, last), count in zip(pairwise(class_bounds(self.y).tolist()), components, strict=True)
        ]
        columns = self.places.chunk(3, 1)[0][..., None]
        return powers_of(self.z.take(torch.cat(starts, 1)[:, None] * self.z.shape[1] + columns), 1)

    def expected_sums(self) -> tuple[Tensor, Tensor, Tensor]:
        """The E-step: each component's sums of the statistics, of its shares, and of those times the repeats."""
        places, natural, log_weights = self.model.without_constants(self.places, self.constants)
        places = torch.cat([places, 3 * self.z.shape[1] + torch.arange(2).expand(len(places), 2)], 1)
        weights = torch.cat([natural, log_weights, torch.zeros_like(log_weights)], 1)
        found, expect = torch.zeros_like(weights), _compiled_sums if self.compiles else _sums
        for powers, y in self._blocks():
            found += expect(powers, y, places, weights, self.model.labels)
        sums, sizes, pairs = found.tensor_split([-2, -1], 1)
        return torch.cat([self.constants.mT * sizes, sums], 1), sizes, pairs

    def _blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in row_blocks(len(self.y), 3 * self.z.shape[1], self.z.device):
            yield torch.cat([powers_of(self.z[rows]), self.more[rows]], 1), self.y[rows]


def _sums(powers: Tensor, y: Tensor, places: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    """Of the statistics at those places among the powers, times each row's shares in its class's components."""
    sums, sizes = torch.zeros_like(weights), labels.bincount().tolist()
    rows = powers.split(y.bincount(minlength=len(sizes)).tolist())
    for own, natural, totals in zip(rows, weights.split(sizes, 2), sums.split(sizes, 2), strict=True):
        for some in row_blocks(len(own), len(places) * sum(natural.shape[1:]), powers.device):
            statistics = own[some].T[places]
            totals += statistics @ (natural.mT @ statistics).softmax(1).mT
    return sums


def _compiled_sums(powers: Tensor, y: Tensor, places: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    from beliefnets.projection.compiled import lanes, table_windows

    natural, bounds = F.pad(weights * BITS, (0, lanes.LANES)).flatten(0, 1), class_bounds(labels)
    rows, sums = class_bounds(y, len(bounds) - 1), torch.zeros_like(natural)
    table_windows.add_sums(*(own.numpy() for own in (powers, rows, places, natural, bounds, sums)))
    return sums[:, : len(labels)].view(weights.shape)


class _Estimate:
    """From a component's sums of (1, z, z²) to its natural parameters."""

    def __init__(self, model: Windows, cells: Cells, blur: float) -> None:
        self.blur, self.numeric = blur, (model.inputs < cells.numeric)[..., None].float()
        self.categorical = 1 - self.numeric
        sizes = F.pad(cells.by_input(torch.tensor([1] * cells.numeric + cells.sizes)), (0, 1), value=1)
        even = 1 / sizes[model.inputs][..., None]
        self.vague = torch.cat([torch.ones_like(even), even * self.categorical, even], 1)

    def smoothed(self, sums: Tensor, prior: Tensor, rows: float) -> Tensor:
        """The means of the statistics, as if so many more rows had the prior's."""
        total = sums.add(prior, alpha=rows).unflatten(1, (3, -1))
        return (total / total[:, :1]).flatten(1, 2)

    def natural(self, means: Tensor) -> Tensor:
        _, mean, square = means.chunk(3, 1)
        precision = self.numeric / ((square - mean.square()).clamp(min=0) + self.blur**2)
        # Of a number's precision, or of a category's frequency.
        logarithm = torch.addcmul(precision / (2 * math.pi), self.categorical, mean.clamp(min=1e-9)).log_()
        linear = precision * mean
        constant = (self.numeric * logarithm).addcmul_(linear, mean, value=-1).div_(2)
        return torch.cat([constant, linear.addcmul_(self.categorical, logarithm), precision.div_(-2)], 1)
