import math

import pytest
import torch

from beliefnets.errors import BeliefnetsError
from beliefnets.models.boltzmann import rbm as rbm_module
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from tests.models.enumeration import Joint, assert_frequencies, each_pair, random_rbm, seeded


@each_pair
def test_free_energy_is_the_energy_summed_over_the_hidden_units(visible, hidden):
    rbm = random_rbm(visible, hidden)
    joint = Joint(rbm)
    normal = joint.v[:, : {"gaussian": 2, "table": 1}.get(visible, 0)]
    log_base = torch.distributions.Normal(0.0, torch.tensor(1.0).double()).log_prob(normal).sum(1)
    expected = joint.log_mass.logsumexp(1) + joint.log_z - joint.v_weights + log_base
    torch.testing.assert_close(-rbm.free_energy(joint.v), expected, rtol=0, atol=1e-5)


@each_pair
def test_conditional_means_are_those_of_the_joint(visible, hidden):
    rbm = random_rbm(visible, hidden)
    joint = Joint(rbm)
    torch.testing.assert_close(rbm.encode(joint.v), joint.log_mass.softmax(1) @ joint.h, rtol=0, atol=1e-5)
    expected = joint.log_mass.softmax(0).T @ joint.v
    torch.testing.assert_close(rbm.visible.mean(rbm.down(joint.h)), expected, rtol=0, atol=1e-5)


@each_pair
def test_the_gibbs_chain_reaches_the_models_distribution(visible, hidden):
    rbm, count = random_rbm(visible, hidden), 8000
    joint = Joint(rbm)
    v = rbm.gibbs(joint.v[:1].expand(count, -1), 25, seeded())
    if rbm.visible.discrete:
        assert_frequencies(v, joint.v, joint.visible_mass)

    def moments(x):
        return torch.cat([x, (x[:, :, None] * x[:, None]).flatten(1)], 1)

    error = moments(v).mean(0) - joint.visible_mass @ moments(joint.v)
    assert (error.abs() <= 4.5 * moments(v).std(0) / math.sqrt(count) + 1e-9).all()


def test_samples_follow_the_model_and_means_have_its_mean(monkeypatch):
    monkeypatch.setattr(rbm_module, "SAMPLING_SWEEPS", 20)
    rbm = random_rbm("bernoulli", "gaussian")
    joint = Joint(rbm)
    assert_frequencies(rbm.sample(8000, None, seeded()).x, joint.v, joint.visible_mass)
    means = rbm.sample(8000, None, seeded(), "mean").x
    assert not means.equal(means.round())
    torch.testing.assert_close(means.mean(0), joint.visible_mass @ joint.v, rtol=0, atol=0.015)


def test_successive_gibbs_calls_under_one_seed_draw_fresh_noise():
    rbm, generator = random_rbm("bernoulli", "bernoulli"), seeded(5)
    v = torch.zeros(50, 3).double()
    first, second = rbm.gibbs(v, 1, generator), rbm.gibbs(v, 1, generator)
    assert not first.equal(second)
    assert first.equal(rbm.gibbs(v, 1, seeded(5)))
    assert not v.any()


def test_grey_values_give_a_lower_bound_on_the_mean_over_binarisations():
    rbm = random_rbm("bernoulli", "bernoulli", scale=2)
    joint, grey = Joint(rbm), torch.rand(20, 3).double()
    rbm.log_partition.copy_(joint.log_z.detach())
    rbm.log_partition_error.zero_()
    chances = (grey[:, None] * joint.v + (1 - grey[:, None]) * (1 - joint.v)).prod(2)
    assert (rbm.log_density(grey) < chances @ joint.visible_mass.log()).all()
    torch.testing.assert_close(rbm.log_density(joint.v), joint.visible_mass.log())


def test_what_it_cannot_do_is_refused():
    rbm = random_rbm("bernoulli", "bernoulli")
    with pytest.raises(BeliefnetsError, match="log Z was not measured"):
        rbm.log_density(torch.zeros(1, 3).double())
    with pytest.raises(BeliefnetsError, match="cannot sample a chosen class"):
        rbm.sample(1, 0, seeded())
    with pytest.raises(BeliefnetsError, match=r"no sampling method 'exact'.*gibbs, mean"):
        rbm.sample(1, None, seeded(), "exact")
    with pytest.raises(BeliefnetsError, match="Gaussian units on both sides"):
        RBM([UnitGroup("bernoulli", 1), UnitGroup("gaussian", 1)], [UnitGroup("gaussian", 1)])
    with pytest.raises(BeliefnetsError, match="no 'exponential' units"):
        UnitGroup("exponential", 2)


def test_data_outside_a_group_is_placed():
    side = random_rbm("table", "bernoulli").visible
    side.check(torch.tensor([[-9.0, 0, 1, 0, 1]]), "The data", "")
    with pytest.raises(BeliefnetsError, match=r"from column 4 on, holds 2 at row 0.*bernoulli units"):
        side.check(torch.tensor([[-9.0, 0, 1, 0, 2]]), "The data", "")


def test_filters_have_one_value_for_each_softmax_unit():
    rbm = random_rbm("softmax", "bernoulli")
    torch.testing.assert_close(rbm.filters()["weights"], (rbm.weight[[2, 5]] - rbm.weight[[0, 3]]).T)
