"""One contract for every unit: the moments are the log-partition's derivatives, and the samples have them."""

import importlib
import inspect
import pkgutil

import pytest
import torch

import beliefnets.units
from beliefnets.units.base import ContinuousUnit, Unit

ARGUMENTS = {"softmax": (3,)}


def every_unit():
    for found in pkgutil.iter_modules(beliefnets.units.__path__, "beliefnets.units."):
        for _, kind in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if issubclass(kind, Unit) and not inspect.isabstract(kind) and kind.__module__ == found.name:
                yield kind(*ARGUMENTS.get(kind.name, ()))


UNITS = list(every_unit())
CONTINUOUS = [unit for unit in UNITS if isinstance(unit, ContinuousUnit)]
each_unit = pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
each_continuous = pytest.mark.parametrize("unit", CONTINUOUS, ids=lambda unit: unit.name)


def naturals(unit):
    a = torch.tensor([-8, -2, -0.7, -0.13, -0.12, -1e-4, 0, 1e-4, 0.12, 0.13, 0.8, 5], dtype=torch.float64)
    return a.clamp(max=unit.natural_limit - 0.2)


@each_unit
def test_moments_are_derivatives_of_the_log_partition(unit):
    a = naturals(unit)

    def total(a):
        return unit.log_partition(a).sum()

    torch.testing.assert_close(unit.mean(a), torch.autograd.functional.jacobian(total, a), rtol=0, atol=1e-11)
    torch.testing.assert_close(unit.variance(a), torch.autograd.functional.hessian(total, a).diag(), rtol=0, atol=1e-10)


@each_unit
def test_samples_have_the_moments_and_lie_in_the_support(unit):
    a, count = naturals(unit), 40_000
    x = unit.sample(a.expand(count, -1), torch.Generator().manual_seed(1))
    assert x.dtype == a.dtype
    assert unit.support.contains(x).all()
    assert (x == x.round()).all() == unit.support.discrete
    assert ((x.mean(0) - unit.mean(a)).abs() < 4.5 * (unit.variance(a) / count).sqrt()).all()
    torch.testing.assert_close(x.var(0), unit.variance(a), rtol=0.06, atol=1e-3)


@each_unit
def test_a_generator_decides_the_samples(unit):
    a, generator = naturals(unit).expand(50, -1), torch.Generator().manual_seed(1)
    first, second = unit.sample(a, generator), unit.sample(a, generator)
    assert not first.equal(second)
    assert first.equal(unit.sample(a, generator.manual_seed(1)))


@each_continuous
def test_the_density_integrates_to_one(unit):
    x = torch.linspace(max(unit.support.lower, -30), min(unit.support.upper, 120), 400_001, dtype=torch.float64)
    for a in naturals(unit):
        assert torch.trapezoid(unit.log_prob(x[:, None], a[None]).exp(), x) == pytest.approx(1, abs=1e-5)


@each_continuous
def test_third_cumulant_is_the_slope_of_the_variance(unit):
    a = naturals(unit)
    slope = (unit.variance(a + 1e-5) - unit.variance(a - 1e-5)) / 2e-5
    torch.testing.assert_close(unit.third_cumulant(a), slope, rtol=1e-7, atol=1e-7)


@each_continuous
def test_natural_inverts_the_mean(unit):
    a = naturals(unit)
    torch.testing.assert_close(unit.natural(unit.mean(a)), a, rtol=0, atol=1e-10)


@each_continuous
def test_fused_cumulants_equal_the_separate_ones(unit):
    a = naturals(unit)
    separate = unit.log_partition(a), unit.mean(a), unit.variance(a)
    torch.testing.assert_close(unit.cumulants(a), separate, rtol=1e-12, atol=1e-12)
