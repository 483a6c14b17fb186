"""Samples and filled cells of a table, as a user gets them from Python and from the command."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import beliefnets
from beliefnets.errors import BeliefnetsError

ROWS = 300
OPTIONS = {"data.numeric": ["start", "end"]}


@pytest.fixture(scope="module")
def survey():
    random = np.random.default_rng(0)
    y, towns, smoker = random.random(ROWS) < 0.3, random.integers(12, size=ROWS), random.random(ROWS) < 0.4
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(700, size=ROWS), "D")
    frame = pd.DataFrame(
        {
            "town": pd.Categorical([f"t{town}" for town in towns]),
            "country": [f"c{town % 4}" for town in towns],
            "smoker": smoker,
            "cigarettes": smoker * random.integers(1, 60, ROWS),
            "dose": random.choice([0, 2.5, 50], ROWS),
            "claim": np.where(random.random(ROWS) < 0.7, 0, random.gamma(2, 100, ROWS).round(2)),
            "start": start,
            "end": start + pd.to_timedelta(random.integers(10, size=ROWS), "D"),
            "adults": random.integers(1, 5, ROWS).astype(np.int8),
            "children": random.poisson(1 + 2 * y),
            "lab": np.where(random.random(ROWS) < 0.1 + 0.6 * smoker, np.nan, random.normal(3 * y).round(2)),
        }
    )
    return frame.assign(people=frame.adults + frame.children), pd.Series(np.where(y, "ill", "well"), name="state")


@pytest.fixture(scope="module")
def classifier(survey):
    return beliefnets.PBNClassifier(calibration_folds=0, options=OPTIONS, random_state=0).fit(*survey)


def broken(frame):
    """The rules and columns that some row breaks."""
    checks = {
        "town": frame.country.str[1:].astype(int) == frame.town.str[1:].astype(int) % 4,
        "smoker": frame.smoker.astype(bool) == (frame.cigarettes > 0),
        "dose": frame.dose.isin([0, 2.5, 50]),
        "claim": (frame.claim >= 0) & (frame.claim == frame.claim.round(2)),
        "stay": (frame.end - frame.start).dt.days.between(0, 9) & (frame.start == frame.start.dt.floor("D")),
        "people": (frame.people == frame.adults + frame.children) & (frame.children >= 0) & (frame.children % 1 == 0),
    }
    return [name for name, holds in checks.items() if not holds.all()]


def test_samples_are_valid_keep_the_rules_and_come_with_their_labels_and_dtypes(survey, classifier):
    (X, y), (drawn, labels) = survey, classifier.sample(3000, return_y=True)
    pd.testing.assert_series_equal(drawn.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(drawn, classifier.sample(3000))
    assert (broken(X), broken(drawn), drawn.isna().any(axis=None)) == ([], [], False)
    assert (labels == "ill").mean() == pytest.approx((y == "ill").mean(), abs=0.005)
    np.testing.assert_allclose(drawn.lab.groupby(labels).mean(), X.lab.groupby(y).mean(), atol=0.2)
    assert (drawn.claim == 0).mean() == pytest.approx((X.claim == 0).mean(), abs=0.03)
    assert stats.ks_2samp((drawn.end - drawn.start).dt.days, (X.end - X.start).dt.days).statistic < 0.12
    assert set(classifier.sample(5, label="ill", return_y=True)[1]) == {"ill"}


def test_gaps_are_sampled_on_request_where_training_had_them(survey, classifier):
    X, drawn = survey[0], classifier.sample(3000, gaps=True)
    assert drawn.columns[drawn.isna().any()].tolist() == ["lab"]
    rates = [own.lab.isna().groupby(own.smoker).mean() for own in (drawn, X)]
    np.testing.assert_allclose(*rates, atol=0.05)


def test_filled_cells_and_draws_are_valid_and_keep_the_rules(survey, classifier):
    X, hidden = survey[0], np.random.default_rng(1).random(survey[0].shape) < 0.15
    holed = X.astype({"smoker": "boolean"}).mask(hidden)
    best, draws = classifier.impute(holed), classifier.impute(holed, draws=2, random_state=0)
    for filled in (best, *draws):
        assert (broken(filled), filled.isna().any(axis=None)) == ([], False)
        pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert not draws[0].equals(draws[1])
    assert draws[1].equals(classifier.impute(holed, draws=2, random_state=0)[1])
    with pytest.raises(BeliefnetsError, match="number of draws is 0"):
        classifier.impute(holed, draws=0)


@pytest.mark.filterwarnings("ignore:.*cannot sum out")
@pytest.mark.parametrize(
    "estimator",
    [
        beliefnets.PBNClassifier(training="generative", steps=0, calibration_folds=0, options=OPTIONS, random_state=0),
        beliefnets.RBM(4, options=OPTIONS | {"epochs": 1, "annealing.steps": 0}, random_state=0),
    ],
)
def test_other_models_of_a_table_draw_no_impossible_cell(survey, estimator):
    X, y = survey
    drawn = estimator.fit(X, y).sample(100)
    assert broken(drawn) == []
    if estimator.model_.draws_labels:
        drawn, labels = estimator.sample(300, return_y=True)
        assert drawn.children[labels == "ill"].mean() > drawn.children[labels == "well"].mean() + 1
    else:
        with pytest.raises(BeliefnetsError, match="have no labels"):
            estimator.model_.sample(1, return_y=True)


@pytest.mark.filterwarnings("ignore:.*cannot sum out")
@pytest.mark.parametrize("states", [(0, 1), (-1, 1)])
def test_a_table_of_two_states_with_gaps_gets_binary_units(states):
    random = np.random.default_rng(0)
    X = np.where(random.random((60, 5)) < 0.1, np.nan, random.choice(states, (60, 5)))
    rbm = beliefnets.RBM(2, options={"epochs": 1, "annealing.steps": 0}, random_state=0).fit(X)
    assert rbm.model_.module.basis().counted == "all"
    assert set(rbm.impute(X).flat) == set(rbm.sample(20).flat) == set(states)


def test_the_command_writes_labels_gaps_whole_numbers_and_dates_and_tells_the_nearness(classifier, cli):
    classifier.save("model.pt")
    finished = cli("sample", "model.pt", "--count", 400, "--gaps")
    drawn = pd.read_csv(io.StringIO(finished.out), parse_dates=["start", "end"], date_format="%Y-%m-%d")
    assert (set(drawn.state), drawn.children.dtype.kind, broken(drawn)) == ({"ill", "well"}, "i", [])
    assert (0.2 < drawn.lab.isna().mean() < 0.5, "nan" in finished.out) == (True, False)
    nearer = classifier.model_.nearness["nearer"]
    assert 0.35 < nearer < 0.65
    assert f"each other {nearer:.0%} of the time" in finished.err


def test_a_frame_of_numbers_comes_back_with_its_integers_and_its_score_says_what_it_is():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"count": random.poisson(3, 100).astype(np.uint8), "dose": random.choice([0.5, 2], 100)})
    density = beliefnets.PBNDensity(calibration_folds=0, random_state=0)
    pd.testing.assert_series_equal(density.fit(X).sample(3).dtypes, X.dtypes)
    assert density.model_.module.basis().describe(list(X)) == "log-probability of the columns"
    basis = density.fit(X.assign(dose=random.normal(size=100))).model_.module.basis()
    assert basis.describe(list(X)) == "log-density of the continuous cells plus log-probability of the discrete ones"


def test_rubins_intervals_cover_a_mean_that_the_complete_rows_miss():
    hits = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        a = random.normal(size=200)
        b = np.where(random.random(200) < special.expit(3 * a - 1), np.nan, 0.8 * a + 0.6 * random.normal(size=200))
        density = beliefnets.PBNDensity(calibration_folds=0, random_state=seed).fit(X := np.c_[a, b])
        copies = np.array(density.impute(X, draws=5))[..., 1]
        error = np.sqrt(copies.var(1).mean() / 200 + 1.2 * copies.mean(1).var(ddof=1))
        hits.append([abs(copies.mean()) < 2.2 * error, abs(np.nanmean(b)) < 2.2 * error])
    ours, complete = np.sum(hits, 0)
    assert ours >= 9
    assert complete <= 3
