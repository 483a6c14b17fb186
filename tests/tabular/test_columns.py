"""The density of columns as they are, against enumeration, quadrature, SciPy and closed forms."""

import numpy as np
import pytest
import torch
from scipy import special, stats

import beliefnets
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.conditionals import conditionals, lots_of
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.em import fit_gaussian
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.support import Support
from beliefnets.models.tabular.synthesis import drawn_into, mended, nearness

NAN = float("nan")


def seeded():
    return torch.Generator().manual_seed(0)


def fitted(columns, sizes=(), dense=True):
    x = torch.tensor(np.column_stack(columns), dtype=torch.float64)
    y, copies = torch.zeros(len(x), dtype=torch.long), near_copies(x, seeded())
    rough = Profile.fit(x, y, Cells(x.shape[1] - sum(sizes), sizes), seeded(), copies=copies)
    return rough.refined(x, y, copies, seeded(), dense=dense), x


def density(profile, *axes):
    rows = torch.cartesian_prod(*(torch.as_tensor(axis, dtype=torch.float64) for axis in axes)).view(-1, len(axes))
    return profile.exact_log_joint(rows)[:, 0].exp().view(*map(len, axes))


def samples(profile, count):
    return mended(profile, profile.sample(count, None, seeded())[0], None, None, seeded())


def test_conditionals_are_the_dense_formulas():
    random = np.random.default_rng(0)
    roots, means, z = random.normal(size=(2, 5, 5)), random.normal(size=(2, 5)), random.normal(size=(12, 5))
    covariances, z[random.random(z.shape) < 0.4] = roots @ roots.swapaxes(1, 2) + np.eye(5), NAN
    for given in conditionals(lots_of(torch.tensor(z), 2), torch.tensor(means), torch.tensor(covariances)):
        for place, row in enumerate(z[given.lot.rows.numpy()]):
            has, (mean, own) = ~np.isnan(row), (means[1], covariances[1])
            slopes = np.linalg.solve(own[has][:, has], own[has][:, ~has]).T
            np.testing.assert_allclose(given.centred[1, place][~has], slopes @ (row - mean)[has])
            np.testing.assert_allclose(
                given.covariances[..., place, 1], own[~has][:, ~has] - slopes @ own[has][:, ~has]
            )
            expected = stats.multivariate_normal(mean[has], own[has][:, has]).logpdf(row[has])
            assert given.log_prob[place, 1] - has.sum() * np.log(2 * np.pi) / 2 == pytest.approx(expected)


def test_em_reaches_the_closed_form_where_one_column_is_missing_on_one_side():
    random = np.random.default_rng(0)
    a = random.normal(size=3000)
    b = np.where(a < 0.3, 0.8 * a + 0.6 * random.normal(size=3000), NAN)
    line, z = stats.linregress(a[a < 0.3], b[a < 0.3]), torch.tensor(np.c_[a, b])
    found = fit_gaussian(z, torch.zeros(3000, dtype=torch.long), z.nan_to_num(), 6)
    assert found.means[0, 1] == pytest.approx(line.intercept + line.slope * a.mean(), abs=0.01)
    assert found.covariances[0, 0, 1] / found.covariances[0, 0, 0] == pytest.approx(line.slope, abs=0.02)


def test_a_columns_step_allowed_values_and_spikes_are_found():
    random = np.random.default_rng(0)
    columns = [
        random.normal(size=400),
        random.normal(5, 1, 400).round(1),
        50 * random.integers(-40, 400, 400),
        random.choice([0, 0.25, 1 / 3], 400),
        np.where(random.random(400) < 0.6, 0, random.gamma(2, 100, 400).round(2)),
    ]
    support = Support.fit(torch.tensor(np.column_stack(columns)), torch.ones(400).double())
    assert (support.steps[0] / support.steps[1]).tolist() == [0, 0.1, 50, 0, 0.01]
    assert [own[own.isfinite()].tolist() for own in support.atoms] == [[], [], [], [0, 0.25, 1 / 3], [0]]
    nearest = support.nearest(torch.tensor([[0.123, 5.26, 76, 0.3, -3], [NAN] * 5], dtype=torch.float64))
    np.testing.assert_array_equal(nearest, [[0.123, 5.3, 100, 1 / 3, 0], [NAN] * 5])


