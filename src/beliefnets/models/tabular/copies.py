"""Finding rows that are nearly equal, such as one patient's repeated measurements. Their mean gives them away."""

__all__ = ["near_copies"]

import torch
from torch import Generator, Tensor

from beliefnets.projection.frame import row_blocks

_MOST_ROWS, _MOST_PROBES = 2000, 200
_OF_CHANCE, _GAP = 0.5, 2.0
# Above the rounding error of a distance that is found by a matrix product.
_EQUAL = 1e-5


def near_copies(x: Tensor, generator: Generator) -> Tensor:
    """For each row of x, (n, inputs), the index of one row that stands for it and for all its near copies: (n,).

    Distances are in standardised columns, with each gap at its column's mean. Rows are near copies if they lie within
    half the distance at which independent columns would put a nearest neighbour, and every other row lies at least
    twice as far. So the rows of a dense region, or of a table of a few categories, are left apart. Among more than
    2,000 rows, a set is found if a sample of that size holds two of it.
    """
    z = x - x.nanmean(0)
    z = (z / z.square().nanmean(0).sqrt()).nan_to_num(0, 0, 0)
    chosen, found = torch.randperm(len(z), generator=generator)[:_MOST_ROWS], torch.arange(len(z))
    if len(rows := z[chosen]) < 2:
        return found
    shuffled = rows.gather(0, torch.rand(rows.shape, generator=generator).argsort(0))
    chance = torch.cdist(shuffled[:_MOST_PROBES], shuffled).topk(2, largest=False).values[:, 1].median()
    if chance <= _EQUAL:
        return found
    blocks = row_blocks(len(rows), 16 * len(rows), z.device)
    reach = torch.cat([_reach(rows, part, _OF_CHANCE * float(chance)) for part in blocks])
    order = reach.argsort(descending=True, stable=True)[: int(reach.count_nonzero())]
    if not len(order):
        return found
    # The widest reach comes first, so that a pair within a set joins the set.
    covered = (torch.cdist(rows[order], rows[order]) <= reach[order]).tril(-1).any(1)
    centres, reach = chosen[order[~covered]], reach[order[~covered]]
    for part in row_blocks(len(z), len(centres), z.device):
        within, first = (torch.cdist(z[part], z[centres]) <= reach).max(1)
        found[part] = centres[first].where(within, found[part])
    return found


def _reach(rows: Tensor, some: slice, radius: float) -> Tensor:
    """For some of the rows: a distance that holds its near copies and no other row, or else 0."""
    lengths = rows.square().sum(1)
    squares = torch.addmm(lengths, rows[some], rows.T, alpha=-2).add_(lengths[some, None])
    most = min(len(rows), int((squares.numpy() < radius**2).sum(1).max()) + 1)
    nearest = squares.topk(most, largest=False).values.clamp(min=_EQUAL**2).sqrt()
    inner, outer = nearest[:, :-1], nearest[:, 1:]
    ends = (inner < radius) & (_GAP * inner < outer)
    ends[:, 0] = False  # the row itself
    return (inner * ends).amax(1) * (1 + _GAP) / 2
