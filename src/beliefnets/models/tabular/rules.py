"""What holds between the cells of every training row, and making a drawn or guessed row keep it."""

__all__ = ["Rules"]

import itertools
import math

import torch
from torch import Tensor

from beliefnets.models.base import Storable
from beliefnets.models.preprocessing.columns import Independent
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.support import Support

# A rule counts if independent columns would have broken it in so many rows, plus the logarithm of the rules tried.
_LEAST_BREACHES = 4.0
_MOST_ORDERED, _MOST_PAIRED, _MOST_LEVELS = 256, 128, 3000
_PROBES, _PAIRS_AT_ONCE = 32, 2**20
_SPIKE_SHARE = 0.1


class Rules(Storable):
    """Beside each column's ``support``, there are three kinds of rule.

    An order bounds the difference of two numeric columns, as when a start comes before an end. A pair of levels that
    never occur together is forbidden, as a town is in all countries but one. A level is a category, an allowed value of
    a number, or whether a number is at its spike. A sum gives a column from the others, as ``Independent`` has found.
    """

    kind = "rules"
    least: Tensor
    """(ordered, ordered): the least that the second column exceeds the first by, or −∞."""
    forbidden: Tensor
    """(levels, levels), of the ``paired`` columns in turn."""
    spikes: Tensor
    """(2, numeric): a column's chief spike, and the median of its other values."""

    def __init__(
        self, support: Support, sizes: list[int], ordered: list[int], paired: list[int], levels: list[int]
    ) -> None:
        super().__init__(support=support, sizes=sizes, ordered=ordered, paired=paired, levels=levels)
        self.support, self.cells = support, Cells(len(support.closed), sizes)
        self.ordered, self.paired, self.levels = ordered, paired, levels
        self.register_buffer("least", torch.zeros(len(ordered), len(ordered), dtype=torch.float64))
        self.register_buffer("forbidden", torch.zeros(sum(levels), sum(levels), dtype=torch.bool))
        self.register_buffer("spikes", torch.zeros(2, self.cells.numeric, dtype=torch.float64))

    @classmethod
    def fit(cls, x: Tensor, weights: Tensor, cells: Cells, support: Support) -> "Rules":
        """From rows with gaps. A row's weight is the share of one person's evidence that it holds."""
        numbers, candidates = x[:, : cells.numeric], cls(support, cells.sizes, [], [], [])
        sizes = {cells.numeric + place: size for place, size in enumerate(cells.sizes)}
        for column in support.atoms[:, 0].isfinite().nonzero()[:_MOST_PAIRED, 0].tolist():
            own, atoms = numbers[:, column], support.atoms[column]
            others = own[(own != (spike := own.mode().values)) & ~own.isnan()]
            if support.closed[column]:
                sizes[column] = int(atoms.isfinite().sum())
            elif spike in atoms and len(others) and (own == spike).double().mean() >= _SPIKE_SHARE:
                sizes[column], candidates.spikes[:, column] = 2, torch.stack([spike, others.median()])
        columns = [column for column in sizes if 1 < sizes[column] <= _MOST_LEVELS][:_MOST_PAIRED]
        while sum(sizes[column] for column in columns) > _MOST_LEVELS:
            columns.remove(max(columns, key=sizes.__getitem__))
        # A column gives way to those before it. So a spike comes first, and a town before its country.
        columns.sort(key=lambda own: -math.inf if own < cells.numeric and not support.closed[own] else -sizes[own])
        levels = [sizes[column] for column in columns]
        forbidden = _forbidden([candidates._codes(x, column) for column in columns], levels, weights)
        least = _least_differences(numbers[:, :_MOST_ORDERED], float(weights.mean()))
        ordered = (least.isfinite() | least.isfinite().T).any(1).nonzero()[:, 0].tolist()
        owners = torch.arange(len(levels)).repeat_interleave(torch.tensor(levels, dtype=torch.long))
        used = owners[forbidden.any(1)].unique()
        paired, levels = ([own[place] for place in used.tolist()] for own in (columns, levels))
        rules = cls(support, cells.sizes, ordered, paired, levels)
        rules.least, rules.spikes = least[ordered][:, ordered], candidates.spikes
        rules.forbidden = forbidden[among := torch.isin(owners, used)][:, among]
        return rules

    def rounded(self, x: Tensor, free: Tensor) -> Tensor:
        """x with the nearest value that its column can hold in each ``free`` number. The mask is (B, columns)."""
        numbers, scores = x.tensor_split([self.cells.numeric], 1)
        return torch.cat([self.support.nearest(numbers).where(free[:, : self.cells.numeric], numbers), scores], 1)

    def kept(self, x: Tensor, free: Tensor, sums: Independent) -> Tensor:
        """x with its free cells changed to keep the rules. A free category comes as scores: the best allowed wins."""
        x = self.rounded(x, free)
        numbers, is_free = x[:, : self.cells.numeric], free[:, : self.cells.numeric].clone()
        parts = _parts(sums, self.support)
        self._keep_sums(numbers, is_free, sums, parts)
        self._keep_pairs(x, free)
        # What a sum has decided does not give way to an order.
        is_loose = is_free.index_fill(1, is_free.new_tensor(sums.dropped, dtype=torch.long), False)
        is_loose[:, sums.kept] &= (~is_free[:, sums.dropped]).double() @ parts.T == 0
        self._keep_orders(numbers, is_loose)
        self._keep_sums(numbers, is_free, sums, parts)
        return self.cells.likeliest(x)

    def _keep_sums(self, numbers: Tensor, free: Tensor, sums: Independent, parts: Tensor) -> None:
        """A free total follows its parts. What a total still lacks is shared out among its free parts, in turn."""
        if not (dropped := sums.dropped):
            return
        totals = self.support.select(dropped)
        derived = numbers[:, sums.kept] @ sums.slopes + sums.intercepts
        # Parts that are all given may add up to a total that training never saw.
        is_fixed = (free[:, sums.kept].double() @ parts == 0) & parts.any(0)
        derived = torch.where(is_fixed, totals.stepped(derived), totals.nearest(derived))
        numbers[:, dropped] = derived.where(free[:, dropped], numbers[:, dropped])
        slack = 0.51 * totals.steps[0] / totals.steps[1] + 1e-9 * (totals.bounds[1] - totals.bounds[0])
        for which in parts.any(0).nonzero()[:, 0].tolist():
            spreads, slopes = parts[:, which], sums.slopes[:, which]
            # In a second round, each takes all that it can of what the bounds have left over.
            for is_first, place in itertools.product((True, False), spreads.nonzero()[:, 0].tolist()):
                lack = numbers[:, dropped[which]] - numbers[:, sums.kept] @ slopes - sums.intercepts[which]
                if not (is_off := lack.abs() > slack[which]).any():
                    break
                column, waiting = sums.kept[place], spreads[place:] * free[:, sums.kept[place:]]
                share = (waiting[:, 0] / waiting.sum(1)).nan_to_num() if is_first else 1
                wanted = numbers[:, column] + lack * share / slopes[place]
                moved = self.support.select([column]).nearest(wanted[:, None])[:, 0]
                numbers[:, column] = moved.where(is_off & free[:, column], numbers[:, column])

    def _keep_orders(self, numbers: Tensor, free: Tensor) -> None:
        settled = ~free[:, self.ordered]
        for place, column in enumerate(self.ordered):
            own, others, support = numbers[:, [column]], numbers[:, self.ordered], self.support.select([column])
            low = (others + self.least[:, place]).where(settled, -torch.inf).amax(1, keepdim=True)
            high = (others - self.least[place]).where(settled, torch.inf).amin(1, keepdim=True)
            # Just under half a step within the limit, the nearest value is on its right side.
            room = 0.499 * support.steps[0] / support.steps[1]
            moved = support.nearest(own.clamp(low + room, high - room))
            numbers[:, [column]] = moved.where(free[:, [column]] & ((own < low) | (own > high)), own)
            settled[:, place] = True

    def _keep_pairs(self, x: Tensor, free: Tensor) -> None:
        if not self.paired:
            return
        # The last row of each column's part stands for a value that has no level, and forbids nothing.
        parts = [torch.nn.functional.pad(part, (0, 0, 0, 1)) for part in self.forbidden.split(self.levels)]
        barred = self.forbidden.diagonal().repeat(len(x), 1).to(torch.int16)
        for column, part in zip(self.paired, parts, strict=True):
            barred += part[self._codes(x, column).where(~free[:, column], -1)]
        for column, part, breaches in zip(self.paired, parts, barred.split(self.levels, 1), strict=True):
            is_worse, is_free = breaches > breaches.amin(1, keepdim=True), free[:, column]
            if column >= self.cells.numeric:
                self._scores(x, column).masked_fill_(is_worse & is_free[:, None], -torch.inf)
            else:
                own, (spike, usual) = x[:, column], self.spikes[:, column]
                if self.support.closed[column]:
                    values = self.support.atoms[column, : len(part) - 1].expand(len(x), -1)
                else:
                    values = torch.stack([own.where(own != spike, usual), spike.expand_as(own)], 1)
                best = (values - own[:, None]).abs().masked_fill(is_worse, torch.inf).argmin(1, keepdim=True)
                x[:, column] = values.gather(1, best)[:, 0].where(is_free, own)
            barred += part[self._codes(x, column).where(is_free, -1)]

    def _scores(self, x: Tensor, column: int) -> Tensor:
        place = column - self.cells.numeric
        return x.narrow(1, self.cells.numeric + sum(self.cells.sizes[:place]), self.cells.sizes[place])

    def _codes(self, x: Tensor, column: int) -> Tensor:
        """Each cell's level, or −1 if it is missing or has none."""
        if column >= self.cells.numeric:
            best, codes = self._scores(x, column).max(1)
            return codes.masked_fill(best.isnan(), -1)
        own, atoms = x[:, column].contiguous(), self.support.atoms[column]
        if not self.support.closed[column]:
            return (own == self.spikes[0, column]).long().masked_fill(own.isnan(), -1)
        codes = torch.searchsorted(atoms, own).clamp(max=len(atoms) - 1)
        return codes.where(atoms[codes] == own, -1)


