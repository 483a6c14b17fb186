"""The projection on the truncated Gaussian range, against quadrature, scipy and rejection sampling."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize, signal, stats

from beliefnets import BeliefnetsError, log_projection, recover_hidden, saddle_point, sample_manifold
from beliefnets.units.truncated_gaussian import TruncatedGaussian

RANGE = "truncated_gaussian"


@pytest.mark.parametrize("inputs", [4, 32])
def test_a_sum_of_half_normals_has_nearly_its_exact_density(inputs):
    step = 0.002
    density = one = stats.halfnorm.pdf(step * (np.arange(5000) + 0.5))
    for _ in range(inputs - 1):
        density = signal.fftconvolve(density, one) * step
    x = torch.tensor([0.4, 0.8, 1.3], dtype=torch.float64)[:, None].expand(-1, inputs)
    log_z = np.log(np.interp(x.sum(1), step * (np.arange(len(density)) + inputs / 2), density))
    ours = log_projection(x, torch.ones(inputs, 1).double(), RANGE).numpy()
    assert np.abs(ours - (stats.halfnorm.logpdf(x).sum(1) - log_z)).max() < 1 / (8 * inputs)


def test_the_saddle_point_is_the_minimum_that_scipy_finds():
    x, weight = torch.rand(1, 12).double() * 2, torch.randn(12, 3).double()
    matrix, z = weight.numpy(), (x @ weight)[0].numpy()

    def objective(h):
        return ((matrix @ h) ** 2 / 2 + stats.norm.logcdf(matrix @ h)).sum() - h @ z

    expected = optimize.minimize(objective, np.zeros(3), tol=1e-9).x
    np.testing.assert_allclose(saddle_point(x @ weight, weight, RANGE)[0], expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1, 300])
def test_float32_agrees_with_float64_at_any_scale(scale):
    weight = torch.rand(300, 8)
    x = scale * (torch.rand(60, 8) @ weight.T / 2) + min(scale, 1) * torch.rand(60, 300)
    wide = log_projection(x.double(), weight.double(), RANGE)
    assert (log_projection(x, weight, RANGE) - wide).abs().max() < 0.01


def test_exact_samples_are_half_normal_on_an_unbounded_manifold():
    weight, point = torch.tensor([[1, 0.5], [-1, 1], [0.3, -2], [-0.5, 0.2], [1, 1]]).double(), torch.rand(5).double()
    free = torch.randn(200_000, 3).double().abs()
    rest = torch.linalg.solve(weight[:2], point @ weight - free @ weight[2:], left=False)
    kept = (rest >= 0).all(1) & (torch.rand(len(rest)) < (-rest.square().sum(1) / 2).exp())
    accepted = torch.cat([rest, free], 1)[kept]
    assert len(accepted) > 2000
    samples = sample_manifold((point @ weight).expand(2000, -1), weight, RANGE)
    assert (samples @ weight - point @ weight).abs().max() < 1e-6
    assert min(stats.ks_2samp(a, b).pvalue for a, b in zip(samples.T, accepted.T, strict=True)) > 2e-4


def test_hidden_variables_are_recovered_from_the_mean():
    weight, bias, h = torch.randn(30, 3).double(), torch.randn(30).double(), torch.randn(4, 3).double()
    recovered = recover_hidden(TruncatedGaussian().mean(h @ weight.T + bias), weight, bias, RANGE)
    torch.testing.assert_close(recovered, (h, torch.ones(4).double()), rtol=0, atol=1e-6)


@pytest.mark.parametrize("total", [0, -1, -math.ulp(1)])
def test_features_that_no_input_gives_are_an_error(total):
    with pytest.raises(BeliefnetsError, match="No saddle point"):
        saddle_point(torch.tensor([[float(total)]]), torch.ones(9, 1), RANGE)
