"""The values that each numeric column can hold: its bounds, its step, and those values that many rows share."""

__all__ = ["Support"]

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beliefnets.models.base import Storable

_MOST_DECIMALS, _MOST_LEVELS = 6, 100
# A column holds only the values seen if each has so many rows on average, and few rows have one to themselves.
_ROWS_PER_LEVEL, _LONE_SHARE = 5, 0.02
# A spike has at least so many rows, and the values near it make so many that unlikely.
_SPIKE_ROWS, _SPIKE_CHANCE, _NEAR = 3, 0.01, 4
_COMMON_SHARE = 0.05
_LEAST_MULTIPLES, _ROUNDED_ATOMS = 10, 3
_CEILINGS = 1.0, 100.0


class Support(Storable):
    """A column's values are multiples of a step between two bounds. A ``closed`` one has only its ``atoms``."""

    kind = "support"
    bounds: Tensor
    """(2, columns)."""
    steps: Tensor
    """(2, columns): each step as a whole number over a power of ten, so that its multiples are spelt as typed. A column
    with any number of decimals has 0 over 1."""
    atoms: Tensor
    """(columns, width), rising and padded with infinity: the values that have a probability of their own."""
    closed: Tensor
    resolutions: Tensor
    """What a density is multiplied by in each column, to compare with its atoms' probabilities. See ``_resolution``."""

    def __init__(self, columns: int, width: int, resolutions: list[float] | None = None) -> None:
        super().__init__(columns=columns, width=width, resolutions=resolutions)
        given = torch.tensor(resolutions or [1.0] * columns, dtype=torch.float64)
        self.register_buffer("resolutions", given, persistent=False)
        self.register_buffer("bounds", torch.zeros(2, columns, dtype=torch.float64))
        self.register_buffer("steps", torch.ones(2, columns, dtype=torch.float64))
        self.register_buffer("atoms", torch.full((columns, width), torch.inf, dtype=torch.float64))
        self.register_buffer("closed", torch.zeros(columns, dtype=torch.bool))

    @classmethod
    def fit(cls, x: Tensor, weights: Tensor) -> "Support":
        """From numbers with gaps, (n, columns). A row's weight is the share of one person's evidence that it holds."""
        tallies = [_tally(cells, weights.numpy()) for cells in x.numpy().T]
        steps = [_step(values) for values, _ in tallies]
        found = [_atoms(*tally, *step) for tally, step in zip(tallies, steps, strict=True)]
        resolutions = [_resolution(*tally, *own) for tally, own in zip(tallies, found, strict=True)]
        support = cls(len(found), max((len(atoms) for atoms, _ in found), default=0) + 1, resolutions)
        for column, ((values, _), step, (atoms, closed)) in enumerate(zip(tallies, steps, found, strict=True)):
            support.bounds.numpy()[:, column] = values[[0, -1]] if len(values) else 0
            support.steps.numpy()[:, column], support.closed.numpy()[column] = step, closed
            support.atoms.numpy()[column, : len(atoms)] = atoms
        return support

    def whole_steps(self) -> Tensor:
        """The step of each column of whole numbers, and 0 for the others."""
        return self.steps[0] * (self.steps[1] == 1)

    def limits(self) -> Tensor:
        """(2, columns): what no value is expected to pass, even where gaps have hidden the column's tail.

        That is a bound at which many rows lie, 0 for a column of one sign, and 1 or 100 for one that stops just short.
        """
        low, high = self.bounds
        limits = torch.stack([torch.where(low >= 0, 0, -torch.inf), torch.where(high <= 0, 0, torch.inf)]).to(low)
        for ceiling in _CEILINGS:
            limits[1].masked_fill_((low >= 0) & (high > 0.95 * ceiling) & (high <= ceiling), ceiling)
        return self.bounds.where((self.atoms == self.bounds[..., None]).any(2), limits)

    def stepped(self, x: Tensor) -> Tensor:
        """The nearest multiple of each column's step. Adding 0 turns −0 into 0."""
        step, scale = self.steps
        return torch.where(step > 0, (x * scale / step).round() * step / scale, x) + 0.0

    def nearest(self, x: Tensor) -> Tensor:
        """The nearest value that each cell's column can hold: (B, columns). NaN stays NaN."""
        x = self.stepped(x.clamp(*self.bounds)).clamp(*self.bounds)
        atoms, cells = self.atoms[self.closed], x[:, self.closed]
        places = torch.searchsorted(atoms[:, :-1] / 2 + atoms[:, 1:] / 2, cells.nan_to_num().T.contiguous())
        x[:, self.closed] = atoms.gather(1, places).T.where(~cells.isnan(), cells)
        return x

    def select(self, columns: list[int]) -> "Support":
        part = copy.copy(self)
        part._buffers = {
            "bounds": self.bounds[:, columns],
            "steps": self.steps[:, columns],
            "atoms": self.atoms[columns],
            "closed": self.closed[columns],
            "resolutions": self.resolutions[columns],
        }
        part.arguments = self.arguments | {"columns": len(columns), "resolutions": part.resolutions.tolist()}
        return part


