"""A series as features: how much it uses each component of shared mixtures, and when; its values; and its spectrum."""

__all__ = ["Description", "SeriesFeatures", "bridged", "stretched"]

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from beliefnets.models.base import Storable
from beliefnets.models.pooled.mixtures import PooledMixtures
from beliefnets.models.pooled.scaling import standardise_blocks

_WINDOW, _MOST_CHANNELS, _MOST_DILATIONS, _SHARPNESS = 9, 3, 10, 12.0
_ZONES, _CELLS, _LEAST_CELL, _MOST_IN_CELL = 6, 24, 3, 256
_MOST_POINTS, _MOST_VALUES, _DESCRIBED_GROUPS = 512, 4096, 20
_BLOCK_VARIANCES = 1.0, 1.0, 0.1, 0.1
"""What the shares, the zones, the values and the spectrum each count for when they are taken together."""
_FITTED_SERIES, _TILES, _FARTHEST = 300, 64, 1e4


class Description(NamedTuple):
    features: Tensor
    """(B, width)."""
    cells: Tensor
    """(count, ·): for each cell that has values, some components' shares and its energies."""
    places: Tensor
    """(count, 2): each such cell's series, and its number within that."""


class _Tiles(NamedTuple):
    """Stretches of equal length, so that the work on a series follows its own length and not the longest one's."""

    rows: Tensor
    cells: Tensor
    """(tiles, cells): each one's number within its series."""
    sums: Tensor
    """(tiles, cells, components)."""
    counts: Tensor
    zones: Tensor
    """(tiles, 1 + zones, cells): how far each cell belongs to the whole series, and to each zone of time."""
    energies: Tensor


