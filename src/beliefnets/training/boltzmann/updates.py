"""The learning rules, applied in place. Their cost is that of their matrix products, with no graph and no gradient.

With several processes, each runs the units for its own rows. Their states are then joined, and every process makes the
same update from the whole batch. For usual batch sizes the states are less to send than a gradient would be.
"""

__all__ = ["ContrastiveUpdate", "Pace", "Spread", "WakeSleepUpdate"]

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from beliefnets.models.boltzmann.chains import Gibbs
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.sparse import SparseRows, sparse_rows
from beliefnets.models.boltzmann.stack import DirectedLayer
from beliefnets.settings.boltzmann import Contrastive
from beliefnets.training.collectives import Strategy, join, shard
from beliefnets.units.softmax import Softmax

# How far each batch moves the running mean of the hidden units.
_SLIDE = 0.1


class Pace(NamedTuple):
    rate: float
    momentum: float
    weight_decay: float

    @property
    def shrinkage(self) -> float:
        """The decay shrinks a weight directly, by what it would add up to in the velocity. That has the same fixed
        points, and saves a pass over memory."""
        return 1 - self.rate * self.weight_decay / (1 - self.momentum)


class Spread(NamedTuple):
    """A batch of ``whole`` rows that the processes have divided."""

    strategy: Strategy
    whole: int


class _Velocity(nn.Module):
    """The momentum of one parameter: u ← momentum · u + rate · gradient, and then θ ← θ + u."""

    value: Tensor

    def __init__(self, parameter: Tensor) -> None:
        super().__init__()
        self.register_buffer("value", torch.zeros_like(parameter))

    def move_weight(self, weight: Tensor, left: Tensor, right: Tensor, pace: Pace) -> None:
        """The gradient is left′ right."""
        self.value.addmm_(left.T, right, beta=pace.momentum, alpha=pace.rate)
        torch.add(self.value, weight, alpha=pace.shrinkage, out=weight)

    def move_sparsely(self, weight: Tensor, left: SparseRows, offsets: Tensor, right: Tensor, pace: Pace) -> None:
        """The same, where ``left`` is transposed already, and each of its rows is still to lose its offset."""
        left.move(offsets, right, self.value, weight, pace.rate, pace.momentum, pace.shrinkage)

    def move_bias(self, bias: Tensor, rows: Tensor, shares: Tensor, pace: Pace) -> None:
        """The gradient is rows′ shares."""
        bias.add_(self.value.addmv_(rows.T, shares, beta=pace.momentum, alpha=pace.rate))