def _tally(cells: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The distinct values, and how many persons have each."""
    values, kinds = np.unique(cells[present := ~np.isnan(cells)], return_inverse=True)
    return values, np.bincount(kinds, weights[present], len(values)).round().clip(1).astype(np.intp)


def _resolution(
    values: NDArray[np.float64], counts: NDArray[np.intp], atoms: NDArray[np.float64], closed: bool
) -> float:
    """The least gap between two values of a column that is discrete throughout, and 1 for any other column.

    A rounded measurement has an atom at each common value. Between them a density in small units would outscore them
    all, so it becomes the probability of one step.
    """
    is_rounded = len(atoms) >= _ROUNDED_ATOMS and 2 * counts[counts > 1].sum() > counts.sum()
    return float(np.diff(values).min()) if (closed or is_rounded) and len(values) > 1 else 1.0


def _step(values: NDArray[np.float64]) -> tuple[int, int]:
    """The coarsest step of which all these distinct values are multiples."""
    for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
        # Floats so large that they have no room for another decimal say nothing of a step.
        if not len(values) or max(-values[0], values[-1]) * scale > (2**50 if scale == 1 else 2**36):
            break
        scaled = values * scale
        if (np.abs(scaled - scaled.round()) <= 1e-13 * np.abs(scaled) * (scale > 1)).all():
            return int(np.gcd.reduce(scaled.round().astype(np.int64))) if len(values) >= _LEAST_MULTIPLES else 1, scale
    return 0, 1


def _atoms(
    values: NDArray[np.float64], counts: NDArray[np.intp], step: int, scale: int
) -> tuple[NDArray[np.float64], bool]:
    """The values that have a probability of their own, and whether the column holds no others."""
    from scipy import special  # using a model does not need SciPy

    rows = counts.sum()
    if counts.max(initial=0) < _SPIKE_ROWS:
        return values[:0], False
    are_few = len(values) <= min(_MOST_LEVELS, rows / _ROWS_PER_LEVEL) and (counts == 1).sum() <= 1 + _LONE_SHARE * rows
    # A measurement in tenths fills its range with steps, and is no list of allowed values.
    is_measured = scale > 1 and len(values) > max(_LEAST_MULTIPLES, (values[-1] - values[0]) * scale / step / 2)
    if are_few and not is_measured:
        return values, True
    places, sums = np.flatnonzero(counts >= _SPIKE_ROWS), np.r_[0, counts.cumsum()]
    first, last, own = (places - _NEAR).clip(0), (places + _NEAR).clip(max=len(values) - 1), counts[places]
    # The chance that a step among those near it would get so many of their rows, times the values that are tried.
    share = step / (step + scale * (values[last] - values[first])).clip(1e-300)
    is_spike = special.betainc(own, sums[last + 1] - sums[first] - own + 1, share) * len(values) < _SPIKE_CHANCE
    places = places[is_spike | ((own >= _COMMON_SHARE * rows) & (scale == 1) & (step > 0))]
    return np.sort(values[places[np.argsort(-counts[places], kind="stable")[:_MOST_LEVELS]]]), False
