"""The class models whose evidence a table's PBN weighs: windows of several sizes, and Gaussians on all columns."""

__all__ = ["ClassGaussians", "Members"]

import math
from collections.abc import Container
from functools import partial

import torch
from torch import Generator, Tensor, nn

from beliefnets.models.base import Storable
from beliefnets.models.blocks import by_class
from beliefnets.models.calibration.weighing import Member
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.gaussians import RANK, Gaussians, Moments, principal_basis
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.models.tabular.window_fit import fit_windows
from beliefnets.models.tabular.windows import Windows

# By the columns in a window: the deviation that blurs each number, and the most components of all classes together.
_SIZES = {1: (0.1, 48), 2: (0.12, 96), 4: (0.2, 192), 8: (0.3, 256), math.inf: (0.4, 384)}
_MOST_VALUES = 1_500_000
_ROWS_PER_COMPONENT = 2
_MOST_CATEGORIES = 32
"""Of one column, for the windows. A rarer one is a gap to them, and is left to the other members."""
_MOST_ROWS = 20_000
"""Of each class, for the windows. Their bounded mixtures learn little from more."""
_FLOORS, _LEAST_SPREAD = (0.003, 0.2), 0.05
_CODE_FLOORS, _CODE_RANK = (1e-8, 0.03), 64
"""A harmonium's code varies a million times more in some directions than in others, which still tell the class."""
_GAUSSIANS = "pooled_gaussian", "blurred_pooled_gaussian", "class_gaussians", "blurred_class_gaussians"
_REACH, _TAILS = 4.0, 20.0


