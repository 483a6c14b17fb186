"""What every exponential family offers."""

__all__ = ["ContinuousUnit", "Support", "Unit", "normal_like", "uniform_like"]

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor


@dataclass(frozen=True)
class Support:
    """The closed interval that holds a unit's values, and whether it takes only the integers in it."""

    lower: float
    upper: float
    discrete: bool = False

    def contains(self, x: Tensor) -> Tensor:
        """Whether each element is finite and within the interval. Means of discrete units count as within."""
        return (x >= self.lower) & (x <= self.upper) & x.isfinite()

    def __str__(self) -> str:
        left = "(-inf" if math.isinf(self.lower) else f"[{self.lower:g}"
        right = "inf)" if math.isinf(self.upper) else f"{self.upper:g}]"
        return f"{left}, {right}"


class Unit(ABC):
    """A family p(x; a) = p₀(x) exp(a x − K(a)), in its natural parameter a.

    The last axis of every argument runs over a layer's elements. ``log_partition`` and ``log_base`` return terms whose
    sum over that axis is the layer's value. All methods but ``sample`` are differentiable.
    """

    name: ClassVar[str]
    support: ClassVar[Support]
    natural_limit: ClassVar[float] = math.inf
    """K(a) is finite for a below this."""

    @abstractmethod
    def log_partition(self, a: Tensor) -> Tensor:
        """K(a)."""

    @abstractmethod
    def mean(self, a: Tensor) -> Tensor:
        """λ(a) = K′(a)."""

    @abstractmethod
    def variance(self, a: Tensor) -> Tensor:
        """K″(a)."""

    @abstractmethod
    def sample(self, a: Tensor, generator: Generator | None = None) -> Tensor:
        """One draw for each element of a."""

    def natural(self, mean: Tensor) -> Tensor:
        """λ⁻¹(mean), for means strictly inside the support."""
        raise NotImplementedError

    def mean_and_sample(self, a: Tensor, generator: Generator | None = None) -> tuple[Tensor, Tensor]:
        """Both, for units that can share the work."""
        return self.mean(a), self.sample(a, generator)

    def log_base(self, x: Tensor) -> Tensor:
        """log p₀(x)."""
        return torch.zeros_like(x)

    def log_prob(self, x: Tensor, a: Tensor) -> Tensor:
        """log p(x; a) of a whole layer: (..., N), (..., N) -> (...)."""
        return (a * x + self.log_base(x)).sum(-1) - self.log_partition(a).sum(-1)


class ContinuousUnit(Unit):
    """A unit with a density. Its member at a = 0 is the maximum-entropy reference of a PBN's data range."""

    @abstractmethod
    def third_cumulant(self, a: Tensor) -> Tensor:
        """K‴(a)."""

    def cumulants(self, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """K, K′ and K″ together, for solvers. Not differentiable in general."""
        return self.log_partition(a), self.mean(a), self.variance(a)


def uniform_like(like: Tensor, generator: Generator | None) -> Tensor:
    """Draws from [0, 1) in the shape, dtype and device of ``like``. The generator may be on any device."""
    device = like.device if generator is None else generator.device
    return torch.rand(like.shape, dtype=like.dtype, device=device, generator=generator).to(like.device)


def normal_like(like: Tensor, generator: Generator | None) -> Tensor:
    """Standard normal draws in the shape, dtype and device of ``like``. The generator may be on any device."""
    device = like.device if generator is None else generator.device
    return torch.randn(like.shape, dtype=like.dtype, device=device, generator=generator).to(like.device)
