"""What held for every training row: each column's range, and the columns that others determine."""

__all__ = ["ColumnChecks"]

import torch
from torch import Tensor

from beliefnets.models.base import Storable
from beliefnets.models.preprocessing.columns import Independent, redundant_columns

# A column is constant if its range is below this fraction of its size, which is what float64 sums can blur.
_CONSTANT = 1e-11
# The range of fewer values than this says less, so a value may lie farther outside it in proportion.
_ENOUGH_VALUES = 40


class ColumnChecks(Storable):
    """For a table's numeric columns. ``independent`` leaves out the constant and the collinear ones."""

    kind = "watch"
    low: Tensor
    high: Tensor
    counts: Tensor
    """Of the values that each column had."""
    slack: Tensor
    """How far each column that is left out may lie from the value that the others give it."""

    def __init__(self, independent: Independent) -> None:
        super().__init__(independent=independent)
        self.independent = independent
        self.register_buffer("low", torch.zeros(independent.inputs, dtype=torch.float64))
        self.register_buffer("high", torch.zeros(independent.inputs, dtype=torch.float64))
        self.register_buffer("counts", torch.zeros(independent.inputs, dtype=torch.long))
        self.register_buffer("slack", torch.ones(len(independent.dropped), dtype=torch.float64))

    @classmethod
    def fit(cls, x: Tensor) -> "ColumnChecks":
        counts = (~x.isnan()).sum(0)
        empty = counts == 0
        x = x.masked_fill(empty, 0)
        low, high = x.nan_to_num(torch.inf).amin(0), x.nan_to_num(-torch.inf).amax(0)
        size = torch.maximum(low.abs(), high.abs())
        constant = high - low <= _CONSTANT * size
        x = torch.where(constant, low, x)
        whole = x[~x.isnan().any(1)]
        alike, collinear = redundant_columns(whole) if len(whole) > 1 and x.shape[1] else ([], [])
        # A column may look constant only because the rows in which it varies have gaps.
        collinear = collinear if len(alike) == constant.sum() else []
        independent = Independent(x.shape[1], sorted(constant.nonzero()[:, 0].tolist() + collinear))
        whole = whole if collinear else low[None]
        watch = cls(independent.fit(whole, collinear))
        watch.low, watch.high, watch.counts = low, high, counts
        errors = (whole - independent.inverse(whole[:, independent.kept])).abs().amax(0)
        slack = 10 * errors + 0.01 * (high - low) + 1e-6 * size + 1e-12
        watch.slack = slack.masked_fill(empty, torch.finfo(slack.dtype).max)[independent.dropped]
        return watch

    def breaches(self, x: Tensor) -> Tensor:
        """(B, columns): 0 for a cell that keeps the rules or is missing, and over 1 for one that does not.

        A number breaks them if it lies farther outside its column's range than that range is long, or if it differs
        from the value that the other columns give it.
        """
        kept, dropped = self.independent.kept, self.independent.dropped
        far = torch.maximum(self.low - x, x - self.high) / (self.high - self.low)
        far *= (self.counts / _ENOUGH_VALUES).clamp(max=1)
        if dropped:
            # A part that is missing, or is itself the culprit, excuses its sum.
            parts, excused = (
                x[:, kept],
                (~(far[:, kept] <= 1)).double() @ (self.independent.slopes.abs() > 1e-9).double(),
            )
            given = self.independent.inverse(parts.where(far[:, kept] <= 1, 0))[:, dropped]
            far[:, dropped] = ((x[:, dropped] - given).abs() / self.slack).masked_fill(excused > 0, 0)
        return far.nan_to_num(0, 1e300).where(far > 1, 0)

    def confine(self, x: Tensor, margin: float) -> Tensor:
        """x within each column's range, widened on both sides by that fraction of its length."""
        room = margin * (self.high - self.low)
        return x.clamp(self.low - room, self.high + room)
