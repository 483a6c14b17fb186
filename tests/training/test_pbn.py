import numpy as np
import pytest
import torch

import beliefnets
from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist389r
from beliefnets.settings.pbn import AutoencoderPbn, DeterministicPbn, GenerativePbn
from beliefnets.storage.results import read_curves
from tests import fitting

SMALL = "data.train_per_class=40", "data.test_per_class=40", "model.hidden=6", "calibration_folds=0"


@pytest.fixture(scope="module")
def splits():
    return read_data(Mnist389r(train_per_class=40, test_per_class=60), 0)


def fit(settings, splits):
    return fitting.train(settings, splits, folds=0)


def losses(curves):
    return [value for _, value in list(curves.values())[-1]]


@pytest.mark.parametrize("data_range", ["unit", "positive", "real"])
@pytest.mark.parametrize("method", [AutoencoderPbn, GenerativePbn, DeterministicPbn])
def test_every_method_learns_on_every_range(method, data_range, splits):
    # On the real range PCA already reconstructs best, so there would be nothing to learn from it.
    options = {"init": "random", "steps": 60} if data_range == "real" or method is AutoencoderPbn else {"steps": 12}
    outcome = fit(method(hidden=8, data_range=data_range, **options), splits)
    assert losses(outcome.curves)[-1] < losses(outcome.curves)[0] - 0.01
    assert outcome.metrics["test/error"].value < 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"layers": [20, 12]},
        {"layers": [12], "activation": "ted", "data_range": "real"},
        {"layers": [12], "activation": "softplus"},
        {"layers": [12], "activation": "linear", "data_range": "positive"},
        {"form": 2, "constant_column": True},
        {"form": 2, "data_range": "positive"},
        {"form": 2, "data_range": "real", "transform": "none"},
        {"dither": True, "data_range": "real"},
    ],
    ids=str,
)
def test_variants_train_end_to_end_and_sample(options, splits):
    before, after = (fit(GenerativePbn(hidden=5, steps=n, **options), splits) for n in (0, 8))
    networks = [outcome.model.module.model.networks[0] for outcome in (before, after)]
    assert not any(a.equal(b) for a, b in zip(*(net.stack.parameters() for net in networks), strict=True))
    assert after.metrics["test/error"].value < 0.25
    for method in ("asymptotic", "mean"):
        samples = after.model.sample(20, 9, seed=0, method=method).x
        assert 0 <= samples.min() < samples.max() <= 1
        assert np.mean(after.model.predict(samples) == 9) > 0.6


def test_the_logged_loss_is_the_likelihood_of_each_class_under_its_own_network(splits):
    curves = fit(GenerativePbn(hidden=6, steps=4), splits).curves
    pipeline = fit(GenerativePbn(hidden=6, steps=3), splits).model.module
    x = pipeline(splits.train.x)[0]
    with torch.no_grad():
        own = [net.log_density(x[splits.train.y == label]) for label, net in enumerate(pipeline.model.networks)]
    assert losses(curves)[-1] == pytest.approx(-torch.cat(own).mean().item(), abs=0.1)


def test_each_start_is_its_own(train):
    runs = [
        train(*SMALL, "model.steps=2", "model.autoencoder.steps=30", f"model.init={init}")
        for init in ("pca", "random", "autoencoder")
    ]
    curves = [read_curves(run.folder) for run in runs]
    assert [len(stages) for stages in curves] == [1, 1, 2]
    pca, random, autoencoder = (losses(stages)[0] for stages in curves)
    assert pca < autoencoder < random


def test_a_job_starts_from_a_saved_model(train):
    saved = train(*SMALL, "model=pbn_autoencoder", "model.steps=20")
    same = train(*SMALL, "model.steps=0", f"start_from={saved.folder / 'model.pt'}")
    x = torch.rand(3, 196)
    np.testing.assert_array_equal(*(beliefnets.load(run.folder).transform(x) for run in (saved, same)))
    assert "trained on other samples" in train(*SMALL, "model.steps=0", f"start_from={saved.folder}", "seed=1").out
    train(*SMALL, "model.hidden=7", f"start_from={saved.folder}", error="hidden is 6 there and 7 here")
    train(*SMALL, "model.squeeze=0.2", f"start_from={saved.folder}", error="margin is 0.05 there and 0.2 here")
    train(*SMALL, "start_from=nowhere", error="There is no model at nowhere")


def test_tracing_does_not_change_the_result_and_ends_at_it(train):
    plain, traced = (train(*SMALL, "model.steps=4", f"model.trace={steps}") for steps in ("[]", "[0,2,4]"))
    assert plain.result()["metrics"] == traced.result()["metrics"]
    errors = read_curves(traced.folder)["trace/test_error_fraction"]
    assert [step for step, _ in errors] == [0, 2, 4]
    assert errors[-1][1] == plain.result()["metrics"]["test/error"]


def test_a_combination_is_the_weighted_sum_of_its_members(train):
    both = train(
        *SMALL, "model=pbn_combined", "model.weights.real=2", "model.members.unit.steps=3", "model.members.real.steps=3"
    )
    alone = [train(*SMALL, "model.steps=3", f"model.data_range={name}") for name in ("unit", "real")]
    for name, run in zip(("unit", "real"), alone, strict=True):
        assert both.result()["metrics"][f"test/error_{name}"] == run.result()["metrics"]["test/error"]
    x, models = torch.rand(5, 196), [beliefnets.load(run.folder) for run in alone]
    scores = [model.module.class_scores(x).detach().numpy() for model in models]
    for combined in (beliefnets.load(both.folder), beliefnets.combine(models, [1, 2])):
        np.testing.assert_allclose(combined.module.class_scores(x).detach(), scores[0] + 2 * scores[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.hidden=196"], "model.hidden is 196, but a PBN layer must have fewer features than its 196 inputs"),
        (["model.hidden=195", "model.data_range=positive"], "at most 194"),
        (["model.layers=[200]"], "model.layers[0] is 200"),
        (["model.data_range=real", "model.squeeze=0"], "model.squeeze above 0"),
        (["model.optimizer.learning_rate=1e38", "model.steps=5"], "Lower model.optimizer.learning_rate"),
    ],
)
def test_settings_that_the_data_cannot_support(train, overrides, message):
    assert train(*SMALL, *overrides, error=message).result()["status"] == "failed"
