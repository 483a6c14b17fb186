import pytest
import torch

from beliefnets.data.splits import Split, Splits
from beliefnets.models.boltzmann import sparse
from beliefnets.settings.boltzmann import Annealing, Contrastive, Rbm
from beliefnets.training import checkpoints
from beliefnets.training.boltzmann.updates import ContrastiveUpdate, Pace
from tests.fitting import train
from tests.models.enumeration import Joint, assert_frequencies, random_rbm, seeded
from tests.steps import before_steps

DATA = Splits(Split((torch.rand(24, 40, generator=seeded()) < 0.2).float()), None, None, [], (5, 8), levels=1)


@pytest.mark.parametrize("hidden", ["bernoulli", "gaussian"])
def test_each_temperature_keeps_its_own_distribution(hidden):
    rbm, betas = random_rbm("bernoulli", hidden), torch.tensor([1.0, 0.6, 0.1]).double()
    rbm.visible_mean.copy_(torch.tensor([0.2, 0.5, 0.9]))
    path = rbm.tempered()
    chains, swapped = path.exchange(torch.zeros(6000, 3, 3).double(), betas, 15, seeded())
    assert 0.3 < swapped < 0.95
    for level, beta in enumerate(betas):
        warm = random_rbm("bernoulli", hidden).requires_grad_(False)
        warm.weight.mul_(beta), warm.hidden_bias.mul_(beta), warm.visible_bias.lerp_(path.base, 1 - beta)
        joint = Joint(warm)
        assert_frequencies(chains[:, level], joint.v, joint.visible_mass)


def test_tempering_reaches_a_mode_that_persistent_chains_never_find():
    # Half of the mass is on all zeros, and half on all ones.
    rbm = random_rbm([("bernoulli", 6)], [("bernoulli", 4)]).requires_grad_(False)
    rbm.weight.fill_(4), rbm.visible_bias.fill_(-8), rbm.hidden_bias.fill_(-12)

    def share_on(*shape):
        update = ContrastiveUpdate(rbm, Contrastive(), torch.zeros(shape).double())
        return update(torch.zeros(2, 6).double(), 100, Pace(0, 0, 0), seeded())[1].mean()

    assert share_on(400, 6) < 0.02
    assert share_on(400, 6, 6) == pytest.approx(0.5, abs=0.08)


def test_the_number_of_steps_follows_its_schedule(monkeypatch):
    taken, forward = [], ContrastiveUpdate.forward
    monkeypatch.setattr(ContrastiveUpdate, "forward", lambda *given: taken.append(given[2]) or forward(*given))
    train(Rbm(hidden=3, epochs=4, batch_size=12, gibbs_steps=1, final_gibbs_steps=10), DATA)
    assert taken == [1, 1, 4, 4, 7, 7, 10, 10]


def test_a_sparse_tempered_fit_on_a_schedule_resumes_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(sparse, "LEAST_WORK", 0)
    monkeypatch.setattr(checkpoints, "PAUSE_OVER_COPY", 0)
    settings = Rbm(hidden=33, epochs=4, batch_size=12, final_gibbs_steps=4, temperatures=3, hottest=0.5)
    settings.initial_bias, settings.annealing = -3, Annealing(steps=0)
    whole, steps = train(settings, DATA), []

    def stop_once(stage):
        steps.append(stage.step)
        if len(steps) == 6:
            raise SystemExit

    before_steps(stop_once, monkeypatch.setattr)
    with pytest.raises(SystemExit):
        train(settings, DATA, folder=tmp_path)
    resumed = train(settings, DATA, folder=tmp_path)
    assert steps[6:] == [4, 5, 6, 7]
    torch.testing.assert_close(resumed.model.module.state_dict(), whole.model.module.state_dict(), rtol=0, atol=0)
    assert resumed.curves == whole.curves
    assert all(0 < share < 1 for _, share in whole.curves["rbm/train_swapped_fraction"])
