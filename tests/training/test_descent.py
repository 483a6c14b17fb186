import os
import signal

import pytest
import torch

from beliefnets import BeliefnetsError
from beliefnets.data.splits import Split
from beliefnets.settings.descent import Descent, EarlyStopping, Optimizer, Schedule
from beliefnets.training.descent import DescentStage
from tests.fitting import run_stage


class Walk(DescentStage):
    """Moves one number from 0 toward the data, and notes each step's learning rate."""

    loss_name = "squared_error"

    def __init__(self, settings, on_step=lambda: None, steps=41):
        super().__init__("walk", settings, batch_size=2, steps=steps)
        self.place, self.rates, self.on_step = torch.nn.Parameter(torch.zeros(())), [], on_step

    def loss(self, batch):
        if self.training:
            self.rates.append(self.optimizer.param_groups[0]["lr"])
            self.on_step()
        return (self.place - batch.x).square().mean()


def fit(stage, validation=None):
    return run_stage(stage, Split(torch.ones(4, 1)), validation and Split(torch.full((4, 1), validation)))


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
    stage = Walk(Descent(Optimizer(learning_rate=0.01), early_stopping=EarlyStopping(patience=2, every=5)), steps=500)
    curves = fit(stage, validation=0.2)
    assert [step for step, _ in curves["walk/validation_squared_error"]] == [5, 10, 15, 20, 25, 30]
    assert stage.place.item() == pytest.approx(0.2, abs=0.01)


def test_divergence_names_the_learning_rate():
    with pytest.raises(BeliefnetsError, match=r"Lower model\.optimizer\.learning_rate from 1000"):
        fit(Walk(Descent(Optimizer("sgd", 1000))))


def test_sigterm_is_not_a_success():
    with pytest.raises(SystemExit) as stop:
        fit(Walk(Descent(), lambda: os.kill(os.getpid(), signal.SIGTERM)))
    assert stop.value.code == 143


def test_a_users_optimiser_and_scheduler_get_their_arguments():
    optimizer = Optimizer(learning_rate=0.5, momentum=0.0, _target_="torch.optim.RMSprop", arguments={"alpha": 0.7})
    arguments = {"step_size": 2, "gamma": 0.1}
    for interval, rates in {"step": [0.5, 0.5, 0.05, 0.05, 0.005], "epoch": [0.5, 0.5, 0.5, 0.5, 0.05]}.items():
        schedule = Schedule(_target_="torch.optim.lr_scheduler.StepLR", arguments=arguments, interval=interval)
        fit(stage := Walk(Descent(optimizer, schedule), steps=5))
        assert (type(stage.optimizer), stage.optimizer.defaults["alpha"]) == (torch.optim.RMSprop, 0.7)
        assert stage.rates == pytest.approx(rates)


def test_a_plateau_scheduler_watches_the_stages_validation_loss():
    schedule = Schedule(_target_="torch.optim.lr_scheduler.ReduceLROnPlateau", arguments={"patience": 0})
    stage = Walk(Descent(Optimizer(learning_rate=0.01), schedule, EarlyStopping(every=2)), steps=7)
    # Every step leads away from the validation set.
    fit(stage, validation=-1.0)
    assert stage.rates == pytest.approx([0.01] * 4 + [0.001] * 2 + [0.0001])


def test_an_optimiser_that_calls_its_closure_many_times_counts_one_step():
    curves = fit(stage := Walk(Descent(Optimizer(learning_rate=1, _target_="torch.optim.LBFGS")), steps=2))
    assert stage.place.item() == pytest.approx(1)
    assert [step for step, _ in curves["walk/train_squared_error"]] == [2]
