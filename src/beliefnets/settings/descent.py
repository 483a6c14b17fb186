"""Settings of any stage that is trained by gradient descent."""

__all__ = ["Descent", "EarlyStopping", "Optimizer", "Schedule"]

from dataclasses import dataclass

from beliefnets.settings.rules import Settings, setting


@dataclass
class Optimizer(Settings):
    name: str = setting("adam", choices=("adam", "adamw", "sgd"))
    learning_rate: float = setting(0.01, above=0)
    momentum: float = setting(0.9, at_least=0, below=1)  # Adam's β₁
    weight_decay: float = setting(0.0, at_least=0)


@dataclass
class Schedule(Settings):
    name: str = setting("constant", choices=("constant", "cosine", "exponential", "one_cycle"))
    final_ratio: float = setting(0.01, above=0, at_most=1)  # the last learning rate over the largest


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
