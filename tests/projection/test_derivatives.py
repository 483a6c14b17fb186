"""Second and higher derivatives, and the transforms of torch.func."""

import pytest
import torch
from torch import func
from torch.autograd import gradcheck, gradgradcheck

from beliefnets import BeliefnetsError, log_energy, log_projection, saddle_point
from beliefnets.projection import backend, frame, packing
from beliefnets.projection.ranges import RANGES

SOLVED = [name for name in RANGES if name != "real"]


def problem(rows=2, inputs=6, features=2):
    return 0.1 + 0.8 * torch.rand(rows, inputs).double(), torch.randn(inputs, features).double()


def functions(data_range):
    return (
        lambda x, weight: log_projection(x, weight, data_range),
        lambda x, weight: saddle_point(x @ weight, weight, data_range),
    )


@pytest.mark.parametrize("data_range", RANGES)
def test_gradgradcheck(data_range, monkeypatch):
    if data_range == "positive":
        # A block for each row.
        monkeypatch.setattr(frame, "CPU_BLOCK_ELEMENTS", 60)
    inputs = [value.requires_grad_() for value in problem()]
    for function in (*functions(data_range), *[log_energy] * (data_range == "real")):
        assert gradcheck(function, inputs, fast_mode=True, check_forward_ad=True, check_batched_forward_grad=False)
        assert gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("data_range", RANGES)
def test_every_way_to_the_hessian_gives_that_of_finite_differences(data_range):
    x, weight = problem()
    point = torch.cat([x.flatten(), weight.flatten()])

    def total(point):
        return log_projection(point[:12].view(2, 6), point[12:].view(6, 2), data_range).sum()

    def gradient(point):
        return torch.autograd.grad(total(point.requires_grad_()), point)[0]

    direction = torch.randn_like(point)
    expected = (gradient(point + 1e-5 * direction) - gradient(point - 1e-5 * direction)) / 2e-5
    assert expected[:12].abs().max() > 0.1
    for hessian in (
        torch.autograd.functional.hessian(total, point),
        torch.autograd.functional.hessian(total, point, vectorize=True),
        func.hessian(total)(point),
        func.jacrev(func.grad(total))(point),
        func.jacrev(func.jacfwd(total))(point),
    ):
        torch.testing.assert_close(hessian @ direction, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("data_range", SOLVED)
def test_the_third_derivative_is_right_too(data_range):
    inputs = [value.requires_grad_() for value in problem()]

    def gradient(x, weight):
        return torch.autograd.grad(log_projection(x, weight, data_range).sum(), weight, create_graph=True)

    assert gradgradcheck(gradient, inputs, fast_mode=True)


@pytest.mark.parametrize("data_range", RANGES)
def test_func_grad_and_a_traced_gradient_equal_the_plain_one_of_the_kernels(data_range, monkeypatch):
    monkeypatch.setattr(backend, "LEAST_COMPILED_WORK", 0)
    x, weight = (value.float() for value in problem(rows=40, inputs=20, features=4))
    packing.packing.cache_clear()
    with torch.inference_mode():
        log_projection(x, weight, data_range)
    for function in functions(data_range):
        transformed = func.grad(lambda *both, f=function: f(*both).square().sum(), (0, 1))(x, weight)
        leaves = x.clone().requires_grad_(), weight.clone().requires_grad_()
        for create_graph in (False, True):
            plain = torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=create_graph)
            assert all((a - b).norm() < 1e-3 * b.norm() for a, b in zip(transformed, plain, strict=True))


def test_forward_mode_twice_raises_where_torch_would_be_silently_wrong():
    x, weight = problem()

    def total(x, data_range):
        return log_projection(x, weight, data_range).sum()

    with pytest.raises(BeliefnetsError, match="twice in forward mode"):
        func.jacfwd(func.jacfwd(total))(x, "unit")
    real = lambda weight: log_projection(x, weight, "real").sum()  # noqa: E731
    torch.testing.assert_close(func.jacfwd(func.jacfwd(real))(weight), func.jacrev(func.jacrev(real))(weight))


def test_an_empty_batch_has_zero_derivatives():
    x, weight = problem(rows=0)
    assert not func.hessian(lambda weight: log_projection(x, weight, "unit").sum())(weight).any()