class SeriesFeatures(Storable):
    """Takes rows of ``channels`` series end to end, of any length, with NaN for each gap and after a series has ended.

    ``length`` is the usual one, and with ``fixed`` every training series had it. ``tile`` is the length of a stretch.
    """

    kind = "series_features"
    scaling: Tensor
    """(3, channels, 1): each channel's mean and deviation, and the deviation of its standardised differences."""
    means: Tensor
    scales: Tensor
    """Of each feature over the training series."""

    def __init__(self, channels: int, length: int, fixed: bool, tile: int, banks: Sequence[PooledMixtures]) -> None:
        super().__init__(channels=channels, length=length, fixed=fixed, tile=tile, banks=list(banks))
        self.channels, self.length, self.fixed, self.banks = channels, length, fixed, nn.ModuleList(banks)
        self.cell = max(_LEAST_CELL, math.ceil(length / _CELLS))
        self.tile, self.reach = self.cell * math.ceil(tile / self.cell), _WINDOW // 2 * _dilations(length)[-1]
        self.shares = sum(bank.groups * bank.components for bank in banks)
        self.points = max(1, min(length, _MOST_POINTS, _MOST_VALUES // channels))
        sizes = self.shares, _ZONES * self.shares, channels * self.points, channels * min(self.points, length // 2 + 1)
        self.blocks = dict(zip(("shares", "zones", "values", "spectrum"), sizes, strict=True))
        self.row_values = self.width = sum(sizes)
        self.register_buffer("scaling", torch.ones(3, channels, 1, dtype=torch.float64))
        self.register_buffer("means", torch.zeros(self.width))
        self.register_buffer("scales", torch.ones(self.width))

    @classmethod
    def fit(
        cls, x: Tensor, channels: int, groups: int, components: int, generator: Generator
    ) -> tuple["SeriesFeatures", Description]:
        """Also describes the training series, which scaling the features needs anyway."""
        series = x.unflatten(1, (channels, -1))
        lengths = _lengths(series, 1)
        # A few series that end in a gap are as long as the others.
        fixed = bool((lengths == series.shape[2]).double().mean() >= 0.8)
        length = series.shape[2] if fixed else int(lengths.median())
        sizes = channels, length, fixed, length if fixed else int(lengths.double().quantile(0.8).ceil())
        bare, some = cls(*sizes, []), series[torch.randperm(len(x), generator=generator)[:_FITTED_SERIES]]
        mean = series.nanmean((0, 2))[:, None].nan_to_num()
        deviation = (series - mean).square_().nanmean((0, 2)).sqrt()[:, None]
        deviation = deviation.where(deviation > 1e-11 * mean.abs(), 1)
        change = (some.diff() / deviation).square().nanmean((0, 2)).sqrt()[:, None]
        bare.scaling = torch.stack([mean, deviation, change.where(change > 1e-9, 1)]).double()
        planes, present, _ = bare._planes(some.flatten(1))
        rows, times = present.nonzero().T
        planes, places = (
            F.pad(planes, (bare.reach,) * 2)[:, :, None],
            torch.stack([rows, 0 * rows, times + bare.reach], 1),
        )
        banks = [
            PooledMixtures.fit(taps, components, _SHARPNESS, planes, places, generator)
            for taps in _draw_taps(channels, length, groups, generator)
        ]
        model = cls(*sizes, banks)
        model.scaling = bare.scaling
        described = model.describe(x)
        model.means, model.scales = standardise_blocks(described.features, model.blocks.values(), _BLOCK_VARIANCES)
        return model, described

    def standardised(self, x: Tensor) -> Tensor:
        """(B, channels, T)."""
        return (x.unflatten(1, (self.channels, x.shape[1] // self.channels)) - self.scaling[0]) / self.scaling[1]

    def lengths(self, x: Tensor) -> Tensor:
        return _lengths(x.unflatten(1, (self.channels, x.shape[1] // self.channels)), self.length if self.fixed else 1)

    def describe(self, x: Tensor) -> Description:
        if not len(x):
            return Description(*(part[:0] for part in self.describe(x.new_zeros(1, self.channels))))
        planes, present, lengths = self._planes(x)
        features, cells, places = planes.new_zeros(len(x), self.width), [], []
        pooled = features[:, : (1 + _ZONES) * self.shares].unflatten(1, (1 + _ZONES, self.shares))
        totals, chosen = planes.new_zeros(len(x), 1 + _ZONES, 1), self._described()
        for tiles in self._tiles(planes, present, lengths):
            pooled.index_add_(0, tiles.rows, tiles.zones @ tiles.sums)
            totals.index_add_(0, tiles.rows, tiles.zones @ tiles.counts[..., None])
            # A cell that is nearly empty would seem odd for that alone.
            is_kept = 2 * tiles.counts >= tiles.counts.amax(1, keepdim=True).clamp(min=1e-9)
            shares = (tiles.sums[..., chosen][is_kept] / tiles.counts[is_kept][:, None]).sqrt_()
            cells.append(torch.cat([shares, tiles.energies[is_kept]], 1))
            places.append(torch.stack([tiles.rows[:, None].expand_as(is_kept)[is_kept], tiles.cells[is_kept]], 1))
        # A zone that has no values is taken to be like the whole series.
        pooled.div_(totals.clamp(min=1e-9)).sqrt_()
        if (is_empty := totals < 1e-3).any():
            pooled.copy_(pooled[:, :1].where(is_empty, pooled))
        values = planes[:, : self.channels]
        features[:, pooled.shape[1:].numel() :] = torch.cat(
            [stretched(values, lengths, self.points).flatten(1), self._spectrum(values, lengths)], 1
        )
        return Description(
            features.sub_(self.means.float()).div_(self.scales.float()), torch.cat(cells), torch.cat(places)
        )

    def spread(self, x: Tensor, features: Tensor, slopes: Tensor) -> Tensor:
        """The sum of ``slopes`` times ``features``, shared out among the points that gave rise to it: like x.

        With m a share's usual root, √u − m = (u − m²)/(√u + m), which is linear in the cells' own shares. The
        spectrum's part belongs to no moment, and is left out.
        """
        planes, present, lengths = self._planes(x)
        end, shape = (1 + _ZONES) * self.shares, (1 + _ZONES, self.shares)
        usual, scales = (part[:end].float().view(shape) for part in (self.means, self.scales))
        gains = slopes[:, :end].float().unflatten(1, shape) / scales
        gains = gains / (features[:, :end].unflatten(1, shape) * scales + 2 * usual).clamp(min=1e-6)
        of_cells = planes.new_zeros(
            len(x), self.channels, math.ceil(planes.shape[2] / self.tile) * self.tile // self.cell
        )
        counts, owners = (
            F.pad(present, (0, -present.shape[1] % self.tile)).unflatten(1, (-1, self.cell)).sum(2),
            self._owners(),
        )
        totals = self._zones(torch.arange(counts.shape[1]).expand_as(counts), lengths) @ counts[..., None]
        for tiles in self._tiles(planes, present, lengths):
            own = gains[tiles.rows] / totals[tiles.rows].clamp(min=1e-3)
            parts = (
                tiles.zones.mT @ own * tiles.sums - tiles.zones.mT @ (own * usual.square()) * tiles.counts[..., None]
            )
            of_cells[tiles.rows[:, None], :, tiles.cells] = parts @ owners
        found = (of_cells / counts[:, None].clamp(min=1)).repeat_interleave(self.cell, 2)[..., : present.shape[1]]
        of_values = (slopes * features)[:, end : end + self.blocks["values"]].float().unflatten(1, (self.channels, -1))
        nearest = (torch.arange(present.shape[1]) * self.points // lengths[:, None]).clamp(max=self.points - 1)
        found += of_values.gather(2, nearest[:, None].expand_as(found)) * (self.points / lengths)[:, None, None]
        return (found * present[:, None])[..., : x.shape[1] // self.channels].flatten(1)

    def _planes(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The values and their differences, (B, 2 channels, T), with gaps bridged; which times have values; lengths."""
        z, lengths, change = (
            self.standardised(x).clamp_(-_FARTHEST, _FARTHEST).float(),
            self.lengths(x),
            self.scaling[2],
        )
        z = F.pad(z, (0, max(0, self.length * self.fixed - z.shape[2])), value=torch.nan)
        present, within = (~z.isnan()).any(1).float(), torch.arange(z.shape[2], device=z.device) < lengths[:, None]
        z = bridged(z) if z.isnan().any() else z
        planes = torch.cat([z, (z.diff(prepend=z[..., :1]) / change.float()).clamp_(-_FARTHEST, _FARTHEST)], 1)
        return planes * within[:, None], present, lengths

    def _tiles(self, planes: Tensor, present: Tensor, lengths: Tensor) -> Iterator[_Tiles]:
        size, reach, spare = self.tile, self.reach, -planes.shape[2] % self.tile
        stretches = F.pad(planes, (reach, reach + spare)).unfold(2, size + 2 * reach, size)
        present = F.pad(present, (0, spare)).unflatten(1, (-1, size))
        times = torch.arange(size, device=planes.device).view(-1, self.cell)[:, :: math.ceil(self.cell / _MOST_IN_CELL)]
        places, numbers = torch.stack([0 * times, times + reach], 2).flatten(0, 1), times[:, 0] // self.cell
        for chosen in present.any(2).nonzero().split(_TILES):
            rows, stretch = chosen.T
            own, seen = stretches[rows, :, stretch], present[rows, stretch].unflatten(1, (-1, self.cell))
            # Of a long cell only some windows are looked at, and they stand for all.
            weights = seen[..., times[0]] * (seen.sum(2) / seen[..., times[0]].sum(2).clamp(min=1))[..., None]
            sums = [
                bank(own[:, :, None], places, times.flatten() // self.cell, weights.flatten(1)) for bank in self.banks
            ]
            middle = own[..., reach : reach + size].unflatten(2, (-1, self.cell)).unflatten(1, (2, -1))
            energies = (middle.square().mean(2).amax(3).mT + 0.1).log() / 2
            cells = stretch[:, None] * len(numbers) + numbers
            sums_of_all = sums[0] if len(sums) == 1 else torch.cat(sums, 2)
            yield _Tiles(rows, cells, sums_of_all, weights.sum(2), self._zones(cells, lengths[rows]), energies)

    def _zones(self, cells: Tensor, lengths: Tensor) -> Tensor:
        places = ((cells + 0.5) * self.cell / lengths[:, None] * _ZONES - 0.5).clamp(0, _ZONES - 1)
        tents = (1 - (places[:, None] - torch.arange(_ZONES, device=cells.device)[:, None]).abs()).clamp(min=0)
        return F.pad(tents, (0, 0, 1, 0), value=1.0)

    def _spectrum(self, values: Tensor, lengths: Tensor) -> Tensor:
        """The root of each frequency's amplitude, over stretches of the usual length."""
        stretches = F.pad(values, (0, -values.shape[2] % self.length)).unflatten(2, (-1, self.length))
        power = torch.view_as_real(torch.fft.rfft(stretches.double())).square().sum((2, 4)) / lengths[:, None, None]
        return F.adaptive_avg_pool1d(power, self.blocks["spectrum"] // self.channels).pow(0.25).flatten(1).float()

    def _described(self) -> Tensor:
        """The components of some groups, spread over the shorter half of the dilations."""
        spans = torch.cat([bank.taps[..., 2].amax(1) for bank in self.arguments["banks"]])
        short = spans.argsort(stable=True)[: max(1, len(spans) // 2)]
        groups, each = short[:: math.ceil(len(short) / _DESCRIBED_GROUPS)], self.shares // len(spans)
        return (groups[:, None] * each + torch.arange(each, device=groups.device)).flatten()

    def _owners(self) -> Tensor:
        """(components, channels): each channel's share of the values that a component sees."""
        banks = self.arguments["banks"]
        shares = (F.one_hot(bank.taps[..., 0] % self.channels, self.channels).float().mean(1) for bank in banks)
        return torch.cat([own.repeat_interleave(bank.components, 0) for own, bank in zip(shares, banks, strict=True)])


def _lengths(series: Tensor, least: int) -> Tensor:
    """Up to the last value that is there."""
    times = torch.arange(1, 1 + series.shape[2], device=series.device)
    return ((~series.isnan()).any(1) * times).amax(1).clamp(min=least)


def bridged(z: Tensor) -> Tensor:
    """With a straight line across each gap, and the nearest value at either end."""
    times, is_known, last = torch.arange(z.shape[2], device=z.device), ~z.isnan(), z.shape[2] - 1
    before = times.where(is_known, -1).cummax(2).values
    after = times.where(is_known, last + 1).flip(2).cummin(2).values.flip(2)
    before, after = before.where(before >= 0, after).clamp(max=last), after.where(after <= last, before).clamp(min=0)
    return (
        z.gather(2, before)
        .lerp(z.gather(2, after), (times - before).to(z.dtype) / (after - before).clamp(min=1))
        .nan_to_num()
    )


def stretched(values: Tensor, lengths: Tensor, points: int) -> Tensor:
    """The means over so many equal parts of each series: (B, channels, T) -> (B, channels, points)."""
    ends = torch.linspace(0, 1, points + 1, dtype=torch.float64, device=values.device) * lengths[:, None]
    below = ends.long().clamp(max=values.shape[2] - 1)[:, None].expand(-1, values.shape[1], -1)
    sums = (values.double().cumsum(2) - values).gather(2, below) + (ends[:, None] - below) * values.gather(2, below)
    return (sums.diff() * (points / lengths)[:, None, None]).to(values.dtype)


def _dilations(length: int) -> list[int]:
    """Doubling, until a window spans the series. A long series has wider steps between them."""
    top = max(0, math.floor(math.log2(max(length - 1, 1) / (_WINDOW - 1)) + 0.5))
    count = min(top + 1, _MOST_DILATIONS)
    return [round(2 ** (top * step / max(count - 1, 1))) for step in range(count)]


def _draw_taps(channels: int, length: int, groups: int, generator: Generator) -> Iterator[Tensor]:
    """For the groups of one channel, of two and of three: each takes a view and a dilation in turn."""
    dilations, widths = torch.tensor(_dilations(length)), range(1, min(channels, _MOST_CHANNELS) + 1)
    for width in widths:
        turns = torch.arange(math.ceil(groups / len(widths)))
        chosen = torch.rand(len(turns), channels, generator=generator).argsort(1)[:, :width]
        planes = (chosen + (turns % 2 * channels)[:, None]).repeat_interleave(_WINDOW, 1)
        across = dilations[turns // 2 % len(dilations), None] * (torch.arange(_WINDOW) - _WINDOW // 2).repeat(width)
        yield torch.stack([planes, 0 * planes, across], 2)
