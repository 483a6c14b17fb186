import itertools
import math

import pytest
import torch
from torch.func import functional_call

from beliefnets import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN


def network(sizes, data_range, activation="sigmoid", scale=1.0, **options):
    layers = []
    for inputs, hidden in itertools.pairwise(sizes):
        constant = options.get("constant_column", data_range == "positive")
        layer = ProjectedLayer(inputs, hidden, data_range, activation, 0.3, options.get("bias_column", False), constant)
        for parameter in layer.parameters():
            parameter.data.normal_(0, 0.2 if parameter is layer.bias else scale)
        layer.centre.fill_({"unit": 0.5, "positive": 1.0, "real": 0.0}[data_range])
        layers.append(layer)
        data_range = layer.activation.data_range
    return PBN(layers).double().requires_grad_(False)


def weighted_points(model, count):
    """Points from a plain proposal, with the weights G(x)/q(x) whose mean is the integral of G."""
    first = model.layers[0]
    proposal = {
        "unit": torch.distributions.Uniform(0.0, 1.0),
        "positive": torch.distributions.Exponential(0.8),
        "real": torch.distributions.StudentT(4.0, 0.0, 0.6),
    }[first.data_range]
    x = proposal.sample((count, first.inputs)).double()
    return x, (model.log_density(x) - proposal.log_prob(x).sum(1)).exp()


def even(model):
    """Give each weight about the same size, as the saddle point's error is largest where one input dominates, and make
    the side statistics' densities narrow enough for the proposal to cover."""
    for layer in model.layers:
        size = layer.weight.square().mean().sqrt()
        layer.weight.copy_(size * layer.weight.sign() * torch.empty_like(layer.weight).uniform_(0.8, 1.2))
    model.side_scale.fill_(0.3)
    return model


# The real range is exact. Elsewhere the tolerance is the saddle point's own error, about 0.15 M²/N nats a layer.
SMALL_MODELS = {
    "unit": (lambda: network([16, 2], "unit", scale=3), 0.05),
    "unit, TED": (lambda: network([16, 1], "unit", "ted", scale=60), 0.05),
    "positive": (lambda: network([10, 1], "positive", scale=2), 0.07),
    "real": (lambda: network([4, 2], "real", scale=3), 0.02),
    "Type II": (lambda: network([20, 1], "unit", scale=3, bias_column=True), 0.05),
    "two layers": (lambda: network([40, 4, 1], "unit", scale=1.2), 0.12),
    "two real layers": (lambda: network([5, 3, 1], "real", "leaky_relu", scale=1.5), 0.05),
}


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_the_density_integrates_to_one_and_its_samples_match_it(name):
    """A draw without a manifold is rejected, so it is G divided by the sampler's efficiency that is a density."""
    build, tolerance = SMALL_MODELS[name]
    model = even(build())
    x, weights = weighted_points(model, 120_000)
    samples = model.sample(6000, None, torch.Generator().manual_seed(0))
    assert weights.mean() / samples.efficiency == pytest.approx(1, abs=tolerance)

    # Histograms of the first feature, which g decides, and of two elements, which the manifold sampler decides.
    for statistic in (lambda x: model.encode(x)[:, 0], lambda x: x[:, 0], lambda x: x[:, -1]):
        edges = statistic(samples.x).quantile(torch.linspace(0, 1, 11).double()[1:-1])
        masses = torch.bincount(torch.bucketize(statistic(x).contiguous(), edges), weights) / weights.sum()
        assert (masses - 0.1).abs().max() < 0.02


@pytest.mark.parametrize(("data_range", "activation"), [("unit", "ted"), ("positive", "softplus"), ("real", "sigmoid")])
@pytest.mark.parametrize("method", ["log_density", "reconstruct"])
def test_gradcheck_through_two_layers(data_range, activation, method):
    model = network([8, 4, 1], data_range, activation, scale=0.3, bias_column=True)
    model.forward = getattr(model, method)
    names, values = zip(*model.named_parameters(), strict=True)
    x = 0.3 + 0.4 * torch.rand(2, 8, dtype=torch.float64)

    def function(x, *values):
        return functional_call(model, dict(zip(names, values, strict=True)), x)

    inputs = [value.clone().requires_grad_() for value in (x, *values)]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("activation", ["sigmoid", "ted", "softplus", "linear"])
@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_exact_samples_return_their_features_through_all_layers(data_range, activation):
    model = network([24, 9, 4], data_range, activation, scale=1.0 if activation == "ted" else 0.25, bias_column=True)
    features = model.encode(0.2 + 0.6 * torch.rand(30, 24, dtype=torch.float64))
    x, kept = model.generate(features, "exact", None)
    assert len(kept) > 0
    assert (model.encode(x) - features[kept]).abs().max() < 1e-6
    torch.testing.assert_close(model.project(x)[1], model.encode(x))


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_a_type_ii_layer_generates_with_its_fixed_hidden_variable(data_range):
    model = network([20, 3], data_range, scale=0.1, bias_column=True)
    layer = model.layers[0]
    x = layer.unit.mean(0.3 * torch.randn(5, 3).double() @ layer.weight.T + 1.5 * layer.bias_column)
    basis = torch.linalg.qr(layer.matrix(), "complete").Q
    model.fix_hidden(x + 1e-3 * basis[:, -1])  # off the span, which changes no linear feature
    assert layer.fixed_hidden == pytest.approx(1.5)
    features = layer(x) if data_range != "real" else torch.cat([layer(x), torch.zeros(5, 1)], 1)
    features[:, 3] = 99  # z₀ has no say
    torch.testing.assert_close(model.generate(features, "mean", None)[0], x)


def test_the_tied_autoencoder_keeps_the_code_and_has_most_entropy():
    model = network([12, 3], "unit")
    x = torch.rand(6, 12, dtype=torch.float64)
    reconstruction, layer = model.reconstruct(x), model.layers[0]
    torch.testing.assert_close(model.encode(reconstruction), model.encode(x))
    natural = layer.unit.natural(reconstruction)
    assert torch.linalg.lstsq(layer.weight, natural.T, driver="gelsd").residuals.max() < 1e-12


def test_a_code_with_no_manifold_below_is_moved_with_a_warning():
    model = network([6, 4, 1], "unit", scale=0.01)
    model.layers[0].bias.copy_(torch.tensor([2.0, -2, 2, 2]))
    with pytest.warns(BeliefnetsWarning, match="no manifold in a lower layer"):
        reconstruction = model.reconstruct(torch.rand(3, 6, dtype=torch.float64))
    assert ((reconstruction > 0) & (reconstruction < 1)).all()


def test_the_efficiency_is_the_chance_of_a_manifold():
    model = network([3, 1], "unit")
    model.layers[0].weight.fill_(1)
    model.layers[0].bias.zero_()
    inside = 2 / (1 + math.exp(-1.5)) - 1
    assert model.sample(4000, None, torch.Generator().manual_seed(0)).efficiency == pytest.approx(inside, abs=0.025)


def test_an_efficiency_near_zero_is_an_error():
    with pytest.raises(BeliefnetsError, match="efficiency is near zero"):
        network([12, 6, 3], "unit", scale=0.01).sample(10**6, None, torch.Generator())
