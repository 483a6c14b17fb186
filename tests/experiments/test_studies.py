import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit


def figures(run):
    return sorted(path.stem for path in (run.folder / "figures").iterdir())


def test_activations(train):
    run = train("study=activations")
    gap = minimize_scalar(lambda x: 1 / (1 - expit(-3 * x) / expit(3 * x)) - 1 / (3 * x) - expit(x), bounds=(2, 8))
    assert run.result()["metrics"]["largest_function_gap"] == pytest.approx(-gap.fun, abs=1e-5)
    assert figures(run) == ["figure_3"]


def test_toy_density(train):
    run = train("study=toy_density", "study.samples=60000", "study.training.steps=150", "study.training_samples=200")
    metrics = run.result()["metrics"]
    assert metrics["log_likelihood"] > 3
    assert metrics["slice_mean_gap"] < 0.2
    assert metrics["slice_deviation_ratio"] == pytest.approx(1, abs=0.12)
    assert figures(run) == ["figure_8"]


def test_asymptotics(train):
    run = train("study=asymptotics")
    metrics = run.result()["metrics"]
    assert metrics["largest_mean_gap"] < 0.025
    assert metrics["variance_ratio"] == pytest.approx(1, abs=0.05)
    assert metrics["likelihood_correlation"] > 0.99
    assert figures(run) == ["figure_10", "figure_11", "figure_9"]


def test_the_deterministic_pbn_reconstructs_better_than_pca(train):
    run = train(
        "study=reconstruction",
        "data.test_per_class=200",
        "study.methods=[pca,pbn_from_pca,pbn_deterministic]",
        "study.deterministic.steps=25",
    )
    errors = run.result()["metrics"]
    assert errors["test/sse_pbn_deterministic"] < min(errors["test/sse_pca"], errors["test/sse_pbn_from_pca"])
    assert figures(run) == ["figure_15"]


def test_the_tied_autoencoder(train):
    assert figures(train("study=tied_autoencoder", "data.test_per_class=20")) == ["figure_12"]
    train("study=tied_autoencoder", "study.label=4", error="among their classes: 3, 8, 9")
