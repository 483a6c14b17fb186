"""The restricted Boltzmann machine over any proper pair of units. With Gaussian hidden units it is the harmonium."""

__all__ = ["RBM", "SAMPLING_SWEEPS", "choose_method"]

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.boltzmann.chains import Gibbs, Tempered
from beliefnets.models.boltzmann.unit_groups import Side, UnitGroup, basis_of

SAMPLING_SWEEPS = 500
_START_DEVIATION = 0.01
_IMPUTING_SWEEPS = 200


class RBM(Model):
    """p(v, h) = p₀(v) p₀(h) exp(b′v + c′h + v′Wh)/Z, with W of N×M: equations (1) and (2) of the dimensionality paper.

    p₀ is the units' base measure: a standard normal for Gaussian units, and 1 for the others.
    """

    kind = "rbm"
    visible_mean: Tensor
    """The training data's, from which chains start."""
    log_partition: Tensor
    """log Z, once it has been measured."""
    log_partition_error: Tensor
    """Its standard error: 0 if it is exact, and infinite until it has been measured."""

    def __init__(self, visible: Sequence[UnitGroup], hidden: Sequence[UnitGroup]) -> None:
        super().__init__(visible=list(visible), hidden=list(hidden))
        self.visible, self.hidden = Side(visible), Side(hidden)
        if not (self.visible.bounded or self.hidden.bounded):
            raise BeliefnetsError(
                "An RBM with Gaussian units on both sides has no density once its weights grow. Make one side "
                "bernoulli, ted or softmax."
            )
        self.weight = nn.Parameter(torch.zeros(self.visible.size, self.hidden.size))
        self.visible_bias = nn.Parameter(torch.zeros(self.visible.size))
        self.hidden_bias = nn.Parameter(torch.zeros(self.hidden.size))
        self.register_buffer("visible_mean", self.visible.mean(torch.zeros(self.visible.size)))
        self.register_buffer("log_partition", torch.zeros((), dtype=torch.float64))
        self.register_buffer("log_partition_error", torch.full((), math.inf, dtype=torch.float64))

    @torch.no_grad()
    def initialise(self, v: Tensor, generator: Generator, hidden_bias: float = 0.0) -> None:
        """Small random weights, and biases under which v has the data's mean and h that natural parameter."""
        self.visible_mean.copy_(v.mean(0))
        self.weight.copy_(_START_DEVIATION * torch.randn(self.weight.shape, generator=generator))
        self.visible_bias.copy_(self.visible.natural(self.visible_mean))
        self.hidden_bias.copy_(hidden_bias - self.visible_mean @ self.weight)

    def up(self, v: Tensor) -> Tensor:
        """The natural parameter of p(h | v), c + W′v: (B, N) -> (B, M)."""
        return torch.addmm(self.hidden_bias, v, self.weight)

    def down(self, h: Tensor) -> Tensor:
        """The natural parameter of p(v | h), b + Wh: (B, M) -> (B, N)."""
        return nn.functional.linear(h, self.weight, self.visible_bias)

    def free_energy(self, v: Tensor) -> Tensor:
        """F(v) = −log p₀(v) − b′v − Σ K(c + W′v), so that p(v) = exp(−F(v))/Z: (B, N) -> (B,)."""
        return -self.visible.log_base(v) - v @ self.visible_bias - self.hidden.log_partition(self.up(v))

    def hidden_free_energy(self, h: Tensor) -> Tensor:
        """The same with the sides exchanged: (B, M) -> (B,)."""
        return -self.hidden.log_base(h) - h @ self.hidden_bias - self.visible.log_partition(self.down(h))

    def sampler(self) -> Gibbs:
        """For the weights as they are now."""
        return Gibbs(self.visible, self.hidden, self.weight, self.visible_bias, self.hidden_bias)

    def tempered(self, sampler: Gibbs | None = None) -> Tempered:
        """The way to this model from independent units with the data's means."""
        return Tempered(sampler or self.sampler(), self.visible.natural(self.visible_mean))

    @torch.no_grad()
    def gibbs(self, v: Tensor, sweeps: int, generator: Generator | None, clamped: Tensor | None = None) -> Tensor:
        """Each row after so many sweeps of v -> h -> v. The last columns are held at ``clamped``, (B, K), if given."""
        return self.sampler().run(v, sweeps, generator, clamped)

    def run_chains(self, x: Tensor | int, sweeps: int, generator: Generator) -> Tensor:
        return self.gibbs(self.tempered().start(x, generator) if isinstance(x, int) else x, sweeps, generator)

    def couplings(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.weight.T, self.hidden_bias, self.visible_bias

    @torch.no_grad()
    def settle(self, count: int, generator: Generator, clamped: Tensor | None = None) -> Tensor:
        """The natural parameters of v, (count, N), at the end of long chains that start from independent units."""
        v = self.visible.sample(self.visible.natural(self.visible_mean).expand(count, -1), generator)
        if clamped is not None:
            v[:, -clamped.shape[1] :] = clamped
        return self.down(self.hidden.sample(self.up(self.gibbs(v, SAMPLING_SWEEPS, generator, clamped)), generator))

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """The method "gibbs" gives the ends of the chains, and "mean" leaves out the noise of their last step."""
        if label is not None:
            self._refuse("sample a chosen class")
        method = choose_method(method, "gibbs", "mean")
        a = self.settle(count, generator)
        return Samples(self.visible.mean(a) if method == "mean" else self.visible.sample(a, generator))

    def encode(self, x: Tensor) -> Tensor:
        return self.hidden.mean(self.up(x))

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.visible.mean(self.down(self.encode(x)))

    def log_density(self, x: Tensor) -> Tensor:
        """−F(x) − log Z. Grey values in Bernoulli units give a lower bound on its mean over random binarisations."""
        return (-self.free_energy(x) - self.measured_log_partition()).to(x.dtype)

    def measured_log_partition(self) -> Tensor:
        if not self.log_partition_error.isfinite():
            raise NotOfferedError(
                "This model cannot give a log-density, because its log Z was not measured. Train it with "
                "model.annealing.steps above 0. start_from keeps its weights, with model.epochs=0 for an RBM and "
                "model.up_down.epochs=0 for a DBN."
            )
        return self.log_partition

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return Assessment.of_density(self.log_density(x) if self.log_partition_error.isfinite() else None)

    def basis(self) -> Basis:
        return basis_of(self.visible.groups)

    @torch.no_grad()
    def impute(self, x: Tensor) -> Tensor:
        """The mean over a Gibbs chain that holds the known pixels. Its seed is fixed, so that answers repeat."""
        gaps, generator = x.isnan(), torch.Generator().manual_seed(0)
        v, total = self.visible_mean.where(gaps, x), torch.zeros_like(x)
        for _ in range(_IMPUTING_SWEEPS):
            mean, drawn = self.visible.mean_and_sample(self.down(self.hidden.sample(self.up(v), generator)), generator)
            v, total = drawn.where(gaps, x), total + mean
        return total / _IMPUTING_SWEEPS

    def filters(self) -> dict[str, Tensor]:
        return {"weights": self.visible.per_unit(self.weight.detach().T)}


def choose_method(method: str | None, *known: str) -> str:
    """The sampler that was asked for, or else the first."""
    if method is not None and method not in known:
        raise BeliefnetsError(f"This model has no sampling method {method!r}. Choose one of: {', '.join(known)}.")
    return method or known[0]
