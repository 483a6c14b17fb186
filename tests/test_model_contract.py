"""One contract for every model config: it trains, repeats under a seed, and answers the same once saved and loaded."""

import numpy as np
import pytest
import torch

import beliefnets
from beliefnets.data.mnist import read_mnist389r
from beliefnets.settings.mnist import Mnist389r
from tests.tiny import CONFIGS

SMALL_DATA = ["data.train_per_class=30", "data.test_per_class=20", "calibration_folds=2"]
SMALL_STACK = ["model.layers=[12]", "model.pretrain.epochs=15", "model.top.epochs=15"]
EVERYTHING = {"decision_function", "score_samples", "transform", "reconstruct", "sample"}
CLASSIFIER = {"decision_function", "transform"}
# For each config: the overrides that make it tiny, and the methods that it must answer.
MODELS = {
    "pbn_autoencoder": (["model.steps=5"], EVERYTHING),
    "pbn_generative": (["model.steps=3"], EVERYTHING),
    "pbn_deterministic": (["model.steps=3"], EVERYTHING),
    "pbn_combined": (
        ["model.members.unit.steps=3", "model.members.real.steps=3"],
        EVERYTHING - {"reconstruct"},
    ),
    "pbn_tuned": (["model.starts=2", "model.components=2", "model.search_folds=2"], EVERYTHING),
    "pbn_convolutional": (["model.cells=6", "model.filters=4", "model.components=2", "model.steps=2"], EVERYTHING),
    "rbm": (["model.epochs=2"], EVERYTHING),
    "harmonium": (["model.epochs=2", "model.annealing.steps=20"], EVERYTHING),
    "harmonium_reducer": (["model.epochs=2"], EVERYTHING - {"score_samples"}),
    "dbn": ([*SMALL_STACK, "model.top.learning_rate=0.3", "model.up_down.epochs=3"], EVERYTHING),
    "dbn_autoencoder": ([*SMALL_STACK, "model.finetune.epochs=2"], EVERYTHING - {"score_samples"}),
    "pca": ([], {*CLASSIFIER, "reconstruct"}),
    "gmm": (["model.covariance=diagonal"], {"decision_function", "score_samples", "sample"}),
    "svm": (["model.cost=1", "model.gamma=1"], {"decision_function"}),
    "svm_rbf": (["model.cost=1"], {"decision_function"}),
    "dnn": (["model.layers=[12]", "model.pretrain.epochs=1", "model.finetune.epochs=2"], CLASSIFIER),
    "cnn": (["model.layers=[3]", "model.epochs=2"], CLASSIFIER),
}


def answer(model, method, x):
    return model.sample(len(x), seed=0).x if method == "sample" else getattr(model, method)(x)


# The model of series takes no digits. Its own tests are in tests/series.
@pytest.mark.parametrize("name", sorted({*CONFIGS} - {"pbn_series"}))
def test_contract(name, train, tmp_path):
    tiny, methods = MODELS[name]
    arguments = [f"model={name}", "model.hidden=5", *SMALL_DATA, *tiny]
    state = torch.get_rng_state()
    first, again, other = (train(*arguments, f"seed={seed}") for seed in (3, 3, 4))
    assert torch.get_rng_state().equal(state)

    result = first.result()
    assert (result["status"], result["seed"]) == ("ok", 3)
    assert result["metrics"] == again.result()["metrics"] != other.result()["metrics"]
    assert result["units"].keys() == result["metrics"].keys()
    assert torch.load(first.folder / "model.pt", weights_only=True)["version"] >= 1

    test = read_mnist389r(Mnist389r(train_per_class=30, test_per_class=20), 3).test
    x, labels = test.x.numpy(), np.array([3, 8, 9])[test.y]
    model = beliefnets.load(first.folder)
    if "decision_function" in methods:
        assert np.mean(model.predict(x) != labels) == pytest.approx(result["metrics"]["test/error"])
    assert ("test/log_density" in result["metrics"]) == ("score_samples" in methods)
    if "score_samples" in methods:
        assert model.score_samples(x).mean() == pytest.approx(result["metrics"]["test/log_density"], 1e-5)
        likelihoods = {name for name in result["metrics"] if name.endswith(("/log_density", "/log_likelihood"))}
        assert result["bases"].keys() == likelihoods >= {"test/log_density", "test/log_likelihood"}
        assert ("given the true class" in result["bases"]["test/log_likelihood"]) == name.startswith(("pbn", "gmm"))
    if "test/sse" in result["metrics"]:
        assert np.square(model.reconstruct(x) - x).sum(1).mean() == pytest.approx(result["metrics"]["test/sse"], 1e-4)

    model.save(tmp_path / "copy.pt")
    copy = beliefnets.load(tmp_path / "copy.pt")
    for method in methods:
        value = answer(model, method, x[:4])
        assert len(value) == 4
        assert np.isfinite(value).all()
        np.testing.assert_array_equal(value, answer(copy, method, x[:4]))
    for method in EVERYTHING - methods:
        with pytest.raises(beliefnets.BeliefnetsError, match="cannot"):
            answer(model, method, x[:4])

    resumed = train(*arguments, "seed=3", f"start_from={first.folder}")
    assert not any("start_from" in warning for warning in resumed.result()["warnings"])
