"""Networks that each see a window of a table's columns, with a mixture for each class on what they see."""

__all__ = ["Windows", "draw_windows"]

import math

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Storable
from beliefnets.models.blocks import by_class
from beliefnets.models.tabular.cells import Cells
from beliefnets.projection.backend import can_compile
from beliefnets.projection.frame import row_blocks

# A window's evidence against a class is at most about this many nats, so no one window decides.
_LEAST_SHARE = 0.02
_LARGEST_GAP = 60.0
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
        if len(z) * log_weights.numel() >= _LEAST_COMPILED_WORK and can_compile(single := z.float()):
            return self._compiled_log_ratios(self._statistics_by_row(single)).to(natural.dtype).permute(2, 0, 1)
        statistics = self._statistics(z).mT
        shares = statistics.new_zeros(len(natural), self.classes, len(z))
        for some in row_blocks(len(natural), 16 * len(self.labels) * len(z), z.device):
            joint = torch.baddbmm(log_weights[some], natural[some], statistics[some])
            joint.sub_(joint.amax(1, keepdim=True)).clamp_(min=-_LARGEST_GAP).exp_()
            shares[some].index_add_(1, self.labels, joint)
        return shares.div_(shares.mean(1, keepdim=True)).add_(_LEAST_SHARE).log_().permute(2, 0, 1)

    def _compiled_log_ratios(self, statistics: Tensor) -> Tensor:
        """(count, 3 × width, B) -> (count, classes, B)."""
        from beliefnets.projection.compiled import lanes, window_ratios

        rows = statistics.shape[2]
        padded = torch.nn.functional.pad(statistics, (0, -rows % lanes.LANES))
        ratios = padded.new_empty(len(padded), self.classes, padded.shape[2])
        parts = padded, self.natural.mT, self.log_weights, ratios
        seen, natural, log_weights, out = (part.flatten(0, 1).float().contiguous().numpy() for part in parts)
        window_ratios.log_ratios(seen, natural, log_weights, self.labels.numpy(), _LARGEST_GAP, _LEAST_SHARE, out)
        return ratios[..., :rows]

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
        owners = cells.owners(z)
        inputs = [(torch.isin(owners, columns) & seen).nonzero()[:, 0] for columns in windows]
        model = cls(len(windows), max(map(len, inputs)), sum(components), len(components))
        model.inputs = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True, padding_value=cells.inputs)
        model.labels = torch.arange(len(components)).repeat_interleave(torch.tensor(components))
        estimate, overall = _Estimate(model, cells, blur), model._sums(z)
        overall = estimate.smoothed(overall, estimate.vague, _PRIOR_ROWS)
        naturals, weights = [], []
        repeated = by_class(torch.ones(len(z)) if repeats is None else repeats.float(), y, len(components))
        for own, times, count in zip(by_class(z, y, len(components)), repeated, components, strict=True):
            prior = estimate.smoothed(model._sums(own), overall, _PRIOR_ROWS)
            starts = torch.rand(len(windows), len(own), generator=generator).topk(count).indices
            sums = model._seeds(own, starts)
            log_weights = torch.zeros(len(windows), 1, count)
            natural = estimate.natural(estimate.smoothed(sums, prior, _LEANING / 4))
            for _ in range(_EM_STEPS):
                sums, sizes, pairs = (torch.zeros_like(like) for like in (natural, log_weights, log_weights))
                for rows in row_blocks(len(own), len(windows) * (count + natural.shape[1]), z.device):
                    statistics = model._statistics(own[rows])
                    shares = torch.baddbmm(log_weights, statistics, natural).softmax(2)
                    sums.baddbmm_(statistics.mT, shares)
                    sizes += shares.sum(1, keepdim=True)
                    pairs += times[None, rows] @ shares
                # A component of one row and its near copies would be that row. It becomes the class's broad one.
                sums *= sizes.square() > _LEAST_ROWS * pairs
                natural, log_weights = estimate.natural(estimate.smoothed(sums, prior, _LEANING)), (sizes + 0.1).log()
            naturals.append(natural)
            weights.append(log_weights.log_softmax(2))
        model.natural, model.log_weights = torch.cat(naturals, 2), torch.cat(weights, 2)
        return model

    def _statistics(self, z: Tensor) -> Tensor:
        """(B, inputs) -> (count, B, 3 × width)."""
        padded = torch.nn.functional.pad(z.to(self.natural.dtype), (0, 1), value=math.nan)
        return _powers(padded[:, self.inputs].transpose(0, 1))

    def _statistics_by_row(self, z: Tensor) -> Tensor:
        """The same with the rows side by side, (count, 3 × width, B), so that each sum is one of long vectors."""
        used, places = self.inputs.unique(return_inverse=True)
        padded = torch.nn.functional.pad(z, (0, 1), value=math.nan).index_select(1, used)
        return _powers(padded).T.contiguous()[torch.cat([places + power * len(used) for power in range(3)], 1)]

    def _seeds(self, z: Tensor, rows: Tensor) -> Tensor:
        """The statistics of each window's own rows, (count, K), as sums: (count, 3 × width, K)."""
        padded = torch.nn.functional.pad(z.float(), (0, 1), value=math.nan)
        return _powers(padded[rows[..., None], self.inputs[:, None]]).mT

    def _sums(self, z: Tensor) -> Tensor:
        blocks = row_blocks(len(z), self.natural[..., 0].numel(), z.device)
        return torch.stack([self._statistics(z[rows]).sum(1) for rows in blocks]).sum(0)[..., None]


