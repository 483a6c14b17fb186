"""A table's profile: a density of its rows, from which gaps are filled and odd cells are found."""

__all__ = ["Profile"]

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.column_checks import ColumnChecks
from beliefnets.models.tabular.density import TableDensity
from beliefnets.models.tabular.density_fit import fit_density
from beliefnets.models.tabular.gaussians import RANK, Gaussians, Moments, principal_basis
from beliefnets.models.tabular.missingness import Missingness
from beliefnets.models.tabular.mixture import MixedMixture, Shape
from beliefnets.models.tabular.rules import Rules
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.models.tabular.support import Support

_LINEAR_SHARE = 0.5
_FILLING_STEPS, _MOST_FILLING_ROWS = 4, 8000
_REACH = 8.0
# The oddness of a cell that breaks a rule begins here, above any other.
_BREACH, _UNSEEN = 20.0, 30.0
_MOST_DENSE_COLUMNS, _MOST_DENSE_CLASSES = 256, 64
_BEYOND_CHANCE = 10
_TEMPER, _MOST_LOADINGS = 2.0, 2**16
_MIXTURE_SHARE = 0.7


class Profile(Storable):
    """``mixture`` is a smooth density that is quick to fit, so that every fold of a calibration can have its own. It
    judges rows and cells. ``linear`` is one Gaussian on all inputs, which steadies it where rows are few. Both see the
    normal scores of the numeric columns that ``watch`` keeps, and the categories.

    A ``refined`` profile also knows the table's ``rules`` and its ``missingness``, and has a ``density`` of the columns
    as they are. Without one, as in a very wide table, the mixture is what is sampled and what fills the gaps.
    """

    kind = "profile"

    def __init__(
        self,
        watch: ColumnChecks,
        scores: NormalScores,
        linear: Gaussians,
        mixture: MixedMixture,
        rules: Rules | None = None,
        missingness: Missingness | None = None,
        density: TableDensity | None = None,
    ) -> None:
        refinements = {"rules": rules, "missingness": missingness, "density": density}
        super().__init__(watch=watch, scores=scores, linear=linear, mixture=mixture, **refinements)
        self.watch, self.scores, self.linear, self.mixture = watch, scores, linear, mixture
        self.rules, self.missingness, self.density = rules, missingness, density
        self.cells, self.kept = Cells(watch.independent.inputs, mixture.cells.sizes), watch.independent.kept

    @classmethod
    def fit(
        cls,
        x: Tensor,
        y: Tensor,
        cells: Cells,
        generator: Generator,
        shape: Shape | None = None,
        copies: Tensor | None = None,
    ) -> "Profile":
        """``copies`` has a number for each row, which near copies share."""
        x = cells.known(x.double())
        watch = ColumnChecks.fit(x[:, : cells.numeric])
        numbers = x[:, watch.independent.kept]
        scores = NormalScores(numbers.shape[1]).fit(numbers, _LINEAR_SHARE)
        z, inner = torch.cat([scores.of(numbers), x[:, cells.numeric :]], 1), Cells(numbers.shape[1], cells.sizes)
        linear = _fit_linear(z[torch.randperm(len(z), generator=generator)[:_MOST_FILLING_ROWS]])
        gap_variance = (z.isnan().double().mean(0) / linear.precision_diagonal()[0])[: inner.numeric]
        repeats = x.new_ones(len(x)) if copies is None else _repeats(x, copies, cells)
        mixture = MixedMixture.fit(
            _fill(linear, z, inner), gap_variance, y, repeats, inner, shape or Shape(), generator
        )
        return cls(watch, scores, linear, mixture)

    def refined(
        self,
        x: Tensor,
        y: Tensor,
        copies: Tensor,
        generator: Generator,
        shape: Shape | None = None,
        *,
        dense: bool = True,
    ) -> "Profile":
        """From the rows that it was fitted to. The density has classes only if the mixture has."""
        x, inner = self.cells.known(x.double()), self.mixture.cells
        repeats = _repeats(x, copies, self.cells)
        support, density = Support.fit(x[:, : self.cells.numeric], 1 / repeats), None
        labels = y * bool(self.mixture.labels.any())
        if dense and inner.numeric <= _MOST_DENSE_COLUMNS and labels.max() < _MOST_DENSE_CLASSES:
            own = support.select(self.kept)
            density = fit_density(self._inner(x), labels, repeats, inner, own, shape or Shape(), generator)
            support.bounds[:, self.kept] = own.bounds
        rules = Rules.fit(x, 1 / repeats, self.cells, support)
        missingness, gaps = Missingness([], 0), self.cells.by_column(x).isnan()
        if gaps.any():
            rows = torch.randperm(len(x), generator=generator)[:_MOST_FILLING_ROWS]
            z, classes = _fill(self.linear, self(x[rows])[0], inner), min(int(y.max()) + 1, _MOST_DENSE_CLASSES)
            owners = self._inner(self.cells.owners(x)[None])[0]
            missingness = Missingness.fit(z, y[rows], classes, gaps[rows], owners)
        return Profile(self.watch, self.scores, self.linear, self.mixture, rules, missingness, density)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The rows as the mixture sees them, and the log-Jacobian of the cells that are present."""
        z, log_slopes = self.scores(x[:, self.kept])
        hot = self.cells.known(x.double())[:, self.cells.numeric :]
        return torch.cat([z, hot], 1), log_slopes.masked_fill(z.isnan(), 0).sum(1)

    def scored(self, x: Tensor) -> Tensor:
        """The same rows, with no score so far out that it says nothing more about the rest of its row."""
        hot = self.cells.known(x.double())[:, self.cells.numeric :]
        return torch.cat([self.scores.of(x[:, self.kept]).clamp(-_REACH, _REACH), hot], 1)

    def log_joint(self, x: Tensor) -> Tensor:
        """The mixture's log p(the cells that are present, class), in the table's own units: (B, classes)."""
        z, log_det = self(x)
        return self.mixture.by_class(self.mixture.log_joint(z)) + log_det[:, None]

    def exact_log_joint(self, x: Tensor) -> Tensor:
        """The same for what is sampled."""
        if self.density is None:
            return self.log_joint(x)
        return self.density.log_joint(self._inner(self.cells.known(x.double())))

    def inverse(self, z: Tensor) -> Tensor:
        return self._outer(torch.cat([self.scores.inverse(z[:, : len(self.kept)]), z[:, len(self.kept) :]], 1))

    def sample(
        self, count: int, label: int | None, generator: Generator, *, means: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Rows that may yet break a rule, with their categories as scores, and their classes."""
        rows, y = (self.density or self.mixture).sample(count, label, generator, means=means)
        return self._outer(rows) if self.density else self.inverse(rows), y

    def draw(self, x: Tensor, y: Tensor | None, generator: Generator, model_seed: int | None = None) -> Tensor:
        """x with such a draw in each gap. A seed picks another model, among those that the training rows allow.

        The seeds 2n and 2n + 1 depart from the fitted model in opposite ways, which steadies the mean of a few draws.
        """
        other = None if model_seed is None else torch.Generator().manual_seed(model_seed // 2)
        sign = (-1) ** ((model_seed or 0) % 2)
        if self.density is not None:
            density = self.density if other is None else self.density.perturbed(other, sign)
            return self._outer(density.draw(self._inner(x), y, generator)).where(x.isnan(), x)
        z = self.mixture.draw(self.scored(x), y, generator)
        if other is not None:
            errors = (self.watch.counts[self.kept] * self.linear.precision_diagonal()[0, : len(self.kept)]).rsqrt()
            z[:, : len(self.kept)] += sign * errors * torch.randn(len(self.kept), generator=other).to(errors)
        return self.inverse(z).where(x.isnan(), x)

    def impute(self, x: Tensor) -> Tensor:
        """x with the best guess that keeps the rules in each gap. An unseen category counts as a gap."""
        x = self.cells.known(x.double())
        if self.rules is None or not (rows := x.isnan().any(1)).any():
            return self.fill(x)
        given = x[rows]
        guess = self._outer(self.density.expected(self._inner(given))) if self.density else self.fill(given)
        guess = self.rules.kept(
            guess.where(given.isnan(), given), self.cells.by_column(given).isnan(), self.watch.independent
        )
        return x.index_put((rows,), guess.where(given.isnan(), given))

    def fill(self, x: Tensor) -> Tensor:
        """x with the mixture's guess in each gap: about a number's mean, or the likeliest category."""
        x = self.cells.known(x.double())
        if not (rows := x.isnan().any(1)).any():
            return x
        given, numeric = x[rows], self.cells.numeric
        guess = self.inverse(self._expected(self.scored(given)))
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
        z, inner = self.scored(x), self.mixture.cells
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

    def _inner(self, x: Tensor) -> Tensor:
        """Without the numeric columns that the others determine."""
        return torch.cat([x[:, self.kept], x[:, self.cells.numeric :]], 1)

    def _outer(self, x: Tensor) -> Tensor:
        return torch.cat([self.watch.independent.inverse(x[:, : len(self.kept)]), x[:, len(self.kept) :]], 1)

    def _expected(self, z: Tensor) -> Tensor:
        if not z.isnan().any():
            return z
        mixed = self.mixture.expected(z, (self.mixture.log_joint(z) / _TEMPER).softmax(1))
        return _fill(self.linear, z, self.mixture.cells).lerp(mixed, _MIXTURE_SHARE)


def _repeats(x: Tensor, copies: Tensor, cells: Cells) -> Tensor:
    """Each row counted with its near copies, unless independent columns would make many rows equal to it."""
    repeats = copies.bincount()[copies].double()
    if (repeats > 2).any():
        chance = torch.ones_like(repeats)
        # Weighted by its place, a one-hot group adds up to a number for its category.
        places = torch.arange(cells.inputs).where(cells.owners(x) >= cells.numeric, 1)
        for column in cells.by_column(x * places).nan_to_num(torch.inf).T:
            _, kinds, counts = column.unique(return_inverse=True, return_counts=True)
            chance *= counts[kinds] / len(x)
        repeats.masked_fill_(_BEYOND_CHANCE * chance * len(x) > repeats, 1)
    return repeats


def _fit_linear(z: Tensor) -> Gaussians:
    """By EM, in which a gap counts as its mean given the row, and adds its variance to the diagonal."""
    means, gaps = z.nanmean(0).nan_to_num(), z.isnan()
    spread = (z - means).square().nanmean(0).nan_to_num()
    whole, gap_variance, ones = torch.where(gaps, means, z), gaps.double().mean(0) * spread, z.new_ones(len(z), 1)
    basis, floor = (
        principal_basis(whole, min(RANK, 1 + _MOST_LOADINGS // max(1, z.shape[1]))),
        spread * min(1, z.shape[1] / len(z)) + 1e-3,
    )
    linear = Gaussians.of(Moments.of(whole, ones, basis), floor + gap_variance)
    for _ in range(_FILLING_STEPS if gaps.any() else 0):
        gap_variance = gaps.double().mean(0) / linear.precision_diagonal()[0]
        linear = Gaussians.of(Moments.of(linear.expected(z, ones), ones, basis), floor + gap_variance)
    return linear


def _fill(linear: Gaussians, z: Tensor, cells: Cells) -> Tensor:
    """Each missing category becomes probabilities."""
    if not (gaps := z.isnan()).any():
        return z
    whole = linear.expected(z, z.new_ones(len(z), 1))
    whole[:, cells.numeric :] = cells.normalised(whole[:, cells.numeric :].clamp(min=1e-3))
    return torch.where(gaps, whole, z)