def test_whole_numbers_have_probabilities_that_add_up_to_one_and_are_what_is_sampled():
    random = np.random.default_rng(0)
    dose = random.choice([0, 10, 50], 500)
    profile, x = fitted([dose, random.poisson(1 + dose / 25), random.random(500) < 0.1 + dose / 100])
    assert density(profile, range(-6, 57), range(-8, 22), range(-3, 5)).sum() == pytest.approx(1, abs=2e-3)
    masses, drawn = density(profile, [0, 10, 50], range(int(x[:, 1].max()) + 1), [0, 1]), samples(profile, 20_000)
    assert masses.sum() > 0.99
    places = (drawn[:, 0] > 0).long() + (drawn[:, 0] > 10), drawn[:, 1].long(), drawn[:, 2].long()
    shares = torch.zeros_like(masses).index_put(places, masses.new_tensor(1 / 20_000), accumulate=True)
    np.testing.assert_allclose(shares, masses, atol=0.004)
    np.testing.assert_allclose(masses.sum((1, 2)), np.unique(dose, return_counts=True)[1] / 500, atol=0.02)
    np.testing.assert_allclose(density(profile, [0, 10, 50], [NAN], [0, 1])[:, 0], masses.sum(1), atol=0.015)
    odd = torch.tensor([[10, 1, 0], [20, 1, 0], [10, 1.5, 0], [10, -1, 0], [10, 1e300, 0]], dtype=torch.float64)
    scores = profile.exact_log_joint(odd)[:, 0]
    assert scores.isfinite().all()
    assert (scores[1:] < scores[0] - 3).all()


def test_a_spike_has_a_probability_beside_the_density_of_the_rest():
    random = np.random.default_rng(0)
    age = random.uniform(0, 1, 600)
    claim = np.where(random.random(600) < 0.9 - 0.5 * age, 0, random.gamma(4, 1, 600))
    profile, _ = fitted([age, claim])
    ages, claims = np.arange(-0.1, 1.1, 0.002) + 0.001, np.arange(-1, 15, 0.2) + 0.1
    spike, rest = density(profile, ages, [0]) * 0.002, density(profile, ages, claims) * 0.0004
    assert spike.sum() + rest.sum() == pytest.approx(1, abs=0.01)
    assert spike.sum() == pytest.approx((claim == 0).mean(), abs=0.01)
    assert density(profile, [NAN], [0]).item() == pytest.approx(spike.sum().item(), abs=0.005)
    drawn = samples(profile, 10_000)
    assert ((drawn[:, 0] < 0.5) & (drawn[:, 1] == 0)).double().mean() == pytest.approx(
        spike[ages < 0.5].sum().item(), abs=0.01
    )
    assert (drawn >= 0).all()
    assert drawn[:, 0].max() <= age.max()


def test_a_category_that_moves_a_number_is_summed_out_and_sampled_as_it_is_scored():
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=600)
    profile, _ = fitted([2 * kinds + random.normal(size=600), np.eye(3)[kinds]], [3])
    assert profile.density.effects.shape == (3, 1)
    grid = torch.arange(-8, 12, 0.02, dtype=torch.float64)[:, None]
    rows = [torch.cat([grid, hot.expand(len(grid), 3)], 1) for hot in (*torch.eye(3), torch.tensor(NAN))]
    *masses, summed = (profile.exact_log_joint(own)[:, 0].exp() * 0.02 for own in rows)
    assert (sum(masses).sum().item(), summed.sum().item()) == pytest.approx((1, 1), abs=0.005)
    assert (summed - sum(masses)).abs().sum() < 0.05
    drawn = samples(profile, 10_000)
    for kind, mass in enumerate(masses):
        mean = (mass @ grid / mass.sum()).item()
        assert drawn[drawn[:, 1 + kind] == 1, 0].mean() == pytest.approx(mean, abs=0.03)
        assert mean == pytest.approx(2 * kind, abs=0.2)


