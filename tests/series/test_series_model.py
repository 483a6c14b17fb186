"""The model of series: its maths against dense formulas, and its answers on series whose truth is known."""

import pickle

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from beliefnets import BeliefnetsError, PBNClassifier, PBNDensity, PBNRegressor
from beliefnets.models.pooled import mixtures
from beliefnets.models.series.density import SeriesDensity

SMALL = {"modality": "series", "options": {"groups": 24}, "random_state": 0}


@pytest.fixture(scope="module")
def classifier(bursts):
    return PBNClassifier(**SMALL).fit(*bursts(40, 0)[:2])


def test_the_density_its_gaps_and_its_samples_are_those_of_one_gaussian():
    z, lengths, y = torch.randn(30, 1, 12).double().cumsum(2), torch.full((30,), 12), torch.zeros(30, dtype=torch.long)
    density = SeriesDensity.fit(z, lengths, y, 12)

    def log_density(series):
        return density.given(series.view(-1, 1, 12), lengths[:1].repeat(len(series.view(-1, 12))))[0][:, 0]

    # A Gaussian's second differences are its precision.
    mean, steps = density.means[0, 0], torch.eye(12).double()
    singles, pairs = log_density(mean + steps), log_density(mean + steps + steps[:, None]).view(12, 12)
    covariance = (singles + singles[:, None] - pairs - log_density(mean)).inverse()
    is_gap, series = torch.tensor([0, 3, 4, 9]).bincount(minlength=12).bool(), z[0, 0]
    known = covariance[~is_gap][:, ~is_gap]
    joint, filled = density.given(series.masked_fill(is_gap, torch.nan)[None, None], lengths[:1], fills=True)
    assert float(log_density(series)) == pytest.approx(multivariate_normal(mean, covariance).logpdf(series))
    assert float(joint) == pytest.approx(multivariate_normal(mean[~is_gap], known).logpdf(series[~is_gap]))
    expected = mean + covariance[:, ~is_gap] @ torch.linalg.solve(known, (series - mean)[~is_gap])
    torch.testing.assert_close(filled[0, 0], expected)
    samples = density.sample(y[:1].repeat(20_000), 12, torch.Generator().manual_seed(0))[:, 0]
    torch.testing.assert_close(samples.T.cov(), covariance, atol=0.04 * float(covariance.max()), rtol=0)


def test_the_compiled_shares_are_those_of_torch(classifier, bursts, monkeypatch):
    x = bursts(35, 1)[0]
    compiled = classifier.model_.transform(x)
    monkeypatch.setattr(mixtures, "can_compile", lambda _: False)
    plain = classifier.model_.transform(x)
    assert not np.array_equal(compiled, plain)
    np.testing.assert_allclose(compiled, plain, atol=1e-4)


def test_a_burst_is_told_wherever_it_lies_and_speaks_for_the_answer(classifier, bursts):
    x, y, starts = bursts(40, 1)
    assert classifier.score(x, y) >= 0.95
    peaks = classifier.contributions(x).argmax(1) - starts
    assert np.mean((peaks > -5) & (peaks < 25)) >= 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_proba(x), classifier.predict_proba(x))


def test_any_length_and_any_gaps_are_taken_and_an_answer_does_not_depend_on_its_batch(classifier, bursts):
    x, y, _ = bursts(20, 2, length=130)
    x[:, ::11] = np.nan
    ragged = [*x, x[0, :3], x[1, 1:2]]
    together = classifier.predict_proba(ragged)
    assert np.mean(together[:20].argmax(1) == y) >= 0.85
    np.testing.assert_allclose(together[-2:], [classifier.predict_proba([own])[0] for own in ragged[-2:]], atol=1e-4)
    assert [own.shape for own in classifier.impute(ragged)] == [own.shape for own in ragged]


def test_a_strange_stretch_is_flagged_and_found(bursts):
    density, x = PBNDensity(**SMALL).fit(bursts(60, 0)[0]), bursts(60, 1)[0]
    assert density.is_novel(x).mean() <= 0.15
    assert np.mean(density.explain(x).max(1) < 1.5) >= 0.8
    x[:, 50:56] += 4
    assert np.mean(density.explain(x).max(1) > 1.5) >= 0.9
    assert density.is_novel(x).mean() >= 0.9
    assert np.mean(np.abs(density.explain(x).argmax(1) - 53) < 10) >= 0.9


def test_gaps_in_a_wave_are_filled_better_than_by_a_straight_line():
    x = np.sin(0.5 * np.arange(60) + np.random.default_rng(0).uniform(0, 7, (30, 1)))
    gappy = np.where(np.arange(60) // 6 == 4, np.nan, x[20:])
    assert np.abs(PBNDensity(**SMALL).fit(x[:20]).impute(gappy) - x[20:]).max() < 0.1


def test_a_quantity_is_learnt_from_one_of_several_channels():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(90, 2, 50)), random.uniform(0.3, 1.2, 90)
    x[:, 1] = 0.1 * x[:, 1] + np.sin(y[:, None] * np.arange(50) + random.uniform(0, 7, (90, 1)))
    regressor = PBNRegressor(**SMALL).fit(x[:50], y[:50])
    low, high = regressor.predict_interval(x[50:], 0.8).T
    assert regressor.score(x[50:], y[50:]) > 0.9
    assert np.mean((low <= y[50:]) & (y[50:] <= high)) > 0.6


def test_noise_gives_no_confidence():
    x = np.random.default_rng(0).normal(size=(80, 40))
    assert PBNClassifier(**SMALL).fit(x[:40], np.arange(40) % 2).predict_proba(x[40:]).max(1).mean() < 0.6


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        ([], r"X\[0\] is an empty series"),
        ([1, np.inf], "infinite"),
        (np.ones((3, 9)), "has 3 channel"),
        (np.ones(1_000_001), "the limit is 1,000,000"),
    ],
    ids=["empty", "infinite", "channels", "long"],
)
def test_a_bad_series_is_refused(classifier, series, cause):
    with pytest.raises(BeliefnetsError, match=cause):
        classifier.predict([series])