class ContrastiveUpdate(nn.Module):
    """Ascends ⟨vh′⟩ under the data less ⟨vh′⟩ at the ends of Gibbs chains: equation (7) of the dimensionality paper.

    If the last ``free_labels`` visible columns are a label, each chain begins by drawing it from p(y | features).
    """

    chains: Tensor | None
    """The visible states of the persistent chains: (B, N), or under parallel tempering (B, temperatures, N)."""
    swapped: Tensor | None = None
    """The share of the last batch's swaps between temperatures that were accepted."""
    hidden_mean: Tensor
    """A running mean under the data, for centring and sparsity."""

    def __init__(self, rbm: RBM, settings: Contrastive, chains: Tensor | None = None, free_labels: int = 0) -> None:
        super().__init__()
        self.rbm, self.settings, self.free_labels = rbm, settings, free_labels
        self.weight, self.visible_bias = _Velocity(rbm.weight), _Velocity(rbm.visible_bias)
        self.hidden_bias = _Velocity(rbm.hidden_bias)
        self.register_buffer("chains", chains)
        self.register_buffer("hidden_mean", rbm.encode(rbm.visible_mean[None])[0].detach())

    @torch.no_grad()
    def forward(
        self, v: Tensor, steps: int, pace: Pace, generator: Generator, spread: Spread | None = None
    ) -> tuple[Tensor, Tensor]:
        """Learn from a batch. Returns its reconstruction from sampled hidden units, and the chains' visible ends."""
        rbm, gibbs, chains = self.rbm, self.rbm.sampler(), self.chains
        if spread is not None and chains is not None:
            chains = chains[shard(spread.strategy, len(chains))]
        if self.free_labels:
            a = gibbs.up(v)
            h, drawn = rbm.hidden.mean(a), rbm.hidden.sample(self._relabelled(a, v, generator), generator)
        else:
            h, drawn = rbm.hidden.mean_and_sample(gibbs.up(v), generator)
        below = gibbs.down(drawn)
        if chains is not None:
            reconstruction = rbm.visible.mean(below)
            fantasy = self._advance(gibbs, chains, steps, generator)
        elif self.settings.sample_visible:
            reconstruction, drawn = rbm.visible.mean_and_sample(below, generator)
            fantasy = gibbs.run(drawn, steps - 1, generator)
        else:
            fantasy = reconstruction = rbm.visible.mean(below)
            for _ in range(steps - 1):
                fantasy = rbm.visible.mean(gibbs.down(rbm.hidden.sample(gibbs.up(fantasy), generator)))
        states: Sequence[Tensor] = v, h, fantasy, rbm.hidden.mean(gibbs.up(fantasy))
        self._ascend(*(states if spread is None else self._join(states, spread)), pace=pace)
        return reconstruction, fantasy

    def _advance(self, gibbs: Gibbs, chains: Tensor, steps: int, generator: Generator) -> Tensor:
        """Move persistent chains on, in place. Returns those of the model itself."""
        if chains.ndim == 2:
            return chains.copy_(gibbs.run(chains, steps, generator))
        betas = torch.linspace(1, self.settings.hottest, chains.shape[1], dtype=chains.dtype, device=chains.device)
        moved, self.swapped = self.rbm.tempered(gibbs).exchange(chains, betas, steps, generator)
        return chains.copy_(moved)[:, 0]

    def _relabelled(self, a: Tensor, v: Tensor, generator: Generator) -> Tensor:
        """The Bernoulli hidden units' natural parameters, with a label drawn in place of v's.

        Given the hidden units a label is all but certain, so an ordinary chain never leaves its class. This step sums
        them out. Like any Gibbs step, it leaves the model's distribution as it is.
        """
        count = self.free_labels
        weights = self.rbm.weight[-count:]
        shared = torch.addmm(a, v[:, -count:], weights, alpha=-1)
        # softplus(s + w) − softplus(s) = log(1 + σ(s)(eʷ − 1)), which is the cheaper.
        gains = (shared.sigmoid()[:, None] * weights.expm1()).add_(1).log_().sum(2)
        return shared.addmm_(Softmax(count).sample(gains + self.rbm.visible_bias[-count:], generator), weights)

    def _join(self, states: Sequence[Tensor], spread: Spread) -> Sequence[Tensor]:
        if self.chains is None:
            return join(*spread, *states)
        count = len(self.chains)
        chains, fantasy_h = join(spread.strategy, count, self.chains[shard(spread.strategy, count)], states[3])
        self.chains.copy_(chains)
        return *join(*spread, *states[:2]), chains if chains.ndim == 2 else chains[:, 0], fantasy_h

    def _ascend(self, v: Tensor, h: Tensor, fantasy_v: Tensor, fantasy_h: Tensor, *, pace: Pace) -> None:
        rbm, settings = self.rbm, self.settings
        if settings.centring or settings.sparsity_target is not None:
            self.hidden_mean.lerp_(h.mean(0), _SLIDE)
        if settings.sparsity_target is not None:
            # The gradient of the cross-entropy between the target and the mean, for the weights and the bias alike.
            h = h.add(settings.sparsity_target - self.hidden_mean, alpha=settings.sparsity_cost)

        # Both phases in one product: each row counts with its share, which is negative for the chains.
        shares = v.new_full((len(v) + len(fantasy_v),), -1 / len(fantasy_v))
        shares[: len(v)] = 1 / len(v)
        left, right = torch.cat([v, fantasy_v]), torch.cat([h, fantasy_h])
        visible_shares = hidden_shares = shares
        sparse = sparse_rows(left.T, rbm.hidden.size)
        if settings.centring:
            # The step of the model in (v − μ, h − λ), mapped back: Δb loses ΔW λ, and Δc loses ΔW′μ.
            # Gaussian hidden units keep λ = 0: their rate is so low that b alone cannot keep up with the weights.
            offset = self.hidden_mean * rbm.hidden.bounded
            left, right = left.sub_(rbm.visible_mean), right.sub_(offset)
            visible_shares = shares * (1 - right @ offset)
            hidden_shares = shares * (1 - left @ rbm.visible_mean)
        self.visible_bias.move_bias(rbm.visible_bias, left, visible_shares, pace)
        self.hidden_bias.move_bias(rbm.hidden_bias, right, hidden_shares, pace)
        right.mul_(shares[:, None])
        if sparse is None:
            self.weight.move_weight(rbm.weight, left, right, pace)
        else:
            self.weight.move_sparsely(rbm.weight, sparse, rbm.visible_mean * settings.centring, right, pace)


class WakeSleepUpdate(nn.Module):
    """The delta rules of one directed layer. Each direction learns to predict the states that the other one drew."""

    def __init__(self, layer: DirectedLayer) -> None:
        super().__init__()
        self.layer = layer
        self.generative_weight = _Velocity(layer.generative_weight)
        self.generative_bias = _Velocity(layer.generative_bias)
        self.recognition_weight = _Velocity(layer.recognition_weight)
        self.recognition_bias = _Velocity(layer.recognition_bias)

    @torch.no_grad()
    def wake(self, v: Tensor, h: Tensor, pace: Pace, spread: Spread | None = None) -> Tensor:
        """Ascend log p(v | h), where h was drawn from v. Returns the prediction of v."""
        layer = self.layer
        prediction = layer.visible.mean(layer.down(h))
        error = v - prediction
        if spread is not None:
            h, error = join(*spread, h, error)
        shares = h.new_full((len(h),), 1 / len(h))
        self.generative_bias.move_bias(layer.generative_bias, error, shares, pace)
        self.generative_weight.move_weight(layer.generative_weight, h, error.div_(len(h)), pace)
        return prediction

    @torch.no_grad()
    def sleep(self, v: Tensor, h: Tensor, pace: Pace, spread: Spread | None = None) -> None:
        """Ascend log q(h | v), where the pair was drawn from the model, or h from its posterior."""
        layer = self.layer
        error = h - layer.hidden.mean(layer.up(v))
        if spread is not None:
            v, error = join(*spread, v, error)
        shares = v.new_full((len(v),), 1 / len(v))
        self.recognition_bias.move_bias(layer.recognition_bias, error, shares, pace)
        self.recognition_weight.move_weight(layer.recognition_weight, v, error.div_(len(v)), pace)
