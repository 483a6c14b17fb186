"""The table's density and its parts, against SciPy, quadrature, autograd and closed forms."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression

from beliefnets.models.calibration.weighing import Weighing
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.gaussians import Gaussians, Moments, principal_basis
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.models.tabular.window_choice import draw_windows
from beliefnets.models.tabular.window_fit import fit_windows

NAN = float("nan")


def seeded():
    return torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize("rank", [2, 5])
@pytest.mark.parametrize("pooled", [False, True])
def test_gaussians_sum_out_and_fill_in_as_the_dense_formulas_do(rank, pooled):
    z, shares = normal(60, 5) @ normal(5, 5), torch.eye(2).double().repeat(30, 1)
    moments = Moments.of(z, shares, principal_basis(z, rank))
    gaussians = Gaussians.of(moments.pooled() if pooled else moments, 0.1)
    loadings, noise, mean = gaussians.loadings[-1], gaussians.noise[-1], gaussians.means[1].numpy()
    covariance = (loadings @ loadings.T + noise.diag()).numpy()
    if rank == 5 and not pooled:
        np.testing.assert_allclose(covariance, np.cov(z[1::2].T, bias=True) + 0.1 * np.eye(5), atol=1e-9)
    rows = z[:3].index_put((torch.tensor([1, 2, 2]), torch.tensor([0, 1, 4])), z.new_tensor(NAN))
    filled = gaussians.expected(rows, shares[[1, 1, 1]])
    for row, whole, log_p, log_t in zip(
        rows.numpy(), filled, gaussians.log_prob(rows)[:, 1], gaussians.log_prob(rows, 7.0)[:, 1], strict=True
    ):
        has = ~np.isnan(row)
        own = covariance[has][:, has]
        assert log_p == pytest.approx(stats.multivariate_normal(mean[has], own).logpdf(row[has]))
        assert log_t == pytest.approx(stats.multivariate_t(mean[has], own, 7).logpdf(row[has]))
        np.testing.assert_allclose(whole, mean + covariance[:, has] @ np.linalg.solve(own, (row - mean)[has]))
    precision = np.linalg.inv(covariance)
    residuals = precision @ (z[0].numpy() - mean) / np.sqrt(precision.diagonal())
    np.testing.assert_allclose(gaussians.residuals(z[:1], torch.tensor([1]))[0], residuals)


def test_normal_scores_invert_have_autograds_slope_and_shrug_off_a_wild_cell():
    x = torch.stack([normal(2000).exp(), normal(2000).round(), (normal(2000) > 2).double()], 1)
    scores, points = NormalScores(3).fit(x), (30 * normal(50, 3) ** 3).requires_grad_()
    z, log_slopes = scores(points)
    torch.testing.assert_close(scores.inverse(z), points)
    torch.testing.assert_close(log_slopes, torch.autograd.grad(z.sum(), points)[0].log())
    assert stats.kstest(scores(x)[0][:, 0], "norm").statistic < 0.02
    wild = NormalScores(3).fit(x.index_put((x[:, 0].argmax(), torch.tensor(0)), x.new_tensor(1e12)))
    torch.testing.assert_close(wild(x)[0], scores(x)[0])


@pytest.fixture(scope="module")
def profile():
    """Of two numbers, one skewed, and a category that depends on the other; with two classes and some gaps."""
    random = np.random.default_rng(0)
    y = np.arange(400) % 2
    a = random.normal(2 * y, 1)
    x = np.c_[
        a, np.exp(0.3 * a + random.normal(0, 0.2, 400)), np.eye(3)[np.digitize(a + random.normal(size=400), [0, 2])]
    ]
    x[:20, 0], x[20:40, 2:] = NAN, NAN
    return Profile.fit(torch.tensor(x), torch.tensor(y), Cells(2, [3]), seeded())


def test_the_density_integrates_to_one_sums_out_gaps_and_is_what_is_sampled(profile):
    a, b = torch.linspace(-7, 9, 321).double(), torch.linspace(-1, 9, 401).double()
    grid, step = torch.cartesian_prod(a, b), float((a[1] - a[0]) * (b[1] - b[0]))
    rows = [torch.cat([grid, hot.expand(len(grid), -1)], 1) for hot in torch.eye(3).double()]
    masses = torch.stack([profile.log_joint(part).logsumexp(1).exp() for part in rows]).view(3, 321, 401) * step
    assert masses.sum() == pytest.approx(1, abs=0.01)

    def density(*row):
        return profile.log_joint(a.new_tensor([row])).logsumexp(1).exp().item()

    assert density(NAN, NAN, NAN, NAN, NAN) == pytest.approx(1)
    assert density(NAN, NAN, 0, 1, 0) == pytest.approx(masses[1].sum().item(), abs=0.005)
    assert density(a[150], NAN, NAN, NAN, NAN) == pytest.approx(float(masses[:, 150].sum() / (a[1] - a[0])), rel=0.02)
    drawn = profile.cells.likeliest(profile.sample(20_000, None, seeded())[0])
    np.testing.assert_allclose(drawn[:, 2:].mean(0), masses.sum((1, 2)), atol=0.015)
    corner = (drawn[:, 0] < 1.025) & (drawn[:, 1] < 1.2625) & (drawn[:, 2] == 1)
    assert corner.double().mean().item() == pytest.approx(masses[0, a < 1.025][:, b < 1.2625].sum().item(), abs=0.015)


def test_gaps_get_about_their_true_conditional_mean_and_the_odd_cell_is_found(profile):
    rows = torch.tensor([[2.0, NAN, NAN, NAN, NAN], [-1.5, NAN, NAN, NAN, NAN]]).double()
    filled = profile.impute(rows)
    np.testing.assert_allclose(filled[:, 1], np.exp(0.3 * rows[:, 0].numpy() + 0.02), rtol=0.12)
    assert (filled[:, 0].tolist(), filled[1, 2:].tolist()) == ([2, -1.5], [1, 0, 0])
    oddness = profile.oddness(
        torch.tensor([[1, 1.35, 0, 1, 0], [-1.5, 0.65, 0, 0, 1], [1, 30, 0, 1, 0], [1, 1.35, 0, 0, 0]])
    )
    assert oddness[0].max() < 1.6
    assert oddness[1:].argmax(1).tolist() == [2, 1, 2]


def test_windows_find_the_pair_that_decides_and_leave_a_gaps_factor_out():
    z, cells = normal(1000, 12), Cells(12, [])
    y = (z[:, 3] * z[:, 7] > 0).long()
    pairs = draw_windows(z, y, cells, 24, seeded())[1]
    assert sum(set(pair.tolist()) == {3, 7} for pair in pairs) >= 8
    windows = fit_windows([torch.tensor([3, 7]), torch.tensor([0, 1])], z, y, cells, [20, 20], 0.1, seeded())
    new = normal(500, 12)
    right = (windows.log_ratios(new).argmax(2) == (new[:, 3] * new[:, 7] > 0)[:, None]).double().mean(0)
    assert right[0] > 0.92 > 0.6 > right[1]
    blank = windows.log_ratios(torch.full((1, 12), NAN))
    torch.testing.assert_close(blank[..., 0], blank[..., 1])


@pytest.mark.parametrize("gap", [NAN, 1.0])
@pytest.mark.parametrize("rows", [1, 70])
def test_the_windows_kernel_gives_what_the_mixtures_formula_does(rows, gap, monkeypatch):
    z, y = normal(300 + rows, 3), torch.arange(300) % 3
    model = fit_windows([torch.tensor([0, 2]), torch.tensor([1])], z[:300], y, Cells(3, []), [2, 4, 1], 0.1, seeded())
    new = z[300:].index_put((torch.tensor([0]), torch.tensor([2])), z.new_tensor(gap)) * 2
    joint = torch.baddbmm(model.double().log_weights, model._statistics(new), model.natural).softmax(2)
    shares = torch.stack([joint[..., model.labels == label].sum(2) for label in range(3)], 2)
    expected = (3 * shares + 0.02).log().transpose(0, 1)
    torch.testing.assert_close(model.log_ratios(new), expected)
    monkeypatch.setattr("beliefnets.models.tabular.windows._LEAST_COMPILED_WORK", 0)
    compiled = model.log_ratios(new)
    assert 0 < (compiled - expected).abs().max() < 1e-4


@pytest.mark.parametrize("share_of_gaps", [0, 0.2])
@pytest.mark.parametrize("least_compiled_work", [0, float("inf")])
def test_a_window_with_one_component_has_its_classs_own_moments(share_of_gaps, least_compiled_work, monkeypatch):
    monkeypatch.setattr("beliefnets.models.tabular.windows._LEAST_COMPILED_WORK", least_compiled_work)
    y = torch.arange(4000) % 2
    z = (normal(4000, 2) + 2 * y[:, None]).masked_fill(torch.rand(4000, 2) < share_of_gaps, NAN)
    _, linear, square = fit_windows([torch.arange(2)], z, y, Cells(2, []), [1, 1], 0.1, seeded()).natural[0].chunk(3)
    for label in range(2):
        own = z[y == label].numpy()
        np.testing.assert_allclose(-linear[:, label] / square[:, label] / 2, np.nanmean(own, 0), atol=1e-4)
        np.testing.assert_allclose(-0.5 / square[:, label], np.nanvar(own, 0) + 0.1**2, rtol=1e-3)


@pytest.mark.parametrize("share_of_gaps", [0, 0.2])
def test_the_windows_em_is_the_same_through_its_kernel(share_of_gaps, monkeypatch):
    y, hot = torch.arange(500) % 3, torch.eye(3)[torch.randint(3, (500,))]
    z = torch.cat([normal(500, 3).masked_fill(torch.rand(500, 3) < share_of_gaps, NAN), hot], 1)
    # The classes' components end within a vector of the kernel, fill one, and span three.
    given = [torch.tensor([0, 3]), torch.tensor([1, 2])], z, y, Cells(3, [3]), [5, 32, 70], 0.3
    plain = fit_windows(*given, seeded())
    monkeypatch.setattr("beliefnets.models.tabular.windows._LEAST_COMPILED_WORK", 0)
    compiled = fit_windows(*given, seeded())
    assert not torch.equal(compiled.natural, plain.natural)
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-3)


def test_the_weighing_is_a_logistic_regression_that_keeps_its_weights_positive():
    y = torch.arange(20_000) % 2
    ratios = normal(20_000, 3) * 0.5 + (y[:, None] - 0.5) * torch.tensor([0.5, 0.2, -0.3])
    evidence = torch.stack([torch.zeros_like(ratios), ratios], 2)
    weighing = Weighing([1, 1, 1], 2)
    weighing.fit(weighing.held_out_scores(evidence, y), torch.arange(20_000) % 3, 1.0)
    compressed = (ratios.sign() * 10 * (ratios.abs() / 10).log1p())[:, :2]
    peer = LogisticRegression(C=1e6).fit(compressed, y)
    assert weighing.point[2] == 0
    np.testing.assert_allclose(weighing(evidence).exp(), peer.predict_proba(compressed), atol=0.01)
