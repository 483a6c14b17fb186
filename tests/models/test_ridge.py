"""The closed forms of the ridge members against refits, and conformal ranks against counting."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as Reference

from beliefnets import BeliefnetsError
from beliefnets.models.blocks import Folds
from beliefnets.models.calibration.coverage import conformal_quantile
from beliefnets.models.kernel.columns import Kernel, Standardised
from beliefnets.models.kernel.ridge import fit_ridge


@pytest.mark.parametrize("columns", [4, 30])
@pytest.mark.parametrize("fold_size", [1, 4])
def test_left_out_answers_are_those_of_refits(columns, fold_size):
    x, y = torch.randn(12, columns).double() + 3, torch.randn(12, 2).double()
    masks = torch.arange(12) // fold_size == torch.arange(12 // fold_size)[:, None]
    weights, bias, held_out = fit_ridge(x.clone(), y, Folds(masks, masks) if fold_size > 1 else None, [0.3])
    reference = Reference(0.3 * float(x.var(0, correction=0).sum()))
    np.testing.assert_allclose(x @ weights + bias, reference.fit(x, y).predict(x), atol=1e-8)
    for held in masks:
        np.testing.assert_allclose(held_out[held], reference.fit(x[~held], y[~held]).predict(x[held]), atol=1e-6)


def test_the_kernel_is_scikit_learns_matern_plus_a_linear_term():
    from sklearn.gaussian_process.kernels import Matern

    x, kernel = torch.randn(7, 3).double(), Kernel(Standardised(3, soft=False), 3, [], 4, None)
    kernel.centres, kernel.scales = torch.randn(4, 3), torch.tensor([0.2, 1.0, 3.0]).double()
    matern = Matern(kernel.scales.rsqrt().numpy(), nu=1.5)(x.numpy(), kernel.centres.double().numpy())
    np.testing.assert_allclose(kernel(x), matern + 0.1 * (x * kernel.scales @ kernel.centres.double().T).numpy(), 1e-6)


@pytest.mark.parametrize("length", [None, 2.0])
@pytest.mark.parametrize(("numeric", "sizes"), [(3, []), (2, [3]), (0, [2, 3])])
def test_the_compiled_kernel_keeps_all_of_float64(numeric, sizes, length, monkeypatch):
    hot = [torch.eye(size)[torch.randint(size, (140,))] for size in sizes]
    x = torch.cat([torch.randn(140, numeric) * torch.logspace(-1, 3, 140)[:, None], *hot], 1).double()
    kernel = Kernel(Standardised(numeric, soft=False), numeric, sizes, 130, length)
    kernel.centres = x[:130].float().clamp(-4, 4)
    plain = kernel(x)
    monkeypatch.setattr("beliefnets.models.kernel.columns._LEAST_COMPILED_WORK", 0)
    assert not torch.equal(kernel(x), plain)
    torch.testing.assert_close(kernel(x), plain, rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize(("count", "coverage"), [(9, 0.9), (19, 0.9), (20, 0.9), (7, 0.5)])
def test_the_conformal_quantile_covers_each_of_exchangeable_scores_just_often_enough(count, coverage):
    scores = torch.arange(count + 1.0)
    covered = sum(new <= conformal_quantile(scores[scores != new], coverage) for new in scores) / len(scores)
    assert coverage - 1e-6 <= covered < coverage + 1 / len(scores) - 1e-6


def test_a_coverage_that_so_few_rows_cannot_support_is_refused():
    with pytest.raises(BeliefnetsError, match=r"8 held-out rows cannot vouch .* at most 0\.8888"):
        conformal_quantile(torch.arange(8.0), 0.9)
