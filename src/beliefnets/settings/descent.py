"""Settings of any stage that is trained by gradient descent."""

__all__ = ["Descent", "EarlyStopping", "Optimizer", "Schedule", "check_targets"]

import inspect
from dataclasses import dataclass
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.rules import Settings, setting
from beliefnets.settings.targets import find_target


@dataclass
class Optimizer(Settings):
    name: str = setting("adam", choices=("adam", "adamw", "sgd"))
    learning_rate: float = setting(0.01, above=0)
    momentum: float = setting(0.9, at_least=0, below=1)  # Adam's β₁
    weight_decay: float = setting(0.0, at_least=0)
    _target_: str | None = None  # a class of optimiser, in place of name
    arguments: dict[str, Any] = setting({})  # of that class. They may also stand beside _target_

    def target(self, prefix: str) -> tuple[Any, dict[str, Any]]:
        """The user's class, and all its arguments but the parameters. It gets those of the keys above that it takes."""
        key, base = prefix.rstrip("."), "torch.optim.Optimizer"
        taken = inspect.signature(find_target(self._target_, key, base)).parameters
        arguments = {"lr": self.learning_rate}
        for name in ("momentum", "weight_decay"):
            if name in taken:
                arguments[name] = getattr(self, name)
            elif getattr(self, name) != getattr(Optimizer, name):
                raise BeliefnetsError(f"{self._target_} has no {name}. Set {prefix}{name}={getattr(Optimizer, name)}.")
        arguments |= {name: value for name, value in self.arguments.items() if name != "_partial_"}
        return find_target(self._target_, key, base, [next(iter(taken)), *arguments]), arguments

    def check_together(self, prefix: str) -> None:
        _check_arguments(self, prefix)


@dataclass
class Schedule(Settings):
    name: str = setting("constant", choices=("constant", "cosine", "exponential", "one_cycle"))
    final_ratio: float = setting(0.01, above=0, at_most=1)  # the last learning rate over the largest
    _target_: str | None = None  # a class of learning-rate scheduler, in place of name and final_ratio
    arguments: dict[str, Any] = setting({})  # of that class. They may also stand beside _target_
    interval: str = setting("step", choices=("step", "epoch"))  # how often that class's step is called

    def target(self, prefix: str) -> tuple[Any, dict[str, Any]]:
        """The user's class, and all its arguments but the optimiser."""
        arguments = {name: value for name, value in self.arguments.items() if name != "_partial_"}
        base = "torch.optim.lr_scheduler.LRScheduler"
        return find_target(self._target_, prefix.rstrip("."), base, ["optimizer", *arguments]), arguments

    def check_together(self, prefix: str) -> None:
        _check_arguments(self, prefix)
        if self.interval != "step" and self._target_ is None:
            raise BeliefnetsError(f"The built-in schedules move at every step. Remove {prefix}interval.")


@dataclass
class EarlyStopping(Settings):
    """Stop when the validation loss has stopped falling, and go back to the best weights."""

    patience: int | None = setting(None, at_least=1)  # in checks; null never stops early
    min_delta: float = setting(0.0, at_least=0)
    every: int = setting(10, at_least=1)  # optimiser steps between checks


@dataclass
class Descent(Settings):
    optimizer: Optimizer = setting(Optimizer())
    schedule: Schedule = setting(Schedule())
    early_stopping: EarlyStopping = setting(EarlyStopping())


def check_targets(settings: Settings, prefix: str = "") -> None:
    """Import and check the user's optimisers and schedulers. ``check`` does not, so a checkpoint imports none."""
    if isinstance(settings, Optimizer | Schedule) and settings._target_ is not None:
        settings.target(prefix)
    for key, value in settings.values(prefix):
        if isinstance(value, Settings):
            check_targets(value, f"{key}.")


def _check_arguments(settings: Optimizer | Schedule, prefix: str) -> None:
    if settings.arguments and settings._target_ is None:
        raise BeliefnetsError(f"{prefix}arguments are for a class of your own. Add {prefix}_target_=CLASS.")
