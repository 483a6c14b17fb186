"""Networks that each see a window of a table's columns, with a mixture for each class on what they see."""

__all__ = ["Windows", "draw_windows"]

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from beliefnets.models.base import Storable
from beliefnets.models.tabular.cells import Cells
from beliefnets.projection.backend import can_compile
from beliefnets.projection.frame import row_blocks

# A window's evidence against a class is at most about this many nats, so no one window decides.
_LEAST_SHARE = 0.02
_LARGEST_GAP, _BITS = 60.0, 1 / math.log(2)
# Rows times windows times components. Less work than this would not win back the time to load the kernel.
_LEAST_COMPILED_WORK = 2**20
_PRIOR_ROWS, _LEANING = 1.0, 0.1
_EM_STEPS = 2
_LEAST_ROWS = 1.2
_SIZES, _WHOLE_WINDOWS = (2, 4, 8), 6
_MOST_COLUMNS, _MOST_ROWS, _MOST_CLASSES, _BINS = 128, 5000, 50, 4


class Windows(Storable):
    """``count`` windows of at most ``width`` inputs, each with ``components`` components shared out among the classes.

    A component is a product: a Gaussian for each number, and frequencies for each category. So a missing value only
    leaves its factor out. Its log-density is linear in the window's statistics (1, z, z²), which makes every
    component of every window one matrix product.
    """

    kind = "windows"
    inputs: Tensor
    """(count, width): the inputs that each window sees. It is padded with an input that is always missing."""
    natural: Tensor
    """(count, 3 × width, components): the weights on the statistics."""
    log_weights: Tensor
    labels: Tensor
    """(components,): the class of each."""

    def __init__(self, count: int, width: int, components: int, classes: int) -> None:
        super().__init__(count=count, width=width, components=components, classes=classes)
        self.classes, self.row_values = classes, 3 * count * width
        self.register_buffer("inputs", torch.zeros(count, width, dtype=torch.long))
        self.register_buffer("natural", torch.zeros(count, 3 * width, components))
        self.register_buffer("log_weights", torch.zeros(count, 1, components))
        self.register_buffer("labels", torch.zeros(components, dtype=torch.long))

    def log_ratios(self, z: Tensor) -> Tensor:
        """log p(window | class) − log p(window), where all classes count alike: (B, count, classes).

        Many rows on a CPU go through a kernel in float32, the precision in which the windows were fitted.
        """
        natural, log_weights = self.natural.mT, self.log_weights.mT
        if self._compiles(z):
            return self._compiled_log_ratios(z).to(natural.dtype).permute(2, 0, 1)
        statistics = self._statistics(z).mT
        shares = statistics.new_zeros(len(natural), self.classes, len(z))
        for some in row_blocks(len(natural), 16 * len(self.labels) * len(z), z.device):
            joint = torch.baddbmm(log_weights[some], natural[some], statistics[some])
            joint.sub_(joint.amax(1, keepdim=True)).clamp_(min=-_LARGEST_GAP).exp_()
            shares[some].index_add_(1, self.labels, joint)
        return shares.div_(shares.mean(1, keepdim=True)).add_(_LEAST_SHARE).log_().permute(2, 0, 1)

    def _compiles(self, z: Tensor) -> bool:
        return len(z) * self.log_weights.numel() >= _LEAST_COMPILED_WORK and can_compile(z[:0].float())

    def _compiled_log_ratios(self, z: Tensor) -> Tensor:
        """(count, classes, B)."""
        from beliefnets.projection.compiled import lanes, table_windows

        (used, places), natural, log_weights = self._places(), self.natural, self.log_weights
        powers, width = _powers(_inputs_of(z, used)), self.inputs.shape[1]
        if torch.equal(present := powers[:, : len(used)], present[:1].expand_as(present)):
            # All rows have the same cells, so a third of the statistics are constants.
            log_weights = log_weights + present[0, places[:, None, :width]].to(natural) @ natural[:, :width]
            places, natural = places[:, width:], natural[:, width:]
        padded = F.pad(powers.T, (0, -len(z) % lanes.LANES))
        ratios = padded.new_empty(len(places), self.classes, padded.shape[1])
        natural, log_weights = natural.mT.flatten(0, 1).float() * _BITS, log_weights[:, 0].float() * _BITS
        given = padded, places, natural, log_weights, _bounds(self.labels), ratios.flatten(0, 1)
        arrays: list[Any] = [part.contiguous().numpy() for part in given]
        table_windows.log_ratios(*arrays, largest_gap=_LARGEST_GAP * _BITS, least_share=_LEAST_SHARE)  # type: ignore[misc]
        return ratios[..., : len(z)]

    @classmethod
    def fit(
        cls,
        windows: list[Tensor],
        z: Tensor,
        y: Tensor,
        cells: Cells,
        components: list[int],
        blur: float,
        generator: Generator,
        repeats: Tensor | None = None,
        seen: Tensor | bool = True,
    ) -> "Windows":
        """From each window's columns, each class's number of components, and the deviation that blurs each number.

        Every window starts its components from other rows, so that their errors average out. ``repeats`` counts
        each row with its near copies, and ``seen`` masks the inputs that a window may take.
        """
        taken = torch.zeros(len(windows), cells.columns + 1, dtype=torch.bool)
        taken = cells.by_input(taken.scatter_(1, pad_sequence(windows, True, cells.columns), True)) & seen
        model = cls(len(windows), width := int(taken.sum(1).max()), sum(components), len(components))
        model.inputs = torch.arange(cells.inputs).where(taken, cells.inputs).sort().values[:, :width].contiguous()
        model.labels = labels = torch.arange(len(components)).repeat_interleave(torch.tensor(components))
        (used, places), order, estimate = model._places(), y.argsort(stable=True), _Estimate(model, cells, blur)
        given, y, firsts = _inputs_of(z, used)[order], y[order], _bounds(y).tolist()
        # Two more statistics: a 1, whose weight is the component's own, and each row's repeats.
        more = torch.stack([torch.ones(len(y)), torch.ones(len(y)) if repeats is None else repeats[order].float()], 1)
        blocks = [*row_blocks(len(y), 3 * len(used), z.device)]

        totals = torch.zeros(len(components), 3 * len(used))
        for rows in blocks:
            totals.index_add_(0, y[rows], _powers(given[rows]))
        of_classes = totals.T[places]
        overall = estimate.smoothed(of_classes.sum(2, keepdim=True), estimate.vague, _PRIOR_ROWS)
        prior = estimate.smoothed(of_classes, overall, _PRIOR_ROWS).index_select(2, labels)

        starts = [
            first + torch.rand(len(windows), last - first, generator=generator).topk(count).indices
            for (first, last), count in zip(pairwise(firsts), components, strict=True)
        ]
        seeds = _powers(given.take(torch.cat(starts, 1)[:, None] * len(used) + places[:, :width, None]), 1)
        natural, log_weights = estimate.natural(estimate.smoothed(seeds, prior, _LEANING / 4)), model.log_weights
        places = torch.cat([places, torch.arange(2).expand(len(places), 2) + 3 * len(used)], 1)
        expect = _compiled_sums if model._compiles(z) else _sums
        for _ in range(_EM_STEPS):
            weights = torch.cat([natural, log_weights, torch.zeros_like(log_weights)], 1)
            found = torch.zeros_like(weights)
            for rows in blocks:
                found += expect(torch.cat([_powers(given[rows]), more[rows]], 1), y[rows], places, weights, labels)
            sums, sizes, pairs = found.split([3 * width, 1, 1], 1)
            # A component of one row and its near copies would be that row. It becomes the class's broad one.
            sums = sums * (sizes.square() > _LEAST_ROWS * pairs)
            natural, log_weights = estimate.natural(estimate.smoothed(sums, prior, _LEANING)), (sizes + 0.1).log()
        model.natural = natural
        model.log_weights = torch.cat([own.log_softmax(2) for own in log_weights.split(components, 2)], 2)
        return model

    def _statistics(self, z: Tensor) -> Tensor:
        """(B, inputs) -> (count, B, 3 × width)."""
        return _powers(F.pad(z.to(self.natural.dtype), (0, 1), value=math.nan)[:, self.inputs].transpose(0, 1))

    def _places(self) -> tuple[Tensor, Tensor]:
        """The inputs that any window sees, and where each window's statistics lie among the powers of those."""
        used, places = self.inputs.unique(return_inverse=True)
        return used, torch.cat([places + power * len(used) for power in range(3)], 1)