class Members(Storable):
    kind = "members"
    gap_rates: Tensor
    """(classes, columns): how often each cell is missing. A half throughout for a column that never was."""

    def __init__(
        self, scores: NormalScores, windows: list[Windows], gaussians: list[Gaussians], sizes: list[int]
    ) -> None:
        super().__init__(scores=scores, windows=windows, gaussians=gaussians, sizes=sizes)
        self.stack = nn.ModuleList([*windows, *gaussians])
        self.scores, self.windows, self.gaussians = scores, tuple(windows), tuple(gaussians)
        self.cells = Cells(len(scores.values), sizes)
        self.register_buffer("gap_rates", torch.zeros(windows[0].classes, self.cells.columns, dtype=torch.float64))

    @classmethod
    def fit(
        cls,
        x: Tensor,
        whole: Tensor,
        y: Tensor,
        copies: Tensor,
        cells: Cells,
        drawn: list[list[Tensor]],
        generator: Generator,
    ) -> "Members":
        """``whole`` is x with its gaps filled, and ``drawn`` the columns of each window, by size."""
        scores = NormalScores(cells.numeric).fit(x[:, : cells.numeric])
        z, sizes = _scored(scores, cells, x), y.bincount().double()
        order = torch.randperm(len(y), generator=generator)
        places = by_class(torch.arange(len(y)), y[order], len(sizes))
        chosen = order[torch.cat([own[:_MOST_ROWS] for own in places]).sort().values]
        windows, repeats = [], copies[chosen].bincount()[copies[chosen]]
        owners, seen = cells.owners(z), torch.ones(cells.inputs, dtype=torch.bool)
        for column, size in enumerate(cells.sizes, cells.numeric):
            if size > _MOST_CATEGORIES:
                places_of = (owners == column).nonzero()[:, 0]
                by_count = z[:, places_of].nansum(0).argsort(descending=True, stable=True)
                seen[places_of[by_count[_MOST_CATEGORIES:]]] = False
        some, labels = z[chosen], y[chosen]
        for columns in drawn:
            blur, most = next(value for size, value in _SIZES.items() if len(columns[0]) <= size)
            width = int(owners[seen].bincount(minlength=cells.columns)[torch.stack(columns)].sum(1).max())
            most = min(most, _MOST_VALUES // (3 * len(columns) * width))
            components = _share_out(sizes, most)
            # A component of a narrow window holds too little of a row to give it away.
            own = repeats if 2 * len(columns[0]) > len(drawn[-1][0]) else None
            windows.append(fit_windows(columns, some, labels, cells, components, blur, generator, own, seen))

        filled = _scored(scores, cells, whole) if z.isnan().any() else z
        spread = filled.var(0, correction=0).clamp(min=_LEAST_SPREAD)
        gaussians = _class_gaussians(
            filled, y, RANK, [(floor + z.isnan().double().mean(0) / 2) * spread for floor in _FLOORS]
        )

        fitted, gaps = cls(scores, windows, gaussians, cells.sizes), cells.by_column(z).isnan().double()
        rates = (torch.zeros_like(fitted.gap_rates).index_add_(0, y, gaps) + 2 * gaps.mean(0)) / (sizes[:, None] + 2)
        fitted.gap_rates = rates.where((gaps.mean(0) - 0.5).abs() < 0.5, 0.5)
        return fitted

    def evidence(self, x: Tensor, unneeded: Container[str] = ()) -> list[Tensor]:
        """By family: each member's log-likelihood of each class, (B, members, classes), up to a constant in a row."""
        z = _scored(self.scores, self.cells, x)

        def of_gaps() -> Tensor:
            gaps = self.cells.by_column(z).isnan().double()
            return gaps @ self.gap_rates.log().T + (1 - gaps) @ (-self.gap_rates).log1p().T

        members = [partial(own.log_ratios, z) for own in self.windows]
        members += [*(partial(own.log_prob, z, _TAILS) for own in self.gaussians), partial(of_gaps)]
        shapes = {name: (len(x), count, len(self.gap_rates)) for name, count in self.families().items()}
        return [
            z.new_zeros(shape) if name in unneeded else member().double().reshape(shape)
            for (name, shape), member in zip(shapes.items(), members, strict=True)
        ]

    def families(self) -> dict[str, int]:
        """How many members each family has. The windows go from single columns up to the widest."""
        windows = {f"windows_{place}": len(window.inputs) for place, window in enumerate(self.windows, 1)}
        return windows | dict.fromkeys([*_GAUSSIANS, "gap_rates"], 1)


class ClassGaussians(Member):
    """A linear or a quadratic discriminant, with heavy tails."""

    kind = "class_gaussians"

    def __init__(self, title: str, gaussians: Gaussians) -> None:
        super().__init__(title=title, gaussians=gaussians)
        self.gaussians = gaussians

    @classmethod
    def of_codes(cls, z: Tensor, y: Tensor) -> list["ClassGaussians"]:
        """The four that a table has, for a reducer's codes."""
        spread = z.var(0, correction=0)
        spread = spread.clamp(min=_LEAST_SPREAD * float(spread.mean()) + 1e-12)
        return [*map(cls, _GAUSSIANS, _class_gaussians(z, y, _CODE_RANK, [floor * spread for floor in _CODE_FLOORS]))]

    def log_likelihoods(self, x: Tensor) -> Tensor:
        return self.gaussians.log_prob(x.double(), _TAILS)


def _class_gaussians(z: Tensor, y: Tensor, rank: int, floors: list[Tensor]) -> list[Gaussians]:
    """With one covariance and with each class's own, and each of those with little and with much blur."""
    moments = Moments.of_classes(z, y, basis := principal_basis(z, rank))
    forms = moments.pooled(), moments.shrunk(basis.shape[1] / 2, 0.1)
    return [Gaussians.of(form, floor) for form in forms for floor in floors]


def _scored(scores: NormalScores, cells: Cells, x: Tensor) -> Tensor:
    x = cells.known(x.double())
    return torch.cat([scores.of(x[:, : cells.numeric]).clamp(-_REACH, _REACH), x[:, cells.numeric :]], 1)


def _share_out(sizes: Tensor, most: int) -> list[int]:
    """Each class's components."""
    return (
        torch.minimum(most * sizes.sqrt() / sizes.sqrt().sum(), sizes / _ROWS_PER_COMPONENT)
        .clamp(min=1)
        .long()
        .tolist()
    )
