import os
import signal

import pytest
import torch

from beliefnets import BeliefnetsError
from beliefnets.data.splits import Split, Splits
from beliefnets.settings.descent import Descent, EarlyStopping, Optimizer, Schedule
from beliefnets.training.descent import DescentStage
from beliefnets.training.runner import Runner


class Walk(DescentStage):
    """Moves one number from 0 toward the data, and notes each step's learning rate."""

    loss_name = "squared_error"

    def __init__(self, settings, on_step=lambda: None):
        super().__init__(settings, "model")
        self.place, self.rates, self.on_step = torch.nn.Parameter(torch.zeros(())), [], on_step

    def loss(self, batch):
        if self.training:
            self.rates.append(self.trainer.optimizers[0].param_groups[0]["lr"])
            self.on_step()
        return (self.place - batch.x).square().mean()


def fit(stage, steps=41, validation=None):
    runner = Runner()
    splits = Splits(Split(torch.ones(4, 1)), validation and Split(torch.full((4, 1), validation)), None, [], (1,))
    runner.fit("walk", stage, splits, batch_size=2, steps=steps, validate_every=stage.settings.early_stopping.every)
    return runner.tracker.curves


@pytest.mark.parametrize("name", ["adam", "adamw", "sgd"])
def test_each_optimiser_converges(name):
    stage = Walk(Descent(Optimizer(name, 0.1, momentum=0.5)))
    curves = fit(stage)
    assert stage.place.item() == pytest.approx(1, abs=0.02)
    assert [step for step, _ in curves["walk/train_squared_error"]] == [*range(2, 41, 2), 41]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("constant", {0: 1, 40: 1}),
        ("cosine", {0: 1, 20: 0.52, 40: 0.04}),
        ("exponential", {0: 1, 20: 0.2, 40: 0.04}),
        ("one_cycle", {0: 0.04, 12: 1, 40: 0.04}),
    ],
)
def test_schedules(name, expected):
    stage = Walk(Descent(Optimizer(learning_rate=1), Schedule(name, 0.04)))
    fit(stage)
    assert {step: stage.rates[step] for step in expected} == pytest.approx(expected)


def test_early_stopping_stops_and_returns_to_the_best_weights():
    stage = Walk(Descent(Optimizer(learning_rate=0.01), early_stopping=EarlyStopping(patience=2, every=5)))
    curves = fit(stage, steps=500, validation=0.2)
    assert [step for step, _ in curves["walk/validation_squared_error"]] == [5, 10, 15, 20, 25, 30]
    assert stage.place.item() == pytest.approx(0.2, abs=0.01)


def test_divergence_names_the_learning_rate():
    with pytest.raises(BeliefnetsError, match=r"Lower model\.optimizer\.learning_rate from 1000"):
        fit(Walk(Descent(Optimizer("sgd", 1000))))


def test_sigterm_is_not_a_success():
    with pytest.raises(SystemExit) as stop:
        fit(Walk(Descent(), lambda: os.kill(os.getpid(), signal.SIGTERM)))
    assert stop.value.code == 143
