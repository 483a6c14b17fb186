import copy

import pytest
import torch

from beliefnets.settings.boltzmann import Contrastive
from beliefnets.training.boltzmann.updates import ContrastiveUpdate, Pace, WakeSleepUpdate
from tests.models.enumeration import Joint, each_pair, random_dbn, random_rbm, seeded

PLAIN = Pace(rate=1.0, momentum=0.0, weight_decay=0.0)


def change(module, action):
    before = [parameter.detach().clone() for parameter in module.parameters()]
    action()
    return [parameter.detach() - old for parameter, old in zip(module.parameters(), before, strict=True)]


def one_step(rbm, v, pace=PLAIN, **settings):
    """The step that a copy of the RBM takes, always under the same noise, and its chains' ends."""
    rbm, ends = copy.deepcopy(rbm), []
    update = ContrastiveUpdate(rbm, Contrastive(**settings))
    return change(rbm, lambda: ends.append(update(v, 1, pace, seeded())[1])), ends[0], update


def exact_gradient(rbm):
    """Two visible states far from the model's mean, and the gradient of their mean log-likelihood."""
    joint = Joint(rbm)
    rows = (joint.v.sum(1) * (joint.visible_mass > 1e-4)).argsort(descending=True)[:2]
    return joint.v[rows], torch.autograd.grad(joint.log_mass[rows].logsumexp(1).mean(), list(rbm.parameters()))


@each_pair
def test_a_long_chain_gives_the_likelihoods_gradient(visible, hidden):
    rbm = random_rbm(visible, hidden, scale=0.5)
    v, expected = exact_gradient(rbm)
    update = ContrastiveUpdate(rbm, Contrastive())
    step = change(rbm, lambda: update(v.repeat(8000, 1), 12, PLAIN, seeded()))
    torch.testing.assert_close(step, list(expected), rtol=0, atol=0.035)
    assert expected[0].abs().max() > 0.1


def test_persistent_chains_reach_the_gradient_one_step_at_a_time():
    rbm = random_rbm("bernoulli", "bernoulli", scale=2)
    v, expected = exact_gradient(rbm)
    update, generator = ContrastiveUpdate(rbm, Contrastive(), torch.zeros(20_000, 3).double()), seeded()
    restarted = one_step(rbm, v.repeat(10_000, 1))[0]
    for _ in range(40):
        update(v, 1, PLAIN._replace(rate=0.0), generator)
    torch.testing.assert_close(change(rbm, lambda: update(v, 1, PLAIN, generator)), list(expected), rtol=0, atol=0.015)
    assert (restarted[0] - expected[0]).abs().max() > 0.05


def test_the_step_descends_the_difference_of_free_energies():
    rbm, v = random_rbm("table", "ted"), torch.rand(6, 5).double()
    for sample_visible in (True, False):
        step, ends, _ = one_step(rbm, v, sample_visible=sample_visible)
        gap = rbm.free_energy(ends).mean() - rbm.free_energy(v).mean()
        torch.testing.assert_close(step, list(torch.autograd.grad(gap, list(rbm.parameters()))))
        assert ends[:, 1:].equal(ends[:, 1:].round()) == sample_visible


def test_momentum_carries_a_step_on_and_decay_shrinks_only_the_weights():
    rbm, v = random_rbm("bernoulli", "bernoulli"), torch.rand(6, 3).double()
    first, _, update = one_step(rbm, v)
    coasting = change(update.rbm, lambda: update(v, 1, Pace(0.0, 0.8, 0.0), seeded()))
    torch.testing.assert_close(coasting, [0.8 * step for step in first])
    decayed = one_step(rbm, v, Pace(1.0, 0.5, 0.1))[0]
    torch.testing.assert_close(decayed, [first[0] - 0.2 * rbm.weight.detach(), *first[1:]])


def test_centring_is_the_step_of_the_centred_model():
    rbm, v = random_rbm("bernoulli", "ted"), torch.rand(6, 3).double()
    rbm.visible_mean.copy_(v.mean(0))
    step, ends, update = one_step(rbm, v, centring=True)
    mu, lam = v.mean(0), update.hidden_mean
    torch.testing.assert_close(lam, 0.9 * rbm.encode(mu[None])[0] + 0.1 * rbm.encode(v).mean(0))

    def uncentred(w, b, c):
        return w, b - w @ lam, c - mu @ w

    def free_energy(x, w, b, c):
        return -(x @ b + rbm.hidden.log_partition(c + x @ w)).mean()

    centred = (rbm.weight, rbm.visible_bias + rbm.weight @ lam, rbm.hidden_bias + mu @ rbm.weight)
    centred = [part.detach().requires_grad_() for part in centred]
    gap = free_energy(ends, *uncentred(*centred)) - free_energy(v, *uncentred(*centred))
    torch.testing.assert_close(step, list(uncentred(*torch.autograd.grad(gap, centred))))


@pytest.mark.parametrize("centring", [False, True])
def test_a_sparsity_target_sets_the_hidden_means(centring):
    rbm, v = random_rbm([("bernoulli", 8)], [("bernoulli", 5)], scale=0.1), torch.rand(40, 8).round().double()
    update, generator = ContrastiveUpdate(rbm, Contrastive(sparsity_target=0.1, centring=centring)), seeded()
    for _ in range(300):
        update(v, 1, Pace(0.05, 0.5, 0.0), generator)
    assert (rbm.encode(v).mean(0) - 0.1).abs().max() < 0.03


@pytest.mark.parametrize("phase", ["wake", "sleep"])
def test_wake_and_sleep_each_ascend_one_directions_likelihood(phase):
    layer = random_dbn([4, 3]).layers[0]
    v, h = torch.rand(6, 4).round().double(), torch.rand(6, 3).round().double()
    logits, target = (layer.down(h), v) if phase == "wake" else (layer.up(v), h)
    likelihood = torch.distributions.Bernoulli(logits=logits).log_prob(target).sum(1).mean()
    expected = torch.autograd.grad(likelihood, list(layer.parameters()), materialize_grads=True)
    torch.testing.assert_close(
        change(layer, lambda: getattr(WakeSleepUpdate(layer), phase)(v, h, PLAIN)), list(expected)
    )
