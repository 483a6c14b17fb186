"""The density of a table's columns as they are, with whole numbers, bounds, allowed values and spikes."""

__all__ = ["TableDensity", "effects_of"]

import copy
import math

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.conditionals import conditionals, lots_of, predictions
from beliefnets.models.tabular.em import Mixtures
from beliefnets.models.tabular.margins import Margins, mixture_quantiles
from beliefnets.models.tabular.mixture import gumbel_scores, sum_by_class

_NODES, _REACH = 5, 2.0
# Components that share a row more evenly than they should guess a little better.
_TEMPER = 1.4
# With fewer rows their ranks are too coarse to stand for their values, and with more, chance hardly shows.
_EVENED = range(50, 2001)


class TableDensity(Storable):
    """The mean of several mixtures. A component has frequencies for each category, and a Gaussian on the scores.

    Those are the numbers' scores, and then a few effects, each of which is a number for each value of one categorical
    column. The numbers come in turn, from the finest column to the coarsest. Given the effects and the points of the
    cells before it, a cell's score is Gaussian, and the cell gets the density of its point or the probability of its
    interval. So the whole adds up to 1 exactly, and ``sample`` draws from what ``log_joint`` scores. A missing cell is
    left out of that chain, which sums it out exactly if all numbers are continuous, and closely otherwise.
    """

    kind = "table_density"
    weights: Tensor
    means: Tensor
    covariances: Tensor
    frequencies: Tensor
    labels: Tensor
    """(K,): the class of each component."""
    members: Tensor
    """(K,): the mixture that it is part of."""
    effects: Tensor
    """(one-hot inputs, effects)."""
    order: Tensor
    """The numeric columns, in turn."""
    errors: Tensor
    """(scores,): the standard error of what is expected in a column's gaps, as a share of their deviation."""

    def __init__(self, margins: Margins, count: int, sizes: list[int], effects: int) -> None:
        super().__init__(margins=margins, count=count, sizes=sizes, effects=effects)
        self.margins, self.cells = margins, Cells(len(margins.values), sizes)
        scores = self.cells.numeric + effects
        shapes = {
            "weights": (count,),
            "means": (count, scores),
            "covariances": (count, scores, scores),
            "frequencies": (count, sum(sizes)),
            "effects": (sum(sizes), effects),
            "errors": (scores,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("labels", torch.zeros(count, dtype=torch.long))
        self.register_buffer("members", torch.zeros(count, dtype=torch.long))
        self.register_buffer("order", torch.arange(self.cells.numeric))

    @property
    def ensemble(self) -> Mixtures:
        return Mixtures(*(getattr(self, name) for name in Mixtures._fields))

    def log_joint(self, x: Tensor) -> Tensor:
        """log p(the cells that are present, class), in the table's own units: (B, inputs) -> (B, classes)."""
        numbers, hot = x.tensor_split([self.cells.numeric], 1)
        points, low, high, log_factors = (part[:, self.order] for part in self.margins(numbers))
        joint, first = self.ensemble.log_rest(hot) + log_factors.sum(1, keepdim=True), self.effects.shape[1]
        for rows, *moments in predictions(torch.cat([effects_of(hot, self.effects), points], 1), *self._in_turn()):
            means, deviations = (part[..., first:] for part in moments)
            terms = -((points[rows, None] - means) / deviations).square() / 2 - (deviations * math.tau**0.5).log()
            row, column = (high[rows] > low[rows]).nonzero().T
            ends = (end[rows[row], column, None] - means[row, :, column] for end in (low, high))
            terms[row, :, column] = _log_normal_mass(*(end / deviations[row, :, column] for end in ends))
            joint[rows] += terms.nansum(2)
        return sum_by_class(joint, self.labels)

    def sample(
        self, count: int, label: int | None, generator: Generator, *, means: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Rows whose categories are scores, of which the best is the draw, and their classes.

        The rows are stratified, so that a table of them is more like the training table than chance would make it. They
        come from scrambled Sobol points, and a modest number are spread evenly over each column's quantiles by their
        ranks (Latin hypercube sampling with dependence; Packham and Schmidt, 2010).
        """
        odds, numeric = self.weights * (True if label is None else self.labels == label), self.cells.numeric
        seed, odds = int(torch.randint(2**31, (), generator=generator)), odds / odds.sum()
        points = torch.quasirandom.SobolEngine(2 + self.cells.columns, True, seed).draw(count, dtype=odds.dtype)
        points = (points[torch.randperm(count, generator=generator)] + 2.0**-31).to(odds.device)
        chosen = torch.searchsorted(odds.cumsum(0), points[:, 0].contiguous())
        scores = hot = self.frequencies[chosen]
        if not means:
            # Each column's probabilities add up to 1, so the running sum of them all has a unit interval for each.
            places = points[:, 1 + numeric : -1] + torch.arange(len(self.cells.sizes), device=odds.device)
            best = torch.searchsorted(hot.cumsum(1), places)
            scores, hot = gumbel_scores(hot, generator).scatter(1, best, 1e3), torch.zeros_like(hot).scatter(1, best, 1)
        even = None
        if count in _EVENED and not means:
            shares = (torch.arange(count, device=odds.device) + points[:, -1]).repeat(numeric, 1) / count
            deviations = self.covariances.diagonal(0, 1, 2).sqrt()
            even = mixture_quantiles(shares, odds, self.means[:, :numeric], deviations[:, :numeric])
        noise = torch.special.ndtri(points[:, 1 : 1 + numeric]) * (not means)
        return torch.cat([self._numbers(chosen, hot @ self.effects, noise, even), scores], 1), self.labels[chosen]

    def _numbers(self, chosen: Tensor, effects: Tensor, noise: Tensor, even: Tensor | None) -> Tensor:
        """Each column in turn, from the rows' components. ``even`` has the scores that its ranks are to get."""
        means, covariances = self._in_turn()
        factors, expected, numbers = torch.linalg.cholesky(covariances), means[chosen], torch.empty_like(noise)
        for place, column in enumerate([*[None] * effects.shape[1], *self.order.tolist()]):
            loadings = factors[:, place:, place][chosen]
            if column is None:
                point = effects[:, [place]]
            else:
                scores, margin = (
                    expected[:, [place]] + loadings[:, :1] * noise[:, [column]],
                    self.margins.select([column]),
                )
                scores = scores if even is None else even[column, scores.argsort(0).argsort(0)]
                numbers[:, [column]] = cells = margin.support.nearest(margin.inverse(scores))
                point = margin(cells)[0]
            expected[:, place:] += loadings * ((point - expected[:, [place]]) / loadings[:, :1])
        return numbers

    def expected(self, x: Tensor) -> Tensor:
        """x with each missing number at its mean given the row, and each missing category as probabilities."""
        (z, hot), ensemble, numeric = self._scores(x), self.ensemble, self.cells.numeric
        log_rest, numbers, chances = ensemble.log_rest(hot), torch.empty_like(z), torch.empty_like(hot)
        nodes = torch.special.ndtri((torch.arange(_NODES).to(x) + 0.5) / _NODES)
        nodes /= nodes.square().mean().sqrt()
        for given in conditionals(lots_of(z, len(self.means)), self.means, self.covariances):
            lot, _, _, centred, hidden = given
            shares = ensemble.shares((given.log_prob + log_rest[lot.rows]) / _TEMPER)
            chances[lot.rows] = shares @ self.frequencies
            means = (centred + self.means[:, None])[:, torch.arange(len(shares)), lot.gaps].permute(1, 2, 0)
            scores = means[..., None] + hidden.diagonal().permute(2, 0, 1).sqrt()[..., None] * nodes
            # What this makes of a missing effect is not used.
            values = self.margins.inverse(scores.flatten(0, 1).flatten(1).T, lot.gaps.flatten().clamp(max=numeric - 1))
            numbers[lot.rows, lot.gaps] = (values.T.reshape(scores.shape).mean(3) * shares).sum(2)
        return torch.cat([numbers[:, :numeric], chances], 1).where(x.isnan(), x)

    def draw(self, x: Tensor, y: Tensor | None, generator: Generator) -> Tensor:
        """x with a draw for each missing number, and each missing category as scores, of which the best is the draw."""
        scores, chosen = self.ensemble.draw(*self._scores(x), y, generator)
        numbers = self.margins.inverse(scores[:, : self.cells.numeric])
        return torch.cat([numbers, gumbel_scores(self.frequencies[chosen], generator)], 1).where(x.isnan(), x)

    def perturbed(self, generator: Generator, sign: int) -> "TableDensity":
        """Another density that the training rows make about as likely.

        It weighs the members at random, and moves each column's mean and its loadings by their standard errors.
        """
        other, scores = copy.copy(self), len(self.errors)
        votes = torch.empty(int(self.members.max()) + 1, dtype=torch.float64).exponential_(generator=generator)
        noise = torch.randn(scores, 1 + scores, dtype=torch.float64, generator=generator).to(self.errors.device)
        shifts = (sign * self.errors / self.covariances.inverse().diagonal(0, 1, 2).sqrt())[..., None] * noise
        # However unsure a column's mean is, its variance grows by a ninth at most.
        factors = (
            torch.linalg.cholesky(self.covariances)
            + shifts[..., 1:] / (scores * (1 + 9 * self.errors[:, None] ** 2)).sqrt()
        )
        other._buffers = self._buffers | {
            "weights": self.weights * votes.to(noise.device)[self.members],
            "means": self.means + shifts[..., 0],
            "covariances": (factors @ factors.mT).lerp(self.covariances, 1e-3),
        }
        return other

    def _scores(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The points and effects of rows, and their categories."""
        (numbers, hot), knots = x.tensor_split([self.cells.numeric], 1), self.margins.scores
        # A wild cell says nothing more about the rest of its row than one a little outside the bounds.
        points = self.margins(numbers)[0].clamp(knots[:, 0] - _REACH, knots[:, -1] + _REACH)
        return torch.cat([points, effects_of(hot, self.effects)], 1), hot

    def _in_turn(self) -> tuple[Tensor, Tensor]:
        """The means and covariances, with the effects first."""
        order = torch.cat([torch.arange(len(self.order), len(self.errors), device=self.order.device), self.order])
        return self.means[:, order], self.covariances[:, order][:, :, order]


def effects_of(hot: Tensor, effects: Tensor) -> Tensor:
    """(B, effects), with NaN for those of a missing category."""
    return (hot.nan_to_num() @ effects).masked_fill(hot.isnan().double() @ effects.abs() > 0, torch.nan)


def _log_normal_mass(low: Tensor, high: Tensor) -> Tensor:
    """log(Φ(high) − Φ(low)), by the tail that the interval lies in. Past a float's range it is about −distance²/2."""
    near, far = low.maximum(-high), high.maximum(-low)
    mass = ((near * 0.5**0.5).erfc() - (far * 0.5**0.5).erfc()) / 2
    return mass.log().where(mass > 1e-300, -near.square() / 2 - 5)
