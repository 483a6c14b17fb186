import numpy as np
import pytest
import torch
from scipy import integrate, stats

from beliefnets.projection.ranges import RANGES
from beliefnets.units.truncated_gaussian import TruncatedGaussian

UNIT = TruncatedGaussian()
# On both sides of each precision's change of formula, and far into both tails.
NATURALS = [-1e6, -300, -20, -5.01, -4.99, -2.51, -2.49, -1, 0, 1.5, 6, 9.9, 10.1, 40]


def by_quadrature(a):
    """K and its three derivatives, from the density's definition."""
    peak, width = max(a, 0), 1 / max(1, -a)
    limits = max(-peak, -12) / width, 60 if a < 0 else 12

    def integral(function):
        weighted = lambda t: function(t) * np.exp((a - peak) * t * width - (t * width) ** 2 / 2)  # noqa: E731
        return integrate.quad(weighted, *limits, epsabs=1e-13, epsrel=1e-12, limit=200)[0]

    mass = integral(lambda t: 1)
    mean = integral(lambda t: t) / mass
    central = [width**order * integral(lambda t, order=order: (t - mean) ** order) / mass for order in (2, 3)]
    return np.log(mass * width * np.sqrt(2 / np.pi)) + peak**2 / 2, peak + width * mean, *central


@pytest.mark.parametrize(
    ("dtype", "tolerances"), [(torch.float64, (1e-12, 1e-12, 1e-11, 1e-10)), (torch.float32, (1e-6, 3e-6, 3e-5, 3e-4))]
)
def test_the_cumulants_are_those_of_quadrature_everywhere(dtype, tolerances):
    a = torch.tensor(NATURALS, dtype=dtype)
    expected = torch.tensor([by_quadrature(value) for value in a.tolist()], dtype=torch.float64).T
    ours = UNIT.log_partition(a), UNIT.mean(a), UNIT.variance(a), UNIT.third_cumulant(a)
    for value, truth, tolerance in zip(ours, expected, tolerances, strict=True):
        assert ((value - truth).abs() <= tolerance * (truth.abs() + (a >= 0))).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_natural_inverts_the_mean_over_many_decades(dtype):
    mean = torch.logspace(-8, 8, 200, dtype=dtype)
    torch.testing.assert_close(UNIT.mean(UNIT.natural(mean)), mean, rtol=100 * torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("a", [-200, -4.1, -3.9, 0.5, 30])
def test_samples_follow_scipys_truncated_normal(a):
    x = UNIT.sample(torch.full((20_000,), float(a)), torch.Generator().manual_seed(0))
    assert stats.kstest(x.double(), stats.truncnorm(-a, np.inf, loc=a).cdf).pvalue > 1e-3


def test_it_takes_the_half_precision_of_autocast():
    a = torch.tensor([-8, 0, 3], dtype=torch.bfloat16)
    torch.testing.assert_close(UNIT.mean(a), UNIT.mean(a.double()).bfloat16())
    torch.testing.assert_close(UNIT.sample(a.expand(20_000, -1)).mean(0), UNIT.mean(a), rtol=0.03, atol=0)


@pytest.mark.parametrize("name", RANGES)
def test_every_ranges_unit_is_self_concordant(name):
    """Newton's guarantees rest on this."""
    unit, sizes = RANGES[name].unit, torch.logspace(-3, 5, 4000, dtype=torch.float64)
    a = torch.cat([-sizes, sizes[sizes < unit.natural_limit]])
    assert (unit.third_cumulant(a).abs() <= (2 + 1e-9) * unit.variance(a) ** 1.5).all()