@pytest.mark.parametrize("cause", ["number", "category"])
def test_gaps_that_depend_on_another_column_are_filled_without_bias(cause):
    random = np.random.default_rng(0)
    kinds = random.integers(6, size=2000)
    a = random.normal(size=2000) if cause == "number" else kinds / 2 - 1.25
    b, gaps = 0.8 * a + 0.6 * random.normal(size=2000), random.random(2000) < special.expit(3 * a - 1)
    profile, x = fitted(
        [np.where(gaps, NAN, b), a if cause == "number" else np.eye(6)[kinds]], [6] * (cause != "number")
    )
    assert b[gaps].mean() - b[~gaps].mean() > 1
    design = np.c_[a, np.ones(2000)] if cause == "number" else np.eye(6)[kinds]
    expected = (design @ np.linalg.lstsq(design[~gaps], b[~gaps])[0])[gaps].mean()
    assert profile.impute(x)[gaps, 0].mean() == pytest.approx(expected, abs=0.06)
    drawn = torch.stack([drawn_into(profile, x, seeded(), seed)[gaps, 0] for seed in range(8)])
    assert drawn.mean() == pytest.approx(expected, abs=0.15)
    assert drawn.std(1).mean() == pytest.approx(b[gaps].std(), rel=0.12)


@pytest.mark.parametrize("dense", [True, False])
def test_draws_have_the_conditional_spread_and_the_models_own_uncertainty(dense):
    random = np.random.default_rng(0)
    a = random.normal(size=100)
    profile, _ = fitted([a, a + 0.5 * random.normal(size=100)], dense=dense)
    rows = torch.tensor([[0.5, NAN]], dtype=torch.float64).expand(2000, 2)
    drawn = torch.stack([drawn_into(profile, rows, seeded(), seed)[:, 1] for seed in range(20)])
    assert drawn.mean() == pytest.approx(0.5, abs=0.1)
    # The mixture that stands in for the density blurs each column by 0.2 of its deviation.
    assert drawn.std(1).mean() == pytest.approx(0.5 if dense else np.sqrt(0.25 + 0.04 + 0.05), abs=0.08)
    # The draws share their noise. A line through 100 rows with a noise of 0.5 has a standard error of 0.05.
    assert 0.03 < drawn.mean(1).std() < 0.12


def test_no_component_is_one_patients_rows():
    random = np.random.default_rng(0)
    patients = random.normal(size=(203, 8))
    rows = patients.repeat([120, 40, 10] + [1] * 200, 0)
    profile, x = fitted([rows + 0.02 * random.normal(size=rows.shape)])
    for means in (
        profile.scores.inverse(profile.mixture.gaussians.means),
        profile.density.margins.inverse(profile.density.means),
    ):
        assert torch.cdist(means, x[:170]).min() > 0.3


def test_nearness_is_a_half_for_new_rows_and_one_for_copies():
    random = np.random.default_rng(0)
    (profile, x), new = fitted([random.normal(size=(400, 5))]), torch.tensor(random.normal(size=(300, 5)))
    fresh, copied = (nearness(profile, own, x, torch.arange(400), seeded()) for own in (new, x[:100]))
    assert fresh == pytest.approx({"nearer": 0.5, "equal": 0, "equal_in_training": 0}, abs=0.06)
    assert copied == {"nearer": 1, "equal": 1, "equal_in_training": 0}


def test_in_any_units_a_rare_or_unseen_value_scores_below_a_common_one():
    random = np.random.default_rng(0)
    x = np.c_[random.lognormal(0, 0.7, 600).round(1), random.choice([0.0, 10, 50], 600), random.normal(size=600)]
    rows = np.array([[1.0, 10, 0], [2.85, 10, 0], [12.0, 10, 0], [1.0, 20, 0]])
    for unit in 1 / 7, 1 / 7e5:
        units = np.array([unit, unit, 1])
        common, *others = (
            beliefnets.PBNDensity(calibration_folds=0, random_state=0).fit(x * units).score_samples(rows * units)
        )
        assert max(others) < common - 1
