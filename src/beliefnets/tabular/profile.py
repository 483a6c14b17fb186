"""A table's profile: a density of its rows, from which gaps are filled and odd cells are found."""

__all__ = ["Profile"]

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.tabular.cells import Cells
from beliefnets.tabular.gaussians import Gaussians, Moments, principal_basis
from beliefnets.tabular.mixture import MixedMixture, Shape
from beliefnets.tabular.scores import NormalScores
from beliefnets.tabular.watch import Watch

_LINEAR_SHARE = 0.5
_FILLING_STEPS, _MOST_FILLING_ROWS = 4, 8000
# Scores beyond this say nothing more about the rest of their row.
_REACH = 8.0
# The oddness of a cell that breaks a rule begins here, above any other.
_BREACH, _UNSEEN = 20.0, 30.0
_TEMPER = 2.0
_MIXTURE_SHARE = 0.7


class Profile(Storable):
    """``mixture`` is the density. ``linear`` is one Gaussian on all inputs, which steadies it where rows are few.

    Both see the normal scores of the numeric columns that ``watch`` keeps, and the categories.
    """

    kind = "profile"

    def __init__(self, watch: Watch, scores: NormalScores, linear: Gaussians, mixture: MixedMixture) -> None:
        super().__init__(watch=watch, scores=scores, linear=linear, mixture=mixture)
        self.watch, self.scores, self.linear, self.mixture = watch, scores, linear, mixture
        self.cells, self.kept = Cells(watch.independent.inputs, mixture.cells.sizes), watch.independent.kept

    @classmethod
    def fit(cls, x: Tensor, y: Tensor, cells: Cells, generator: Generator, shape: Shape | None = None) -> "Profile":
        x = cells.known(x.double())
        watch = Watch.fit(x[:, : cells.numeric])
        numbers = x[:, watch.independent.kept]
        scores = NormalScores(numbers.shape[1]).fit(numbers, _LINEAR_SHARE)
        z, inner = torch.cat([scores(numbers)[0], x[:, cells.numeric :]], 1), Cells(numbers.shape[1], cells.sizes)
        linear = _fit_linear(z[torch.randperm(len(z), generator=generator)[:_MOST_FILLING_ROWS]])
        doubt = (z.isnan().double().mean(0) / linear.precision_diagonal()[0])[: inner.numeric]
        mixture = MixedMixture.fit(_fill(linear, z, inner), doubt, y, inner, shape or Shape(), generator)
        return cls(watch, scores, linear, mixture)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The rows as the mixture sees them, and the log-Jacobian of the cells that are present."""
        z, log_slopes = self.scores(x[:, self.kept])
        hot = self.cells.known(x.double())[:, self.cells.numeric :]
        return torch.cat([z, hot], 1), log_slopes.masked_fill(z.isnan(), 0).sum(1)

    def log_joint(self, x: Tensor) -> Tensor:
        """log p(the cells that are present, class), in the table's own units: (B, classes)."""
        z, log_det = self(x)
        return self.mixture.by_class(self.mixture.log_joint(z)) + log_det[:, None]

    def inverse(self, z: Tensor) -> Tensor:
        numbers = self.watch.independent.inverse(self.scores.inverse(z[:, : len(self.kept)]))
        return torch.cat([numbers, z[:, len(self.kept) :]], 1)

    def impute(self, x: Tensor) -> Tensor:
        """x with a number, or the likeliest category, in each gap. An unseen category counts as a gap."""
        x = self.cells.known(x.double())
        if not (rows := x.isnan().any(1)).any():
            return x
        given, numeric = x[rows], self.cells.numeric
        guess = self.inverse(self._expected(self(given)[0].clamp(-_REACH, _REACH)))
        numbers = torch.where(given[:, :numeric].isnan(), self.watch.confine(guess[:, :numeric], 0), given[:, :numeric])
        guess[:, :numeric] = self.watch.independent.inverse(numbers[:, self.kept])
        return x.index_put((rows,), torch.where(given.isnan(), self.cells.likeliest(guess), given))

    def breaches(self, x: Tensor) -> Tensor:
        """(B, columns): the oddness of each cell that no training row would allow, and 0 for the others."""
        found = self.cells.unseen(x).double() * _UNSEEN
        far = self.watch.breaches(x[:, : self.cells.numeric].double())
        found[:, : self.cells.numeric] = (_BREACH + far.log1p().log1p()).where(far > 0, 0)
        return found

    def oddness(self, x: Tensor) -> Tensor:
        """(B, columns): about how many standard deviations each cell lies from what the rest of its row suggests."""
        z, inner = self(x)[0].clamp(-_REACH, _REACH), self.mixture.cells
        joint = self.mixture.log_joint(z, tails=4.0)
        whole = self._expected(z)[:, : inner.numeric]
        numbers = (
            self.mixture.gaussians.residuals(whole, joint.argmax(1)).abs().masked_fill(z[:, : inner.numeric].isnan(), 0)
        )
        # p(cell | the others) = p(row) / p(the others), and 1/p(cell | component) takes the cell's factor out.
        inverse = joint.softmax(1) @ self.mixture.frequencies.reciprocal() * z[:, inner.numeric :].nan_to_num()
        surprise = inner.by_column(torch.nn.functional.pad(inverse, (inner.numeric, 0)))[:, inner.numeric :]
        found = z.new_zeros(len(x), self.cells.columns)
        found[:, self.kept], found[:, self.cells.numeric :] = numbers, (2 * surprise.clamp(min=1).log()).sqrt()
        return torch.maximum(_BREACH * (found / _BREACH).tanh(), self.breaches(x))

    def _expected(self, z: Tensor) -> Tensor:
        if not z.isnan().any():
            return z
        mixed = self.mixture.expected(z, (self.mixture.log_joint(z) / _TEMPER).softmax(1))
        return _fill(self.linear, z, self.mixture.cells).lerp(mixed, _MIXTURE_SHARE)


def _fit_linear(z: Tensor) -> Gaussians:
    """By EM, in which a gap counts as its mean given the row, and adds its variance to the diagonal."""
    means, gaps = z.nanmean(0).nan_to_num(), z.isnan()
    spread = (z - means).square().nanmean(0).nan_to_num()
    whole, doubt, ones = torch.where(gaps, means, z), gaps.double().mean(0) * spread, z.new_ones(len(z), 1)
    basis, floor = principal_basis(whole), spread * min(1, z.shape[1] / len(z)) + 1e-3
    linear = Gaussians.of(Moments.of(whole, ones, basis), floor + doubt)
    for _ in range(_FILLING_STEPS if gaps.any() else 0):
        doubt = gaps.double().mean(0) / linear.precision_diagonal()[0]
        linear = Gaussians.of(Moments.of(linear.expected(z, ones), ones, basis), floor + doubt)
    return linear


def _fill(linear: Gaussians, z: Tensor, cells: Cells) -> Tensor:
    """Each missing category becomes probabilities."""
    if not (gaps := z.isnan()).any():
        return z
    whole = linear.expected(z, z.new_ones(len(z), 1))
    whole[:, cells.numeric :] = cells.normalised(whole[:, cells.numeric :].clamp(min=1e-3))
    return torch.where(gaps, whole, z)
