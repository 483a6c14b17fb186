import numpy as np
import pytest
import torch
from scipy import stats

from beliefnets.errors import BeliefnetsError
from beliefnets.models.preprocessing.shaping import Normalise, Power


def uneven_power():
    power = Power(4, 0.3).double()
    power.exponents.copy_(torch.tensor([0.2, 0.5, 1.0, 1.8]))
    return power


@pytest.mark.parametrize("transform", [uneven_power(), Normalise(0.8)])
def test_the_jacobian_is_autograds_and_the_inverse_undoes_it(transform):
    x = 3 * torch.randn(5, 4, dtype=torch.float64)
    y, log_det = transform(x)
    jacobians = torch.stack([torch.func.jacrev(lambda row: transform(row[None])[0][0])(row) for row in x])
    torch.testing.assert_close(log_det, jacobians.logdet())
    torch.testing.assert_close(transform.inverse(y), x)


def test_the_power_is_yeo_and_johnsons():
    power, x = uneven_power(), torch.randn(20, 4, dtype=torch.float64)
    expected = [
        stats.yeojohnson(column / 0.3, float(p)) for column, p in zip(x.numpy().T, power.exponents, strict=True)
    ]
    np.testing.assert_allclose(power(x)[0].T, expected)


def test_the_learned_exponents_are_the_likeliest():
    x = uneven_power().inverse(2 * torch.randn(2000, 4, dtype=torch.float64))
    learned = Power(4, 0.3).double().fit(x, torch.zeros(len(x), dtype=torch.long)).exponents
    np.testing.assert_allclose(learned, [stats.yeojohnson_normmax(column / 0.3) for column in x.numpy().T], atol=0.06)


def test_a_row_of_zeros_cannot_be_normalised():
    with pytest.raises(BeliefnetsError, match=r"model\.normalise=0"):
        Normalise(0.5)(torch.zeros(1, 3))
