import pytest
import torch

from beliefnets.errors import BeliefnetsError
from beliefnets.models.boltzmann import dbn as dbn_module
from beliefnets.models.boltzmann import rbm as rbm_module
from beliefnets.models.boltzmann.stack import DirectedLayer
from beliefnets.models.boltzmann.unit_groups import Side, UnitGroup
from beliefnets.models.boltzmann.unrolled import UnrolledDBN
from tests.models.enumeration import Joint, assert_frequencies, dbn_log_mass, nodes, random_dbn, random_rbm, seeded


def test_scores_are_the_posterior_of_the_top_rbm():
    dbn = random_dbn([3])
    joint = Joint(dbn.top)
    mass = joint.visible_mass.view(8, 2)
    torch.testing.assert_close(dbn.class_scores(joint.v[::2, :3]).exp(), mass / mass.sum(1, keepdim=True))


def test_a_deep_network_picks_the_label_of_least_free_energy():
    dbn, x = random_dbn([4, 3, 3]), torch.rand(20, 4).double()
    features = x
    for layer in dbn.layers:
        features = torch.sigmoid(features @ layer.recognition_weight + layer.recognition_bias)
    energies = [dbn.top.free_energy(torch.cat([features, label.expand(20, 2)], 1)) for label in torch.eye(2)]
    torch.testing.assert_close(dbn.class_scores(x), (-torch.stack(energies, 1)).log_softmax(1))


@pytest.mark.parametrize("sizes", [[3], [3, 2, 2]])
def test_samples_of_each_class_follow_the_generative_model(sizes, monkeypatch):
    monkeypatch.setattr(rbm_module, "SAMPLING_SWEEPS", 20)
    dbn = random_dbn(sizes, scale=1.2)
    dbn.priors.copy_(torch.tensor([0.9, 0.1]))
    x, log_mass = dbn_log_mass(dbn)
    given_label = log_mass.softmax(0)
    for label in range(2):
        assert_frequencies(dbn.sample(10_000, label, seeded()).x, x, given_label[:, label])
    assert_frequencies(dbn.sample(10_000, None, seeded()).x, x, given_label @ dbn.priors)


def test_a_network_without_labels_does_not_classify():
    dbn = random_dbn([4, 3], classes=0)
    assert dbn.reconstruct(torch.rand(5, 4).double()).shape == (5, 4)
    with pytest.raises(BeliefnetsError, match="without labels"):
        dbn.class_scores(torch.rand(5, 4).double())


def unrolled():
    lower, top = random_rbm([("bernoulli", 5)], "bernoulli"), random_rbm("bernoulli", "gaussian")
    network = UnrolledDBN([DirectedLayer([UnitGroup("bernoulli", 5)], lower.hidden.groups)], top).double()
    network.layers[0].untie(lower)
    network.code.untie(top)
    return network, lower, top


def test_unrolling_keeps_the_rbms_reconstruction():
    (network, lower, top), x = unrolled(), torch.rand(7, 5).double()
    torch.testing.assert_close(network.encode(x), top.encode(lower.encode(x)))
    torch.testing.assert_close(network.reconstruct(x), lower.down(top.reconstruct(lower.encode(x))).sigmoid())


def test_the_unrolled_network_samples_codes_like_the_training_sets(monkeypatch):
    network = unrolled()[0]
    codes = torch.randn(500, 2).double() @ torch.tensor([[2.0, 1.5], [0.0, 0.5]]).double() + 3
    network.fit_codes(codes)
    drawn = []
    monkeypatch.setattr(network, "decode", lambda code: drawn.append(code) or code)
    network.sample(40_000, None, seeded())
    torch.testing.assert_close(drawn[0].mean(0), codes.mean(0), rtol=0, atol=0.04)
    torch.testing.assert_close(drawn[0].T.cov(), codes.T.cov(), rtol=0.04, atol=0)


def test_the_unrolled_network_samples_from_its_harmonium(monkeypatch):
    monkeypatch.setattr(rbm_module, "SAMPLING_SWEEPS", 20)
    network, lower, top = unrolled()
    joint = Joint(top)
    expected = joint.log_mass.exp().sum(0) @ lower.down(top.down(joint.h).sigmoid()).sigmoid()
    torch.testing.assert_close(network.sample(8000, None, seeded(), "gibbs").x.mean(0), expected, rtol=0, atol=0.01)


def measured(dbn):
    dbn.top.log_partition.fill_(Joint(dbn.top).log_z.item())
    dbn.top.log_partition_error.zero_()
    return dbn


