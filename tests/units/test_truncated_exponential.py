import mpmath
import pytest
import torch

from beliefnets.units.truncated_exponential import TruncatedExponential

TED = TruncatedExponential()


def exact(a, order):
    with mpmath.workdps(60):
        return float(mpmath.diff(lambda t: mpmath.log(mpmath.expm1(t) / t), mpmath.mpf(a), order))


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 2e-5), (torch.float64, 1e-10)])
def test_cumulants_match_high_precision_from_zero_to_the_tails(dtype, rtol):
    magnitudes = torch.tensor([1e-6, 0.005, 0.124, 0.126, 0.4, 0.74, 0.76, 3, 20, 100, 1e4], dtype=dtype)
    a = torch.cat([-magnitudes, magnitudes])
    expected = [torch.tensor([exact(value, order) for value in a.tolist()], dtype=dtype) for order in range(4)]
    torch.testing.assert_close(TED.cumulants(a), tuple(expected[:3]), rtol=rtol, atol=0)
    torch.testing.assert_close([TED.log_partition(a), TED.mean(a), TED.variance(a)], expected[:3], rtol=rtol, atol=0)
    torch.testing.assert_close(TED.third_cumulant(a), expected[3], rtol=100 * rtol, atol=0)


def test_gradients_are_finite_at_zero_and_far_out():
    a = torch.tensor([0.0, -1e4, 1e4], requires_grad=True)
    (gradient,) = torch.autograd.grad((TED.log_partition(a) + TED.mean(a) + TED.variance(a).log()).sum(), a)
    assert gradient.isfinite().all()


def test_natural_is_accurate_near_the_edges():
    mean = torch.tensor([1e-9, 1e-3, 0.5, 1 - 1e-3], dtype=torch.float64)
    torch.testing.assert_close(TED.natural(mean), mean.new_tensor([-1e9, -1e3, 0, 1e3]), rtol=1e-9, atol=1e-12)
