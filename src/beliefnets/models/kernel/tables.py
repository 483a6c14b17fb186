"""The Gaussian processes of a table: the classifier's member, and the members of a regression."""

__all__ = ["classifying_member", "fit_table_regression", "is_wide"]

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Model
from beliefnets.models.blocks import Folds
from beliefnets.models.kernel.columns import Kernel, Standardised
from beliefnets.models.kernel.regression import Regression
from beliefnets.models.kernel.ridge import PENALTIES, Ridge
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.scores import NormalScores

_CENTRES, _CENTRES_PER_ROW, _MOST_CENTRE_VALUES = 512, 4, 2**20
_WIDE_FROM, _OTHER_PARAMETERS = 200, 6
_LEAST_GAPS, _MOST_GAP_COLUMNS = 5, 32
_NAME = "gaussian_process"


def is_wide(rows: int, cells: Cells) -> bool:
    """Whether there are so many more numbers than rows that nothing but a linear rule can be learnt."""
    return cells.numeric > max(_WIDE_FROM, rows)


def classifying_member(
    x: Tensor, y: Tensor, profile: Profile, folds: Folds | None, generator: Generator
) -> tuple[Ridge, Tensor]:
    """The member, and its evidence for each row as it is without that row or its fold.

    ``profile`` must know no labels, or its centres and the cells that it fills would give the held-out ones away.
    """
    whole, cells = profile.fill(x), profile.cells
    if is_wide(len(x), cells):
        return Ridge.of_classes(_NAME, Standardised(cells.inputs, soft=True).fit(whole, cells.numeric), whole, y, folds)
    centres = _centres(profile, len(x), generator)
    kernel = Kernel(_normal_scores(whole, cells), cells.numeric, cells.sizes, len(centres), 2.0)
    kernel.centres, kernel.scales = kernel.scaled(centres).float(), kernel.scales / 2
    return Ridge.of_classes(_NAME, kernel, whole, y, folds, PENALTIES[4:11])


def fit_table_regression(
    model: Model, x: Tensor, y: Tensor, profile: Profile, folds: Folds | None, generator: Generator
) -> tuple[Regression, Tensor]:
    """One kernel on the columns' normal scores, one on their standardised values, and a straight line."""
    cells, numeric = profile.cells, profile.cells.numeric
    counts, order = x[:, cells.firsts].isnan().sum(0).sort(descending=True, stable=True)
    gaps = sorted(cells.firsts[order[counts >= _LEAST_GAPS][:_MOST_GAP_COLUMNS]].tolist())
    seen, sizes = Regression.with_gaps(model.member_inputs(x), x, gaps), [*cells.sizes, *[2] * len(gaps)]
    line = Standardised(seen.shape[1], soft=False).fit(seen, numeric)
    fitted = [Ridge.of_numbers("linear", line, seen, y[:, None], folds, (1e-9, 1e-7, *PENALTIES))]
    if is_wide(len(x), cells) or y.min() == y.max():
        return Regression.fit(model, fitted, [1.0], seen, y, folds, gaps)
    centres = _centres(profile, len(x), generator)
    centres = Regression.with_gaps(centres, x[torch.randint(len(x), (len(centres),), generator=generator)], gaps)
    standardised = Standardised(numeric, soft=True).fit(seen[:, :numeric], numeric)
    for name, scaling, length in (("ranks", _normal_scores(seen, cells), 3.0), ("values", standardised, None)):
        kernel = Kernel(scaling, numeric, sizes, len(centres), length)
        kernel.learn(seen, (y - y.mean()) / y.std(), generator)
        kernel.centres = kernel.scaled(centres).float()
        fitted.append(Ridge.of_numbers(f"{_NAME}_of_{name}", kernel, seen, y[:, None], folds))
    regression, held_out = Regression.fit(model, fitted, [0.0, 0.5, 0.5], seen, y, folds, gaps)
    # A row that is left out has still helped to choose the kernels' scales and the blend. By Akaike's correction, k
    # such parameters hide 2k/n of the squared error, and their prior leaves each scale only about half free.
    regression.references *= (1 + min(1, (cells.columns + 2 * _OTHER_PARAMETERS) / len(x))) ** 0.5
    return regression, held_out


def _normal_scores(x: Tensor, cells: Cells) -> NormalScores:
    return NormalScores(cells.numeric).fit(x[:, : cells.numeric])


def _centres(profile: Profile, rows: int, generator: Generator) -> Tensor:
    """Draws from the table's density, with values that their columns can hold. None is a training row."""
    count = min(_CENTRES, max(_CENTRES // 4, _CENTRES_PER_ROW * rows), _MOST_CENTRE_VALUES // profile.cells.inputs)
    drawn, free = profile.sample(count, None, generator)[0], torch.ones(count, profile.cells.columns, dtype=torch.bool)
    assert profile.rules is not None
    return profile.rules.kept(drawn, free, profile.watch.independent)
