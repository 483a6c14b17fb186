"""Sampling the PBN of a user's network, from the top down through each step (§III-H of the duality paper)."""

__all__ = ["Ancestral", "Logistic"]

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.activations import activation_named
from beliefnets.models.base import Samples
from beliefnets.models.dual.steps import Elementwise, Projecting, Steps, naming
from beliefnets.models.rejection import LEAST_EFFICIENCY, sample_by_rejection
from beliefnets.projection.manifold import Manifolds
from beliefnets.units.base import uniform_like

_LOGISTIC = activation_named("sigmoid")
# Draws are made so many at a time, so that a hopeless sampler is stopped early.
_EVIDENCE, _DRAWS_AT_ONCE = 500, 256


class Logistic(NamedTuple):
    """The density of a layer's side statistic."""

    location: Tensor
    log_scale: Tensor

    def log_prob(self, statistic: Tensor) -> Tensor:
        return _LOGISTIC.log_slope((statistic - self.location) / self.log_scale.exp()) - self.log_scale

    def sample(self, like: Tensor, generator: Generator | None) -> Tensor:
        return self.location + self.log_scale.exp() * uniform_like(like, generator).logit()


class Ancestral:
    """One call's sampler. ``sides`` are by the step's place."""

    def __init__(self, read: Steps, sides: Mapping[int, Logistic], method: str, generator: Generator | None) -> None:
        self.read, self.sides, self.method, self.generator = read, sides, method, generator
        self.projections = {place: step for place, step in enumerate(read.steps) if isinstance(step, Projecting)}
        self.lowest, self.drawn = min(self.projections), 0
        self.lost: Counter[str] = Counter()

    def sample(self, count: int) -> Samples:
        """The lowest layer is the largest, so its manifolds are sampled only for the draws that are kept."""
        features, efficiency = sample_by_rejection(partial(self._accepted, count), count)
        manifolds, features = self._locate(self.lowest, features)
        manifolds.check_found()
        rows = self._draw(self.lowest, manifolds, features)
        for step in reversed(self.read.steps[: self.lowest]):
            assert isinstance(step, Elementwise)
            rows = step.inverse(rows)
        return Samples(rows, efficiency)

    def _accepted(self, count: int, size: int) -> Tensor:
        parts = []
        for first in range(0, size, _DRAWS_AT_ONCE):
            parts.append(self._lowest_features(min(_DRAWS_AT_ONCE, size - first)))
            lost = self.lost.total()
            if self.drawn >= _EVIDENCE and self.drawn - lost < min(count, LEAST_EFFICIENCY * self.drawn):
                raise BeliefnetsError(
                    f"The sampler's efficiency is near zero: of {self.drawn} draws, {lost} had features that no input "
                    f"can give, most of them at {self.lost.most_common(1)[0][0]}. Train the PBN for its likelihood, or "
                    'let that layer narrow more, or give it a real input: data_range="real" for the first layer, and '
                    "LeakyReLU or beliefnets.Monotone before a later one."
                )
        return torch.cat(parts)

    def _lowest_features(self, size: int) -> Tensor:
        """The lowest layer's features, for those of so many draws that have a manifold in every layer."""
        self.drawn += size
        last = self.projections[max(self.projections)].offset
        rows = self.read.top.unit.sample(last.new_zeros(size, len(last)), self.generator)
        for place, step in reversed(list(enumerate(self.read.steps))):
            if isinstance(step, Elementwise):
                rows = step.inverse(rows)
                continue
            features = rows - step.offset
            if place in self.sides:
                features = torch.cat([features, self.sides[place].sample(features[:, :1], self.generator)], 1)
            manifolds, features = self._locate(place, features)
            self.lost[step.name] += len(rows) - int(manifolds.found.sum())
            if place == self.lowest:
                break
            rows = self._draw(place, manifolds, features)
        return features[manifolds.found]

    def _locate(self, place: int, features: Tensor) -> tuple[Manifolds, Tensor]:
        """The manifolds of the finite rows, and those rows."""
        step, features = self.projections[place], features[features.isfinite().all(1)]
        with naming(step):
            whole = step.whole()
            return Manifolds(features[:, : whole.features], whole, step.data_range.name), features

    def _draw(self, place: int, manifolds: Manifolds, features: Tensor) -> Tensor:
        step = self.projections[place]
        energy = features[manifolds.found, -1] if step.data_range.has_energy else None
        with naming(step):
            return manifolds.draw(manifolds.found, energy, self.method, self.generator)
