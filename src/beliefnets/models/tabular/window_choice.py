"""Which columns each window of a table sees: draws that favour those which tell the class together."""

__all__ = ["draw_windows"]

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.tabular.cells import Cells

_SIZES, _WHOLE_WINDOWS = (2, 4, 8), 6
_MOST_COLUMNS, _MOST_ROWS, _MOST_CLASSES, _BINS = 128, 5000, 50, 4


def draw_windows(x: Tensor, y: Tensor, cells: Cells, count: int, generator: Generator) -> list[list[Tensor]]:
    """By size: every column alone, ``count`` windows each of 2, 4 and 8 columns, and a few of all columns.

    Each column has its own random numbers. So the same seed gives much the same windows from other rows of a table,
    as far as those rows tell the same of the columns.
    """
    luck = torch.empty(sum(_SIZES), count, cells.columns).exponential_(generator=generator)
    if (classes := int(y.max()) + 1) > _MOST_CLASSES:
        # The rows that are looked at would leave too few of each class to count anything by.
        y = torch.randperm(classes, generator=generator)[y]
        x, y = x[y < _MOST_CLASSES], y[y < _MOST_CLASSES]
    rows = torch.randperm(len(y), generator=generator)[:_MOST_ROWS]
    bins, members = _binned(x[rows], cells), F.one_hot(y[rows]).float()
    alone = _information(torch.einsum("ncb,nk->cbk", bins, members))
    best = alone.argsort(descending=True, stable=True)[:_MOST_COLUMNS].sort().values
    flat, alone = bins[:, best].flatten(1), alone[best].clamp(min=0)
    pairs = torch.stack([flat[own > 0].T @ flat[own > 0] for own in members.T], -1)
    pairs = pairs.view(len(best), _BINS, len(best), _BINS, -1).transpose(1, 2).flatten(2, 3)
    # added[i, j] is what column j tells beyond column i.
    added, least = (_information(pairs) - alone[:, None]).clamp(min=0), 0.1 * alone.mean() + 1e-6
    drawn, races = [list(best[:, None])], iter(luck[..., best])
    for size in (size for size in _SIZES if size < len(best)):
        # The largest of the odds over exponential numbers is a draw.
        chosen = ((alone + added.amax(0) + least) / next(races)).argmax(1, keepdim=True)
        for _ in range(size - 1):
            odds = (added[chosen].mean(1) + least).scatter(1, chosen, 0)
            chosen = torch.cat([chosen, (odds / next(races)).argmax(1, keepdim=True)], 1)
        drawn.append(list(best[chosen]))
    return [*drawn, [best] * _WHOLE_WINDOWS]


def _binned(x: Tensor, cells: Cells) -> Tensor:
    """(n, columns, bins), one-hot, or 0 for a gap: a number's quartile, or a category's rank by how common it is."""
    numbers, found = x[:, : cells.numeric].T.contiguous(), list[Tensor]()
    if cells.numeric:
        edges = numbers.nanquantile(torch.arange(1, _BINS, dtype=x.dtype) / _BINS, 1).T.contiguous().nan_to_num()
        # Where most values are equal, so are the edges, and those on either side must still differ from them.
        sides = torch.searchsorted(edges, numbers) + torch.searchsorted(edges, numbers, right=True)
        ranks = torch.zeros(len(sides), 2 * _BINS, dtype=torch.long).scatter_(1, sides, 1).cumsum(1) - 1
        found += ranks.gather(1, sides).where(ranks[:, -1:] < _BINS, sides // 2).unbind()
    for group in x[:, cells.numeric :].nan_to_num().split(cells.sizes, 1) if cells.sizes else ():
        found.append(group.sum(0).argsort(descending=True, stable=True).argsort()[group.argmax(1)].clamp(max=_BINS - 1))
    return F.one_hot(torch.stack(found, 1), _BINS).float() * ~cells.by_column(x).isnan()[..., None]


def _information(counts: Tensor) -> Tensor:
    """The mutual information of (..., bins, classes) tables in nats, less what chance would give."""
    total = counts.sum((-2, -1)).clamp(min=1)
    chance = counts.sum(-1, keepdim=True) * counts.sum(-2, keepdim=True) / total[..., None, None]
    freedom = (counts.any(-1).sum(-1) - 1).clamp(min=0) * (counts.shape[-1] - 1)
    return (torch.xlogy(counts, counts / chance.clamp(min=1e-12)).sum((-2, -1)) - freedom / 2) / total
