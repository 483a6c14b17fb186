"""The density of a series: in each class and channel, a mean curve plus a stationary Gaussian autoregression."""

__all__ = ["SeriesDensity"]

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.series.features import bridged, stretched

_MOST_ORDER, _MOST_KNOTS, _MOST_VALUES = 16, 1024, 2**22
_PRIOR_POINTS, _NOISE = 20.0, 1e-6


class SeriesDensity(Storable):
    """Takes standardised series, (B, channels, T), and sums out their gaps exactly. The channels are independent.

    A mean curve is stretched to each series's own length. A series is L = A⁻¹ times white noise away from it, where
    the band matrix A has the rows of a whitener in turn, and then its last one throughout.
    """

    kind = "series_density"
    means: Tensor
    whiteners: Tensor
    """(classes, channels, order + 1, order + 1): the inverse Cholesky factor of so many points' covariance."""
    log_priors: Tensor

    def __init__(self, classes: int, channels: int, knots: int, order: int) -> None:
        super().__init__(classes=classes, channels=channels, knots=knots, order=order)
        self.order = order
        self.register_buffer("means", torch.zeros(classes, channels, knots, dtype=torch.float64))
        self.register_buffer("whiteners", self.means.new_zeros(classes, channels, order + 1, order + 1))
        self.register_buffer("log_priors", self.means.new_zeros(classes))

    @classmethod
    def fit(cls, z: Tensor, lengths: Tensor, y: Tensor, length: int) -> "SeriesDensity":
        """``length`` is the usual one. Gaps are bridged by straight lines for this."""
        rows = slice(None, None, 1 + z.numel() // _MOST_VALUES)
        kept = torch.cat(
            [torch.arange(len(y))[rows], *((y == label).nonzero()[:2, 0] for label in y.unique())]
        ).unique()
        model = cls(int(y.max()) + 1, z.shape[1], min(length, _MOST_KNOTS), max(1, min(_MOST_ORDER, length // 4)))
        model.log_priors, (z, lengths, y) = (y.bincount() / len(y)).double().log(), (z[kept], lengths[kept], y[kept])
        z, hot = bridged(z) if z.isnan().any() else z, F.one_hot(y).double()
        curves, sizes = stretched(z, lengths, model.means.shape[2]), hot.sum(0)[:, None, None]
        means = torch.tensordot(hot.T, curves, 1) / sizes
        # James and Stein: the mean of a few series that are not aligned is mostly chance.
        level, scatter = (
            means.mean(2, keepdim=True),
            torch.tensordot(hot.T, (curves - means[y]).var(2, correction=0), 1),
        )
        chance = scatter[..., None] / (sizes * (sizes - 1)).clamp(min=1)
        trust = (1 - chance / (means.var(2, correction=0, keepdim=True) + 1e-12)).clamp(min=0) * (sizes > 1)
        model.means = level.lerp(means, trust)
        # A taper keeps the series's ends from making a smooth one look rough.
        along = (torch.arange(z.shape[2]) + 0.5) / lengths[:, None].double()
        taper = (math.pi / 2 * (4 * torch.minimum(along, 1 - along)).clamp(0, 1)).sin().square()[:, None]
        residuals = F.pad((z - model._curves(lengths, z.shape[2], y)) * taper, (0, model.order))
        sums = torch.stack([(residuals * residuals.roll(lag, 2)).sum(2) for lag in range(model.order + 1)], 2)
        # A series lies nearer to a mean that it is part of than a new one will.
        sums = torch.tensordot(hot.T, sums, 1) * (sizes + trust) / (sizes - trust).clamp(min=1)
        points = (hot.T @ taper.square().sum((1, 2)))[:, None, None]
        lagged = (sums + _PRIOR_POINTS * sums.sum(0) / points.sum()) / (points + _PRIOR_POINTS)
        lags, identity = torch.arange(model.order + 1), torch.eye(model.order + 1, dtype=torch.float64)
        factors = torch.linalg.cholesky(lagged[..., (lags[:, None] - lags).abs()] + _NOISE * identity)
        model.whiteners = torch.linalg.solve_triangular(factors, identity, upper=False).contiguous()
        return model

    def given(self, z: Tensor, lengths: Tensor, *, fills: bool = False) -> tuple[Tensor, Tensor]:
        """log p(the values that are there, class), (B, classes), and if ``fills`` each gap's mean given those."""
        joint, mean, total = [], torch.zeros_like(z), z.new_full((len(z), 1, 1), -torch.inf)
        # Without gaps to fill, the points after a series has ended need no summing out.
        ends = (torch.full_like(lengths, z.shape[2]) if fills else lengths).cpu().numpy()
        for label, log_prior in enumerate(self.log_priors):
            curves = self._curves(lengths, z.shape[2], torch.full_like(lengths, label))
            residuals = (z - curves).cpu().numpy()
            whiteners = enumerate(self.whiteners[label].cpu().numpy())
            own = sum(_log_density(residuals[:, channel], ends, whitener) for channel, whitener in whiteners)
            joint.append(torch.as_tensor(own).to(z) + log_prior)
            if fills:
                total = total.logaddexp(joint[-1][:, None, None])
                mean = mean.lerp(torch.from_numpy(residuals).to(z) + curves, (joint[-1][:, None, None] - total).exp())
        return torch.stack(joint, 1), mean

    def sample(self, y: Tensor, length: int, generator: Generator) -> Tensor:
        from scipy.sparse.linalg import spsolve_triangular

        noise = torch.randn(len(y), self.means.shape[1], length, generator=generator, dtype=torch.float64).numpy()
        for label in y.unique().tolist():
            rows = (y == label).numpy()
            for channel, whitener in enumerate(self.whiteners[label].numpy()):
                noise[rows, channel] = spsolve_triangular(_band(whitener, length), noise[rows, channel].T).T
        return torch.from_numpy(noise) + self._curves(torch.full_like(y, length), length, y)

    def _curves(self, lengths: Tensor, count: int, y: Tensor) -> Tensor:
        knots, times = self.means.shape[2], torch.arange(count, dtype=torch.float64, device=lengths.device)
        places = ((times + 0.5) * knots / lengths[:, None] - 0.5).clamp(0, knots - 1)[:, None]
        below, means = places.long().expand(-1, self.means.shape[1], -1), self.means[y]
        return means.gather(2, below).lerp(means.gather(2, (below + 1).clamp(max=knots - 1)), places - below)


def _band(whitener: NDArray[Any], length: int) -> Any:
    """A, which is (length, length)."""
    from scipy.sparse import diags_array  # it is slow to import

    rows = np.minimum(np.arange(length), len(whitener) - 1)
    diagonals = [whitener[rows[lag:], rows[lag:] - lag] for lag in range(min(len(whitener), length))]
    return diags_array(diagonals, offsets=[-lag for lag in range(len(diagonals))], shape=(length, length), format="csr")


def _log_density(residuals: NDArray[Any], ends: NDArray[Any], whitener: NDArray[Any]) -> NDArray[Any]:
    """Of one channel's values, (B, T), before each row's end. Its gaps get their conditional means, in place.

    With Q = A′A, the gaps m have the precision Q_mm, which is a band matrix too. The density of the other values is
    that of the completed row, less that of the gaps at their mean.
    """
    from scipy.linalg import cho_solve_banded, cholesky_banded

    (count, length), order, is_gap = residuals.shape, len(whitener) - 1, np.isnan(residuals)
    band, within = _band(whitener, length), np.arange(length) < ends[:, None]
    # In a row that has gaps, the points after its end are summed out with them.
    within[(is_gap & within).any(1)] = True
    residuals[is_gap], correction = 0, np.zeros(count)
    rows, times = np.nonzero(is_gap & within)
    if len(rows):
        precision, apart = band.T @ band, rows * (length + order + 1) + times
        diagonals = np.stack([np.pad(precision.diagonal(lag), (0, min(lag, length))) for lag in range(order + 1)])
        lower = np.zeros((order + 1, len(rows)))
        for step in range(min(order + 1, len(rows))):
            lags = apart[step:] - apart[: len(rows) - step]
            lower[step, : len(lags)] = diagonals[lags.clip(max=order), times[: len(lags)]] * (lags <= order)
        factor = cholesky_banded(lower, lower=True)
        residuals[rows, times] = cho_solve_banded((factor, True), -(residuals @ precision)[rows, times])
        correction += np.bincount(rows, math.log(2 * math.pi) / 2 - np.log(factor[0]), count)
    terms = np.log(band.diagonal()) - ((residuals @ band.T) ** 2 + math.log(2 * math.pi)) / 2
    return np.asarray((terms * within).sum(1) + correction)