class _Estimate:
    """From a component's sums of (1, z, z²) to its natural parameters."""

    def __init__(self, model: Windows, cells: Cells, blur: float) -> None:
        self.blur, self.numeric = blur, (model.inputs < cells.numeric)[..., None]
        sizes = torch.nn.functional.pad(
            cells.by_input(torch.tensor([1] * cells.numeric + cells.sizes)), (0, 1), value=1
        )
        even = 1 / sizes[model.inputs][..., None]
        self.vague = torch.cat([torch.ones_like(even), even * ~self.numeric, even], 1)

    def smoothed(self, sums: Tensor, prior: Tensor, rows: float) -> Tensor:
        """The means of the statistics, as if so many more rows had the prior's."""
        total = sums + rows * prior
        return total / total.chunk(3, 1)[0].repeat(1, 3, 1)

    def natural(self, means: Tensor) -> Tensor:
        _, mean, square = means.chunk(3, 1)
        precision = self.numeric / ((square - mean.square()).clamp(min=0) + self.blur**2)
        constant = torch.where(self.numeric, ((precision / (2 * math.pi)).log() - precision * mean.square()) / 2, 0)
        linear = torch.where(self.numeric, precision * mean, mean.clamp(min=1e-9).log())
        return torch.cat([constant, linear, -precision / 2], 1)


def _powers(z: Tensor) -> Tensor:
    values = z.nan_to_num()
    return torch.cat([(~z.isnan()).to(z.dtype), values, values.square()], -1)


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
    bins, members = _binned(x[rows], cells), torch.nn.functional.one_hot(y[rows]).float()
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
        found += [(row.unique(return_inverse=True)[1] if len(row.unique()) <= _BINS else row // 2) for row in sides]
    for group in x[:, cells.numeric :].nan_to_num().split(cells.sizes, 1) if cells.sizes else ():
        found.append(group.sum(0).argsort(descending=True, stable=True).argsort()[group.argmax(1)].clamp(max=_BINS - 1))
    return torch.nn.functional.one_hot(torch.stack(found, 1), _BINS).float() * ~cells.by_column(x).isnan()[..., None]


def _information(counts: Tensor) -> Tensor:
    """The mutual information of (..., bins, classes) tables in nats, less what chance would give."""
    total = counts.sum((-2, -1)).clamp(min=1)
    chance = counts.sum(-1, keepdim=True) * counts.sum(-2, keepdim=True) / total[..., None, None]
    freedom = (counts.any(-1).sum(-1) - 1).clamp(min=0) * (counts.shape[-1] - 1)
    return (torch.xlogy(counts, counts / chance.clamp(min=1e-12)).sum((-2, -1)) - freedom / 2) / total
