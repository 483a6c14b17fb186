import pytest
import torch

from beliefnets.units.bernoulli import Bernoulli


@pytest.mark.parametrize("p", [3e-6, 0.3, 1 - 3e-6])
def test_large_float32_draws_have_the_right_rate_even_below_one_in_65536(p):
    a, generator = torch.full((101, 99), p, dtype=torch.float64).logit().float(), torch.Generator().manual_seed(0)
    count, ones = 3000 * a.numel(), sum(int(Bernoulli().sample(a, generator).sum()) for _ in range(3000))
    assert abs(ones - count * p) < 4 * (count * p * (1 - p)) ** 0.5


def test_large_float32_draws_are_independent_and_fresh():
    a, generator = torch.zeros(20_000, 16), torch.Generator().manual_seed(0)
    draws = torch.cat([Bernoulli().sample(a, generator) for _ in range(2)], 1)
    assert (draws.T.corrcoef() - torch.eye(32)).abs().max() < 0.035
