"""A mixture for mixed rows: each component is a Gaussian on the numbers times frequencies for each category."""

__all__ = ["MixedMixture", "Shape", "gumbel_scores", "persons_in", "sum_by_class"]

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.models.blocks import by_class
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.conditionals import MOST_PRODUCTS, products_of, whole_log_prob
from beliefnets.models.tabular.gaussians import RANK, Gaussians, Moments, principal_basis

_EM_STEPS = 6
_MOST_ROWS = 8000
"""Of each class. So few components learn nothing from more."""
_MOST_COMPONENTS, _MOST_IN_ALL, _MOST_VALUES = 12, 48, 2_000_000
_PRIOR_ROWS = 2.0
# A component of fewer persons would be near one of them, and give their row away.
_LEAST_PERSONS = 2.0
# The weight of a class's one broad component, beside the narrow ones that share the rest.
_BROAD = 0.15


class Shape(NamedTuple):
    """The mixture's size and smoothness. None follows the data."""

    rank: int | None = None
    components: int | None = None
    floor: float | None = None


class MixedMixture(Storable):
    """Takes rows whose numbers are normal scores, and sums out whatever is missing."""

    kind = "mixed_mixture"
    log_weights: Tensor
    labels: Tensor
    """(K,): the class of each component."""
    frequencies: Tensor
    """(K, one-hot inputs)."""

    def __init__(self, gaussians: Gaussians, sizes: list[int]) -> None:
        super().__init__(gaussians=gaussians, sizes=sizes)
        count, numeric = gaussians.means.shape
        self.gaussians, self.cells, self.row_values = gaussians, Cells(numeric, sizes), 4 * count
        self.register_buffer("log_weights", torch.zeros(count, dtype=torch.float64))
        self.register_buffer("labels", torch.zeros(count, dtype=torch.long))
        self.register_buffer("frequencies", torch.ones(count, sum(sizes), dtype=torch.float64))

    def log_joint(self, z: Tensor, tails: float | None = None) -> Tensor:
        """log p(the cells that are present, component): (B, inputs) -> (B, K)."""
        numbers, hot = z.split([self.cells.numeric, sum(self.cells.sizes)], 1)
        return self.log_weights + self.gaussians.log_prob(numbers, tails) + hot.nan_to_num() @ self.frequencies.log().T

    def by_class(self, log_joint: Tensor) -> Tensor:
        """(B, K) -> (B, classes)."""
        return sum_by_class(log_joint, self.labels)

    def expected(self, z: Tensor, shares: Tensor) -> Tensor:
        """z with each missing number at its mean, and each missing category as probabilities."""
        numbers = self.gaussians.expected(z[:, : self.cells.numeric], shares)
        return torch.where(z.isnan(), torch.cat([numbers, shares @ self.frequencies], 1), z)

    def sample(
        self, count: int, label: int | None, generator: Generator, *, means: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Rows whose categories are scores, of which the best is the draw, and their classes."""
        odds = self.log_weights.exp() * (True if label is None else self.labels == label)
        chosen = torch.multinomial(odds.cpu(), count, replacement=True, generator=generator).to(odds.device)
        rows = torch.cat([self.gaussians.means[chosen], self.frequencies[chosen].log()], 1)
        return rows if means else self._draw(chosen, generator), self.labels[chosen]

    def draw(self, z: Tensor, y: Tensor | None, generator: Generator) -> Tensor:
        """z with a draw in each gap: any draw from a likely component, moved by as much as the given cells differ."""
        joint = self.log_joint(z)
        joint = joint if y is None else joint.masked_fill(self.labels != y[:, None], -torch.inf)
        chosen = torch.multinomial(joint.softmax(1).cpu(), 1, generator=generator)[:, 0].to(z.device)
        drawn, numeric = self._draw(chosen, generator), self.cells.numeric
        shares, means = torch.nn.functional.one_hot(chosen, len(self.labels)).double(), self.gaussians.means[chosen]
        drawn[:, :numeric] += self.gaussians.expected((z - drawn)[:, :numeric] + means, shares) - means
        return drawn.where(z.isnan(), z)

    def _draw(self, chosen: Tensor, generator: Generator) -> Tensor:
        numbers = self.gaussians.means[chosen] + self.gaussians.sample(chosen, generator)
        return torch.cat([numbers, gumbel_scores(self.frequencies[chosen], generator)], 1)

    @classmethod
    def fit(
        cls,
        z: Tensor,
        gap_variance: Tensor,
        y: Tensor,
        repeats: Tensor,
        cells: Cells,
        shape: Shape,
        generator: Generator,
    ) -> "MixedMixture":
        """From complete rows. ``gap_variance`` is the variance that filling their gaps has left out of each number.

        ``repeats`` counts each row with its near copies.
        """
        basis, classes = principal_basis(z[:, : cells.numeric], shape.rank or RANK), int(y.max()) + 1
        overall = cells.normalised(z[:, cells.numeric :].sum(0) + 0.5)
        broad = Moments.of_classes(z[:, : cells.numeric], y, basis).shrunk(basis.shape[1] / 4 + 1)
        counts = z.new_zeros(classes, len(overall)).index_add_(0, y, z[:, cells.numeric :])
        frequencies = cells.normalised(counts + _PRIOR_ROWS * overall)
        room = min(_MOST_IN_ALL, _MOST_VALUES // ((cells.inputs + 1) * (basis.shape[1] + 2)))
        parts = []
        for label, rows in enumerate(by_class(torch.arange(len(z)), y, classes)):
            prior = _Components(_group(broad, label), frequencies[label, None], z.new_ones(1))
            size, rows = len(rows), rows[torch.randperm(len(rows), generator=generator)[:_MOST_ROWS]]
            own = z[rows]
            # Copies of a row teach no more than the row. Sums with uneven weights tell rows apart quickly.
            kinds = len((own * torch.arange(2, 2 + cells.inputs).double().log()).sum(1).unique())
            count = min(round(math.sqrt(kinds / 4)), _MOST_COMPONENTS, int(room * size / len(z)))
            count = min(shape.components or count, kinds // 2)
            floor = (shape.floor if shape.floor is not None else 0.1 + kinds**-0.5) ** 2 + 1e-6 + gap_variance
            parts.append((prior, floor, label, size / len(z) * (_BROAD if count > 1 else 1)))
            if count > 1:
                narrow = _em(own, repeats[rows], count, prior, floor, cells)
                parts.append((narrow, floor, label, size / len(z) * (1 - _BROAD)))
        moments = Moments.joined([part.moments.widened(floor) for part, floor, *_ in parts])
        mixture = cls(Gaussians.of(moments, 0.0), cells.sizes)
        mixture.frequencies = torch.cat([part.frequencies for part, *_ in parts])
        mixture.log_weights = torch.cat([part.weights * share for part, *_, share in parts]).log()
        mixture.labels = torch.tensor([label for part, _, label, _ in parts for _ in part.weights])
        return mixture


def gumbel_scores(probabilities: Tensor, generator: Generator) -> Tensor:
    """Log-probabilities plus Gumbel noise. The best of any of a column's categories is a draw from among those."""
    noise = torch.empty_like(probabilities, device="cpu").exponential_(generator=generator)
    return probabilities.log() - noise.log().to(probabilities)


def persons_in(shares: Tensor, repeats: Tensor) -> Tensor:
    """About how many persons each component, (n, K), stands for. ``repeats`` counts each row with its near copies."""
    return shares.sum(0).square() / (repeats.to(shares) @ shares.square()).clamp(min=1e-12)


def sum_by_class(log_joint: Tensor, labels: Tensor) -> Tensor:
    """Log-probabilities of components with these classes: (B, K) -> (B, classes)."""
    owners, sizes = labels.expand_as(log_joint), (len(log_joint), int(labels.max()) + 1)
    # A class that cannot give the row has −∞, from which no largest term may be taken away.
    top = log_joint.new_full(sizes, torch.finfo(log_joint.dtype).min).scatter_reduce(1, owners, log_joint, "amax")
    return top + torch.zeros_like(top).scatter_add(1, owners, (log_joint - top.gather(1, owners)).exp()).log()


class _Components(NamedTuple):
    moments: Moments
    frequencies: Tensor
    weights: Tensor


def _group(moments: Moments, index: int) -> Moments:
    counts, means, basis, covariances, rests = moments
    return Moments(counts[index, None], means[index, None], basis, covariances[index, None], rests[index, None])


def _em(z: Tensor, repeats: Tensor, count: int, prior: _Components, floor: Tensor, cells: Cells) -> _Components:
    """From the groups around the first ``count`` rows. Each component leans on its class, so that none is one row."""
    numbers, hot = z.split([cells.numeric, sum(cells.sizes)], 1)
    shares = torch.nn.functional.one_hot(torch.cdist(z, z[:count]).argmin(1), count).double()
    basis = prior.moments.basis
    is_dense = len(basis) == basis.shape[1] and numbers.numel() * len(basis) <= MOST_PRODUCTS
    products = products_of(numbers if is_dense else numbers[:0])
    for step in range(_EM_STEPS + 1):
        if step == _EM_STEPS:
            # Its weight is spread over all rows, which makes it a broad one.
            shares = shares.where(persons_in(shares, repeats) >= _LEAST_PERSONS, shares.mean(0))
        moments = Moments.of_products(numbers, products, shares) if is_dense else Moments.of(numbers, shares, basis)
        trust = (moments.counts / (moments.counts + _PRIOR_ROWS / 4))[:, None]
        moments = moments._replace(means=prior.moments.means.lerp(moments.means, trust)).shrunk(
            moments.basis.shape[1] + 2
        )
        frequencies = cells.normalised(shares.T @ hot + _PRIOR_ROWS * prior.frequencies)
        weights = (moments.counts + 0.5) / (moments.counts + 0.5).sum()
        if step < _EM_STEPS:
            if is_dense:
                log_prob = whole_log_prob(numbers, products, moments.means, moments.covariances + floor.diag())
            else:
                log_prob = Gaussians.of(moments, floor).log_prob(numbers)
            shares = torch.addmm(log_prob.T + weights.log()[:, None], frequencies.log(), hot.T).softmax(0).T
            shares *= shares > 1e-4
    return _Components(moments, frequencies, weights)
