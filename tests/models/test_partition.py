import statistics

import pytest
import torch

from beliefnets.models.boltzmann.partition import (
    annealed_log_partition,
    exact_log_partition,
    least_log_partition,
    measure_log_partition,
    reverse_log_partition,
)
from beliefnets.settings.boltzmann import Annealing
from tests.models.enumeration import Joint, each_pair, random_rbm, seeded


@each_pair
def test_enumeration_gives_log_z_wherever_a_side_is_discrete(visible, hidden):
    rbm = random_rbm(visible, hidden)
    if {visible, hidden} & {"bernoulli", "softmax"}:
        assert exact_log_partition(rbm) == pytest.approx(Joint(rbm).log_z.item(), abs=1e-8)
    else:
        assert exact_log_partition(rbm) is None


def test_enumeration_covers_mixed_groups_and_stops_at_its_limit():
    rbm = random_rbm([("bernoulli", 2), ("softmax", 2, 3), ("bernoulli", 1)], "ted")
    assert exact_log_partition(rbm) == pytest.approx(Joint(rbm).log_z.item(), abs=1e-8)
    assert exact_log_partition(random_rbm([("bernoulli", 17)], [("bernoulli", 17)])) is None


@each_pair
def test_annealing_lands_within_its_error_bar(visible, hidden):
    rbm = random_rbm(visible, hidden)
    estimate = annealed_log_partition(rbm, 60, 200, seeded())
    assert 0 < estimate.error < 0.05
    assert abs(estimate.value - Joint(rbm).log_z) < 3 * estimate.error


def test_the_error_bar_is_the_spread_of_the_estimates():
    rbm = random_rbm([("bernoulli", 40)], [("bernoulli", 12)], scale=0.5).float()
    estimates = [annealed_log_partition(rbm, 100, 50, seeded(seed)) for seed in range(25)]
    exact = exact_log_partition(rbm)
    assert 0.6 < statistics.fmean(((e.value - exact) / e.error) ** 2 for e in estimates) ** 0.5 < 1.5
    assert all(1 <= estimate.effective_chains <= 50 for estimate in estimates)


@pytest.mark.parametrize(("visible", "hidden"), [("bernoulli", "gaussian"), ("ted", "softmax")])
def test_the_lower_bound_rises_to_log_z_as_the_states_are_covered(visible, hidden):
    rbm = random_rbm(visible, hidden, scale=0.4)
    exact, v = exact_log_partition(rbm), torch.rand(3000, rbm.visible.size).double()
    assert least_log_partition(rbm, v[:2], seeded()) < exact - 0.1
    assert least_log_partition(rbm, v, seeded()) == pytest.approx(exact)


@each_pair
def test_reverse_annealing_comes_to_log_z(visible, hidden):
    rbm = random_rbm(visible, hidden)
    v = rbm.gibbs(rbm.tempered().start(200, seeded(1)), 40, seeded(2))
    assert reverse_log_partition(rbm, v, 60, 200, seeded()) == pytest.approx(Joint(rbm).log_z.item(), abs=0.08)


def sharp_rbm():
    rbm = random_rbm([("bernoulli", 40)], [("bernoulli", 12)], scale=1.0).float()
    return rbm, rbm.gibbs(rbm.tempered().start(200, seeded()), 100, seeded(1)), exact_log_partition(rbm)


def test_hasty_estimates_lie_on_either_side_of_log_z():
    rbm, v, exact = sharp_rbm()
    forward = statistics.fmean(annealed_log_partition(rbm, 3, 20, seeded(seed)).value for seed in range(20))
    reverse = statistics.fmean(reverse_log_partition(rbm, v, 3, 20, seeded(seed)) for seed in range(20))
    assert forward + 1 < exact < reverse - 1


def test_the_steps_double_until_the_estimate_is_reliable_or_the_budget_ends():
    rbm, v, exact = sharp_rbm()
    short, long = (
        measure_log_partition(rbm, v, Annealing(steps=2, doublings=doublings, tolerance=0.2), seeded())
        for doublings in (2, 12)
    )
    assert (short.steps, long.warning) == (8, None)
    assert short.warning
    assert 8 < long.steps <= 2**10
    assert (long.forward.value, long.reverse) == pytest.approx((exact, exact), abs=0.3)
