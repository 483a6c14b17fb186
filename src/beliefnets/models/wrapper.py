"""A model that adds something to another, and leaves every other question to it."""

__all__ = ["Wrapper", "find_wrapper", "unwrapped"]

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis


class Wrapper(Model):
    def __init__(self, model: Model, **arguments: Any) -> None:
        super().__init__(model=model, **arguments)
        self.model = model

    @property
    def is_calibrated(self) -> bool:
        return self.model.is_calibrated

    def class_scores(self, x: Tensor) -> Tensor:
        return self.model.class_scores(x)

    def prediction_set(self, x: Tensor, coverage: float) -> Tensor:
        return self.model.prediction_set(x, coverage)

    def expected_target(self, x: Tensor) -> Tensor:
        return self.model.expected_target(x)

    def interval(self, x: Tensor, coverage: float) -> Tensor:
        return self.model.interval(x, coverage)

    def contributions(self, x: Tensor, answers: Tensor) -> Tensor:
        return self.model.contributions(x, answers)

    def free_energy(self, x: Tensor) -> Tensor:
        return self.model.free_energy(x)

    def run_chains(self, x: Tensor | int, sweeps: int, generator: Generator) -> Tensor:
        return self.model.run_chains(x, sweeps, generator)

    def couplings(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.model.couplings()

    def attribute(self, x: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        return self.model.attribute(x, score)

    def member_inputs(self, x: Tensor) -> Tensor:
        return self.model.member_inputs(x)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return self.model.assess(x, y)

    def log_density(self, x: Tensor) -> Tensor:
        return self.model.log_density(x)

    def basis(self) -> Basis:
        return self.model.basis()

    def typicality(self, x: Tensor) -> Tensor:
        return self.model.typicality(x)

    def explain(self, x: Tensor) -> Tensor:
        return self.model.explain(x)

    def impute(self, x: Tensor) -> Tensor:
        return self.model.impute(x)

    def encode(self, x: Tensor) -> Tensor:
        return self.model.encode(x)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.model.reconstruct(x)

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        return self.model.sample(count, label, generator, method)

    def family_weights(self) -> dict[str, float]:
        return self.model.family_weights()

    def filters(self) -> dict[str, Tensor]:
        return self.model.filters()


W = TypeVar("W", bound=Wrapper)


def find_wrapper(model: Model, kind: type[W]) -> W | None:
    while isinstance(model, Wrapper) and not isinstance(model, kind):
        model = model.model
    return model if isinstance(model, kind) else None


def unwrapped(model: Model) -> Model:
    """The model as its stages trained it, without what was added when they ended."""
    return unwrapped(model.model) if isinstance(model, Wrapper) else model