@torch.no_grad()
def test_the_bound_is_the_enumerated_one_and_below_the_likelihood(monkeypatch):
    monkeypatch.setattr(dbn_module, "BOUND_DRAWS", 4000)
    dbn = measured(random_dbn([4, 3, 2]))
    (x, log_mass), (lower, upper) = dbn_log_mass(dbn), dbn.layers
    first, second = nodes(lower.hidden)[0], nodes(upper.hidden)[0]

    def table(logits, states):
        return torch.distributions.Bernoulli(logits=logits[:, None]).log_prob(states).sum(2)

    log_q = table(lower.up(x), first)[:, :, None] + table(upper.up(first), second)
    log_p = table(lower.down(first), x).T[:, :, None] + table(upper.down(second), first).T
    log_p = log_p + Joint(dbn.top).visible_mass.view(-1, 2).sum(1).log()
    bound = (log_q.exp() * (log_p - log_q)).sum((1, 2))
    torch.testing.assert_close(dbn.log_density(x), bound, rtol=0, atol=0.12)
    assert (dbn.log_density(x) < log_mass.logsumexp(1)).all()


@torch.no_grad()
def test_the_importance_weighted_bound_rises_to_the_enumerated_likelihood():
    dbn = measured(random_dbn([4, 3, 2]))
    (x, log_mass), gaps = dbn_log_mass(dbn), []
    for samples in (1, 10, 20_000):
        dbn.importance_samples = torch.tensor(samples)
        gaps.append(log_mass.logsumexp(1) - dbn.log_density(x))
    assert gaps[0].mean() > 2 * gaps[1].mean() > 0
    assert gaps[2].abs().max() < 0.1
    torch.testing.assert_close(dbn.log_density(x[[9, 2]]), dbn.log_density(x)[[9, 2]])


@pytest.mark.parametrize("classes", [0, 2])
def test_without_directed_layers_the_bound_is_the_likelihood(classes):
    dbn = measured(random_dbn([4], classes=classes))
    x = nodes(Side([UnitGroup("bernoulli", 4)]))[0]
    torch.testing.assert_close(dbn.log_density(x).exp(), Joint(dbn.top).visible_mass.view(16, -1).sum(1))


def test_a_rows_bound_does_not_depend_on_its_batch():
    dbn, x = random_dbn([4, 3]), torch.rand(70, 4).double()
    with pytest.raises(BeliefnetsError, match="log Z was not measured"):
        dbn.log_density(x)
    torch.testing.assert_close(measured(dbn).log_density(x[[68, 2]]), dbn.log_density(x)[[68, 2]])
    assert dbn.log_density(x[:0]).shape == (0,)


@torch.no_grad()
def test_guarded_chains_sample_the_model_within_the_datas_region(monkeypatch):
    monkeypatch.setattr(rbm_module, "SAMPLING_SWEEPS", 100)
    dbn = random_dbn([4], scale=0.9)
    dbn.top.visible_bias[4:] -= Joint(dbn.top).visible_mass.view(16, 2).sum(0).log()
    joint, label = Joint(dbn.top), 1
    states, mass = joint.v[label::2], joint.visible_mass.view(16, 2)
    recognised = mass.argmax(1) == label
    mass = mass[:, label]
    # Between the two deepest states, so that only the first is too deep.
    dbn.starts = states[(mass * recognised).topk(2).indices].mean(0, keepdim=True).half()
    region = recognised & (dbn.top.free_energy(states) >= dbn.top.free_energy(dbn.starts.double()))
    assert 2 < region.sum() < recognised.sum() < 16

    # One last sweep follows the guarded ones.
    given_v = joint.log_mass[label::2].softmax(1)
    given_h = joint.log_mass.view(16, 2, -1).logsumexp(1).softmax(0)
    expected = given_h @ ((mass * region / (mass * region).sum()) @ given_v)
    assert_frequencies(dbn.sample(6000, label, seeded()).x, states[:, :4], expected)
    unguarded = dbn.sample(6000, label, seeded(), "unguarded").x
    assert_frequencies(unguarded, states[:, :4], given_h @ ((mass / mass.sum()) @ given_v))
    with pytest.raises(AssertionError):
        assert_frequencies(unguarded, states[:, :4], expected)


def test_starts_are_loaded_and_dropped_with_the_state():
    plain, kept, other = (random_dbn([4, 3]) for _ in range(3))
    kept.keep_starts(kept.with_drawn_label(torch.rand(7, 3).round().double(), seeded()), seeded())
    other.load_state_dict(kept.state_dict())
    assert other.sample(9, None, seeded()).x.equal(kept.sample(9, None, seeded()).x)
    other.load_state_dict(plain.state_dict())
    assert other.starts is None