def _parts(sums: Independent, support: Support) -> Tensor:
    """(kept, dropped): about the variance that each column gives to each total, and 0 if it is no part of it."""
    spreads = (sums.slopes * (support.bounds[1] - support.bounds[0])[sums.kept, None]).square()
    return spreads * (spreads > 1e-8 * spreads.sum(0))


def _least_differences(numbers: Tensor, distinct_fraction: float) -> Tensor:
    """[a, b] is the least of b − a, where b is never below a although their ranges overlap, and −∞ elsewhere.

    If b stays close above a, as the end of a short stay does, [b, a] bounds the difference from above too.
    """
    columns = numbers.T.contiguous()
    least, probes = numbers.new_full((len(columns),) * 2, -torch.inf), numbers[:: 1 + len(numbers) // _PROBES]
    rising = columns.nan_to_num(torch.inf).sort().values
    rows, needed = (~columns.isnan()).sum(1), _LEAST_BREACHES + 2 * math.log(len(columns) + 1)
    overlap = rising[:, 0] < columns.nan_to_num(-torch.inf).amax(1, keepdim=True)
    for a, b in (overlap & ~(probes[:, :, None] > probes[:, None]).any(0)).fill_diagonal_(False).nonzero().tolist():
        differences = (differences := columns[b] - columns[a])[~differences.isnan()]
        if not len(differences) or differences.min() < 0:
            continue
        chance = torch.searchsorted(rising[b, : rows[b]], rising[a, : rows[a]]).double().mean() / rows[b]
        if -distinct_fraction * len(differences) * (-chance).log1p() >= needed:
            least[a, b] = differences.min()
            if differences.max() - differences.min() < rising[b, : rows[b]].std():
                least[b, a] = -differences.max()
    return least


def _forbidden(codes: list[Tensor], levels: list[int], weights: Tensor) -> Tensor:
    """The pairs of levels that no row has, where that is no chance, or where the one column determines the other."""
    owners = torch.arange(len(levels)).repeat_interleave(sizes := torch.tensor(levels, dtype=torch.long))
    if len(levels) < 2:
        return torch.zeros(len(owners), len(owners), dtype=torch.bool)
    stacked, total = torch.stack(codes, 1), len(owners)
    places = (stacked + sizes.cumsum(0) - sizes).where(stacked >= 0, total)
    counts = weights.new_zeros((total + 1) ** 2)
    size = _PAIRS_AT_ONCE // len(levels) ** 2
    for some, own in zip(places.split(size), weights.split(size), strict=True):
        pairs = (some[:, :, None] * (total + 1) + some[:, None]).flatten()
        counts.index_add_(0, pairs, own.repeat_interleave(len(levels) ** 2))
    counts, belongs = counts.view(total + 1, -1)[:total, :total], torch.nn.functional.one_hot(owners).double()
    # [l, c]: the rows that have the level l and any value in the column c.
    beside = counts @ belongs
    shares = beside / (belongs.T @ beside)[owners].clamp(min=1e-9)
    expected, needed = beside[:, owners] * shares[:, owners].T, _LEAST_BREACHES + math.log(total)
    is_met, is_other = counts > 0, owners[:, None] != owners
    # After a level's first row, each of its others would have had the same partner by chance with that partner's share.
    surprise = belongs.T @ ((counts - 1).clamp(min=0) * -shares[:, owners].T.clamp(min=1e-9).log()) @ belongs
    is_function = belongs.T @ (is_met.double() @ belongs > 1).double() == 0
    determines = is_function & (surprise >= needed + 2 * math.log(len(levels)))
    follows = determines[owners][:, owners] & (beside > 0)[:, owners]
    forbidden = ~is_met & is_other & ((expected >= needed) | follows | follows.T)
    # A level that no row has keeps no rule, so it is forbidden whatever goes with it.
    return forbidden | ((counts.diagonal() == 0) & (belongs.T @ forbidden.any(1).double() > 0)[owners]).diag()
