import math

import pytest
import torch
from scipy import stats

from beliefnets import BeliefnetsError, log_energy, log_projection, saddle_point
from beliefnets.data.mnist import read_mnist389r
from beliefnets.projection import backend, curvature, frame, packing
from beliefnets.projection.checks import reference_unit
from beliefnets.settings.mnist import Mnist389r
from tests.references import blocks_of_ones, log_irwin_hall, naive_log_projection

RANGES = ["unit", "positive", "real"]
SOLVED = ["unit", "positive"]


def problem(rows=4, inputs=9, features=3, dtype=torch.float64):
    return 0.05 + 0.9 * torch.rand(rows, inputs, dtype=dtype), torch.randn(inputs, features, dtype=dtype)


@pytest.fixture(params=["torch", "compiled"])
def _each_backend(request, monkeypatch):
    monkeypatch.setattr(backend, "LEAST_COMPILED_WORK", 0 if request.param == "compiled" else math.inf)


@pytest.fixture(scope="module")
def digits():
    splits = read_mnist389r(Mnist389r(test_per_class=4), 0)
    return splits.test.x, torch.linalg.svd(splits.train.x - 0.5, full_matrices=False).Vh[:36].T


@pytest.mark.parametrize(("inputs", "excess"), [(4, 0.036), (16, 0.0095), (128, 0.0012)])
def test_a_sum_of_uniforms_is_off_by_the_known_error(inputs, excess):
    ours = -log_projection(torch.full((1, inputs), 0.5).double(), blocks_of_ones(1, inputs), "unit")
    assert ours.item() - log_irwin_hall(inputs // 2, inputs) == pytest.approx(excess, rel=0.03)


@pytest.mark.parametrize("inputs", [4, 16, 128])
def test_a_sum_of_exponentials_is_off_by_stirlings_term(inputs):
    x = 3 * torch.rand(5, inputs, dtype=torch.float64)
    exact = -x.sum(1) - torch.tensor(stats.gamma(inputs).logpdf(x.sum(1)))
    error = exact - log_projection(x, blocks_of_ones(1, inputs), "positive")
    torch.testing.assert_close(error, torch.full_like(error, 1 / (12 * inputs)), rtol=0.003, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.usefixtures("_each_backend")
def test_working_sizes_are_off_by_the_known_error_in_any_basis(dtype):
    mixing = torch.linalg.qr(torch.randn(36, 36, dtype=torch.float64)).Q * torch.logspace(-1, 1, 36)
    weight = (blocks_of_ones(36, 5) @ mixing).to(dtype)
    x = torch.full((1, 180), 0.5, dtype=dtype)
    unit = -36 * log_irwin_hall(2.5, 5) - log_projection(x, weight, "unit").item()
    positive = -90 - 36 * stats.gamma(5).logpdf(2.5) - log_projection(x, weight, "positive").item()
    assert unit == pytest.approx(1.1, abs=0.05)
    assert positive == pytest.approx(0.6, abs=0.01)


def test_the_real_range_is_exact():
    """With the true density of (z, log r) under the reference, the projection must give the reference back."""
    x, weight = 2 * torch.randn(6, 9, dtype=torch.float64), torch.randn(9, 3, dtype=torch.float64)
    r = torch.linalg.lstsq(weight, x.T, driver="gelsd").residuals
    torch.testing.assert_close(log_energy(x, weight), r.log())
    log_g = stats.multivariate_normal(cov=weight.T @ weight).logpdf(x @ weight) + stats.chi2(6).logpdf(r)
    reference = torch.tensor(stats.norm.logpdf(x).sum(1))
    torch.testing.assert_close(log_projection(x, weight, "real") + torch.tensor(log_g) + r.log(), reference)


@pytest.mark.parametrize("data_range", SOLVED)
@pytest.mark.parametrize("scaling", ["none", "columns", "rows", "collinear"])
@pytest.mark.parametrize("margin", [0.05, 1e-4])
@pytest.mark.usefixtures("_each_backend")
def test_float32_agrees_with_a_naive_float64_solver(digits, data_range, scaling, margin):
    x, weight = margin + (1 - 2 * margin) * digits[0][::3], digits[1].clone()
    if scaling == "columns":
        weight *= torch.logspace(-8, 8, 36)
    elif scaling == "rows":
        weight *= torch.logspace(-1.5, 1.5, 196)[torch.randperm(196), None]
    elif scaling == "collinear":
        weight[:, 1] = weight[:, 0] + 1e-3 * weight[:, 1]
    ours = log_projection(x, weight, data_range)
    assert ours.dtype == torch.float32
    assert (ours - naive_log_projection(x, weight, data_range)).abs().max() < 0.01


@pytest.mark.parametrize(("data_range", "scale"), [("unit", 1e-6), ("positive", 1e-6), ("positive", 1e5)])
@pytest.mark.usefixtures("_each_backend")
def test_rows_too_hard_for_float32_are_solved_in_float64(data_range, scale):
    x, weight = problem(dtype=torch.float32)
    x[1] *= scale
    weight[:, 0] = 1
    wide = log_projection(x.double(), weight.double(), data_range)
    assert (log_projection(x, weight, data_range) - wide).abs().max() < 0.01
    gradients = [
        torch.autograd.grad(log_projection(x.to(w), w, data_range)[1], w)[0]
        for w in (weight.requires_grad_(), weight.detach().double().requires_grad_())
    ]
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()


@pytest.mark.parametrize("data_range", RANGES)
def test_gradcheck(data_range):
    x, weight = (value.requires_grad_() for value in problem())
    z = (x @ weight).detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, weight: log_projection(x, weight, data_range), (x, weight))
    assert torch.autograd.gradcheck(lambda z, weight: saddle_point(z, weight, data_range), (z, weight))


def test_gradcheck_of_the_energy():
    assert torch.autograd.gradcheck(log_energy, tuple(value.requires_grad_() for value in problem()))


@pytest.mark.parametrize("data_range", RANGES)
def test_the_saddle_point_inverts_gamma(data_range):
    weight = torch.randn(20, 4, dtype=torch.float64)
    h = torch.randn(8, 4, dtype=torch.float64) * (0.05 if data_range == "positive" else 3)
    z = reference_unit(data_range).mean(h @ weight.T) @ weight
    torch.testing.assert_close(saddle_point(z, weight, data_range), h, rtol=0, atol=1e-9)


@pytest.mark.parametrize("data_range", SOLVED)
def test_a_start_changes_the_steps_and_not_the_answer(data_range):
    x, weight = problem(inputs=40, features=12)
    x = x**4
    cold, h = log_projection(x, weight, data_range), saddle_point(x @ weight, weight, data_range)
    torch.testing.assert_close(log_projection(x, weight, data_range, start=h, max_steps=1), cold)
    with pytest.raises(BeliefnetsError, match=r"did not converge.*max_steps"):
        log_projection(x, weight, data_range, max_steps=1)
    for bad in (1e6 * torch.randn_like(h), torch.full_like(h, math.nan)):
        torch.testing.assert_close(log_projection(x, weight, data_range, start=bad), cold)


@pytest.mark.parametrize("data_range", RANGES)
def test_blocks_and_the_unpacked_hessians_give_the_same(data_range, monkeypatch):
    x, weight = (value.requires_grad_() for value in problem(rows=11))

    def value_and_gradients():
        value = log_projection(x, weight, data_range)
        return value, *torch.autograd.grad(value @ torch.arange(11.0).double(), (x, weight))

    whole = value_and_gradients()
    monkeypatch.setattr(curvature, "TABLE_LIMIT", 0)
    monkeypatch.setattr(frame, "CPU_BLOCK_ELEMENTS", 40)
    torch.testing.assert_close(value_and_gradients(), whole)


@pytest.mark.parametrize("data_range", RANGES)
def test_no_tensor_is_made_on_the_default_device(data_range):
    x, weight = (value.requires_grad_() for value in problem(features=5))
    expected = log_projection(x, weight, data_range)
    packing.packing.cache_clear()
    with torch.device("meta"):
        value = log_projection(x, weight, data_range)
        value.sum().backward()
    torch.testing.assert_close(value, expected)


@pytest.mark.usefixtures("_each_backend")
def test_a_callers_autocast_changes_nothing():
    x, weight = problem(inputs=40, dtype=torch.float32)

    def value_and_gradient():
        value = log_projection(x, weight.requires_grad_(), "unit")
        return value, *torch.autograd.grad(value.sum(), weight)

    with torch.autocast("cpu"):
        mixed = value_and_gradient()
    torch.testing.assert_close(mixed, value_and_gradient(), rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("data_range", RANGES)
def test_a_gpu_agrees_with_the_cpu(digits, data_range):
    x, weight = 0.05 + 0.9 * digits[0], digits[1]
    on_gpu = log_projection(x.cuda(), weight.cuda(), data_range)
    assert (on_gpu.cpu() - log_projection(x, weight, data_range)).abs().max() < 0.01


@pytest.mark.parametrize("data_range", RANGES)
def test_an_empty_batch_gives_an_empty_answer(data_range):
    assert log_projection(*problem(rows=0), data_range).shape == (0,)


@pytest.mark.parametrize(
    ("value", "data_range", "message"),
    [
        (1.5, "unit", r"1.5 at row 2, column 1.*outside the range \[0, 1\]"),
        (-0.1, "positive", "outside the range"),
        (math.nan, "unit", "row 2, column 1.*not finite"),
        (math.inf, "real", "not finite"),
    ],
)
def test_bad_values_are_placed(value, data_range, message):
    x, weight = problem()
    x[2, 1] = value
    with pytest.raises(BeliefnetsError, match=message):
        log_projection(x, weight, data_range)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("data_range", RANGES)
def test_weights_without_full_rank_are_refused(dtype, data_range):
    x, weight = problem(dtype=dtype)
    for column in (0.3 * weight[:, 0] - 1.7 * weight[:, 1], 0 * weight[:, 0]):
        weight[:, 2] = column
        with pytest.raises(BeliefnetsError, match=r"full rank.*only 2"):
            log_projection(x, weight, data_range)


def test_bad_arguments_are_named():
    x, weight = problem()
    for arguments, message in [
        ((x, weight, "units"), "Choose one of: unit, positive, real"),
        ((x.numpy(), weight, "unit"), "Pass a tensor"),
        ((x[0], weight, "unit"), "two axes"),
        ((x.long(), weight, "unit"), "dtype"),
        ((x, weight.T, "unit"), "transpose"),
        ((x, torch.eye(9), "unit"), "fewer features than inputs"),
        ((x, weight / 0, "unit"), "not finite"),
        ((weight.T, weight, "real"), "lies in the span"),
    ]:
        with pytest.raises(BeliefnetsError, match=message):
            log_projection(*arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.usefixtures("_each_backend")
def test_a_saddle_point_that_does_not_exist_is_an_error(dtype):
    x, weight = problem(dtype=dtype)
    x[2] = weight[:, 0] > 0  # a vertex, where the first feature is as large as it can be
    with pytest.raises(BeliefnetsError, match=r"No saddle point exists for 1 of 4 rows \(the first is row 2\)"):
        log_projection(x, weight, "unit")
    for data_range, total in (("unit", 9.5), ("unit", 9), ("unit", 1e30), ("positive", -1), ("positive", 0)):
        with pytest.raises(BeliefnetsError, match="No saddle point"):
            saddle_point(torch.tensor([[total]], dtype=dtype), torch.ones(9, 1, dtype=dtype), data_range)
