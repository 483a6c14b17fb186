"""Fitting a table's density: the categories' effects, the columns' scores, the mixtures, and then the margins."""

__all__ = ["fit_density"]

import numpy as np
import torch
from torch import Generator, Tensor

from beliefnets.models.blocks import by_class
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.density import TableDensity, effects_of
from beliefnets.models.tabular.em import Rows, fit_gaussian, fit_mixtures
from beliefnets.models.tabular.margins import Margins
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.models.tabular.support import Support

_MOST_ROWS, _LEAST_OF_CLASS = 4000, 200
_MOST_EFFECTS, _LEAST_PERSONS, _PRIOR_ROWS, _ABOVE_NOISE = 12, 3, 2.0, 1.0
# Gaps have hidden a column's tail if their cells are expected to lie so many deviations to one side of the others.
_HIDDEN = 0.3
_LINEAR_SHARE, _ROUNDS, _CYCLES = 0.5, 2, 3
_WRONG_FORM, _WRONG_TAIL = 0.25, 1.0


def fit_density(
    x: Tensor, y: Tensor, repeats: Tensor, cells: Cells, support: Support, shape: Shape, generator: Generator
) -> TableDensity:
    """From rows with gaps. Where those have hidden a column's tail, the bounds of ``support`` are moved out.

    The cells that are present may be a slanted choice, so a column's shape is always taken from completed rows.
    """
    sizes, order, numeric = y.bincount(), torch.randperm(len(y), generator=generator), cells.numeric
    parts = by_class(order, y[order], len(sizes))
    chosen = torch.cat([own[: max(_LEAST_OF_CLASS, _MOST_ROWS * len(own) // len(y))] for own in parts])
    (numbers, hot), y, repeats = x[chosen].tensor_split([numeric], 1), y[chosen], repeats[chosen]
    gaps, whole, scores = numbers.isnan(), numbers, NormalScores(numeric).fit(numbers, _LINEAR_SHARE)
    effects = _effects(scores.of(numbers), hot, repeats, cells.sizes)
    known = effects_of(hot, effects)
    start = known.nan_to_num()
    if gaps.any():
        scores = NormalScores(numeric).fit(numbers, 1.0)
        for _ in range(_ROUNDS):
            z = torch.cat([scores.of(numbers), known], 1)
            begun = torch.cat([scores.of(whole), start], 1).nan_to_num()
            drawn = fit_gaussian(z, y, begun, _CYCLES).draw(z, hot[:, :0], y, generator)[0]
            whole, start = _completed(numbers, z, drawn, support.limits()), drawn[:, numeric:]
            scores = NormalScores(numeric).fit(whole, _LINEAR_SHARE)
    start, z = torch.cat([scores.of(whole), start], 1), torch.cat([scores.of(numbers), known], 1)
    ensemble = fit_mixtures(Rows(z, start, hot.nan_to_num(), y, repeats), cells, shape, generator)
    slant = z.new_zeros(z.shape[1])
    if gaps.any():
        drawn = ensemble.draw(z, hot, y, generator)[0]
        slant = (drawn.masked_fill(~z.isnan(), torch.nan).nanmean(0) - z.nanmean(0)).nan_to_num()
        is_hidden = torch.stack([-slant, slant])[:, :numeric] > _HIDDEN + 3 * gaps.sum(0).double().rsqrt()
        (low, high), support.bounds = support.bounds, support.limits().where(is_hidden, support.bounds)
        whole = support.nearest(_completed(numbers, z, drawn, support.bounds))
        support.bounds = torch.stack([low.minimum(whole.amin(0)), high.maximum(whole.amax(0))])
    deviations = ensemble.covariances.diagonal(0, 1, 2).sqrt()
    margins = Margins.fit(whole, support, ensemble.weights, ensemble.means[:, :numeric], deviations[:, :numeric])
    density = TableDensity(margins, len(ensemble.weights), cells.sizes, effects.shape[1])
    for name, part in ensemble._asdict().items():
        setattr(density, name, part.contiguous())
    density.weights *= (sizes.double() / sizes.sum() * len(y) / y.bincount())[density.labels]
    _, low, high, _ = margins(whole[:: 1 + len(whole) // 300])
    density.effects, density.order = effects, (high - low).mean(0).argsort(stable=True)
    # A guess errs by chance, the more so the farther the gaps lie from the cells seen. There the model's form may be
    # wrong too, most of all if they hide a long tail.
    persons, centred = (~z.isnan() / repeats[:, None]).sum(0).clamp(min=1), whole - whole.mean(0)
    skew = torch.nn.functional.pad(
        (centred / centred.square().mean(0).sqrt()).pow(3).mean(0).nan_to_num(), (0, effects.shape[1])
    )
    form = _WRONG_FORM + _WRONG_TAIL * (skew * slant.sign()).clamp(0, 2)
    density.errors = ((1 + 2 * slant.square()) / persons + (form * slant).square()).sqrt()
    return density


def _effects(z: Tensor, hot: Tensor, repeats: Tensor, sizes: list[int]) -> Tensor:
    """(one-hot inputs, effects): for each categorical column, the directions in which its values' mean scores differ.

    They are singular vectors of those means, and are kept if they stand out from what noise would give.
    """
    counts, found = (hot.nan_to_num() / repeats[:, None]).T @ (~z.isnan()).double(), []
    z = (z - z.nanmean(0)) / (z - z.nanmean(0)).square().nanmean(0).sqrt()
    means = (hot.nan_to_num() / repeats[:, None]).T @ z.nan_to_num(0, 0, 0) / (counts + _PRIOR_ROWS)
    # The mean of a value that few persons have would give them away.
    means *= counts >= _LEAST_PERSONS
    for places in torch.arange(hot.shape[1]).split(sizes) if sizes and z.shape[1] else ():
        _, strengths, directions = torch.linalg.svd(means[places] * counts[places].sqrt(), full_matrices=False)
        noise = (len(places) - 1) ** 0.5 + z.shape[1] ** 0.5 + _ABOVE_NOISE
        for strength, direction in zip(strengths[: len(places) - 1], directions, strict=False):
            if strength > noise:
                effect = z.new_zeros(hot.shape[1]).index_put((places,), means[places] @ direction)
                found.append((float(strength - noise), effect / (hot.nan_to_num() @ effect).std()))
    kept = [effect for _, effect in sorted(found, key=lambda pair: -pair[0])[:_MOST_EFFECTS]]
    return torch.stack(kept, 1) if kept else z.new_zeros(hot.shape[1], 0)


def _completed(x: Tensor, z: Tensor, drawn: Tensor, limits: Tensor) -> Tensor:
    """x with a value in each gap: the column's own whose score is nearest to the one drawn, or one beyond them all."""
    whole = x.numpy().copy()
    for cells, own, all_draws in zip(whole.T, z.numpy().T, drawn.numpy().T, strict=False):
        gaps = np.isnan(cells)
        values, firsts = np.unique(cells[~gaps], return_index=True)
        if len(values) < 2:
            cells[gaps] = values[0] if len(values) else 0
            continue
        scores, draws, inner = own[~gaps][firsts], all_draws[gaps], max(1, len(values) // 10)
        runs, rises = (part[[inner, -1]] - part[[0, -1 - inner]] for part in (values, scores))
        beyond = draws - draws.clip(scores[0], scores[-1])
        nearest = values[((scores[:-1] + scores[1:]) / 2).searchsorted(draws)]
        cells[gaps] = nearest + beyond * (runs / rises.clip(1e-6))[1 * (beyond > 0)]
    return torch.from_numpy(whole).clamp(*limits)
