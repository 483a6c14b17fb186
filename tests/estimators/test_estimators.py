import pickle
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import beliefnets
from beliefnets import BeliefnetsError
from beliefnets.models.wrapper import unwrapped

SHORT_STACK = {"pretrain.epochs": 2, "pretrain.batch_size": 100, "top.batch_size": 100}
SHORT_SEARCH = {"search_folds": 2, "starts": 2}
# The defaults, but for schedules that are short enough for the checks' many fits.
ESTIMATORS = [
    beliefnets.PBNClassifier(calibration_folds=0, options=SHORT_SEARCH),
    beliefnets.PBNDensity(calibration_folds=0, options=SHORT_SEARCH),
    beliefnets.PBNRegressor(calibration_folds=0),
    beliefnets.RBM(6, epochs=2),
    beliefnets.Harmonium(epochs=2, options={"annealing.steps": 10}),
    beliefnets.DBNClassifier(
        20, layers=[], calibration_folds=0, options={"top.epochs": 10, "up_down.epochs": 1, "top.learning_rate": 0.02}
    ),
    beliefnets.DBNReducer(layers=[6], options=SHORT_STACK | {"top.epochs": 2, "finetune.epochs": 2}),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)


@pytest.fixture(scope="module")
def wine():
    return load_wine(return_X_y=True, as_frame=True)


def answer(estimator, X):
    return next(
        getattr(estimator, name) for name in ("predict_proba", "predict", "transform") if hasattr(estimator, name)
    )(X)


@each_estimator
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    others = {result["check_name"]: result["exception"] for result in results if result["status"] != "passed"}
    assert set(others) <= {"check_array_api_input"}, others


@each_estimator
def test_a_fit_is_silent_seeded_and_leaves_nothing_behind(estimator, wine, capfd):
    def global_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = global_states()
    with warnings.catch_warnings(action="error"):
        fitted = [clone(estimator).set_params(random_state=seed).fit(*wine) for seed in (1, 1, None)]
    assert global_states() == before
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())
    np.testing.assert_array_equal(answer(fitted[0], wine[0]), answer(fitted[1], wine[0]))
    np.testing.assert_array_equal(fitted[0].sample(3), fitted[1].sample(3))
    assert (fitted[0].sample(3) != fitted[2].sample(3)).any()


@each_estimator
@pytest.mark.filterwarnings("ignore:This model's probabilities are not calibrated")
def test_a_pickle_and_a_model_file_answer_alike(estimator, wine):
    fitted, X = clone(estimator).fit(*wine), wine[0]
    fitted.save("model.pt")
    loaded = beliefnets.load("model.pt")
    expected = answer(fitted, X)
    np.testing.assert_array_equal(answer(pickle.loads(pickle.dumps(fitted)), X), expected)
    method = (
        loaded.predict_proba
        if is_classifier(fitted)
        else getattr(loaded, "predict" if is_regressor(fitted) else "transform")
    )
    np.testing.assert_allclose(method(X[X.columns[::-1]]), expected, atol=1e-9)


@pytest.mark.parametrize(
    "labels", [["b", "NA", "=a"], [-1, 7, 3], [True, False, False], pd.Categorical(["z", "y", "x"]), [2.0, 1.0, 0.0]]
)
def test_labels_come_back_as_they_were_given(labels, wine):
    X, y = wine[0], pd.Series(labels)[wine[1]]
    classifier = beliefnets.PBNClassifier(steps=0, calibration_folds=0).fit(X, y)
    assert (classifier.predict(X) == y).mean() > 0.95
    assert (
        classifier.predict(pd.DataFrame(classifier.sample(20, label=labels[0], random_state=0), columns=X.columns))
        == labels[0]
    ).mean() > 0.8


def test_codes_serve_a_pipeline(wine):
    pipeline = make_pipeline(beliefnets.Harmonium(3, random_state=0), LogisticRegression()).set_output(
        transform="pandas"
    )
    X, y = wine
    assert pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    assert list(pipeline[0].transform(X).columns) == ["harmonium0", "harmonium1", "harmonium2"]


def test_categorical_columns_become_softmax_units():
    generator = np.random.default_rng(0)
    colour = generator.choice(["red", "green", "blue"], 120, p=[0.7, 0.2, 0.1])
    X = pd.DataFrame({"colour": pd.Categorical(colour), "size": generator.normal(50 + 20 * (colour == "red"), 5)})
    rbm = beliefnets.RBM(4, epochs=20, random_state=0).fit(X)
    groups = unwrapped(rbm.model_.module).model.visible.groups
    assert [(group.unit.name, group.size) for group in groups] == [("gaussian", 1), ("softmax", 3)]

    sizes = np.linspace(-60, 200, 2001)
    grids = [pd.DataFrame({"colour": name, "size": sizes}) for name in ("red", "green", "blue")]
    masses = [np.trapezoid(np.exp(rbm.score_samples(grid)), sizes) for grid in grids]
    assert sum(masses) == pytest.approx(1, abs=1e-3)
    assert masses[0] > masses[1] + masses[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden": 13}, "at most 12"),
        ({"hidden": 2.5}, "hidden is 2.5"),
        ({"options": {"optimizer.learning_rat": 1}}, "Did you mean optimizer.learning_rate"),
        ({"training": "fast"}, "Choose one of: generative"),
        ({"calibration_folds": 1}, "calibration_folds is 1"),
        ({"random_state": "x"}, "random_state is 'x'"),
    ],
)
def test_bad_arguments_are_named(arguments, message, wine):
    with pytest.raises(BeliefnetsError, match=message):
        beliefnets.PBNClassifier(**arguments).fit(*wine)