def _sums(powers: Tensor, y: Tensor, places: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    """The E-step, for rows in the order of their classes: each component's sums of the statistics, (count, S, K)."""
    sums, sizes = torch.zeros_like(weights), labels.bincount().tolist()
    rows = powers.split(y.bincount(minlength=len(sizes)).tolist())
    for own, natural, totals in zip(rows, weights.split(sizes, 2), sums.split(sizes, 2), strict=True):
        for some in row_blocks(len(own), len(places) * sum(natural.shape[1:]), powers.device):
            statistics = own[some].T[places]
            totals += statistics @ (natural.mT @ statistics).softmax(1).mT
    return sums


def _compiled_sums(powers: Tensor, y: Tensor, places: Tensor, weights: Tensor, labels: Tensor) -> Tensor:
    from beliefnets.projection.compiled import lanes, table_windows

    natural, bounds = F.pad(weights * _BITS, (0, lanes.LANES)).flatten(0, 1), _bounds(labels)
    sums = torch.zeros_like(natural)
    table_windows.add_sums(
        *(own.numpy() for own in (powers, _bounds(y, len(bounds) - 1), places, natural, bounds, sums))
    )
    return sums[:, : len(labels)].view(weights.shape)


def _bounds(labels: Tensor, classes: int = 0) -> Tensor:
    """Where each class begins once they are in order, and where the last one ends."""
    return F.pad(labels.bincount(minlength=classes).cumsum(0), (1, 0))


def _inputs_of(z: Tensor, used: Tensor) -> Tensor:
    """In float32, where the place after the last is always missing."""
    return F.pad(z.float(), (0, 1), value=math.nan).index_select(1, used)


class _Estimate:
    """From a component's sums of (1, z, z²) to its natural parameters."""

    def __init__(self, model: Windows, cells: Cells, blur: float) -> None:
        self.blur, self.numeric = blur, (model.inputs < cells.numeric)[..., None].float()
        self.categorical = 1 - self.numeric
        sizes = F.pad(cells.by_input(torch.tensor([1] * cells.numeric + cells.sizes)), (0, 1), value=1)
        even = 1 / sizes[model.inputs][..., None]
        self.vague = torch.cat([torch.ones_like(even), even * self.categorical, even], 1)

    def smoothed(self, sums: Tensor, prior: Tensor, rows: float) -> Tensor:
        """The means of the statistics, as if so many more rows had the prior's."""
        total = sums.add(prior, alpha=rows).unflatten(1, (3, -1))
        return (total / total[:, :1]).flatten(1, 2)

    def natural(self, means: Tensor) -> Tensor:
        _, mean, square = means.chunk(3, 1)
        precision = self.numeric / ((square - mean.square()).clamp(min=0) + self.blur**2)
        # Of a number's precision, or of a category's frequency.
        logarithm = torch.addcmul(precision / (2 * math.pi), self.categorical, mean.clamp(min=1e-9)).log_()
        linear = precision * mean
        constant = (self.numeric * logarithm).addcmul_(linear, mean, value=-1).div_(2)
        return torch.cat([constant, linear.addcmul_(self.categorical, logarithm), precision.div_(-2)], 1)


def _powers(z: Tensor, axis: int = -1) -> Tensor:
    """Whether each value is present, the value, and its square."""
    values = z.nan_to_num()
    return torch.cat([(z * 0 + 1).nan_to_num_(), values, values.square()], axis)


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
    numbers, found = x[:, : cells.numeric].T.contiguous(), []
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
