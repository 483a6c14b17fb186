"""Gibbs sampling in an RBM, and in the tempered models between it and independent units."""

__all__ = ["Gibbs", "Tempered"]

import itertools

import torch
from torch import Generator, Tensor

from beliefnets.models.boltzmann.sparse import Affine
from beliefnets.models.boltzmann.unit_groups import Side
from beliefnets.units.base import uniform_like


class Gibbs:
    """An RBM's two conditionals, with no gradient, for as long as its weights stay as they are.

    ``up`` and ``down`` are the RBM's own, but take the sparse kernels where those are faster.
    """

    def __init__(self, visible: Side, hidden: Side, weight: Tensor, visible_bias: Tensor, hidden_bias: Tensor) -> None:
        self.visible, self.hidden = visible, hidden
        self.up, self.down = Affine(weight, hidden_bias), Affine(weight, visible_bias, transposed=True)

    def run(self, v: Tensor, sweeps: int, generator: Generator | None, clamped: Tensor | None = None) -> Tensor:
        """Each row after so many sweeps of v -> h -> v. The last columns are held at ``clamped``, (B, K), if given."""
        for _ in range(sweeps):
            v = self.visible.sample(self.down(self.hidden.sample(self.up(v), generator)), generator)
            if clamped is not None:
                v[:, -clamped.shape[1] :] = clamped
        return v


class Tempered:
    """The models from independent units with the bias b₀, at the inverse temperature β = 0, to an RBM at β = 1:

    log p*(v, h; β) = log p₀(v) + log p₀(h) + b₀′v + βS(v, h), where S(v, h) = (b − b₀)′v + c′h + v′Wh.
    """

    def __init__(self, gibbs: Gibbs, base: Tensor) -> None:
        self.gibbs, self.base = gibbs, base

    def start(self, count: int, generator: Generator) -> Tensor:
        """Exact samples at β = 0."""
        return self.gibbs.visible.sample(self.base.expand(count, -1), generator)

    def log_start_partition(self) -> float:
        """log Z at β = 0."""
        gibbs, base = self.gibbs, self.base.double()
        return float(gibbs.visible.log_partition(base) + gibbs.hidden.log_partition(base.new_zeros(gibbs.hidden.size)))

    def anneal(self, v: Tensor, betas: list[float], generator: Generator) -> Tensor:
        """The log-weights of chains that move from v through these βs, with a sweep at each but the first.

        If v is drawn at the first β, a weight's mean is Z at the last β over Z at the first.
        """
        gibbs, shift = self.gibbs, self.gibbs.down.bias - self.base
        log_weights = shift.new_zeros(len(v), dtype=torch.float64)
        for before, beta in itertools.pairwise(betas):
            a = gibbs.up(v)
            # In float64: each step adds the small difference of two large sums.
            wide = a.double()
            log_weights += gibbs.hidden.log_partition(beta * wide) - gibbs.hidden.log_partition(before * wide)
            log_weights.add_(v @ shift, alpha=beta - before)
            below = gibbs.down(gibbs.hidden.sample(a.mul_(beta), generator))
            v = gibbs.visible.sample(self.base.lerp(below, beta), generator)
        return log_weights

    def exchange(self, chains: Tensor, betas: Tensor, sweeps: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """Parallel tempering of (B, T, N) chains, at T βs: the chains, and the share of the swaps that were accepted.

        After each sweep, the even pairs of neighbours and then the odd ones may swap their states. A swap of i and j
        has the probability min(1, exp((βᵢ − βⱼ)(Sⱼ − Sᵢ))), which leaves every temperature's distribution as it is.
        """
        gibbs, (count, levels, _) = self.gibbs, chains.shape
        v, beta, accepted = chains.flatten(0, 1), betas.repeat(count)[:, None], betas.new_zeros(())
        for _ in range(sweeps):
            h = gibbs.hidden.sample(gibbs.up(v).mul_(beta), generator)
            below = gibbs.down(h).sub_(self.base)
            v = gibbs.visible.sample(torch.addcmul(self.base, below, beta), generator)
            coupling = (v * below).sum(1).addmv_(h, gibbs.up.bias)
            order = torch.arange(len(v), device=v.device).view(count, levels)
            for first in (0, 1):
                cold, hot = slice(first, levels - 1, 2), slice(first + 1, levels, 2)
                i, j = order[:, cold].clone(), order[:, hot].clone()
                log_odds = (betas[cold] - betas[hot]) * (coupling[j] - coupling[i])
                swaps = uniform_like(log_odds, generator).log_() < log_odds
                order[:, cold], order[:, hot] = j.where(swaps, i), i.where(swaps, j)
                accepted += swaps.sum()
            v = v[order.flatten()]
        return v.view_as(chains), accepted / (sweeps * count * (levels - 1))
