import math

import pytest
import torch
from scipy import stats

from beliefnets import BeliefnetsError, log_energy, saddle_point, sample_manifold
from beliefnets.projection import hit_and_run
from beliefnets.units.truncated_exponential import TruncatedExponential

LEVEL = 1e-3


def draw(point, weight, data_range, count, **options):
    energy = log_energy(point[None], weight).expand(count) if data_range == "real" else None
    return sample_manifold((point @ weight).expand(count, -1), weight, data_range, energy, **options)


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_exact_samples_give_their_features_back(data_range):
    x, weight = torch.rand(20, 40, dtype=torch.float64), torch.randn(40, 6, dtype=torch.float64)
    weight[:, 0] = 1
    energy = log_energy(x, weight) if data_range == "real" else None
    samples = sample_manifold(x @ weight, weight, data_range, energy)
    assert (samples @ weight - x @ weight).abs().max() < 1e-6
    assert (samples - x).abs().amax(1).min() > 0.1
    if data_range == "real":
        assert (log_energy(samples, weight) - energy).abs().max() < 1e-6
    else:
        assert samples.min() >= 0
        assert samples.max() <= (1 if data_range == "unit" else math.inf)


def test_the_simplex_has_beta_marginals():
    samples = draw(torch.full((12,), 0.25).double(), torch.ones(12, 1).double(), "positive", 3000)
    assert min(stats.kstest(column / 3, stats.beta(1, 11).cdf).pvalue for column in samples.T) > LEVEL / 12


def test_a_tilted_simplex_is_uniform_and_not_weighted_by_the_reference():
    slopes = torch.tensor([0.1, 0.3, 1, 5], dtype=torch.float64)
    samples = draw(1 / slopes, slopes[:, None], "positive", 3000)
    assert min(stats.kstest(column / 4, stats.beta(1, 3).cdf).pvalue for column in (samples * slopes).T) > LEVEL / 4


def test_a_positive_vector_is_found_where_projecting_the_constant_misses_it():
    weight = torch.tensor([[1, 0], [10, 0], [0.1, 1], [10, 0], [0.1, 1], [0.01, -1]], dtype=torch.float64)
    assert (weight @ torch.linalg.lstsq(weight, torch.ones(6, 1).double()).solution).min() < 0
    samples = draw(torch.ones(6).double(), weight, "positive", 5)
    torch.testing.assert_close(samples @ weight, weight.sum(0).expand(5, -1))


def test_the_sphere_has_beta_marginals():
    weight, point = torch.randn(10, 3, dtype=torch.float64), torch.randn(10, dtype=torch.float64)
    across = torch.linalg.svd(weight).U[:, 3:]
    coordinates = draw(point, weight, "real", 3000) @ across / (point @ across).norm()
    assert min(stats.kstest((column + 1) / 2, stats.beta(3, 3).cdf).pvalue for column in coordinates.T) > LEVEL / 7


def test_a_slice_of_the_cube_matches_rejection_sampling():
    weight = torch.randn(8, 3, dtype=torch.float64)
    point = torch.tensor([0.1, 0.15, 0.8, 0.3, 0.9, 0.5, 0.2, 0.1], dtype=torch.float64)
    free = torch.rand(600_000, 5, dtype=torch.float64)
    rest = torch.linalg.solve(weight[5:], point @ weight - free @ weight[:5], left=False)
    accepted = torch.cat([free, rest], 1)[((rest >= 0) & (rest <= 1)).all(1)]
    assert len(accepted) > 2000

    def least_p_value(samples):
        return min(stats.ks_2samp(a, b).pvalue for a, b in zip(samples.T, accepted.T, strict=True))

    assert least_p_value(draw(point, weight, "unit", 3000)) > LEVEL / 8
    assert least_p_value(draw(point, weight, "unit", 3000, sweeps=1)) < LEVEL / 8, (
        "the test cannot see an unmixed chain"
    )


def test_the_default_number_of_sweeps_mixes_with_many_features():
    """Blocks of ones, in a rotated basis, make a product of simplices with known variances."""
    weight = torch.eye(16).repeat_interleave(4, 0).double() @ torch.randn(16, 16).double()
    samples = draw(torch.full((64,), 0.25).double(), weight, "positive", 500)
    assert samples.var(0).mean() == pytest.approx(stats.beta(1, 3).var(), rel=0.03)


def test_large_networks_tend_to_the_ted():
    weight = torch.cos(math.pi / 128 * torch.outer(torch.arange(128) + 0.5, torch.arange(4))).double()
    point = (weight @ weight.new_tensor([0.3, -1, 0.5, 0.8])).sigmoid()
    a = saddle_point((point @ weight)[None], weight, "unit")[0] @ weight.T
    samples, ted = draw(point, weight, "unit", 3000), TruncatedExponential()
    assert (samples.mean(0) - ted.mean(a)).abs().max() < 0.025
    assert samples.var(0).mean() / ted.variance(a).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
def test_the_asymptotic_form_gives_z_in_the_mean_and_its_mean_exactly(data_range):
    point, weight = torch.rand(30, dtype=torch.float64), torch.randn(30, 3, dtype=torch.float64)
    weight[:, 0] = 1
    z = draw(point, weight, data_range, 5000, method="asymptotic") @ weight
    assert ((z.mean(0) - point @ weight).abs() < 4 * z.std(0) / 5000**0.5).all()
    assert z.std(0).min() > 0.5
    torch.testing.assert_close(draw(point, weight, data_range, 1, method="mean")[0] @ weight, point @ weight)


def test_a_generator_decides_the_samples_and_the_dtype_is_kept():
    point, weight = torch.rand(9), torch.randn(9, 2)
    first, second = (draw(point, weight, "unit", 3, generator=torch.Generator().manual_seed(1)) for _ in range(2))
    assert first.equal(second)
    assert first.dtype == torch.float32


def test_impossible_requests_are_errors():
    ones, z = torch.ones(6, 1), torch.ones(1, 1)
    for arguments, message in [
        ((7 * z, ones, "unit"), "manifold is empty"),
        ((-z, ones, "positive"), "manifold is empty"),
        ((z, torch.tensor([1, 1, 1, 1, 1, -1.0])[:, None], "positive"), "unbounded"),
        ((z, torch.tensor([1, 1, 1, 1, 1, 0.0])[:, None], "positive"), "unbounded"),
        ((z, ones, "real"), "needs an energy"),
        ((z, ones, "real", torch.tensor([math.nan])), "not finite"),
        ((z, ones, "unit", torch.ones(1)), "Only the real range"),
    ]:
        with pytest.raises(BeliefnetsError, match=message):
            sample_manifold(*arguments)
    with pytest.raises(BeliefnetsError, match="Choose one of: exact"):
        sample_manifold(z, ones, "unit", method="gibbs")


def test_chains_that_cannot_mix_in_time_are_an_error(monkeypatch):
    monkeypatch.setattr(hit_and_run, "_TRAVEL", 1e6)
    with pytest.raises(BeliefnetsError, match="sweeps to mix"):
        draw(torch.rand(6), torch.randn(6, 2), "unit", 2)
