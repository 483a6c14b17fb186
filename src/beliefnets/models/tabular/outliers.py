"""Finding the outliers of a table, with no other table to compare it with."""

__all__ = ["Outliers", "find_outliers"]

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.profile import Profile
from beliefnets.projection.frame import row_blocks

_LEAST_ROWS, _MOST_COMPARED, _FOLDS, _NEIGHBOURS = 5, 2000, 4, 20
# Shares of the rows: the largest cluster that cannot vouch for itself, those that vouch for nobody, the most that can
# lie beyond a gap, and the largest group that is kept from vouching for itself.
_CLUSTER, _DISTRUSTED, _MOST_APART, _LARGEST_GROUP = 0.08, 0.1, 0.2, 0.25
_LEAST_CLUSTER = 10
_GAP_SPACINGS, _LEAST_GAP, _USUAL_SPACINGS = 12.0, math.log(1.25), 20
_DENSITY_WEIGHT, _ROWS_PER_COLUMN, _LEAST_SPREAD = 0.2, 2, 0.02
_FARTHEST = 1e6


class Outliers(NamedTuple):
    """Each is (rows,)."""

    scores: Tensor
    """Higher is stranger. An ordinary row has about 0, and one in ten has 0.9 or more."""
    flags: Tensor
    """Whether it is an outlier."""
    reasons: Tensor
    """The column that fits the rest of its row least."""


@torch.no_grad()
def find_outliers(
    x: Tensor, cells: Cells, groups: Tensor | None, false_alarm_rate: float, generator: Generator
) -> Outliers:
    """For rows as ``Cells`` lays them out, with their wild values. Rows of one group do not vouch for one another.

    The rows that lie farthest from any large part of the table are distrusted. Every row is then judged by trusted
    rows other than itself: by its mean distance to the nearest twenty, by its density under a profile of the other
    folds, and by whether it breaks one of that profile's rules. Rows whose distances lie beyond a clear gap are
    outliers, however many they are. Of the others, the strangest are flagged, at the false-alarm rate.
    """
    if len(x) < _LEAST_ROWS:
        raise BeliefnetsError(f"The table has {len(x)} rows, too few to tell outliers. Give at least {_LEAST_ROWS}.")
    if groups is None or groups.unique(return_counts=True)[1].max() > _LARGEST_GROUP * len(x):
        groups = torch.arange(len(x))
    x, groups = cells.known(x.double()), groups.unique(return_inverse=True)[1]
    order, (centre, scale) = torch.randperm(len(x), generator=generator), _scaling(x, cells)

    def distances(rows: Tensor, among: Tensor, count: int) -> Tensor:
        return _nearest(((rows - centre) / scale).nan_to_num(0).clamp(-_FARTHEST, _FARTHEST), groups, among, count)

    compared = order[:_MOST_COMPARED]
    cluster = max(int(_CLUSTER * len(compared)), min(_LEAST_CLUSTER, len(x) // 5))
    remoteness = distances(x, compared, cluster)[:, 1]
    trusted = (remoteness <= remoteness.quantile(1 - _DISTRUSTED, interpolation="higher")) & ~_beyond_gap(remoteness)

    folds = (torch.randperm(int(groups.max()) + 1, generator=generator) % _FOLDS)[groups]
    whole, surprise, breaks, reasons = x.clone(), x.new_zeros(len(x)), x.new_zeros(len(x)), torch.zeros_like(groups)
    for fold in range(_FOLDS):
        seen = x[trusted & (folds != fold)]
        profile = Profile.fit(seen, torch.zeros(len(seen), dtype=torch.long), cells, generator)
        for rows in (folds == fold).nonzero()[:, 0].split(_MOST_COMPARED):
            whole[rows], reasons[rows] = profile.impute(x[rows]), profile.oddness(x[rows]).argmax(1)
            surprise[rows] = -profile.log_joint(whole[rows])[:, 0]
            breaks[rows] = profile.breaches(x[rows]).any(1).double()
        # Folds may keep different columns, which shifts all their densities.
        surprise[folds == fold] -= surprise[folds == fold].median()

    distance = distances(whole, order[trusted[order]][:_MOST_COMPARED], _NEIGHBOURS)[:, 0]
    weight = _DENSITY_WEIGHT * (len(x) >= _ROWS_PER_COLUMN * cells.columns)
    # A rule counts for as much as it is rare to break one.
    scores = (
        _standardised(distance).lerp(_standardised(surprise), weight) - breaks * breaks.mean().clamp(min=1e-9).log() / 2
    )
    references = scores[~(apart := _beyond_gap(distance))].sort().values
    as_strange = len(references) - torch.searchsorted(references, scores)
    return Outliers(scores.asinh(), apart | (as_strange.double() / len(references) <= false_alarm_rate), reasons)


def _scaling(x: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """Each number's median, and the mean distance from it of the values that differ, with the farthest held in."""
    centre, scale = x.nanmean(0).nan_to_num(), x.new_ones(cells.inputs)
    for column, values in enumerate(x.T[: cells.numeric]):
        centre[column] = values.nanmedian().nan_to_num()
        offsets = (values - centre[column]).abs()
        if len(offsets := offsets[offsets > 1e-11 * centre[column].abs()]):
            scale[column] = offsets.clamp(max=offsets.kthvalue(max(1, int(0.9 * len(offsets)))).values).mean()
    return centre, scale


def _nearest(z: Tensor, groups: Tensor, among: Tensor, count: int) -> Tensor:
    """Each row's mean and greatest distance to its ``count`` nearest rows of other groups: (rows, 2)."""
    count, found = max(1, min(count, len(among) - int(groups[among].bincount().max()))), []
    for rows in row_blocks(len(z), len(among), z.device):
        distances = torch.cdist(z[rows], z[among]).masked_fill_(groups[rows, None] == groups[among], torch.inf)
        nearest = distances.topk(count, largest=False, sorted=False).values
        found.append(torch.stack([nearest.mean(1), nearest.amax(1)], 1))
    return torch.cat(found)


def _beyond_gap(distances: Tensor) -> Tensor:
    """Whether each distance lies beyond a gap that no smooth tail would leave.

    If log-distances have an exponential tail, j times the spacing below the j-th largest is exponential, with the same
    mean for all j (Rényi). A gap is such a spacing of twelve times the mean of the next twenty.
    """
    if not (usual := distances.median()) > 1e-6:
        return torch.zeros_like(distances, dtype=torch.bool)
    falling = distances.clamp(min=usual / 10).sort(descending=True).values
    gaps = -falling.log().diff()
    spacings = gaps * torch.arange(1, len(falling))
    following = spacings[1:].unfold(0, min(_USUAL_SPACINGS, len(spacings) // 2), 1).mean(1)
    most = min(len(following), int(_MOST_APART * len(falling)))
    clear = (spacings[:most] > _GAP_SPACINGS * following[:most]) & (gaps[:most] > _LEAST_GAP)
    return distances >= (falling[:most][clear][-1] if clear.any() else torch.inf)


def _standardised(values: Tensor) -> Tensor:
    """0 at the median, and 1 at the 90th percentile."""
    low, high = values.median(), values.kthvalue(math.ceil(0.9 * len(values))).values
    return ((values - low) / (high - low).clamp(min=_LEAST_SPREAD)).clamp(min=-1)
