import numpy as np
import pytest
import torch
from torch import nn

import beliefnets
from beliefnets import BeliefnetsError
from beliefnets.projection.checks import reference_unit

ACTIVATIONS = [nn.Sigmoid(), nn.Tanh(), nn.Softplus(beta=2), nn.LeakyReLU(0.2), nn.Identity(), beliefnets.TED()]


@pytest.mark.filterwarnings("ignore:Some codes had no manifold")
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda module: type(module).__name__)
@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_the_dual_has_the_networks_features_and_generates_them(activation, data_range, tmp_path):
    network = nn.Sequential(
        nn.Linear(16, 5), activation, nn.Sequential(nn.Linear(5, 2, bias=False), activation)
    ).double()
    network[0].weight.data *= 6
    x = torch.rand(300, 16, dtype=torch.float64)
    model = beliefnets.dual(network, data_range, x)

    def top(x):
        return network[2][0](network[:2](torch.as_tensor(x))).detach().numpy()

    np.testing.assert_allclose(model.transform(x)[:, :2], top(x), atol=1e-9)
    # A reconstruction gives its code back, unless the code had to be moved to find a manifold.
    assert np.sum(np.abs(top(model.reconstruct(x[:40])) - top(x[:40])).max(1) < 1e-6) >= 5
    samples = model.sample(300, seed=0)
    assert 0 < samples.efficiency <= 1
    assert (np.abs(top(samples.x).mean(0) - top(x).mean(0)) < 0.5 * top(x).std(0)).all()
    model.save(tmp_path / "dual.pt")
    np.testing.assert_array_equal(beliefnets.load(tmp_path / "dual.pt").score_samples(x), model.score_samples(x))


def test_without_data_the_density_is_equation_21():
    network, x = nn.Sequential(nn.Linear(6, 2), nn.Sigmoid()), torch.rand(4, 6)
    f = network(x)
    expected = beliefnets.log_projection(x, network[0].weight.T, "unit") + (f * (1 - f)).log().sum(1)
    np.testing.assert_allclose(beliefnets.dual(network).score_samples(x), expected.detach(), atol=1e-3)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Sequential(nn.Linear(6, 3), nn.ReLU()), r"Layer 1 \(ReLU\) has no dual"),
        (nn.Sequential(nn.Linear(6, 3), nn.Sequential(nn.Dropout())), r"Layer 1.0 \(Dropout\)"),
        (nn.Sequential(nn.Conv1d(1, 1, 3)), r"Layer 0 \(Conv1d\)"),
        (nn.Sequential(nn.Linear(6, 3), nn.LeakyReLU(0)), "LeakyReLU"),
        (nn.Sequential(nn.Linear(6, 3), nn.Sigmoid(), nn.Linear(3, 3)), r"Layer 2 \(Linear\) maps 3 inputs to 3"),
        (nn.Sequential(nn.Linear(6, 3), nn.Linear(4, 2)), "takes 4 inputs, not 3"),
        (nn.Sequential(nn.Sigmoid(), nn.Linear(6, 3)), "does not follow a Linear"),
        (nn.Sequential(), "no Linear layer"),
        (nn.Linear(6, 3), "Pass a torch.nn.Sequential"),
    ],
)
def test_other_layers_are_refused_by_name(network, message):
    with pytest.raises(BeliefnetsError, match=message):
        beliefnets.dual(network)


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_a_belief_networks_hidden_variables_are_recovered(data_range):
    weight, h = 0.3 * torch.randn(4000, 3).double(), torch.randn(10, 3).double().clamp(-1, 1)
    bias = -4 - torch.rand(4000).double()
    unit, a = reference_unit(data_range), h @ weight.T + bias + (data_range == "positive")
    recovered, fixed = beliefnets.recover_hidden(unit.mean(a), weight, bias, data_range)
    torch.testing.assert_close((recovered, fixed), (h, torch.ones_like(fixed)), rtol=0, atol=1e-6)
    recovered, fixed = beliefnets.recover_hidden(unit.sample(a), weight, bias, data_range)
    assert (recovered - h).square().mean().sqrt() < 0.35
    assert (fixed - 1).abs().max() < 0.06


def test_a_network_without_a_bias_is_recovered_too():
    weight, h = torch.randn(20, 3).double(), torch.randn(4, 3).double()
    for bias in (None, torch.zeros(20).double()):
        x = reference_unit("unit").mean(h @ weight.T)
        torch.testing.assert_close(beliefnets.recover_hidden(x, weight, bias, "unit")[0], h)
