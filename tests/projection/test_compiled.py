"""The kernels against the torch code in float64."""

import pytest
import torch

from beliefnets import BeliefnetsError, log_projection, saddle_point
from beliefnets.projection import backend
from beliefnets.projection.compiled import parts
from beliefnets.projection.compiled.parts import CompiledCurvature, CompiledTedObjective
from beliefnets.projection.curvature import Curvature
from beliefnets.projection.descent import Objective
from beliefnets.units.truncated_exponential import TruncatedExponential

TED = TruncatedExponential()
# Rows, inputs and features on either side of the kernels' 32 lanes, 64 inputs and pairs.
SIZES = [(1, 2, 1), (33, 65, 3), (64, 131, 36), (95, 64, 7)]


def close(ours, theirs, tolerance=1e-4):
    return (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


def test_the_teds_cumulants_are_accurate_everywhere():
    sizes = torch.cat([torch.zeros(1), torch.logspace(-6, 6, 2000), torch.linspace(0.7, 0.8, 100)])
    a, objective = torch.cat([sizes, -sizes])[:, None], CompiledTedObjective(torch.ones(1, 1), TED)
    mean, variance, third = objective.moments(a)
    torch.testing.assert_close(objective.sums(a)[0].double(), TED.log_partition(a.double())[:, 0], rtol=1e-6, atol=1e-6)
    torch.testing.assert_close(mean.double(), TED.mean(a.double()), rtol=2e-6, atol=0)
    torch.testing.assert_close(variance.double(), TED.variance(a.double()), rtol=2e-5, atol=0)
    torch.testing.assert_close(third.double(), TED.third_cumulant(a.double()), rtol=1e-3, atol=0)


@pytest.mark.parametrize(("rows", "inputs", "features"), SIZES)
def test_each_part_matches_at_awkward_sizes(rows, inputs, features, monkeypatch):
    monkeypatch.setattr(parts, "_PIECE", 2000)
    basis, h = torch.linalg.qr(torch.randn(inputs, features)).Q, 20 * torch.randn(rows, features)
    ours, theirs = CompiledTedObjective(basis, TED).sums(h), Objective(basis.double(), TED).sums(h.double())
    assert all(map(close, ours, theirs))

    variance, weights, some = ours[2], torch.randn(rows, inputs), torch.arange(0, rows, 3)

    def answers(curvature, dtype):
        factors, right = curvature.factorise(variance.to(dtype)), h.to(dtype)
        solved = curvature.solver(factors)(right), curvature.solver(factors, some)(right[some])
        return *factors[1:], *solved, *curvature.contractions(factors, weights.to(dtype))

    assert all(
        map(close, answers(CompiledCurvature(basis), torch.float32), answers(Curvature(basis.double()), torch.float64))
    )


@pytest.mark.parametrize("kind", [Curvature, CompiledCurvature])
def test_a_matrix_without_a_factor_is_marked_and_spoils_no_other(kind):
    variance = torch.ones(40, 9)
    variance[0], variance[7], variance[39] = 0, -1, torch.nan
    cancellation = kind(torch.linalg.qr(torch.randn(9, 3)).Q).factorise(variance).cancellation
    assert (~cancellation.isfinite()).nonzero()[:, 0].tolist() == [0, 7, 39]


@pytest.mark.parametrize("data_range", ["unit", "positive"])
def test_values_and_gradients_match_float64(data_range):
    x, weight, pull = 0.01 + 0.98 * torch.rand(300, 70) ** 3, torch.randn(70, 11), torch.randn(300, 12)
    weight[:, 0] = 1

    def answers(dtype):
        inputs = x.to(dtype).requires_grad_(), weight.to(dtype).requires_grad_()
        value, h = log_projection(*inputs, data_range), saddle_point(inputs[0] @ inputs[1], inputs[1], data_range)
        losses = (value * pull[:, 0]).sum(), (h * pull[:, 1:]).sum()
        return value, h, *(part for loss in losses for part in torch.autograd.grad(loss, inputs))

    assert isinstance(backend.choose_backend(weight, TED, None, len(x)).curvature, CompiledCurvature)
    narrow, wide = answers(torch.float32), answers(torch.float64)
    assert (narrow[0] - wide[0]).abs().max() < 0.004
    assert all(map(close, narrow[1:], wide[1:]))


@pytest.mark.parametrize("guess", [None, 0.9, 50, torch.nan])
def test_the_fused_steps_end_at_the_saddle_points_from_any_guess(guess):
    """The solver would mend a wrong point, and so hide that the kernel had stopped helping."""
    basis = torch.linalg.qr(torch.randn(131, 9)).Q
    h = 15 * torch.randn(45, 9)
    z = TED.mean(h @ basis.T) @ basis
    point = CompiledTedObjective(basis, TED).approach(z, None if guess is None else guess * h, 1e-4)
    exact = Objective(basis.double(), TED).at(point.h.double(), z.double())
    assert close(point.h, h)
    assert close(point.value, exact.value)
    assert close(point.variance, exact.variance)
    assert (point.residual - exact.residual).abs().max() < 1e-5


def test_threads_change_no_result(monkeypatch):
    x, weight = torch.rand(300, 70), torch.randn(70, 11)
    alone = log_projection(x, weight, "unit")
    monkeypatch.setattr("beliefnets.projection.compiled.jit._THREAD_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert log_projection(x, weight, "unit").equal(alone)


def test_many_rows_are_solved_in_parts_and_an_impossible_one_is_named():
    x, weight = torch.rand(5000, 40), torch.randn(40, 5)
    whole = log_projection(x.clone().requires_grad_(), weight, "unit")
    assert (log_projection(x, weight, "unit") - whole).abs().max() < 0.004
    x[4321] = weight[:, 0] > 0
    with pytest.raises(BeliefnetsError, match=r"1 of 5000 rows \(the first is row 4321\)"):
        log_projection(x, weight, "unit")


def test_small_problems_and_a_switched_off_numba_take_the_torch_code(monkeypatch):
    basis = torch.eye(100)[:, :3]
    assert type(backend.choose_backend(basis, TED, None, 10).curvature) is Curvature
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    monkeypatch.setattr(backend, "_numba_works", backend._numba_works.__wrapped__)
    assert type(backend.choose_backend(basis, TED, None, 10_000).curvature) is Curvature
