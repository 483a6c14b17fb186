"""The convolutional PBN as its users meet it."""

import math
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import beliefnets
from beliefnets import BeliefnetsError, BeliefnetsWarning, PBNClassifier, PBNDensity
from beliefnets.data.mnist import read_mnist389r
from beliefnets.lightning import CNNModule, ConvolutionalPBNModule, DataModule
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.mnist import Mnist389r
from tests.fitting import run

TINY = {"cells": 5, "filters": 4, "components": 2, "upright_windows": [4], "edge_windows": [3], "pixel_windows": [3]}
TINY["textures"] = False
SPLITS = read_mnist389r(Mnist389r(train_per_class=20, test_per_class=100), 0)
X, Y, NEW, NEW_Y = (
    part.numpy() for split in (SPLITS.train, SPLITS.test) for part in (split.x.view(-1, 14, 14), split.y)
)


def tiny(kind=PBNClassifier, folds=0, **options):
    return kind(calibration_folds=folds, options=TINY | options, random_state=0)


def fitted(x=X, y=Y, kind=ConvolutionalPBNModule, folds=0, **keys):
    module = kind(calibration_folds=folds, **keys)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "start_from was trained on other samples")
        run(module, DataModule.from_arrays(x, y, test_fraction=0))
    return module


@pytest.fixture(scope="module")
def classifier():
    return PBNClassifier(calibration_folds=3, random_state=0).fit(X, Y)


def test_it_makes_under_half_the_errors_of_a_pbn_without_geometry(classifier):
    flat = fitted(kind=beliefnets.lightning.TunedPBNModule).to_model()
    assert classifier.settings_.name == "pbn_convolutional"
    assert 1 - classifier.score(NEW, NEW_Y) < np.mean(flat.predict(NEW) != NEW_Y) / 2


def test_its_probabilities_are_about_as_sure_as_it_is_right(classifier):
    probabilities = classifier.predict_proba(NEW)
    assert probabilities.max(1).mean() == pytest.approx(np.mean(probabilities.argmax(1) == NEW_Y), abs=0.03)


def test_it_ranks_turned_images_low_and_flags_blank_and_noisy_ones(classifier):
    odd = np.concatenate([NEW[:60].swapaxes(1, 2), 0 * NEW[:1], np.random.default_rng(0).random((3, 14, 14))])
    p_values = classifier.novelty_p_values(np.concatenate([NEW, odd]))
    assert roc_auc_score(np.arange(len(p_values)) < len(NEW), p_values) > 0.98
    assert classifier.is_novel(odd[-4:]).all()
    assert classifier.is_novel(NEW).mean() < 0.08


def test_explain_finds_a_blot(classifier):
    blotted, blot = NEW[:20].copy(), np.zeros((20, 14, 14), bool)
    blot[:10, 1:4, :3] = blot[10:, 10:13, 11:] = True
    blotted[blot] = 1
    oddness = classifier.explain(blotted)
    assert roc_auc_score(blot.ravel(), oddness.ravel()) > 0.95
    assert np.quantile(classifier.explain(NEW[:50]), 0.95) < 1.5 < np.median(oddness[blot])


def test_its_samples_are_of_the_class_that_was_asked_for(classifier):
    for label in range(3):
        assert np.mean(classifier.predict(classifier.sample(40, label=label)) == label) > 0.75


def test_an_answer_does_not_depend_on_the_other_rows_and_survives_a_pickle(classifier):
    copy = pickle.loads(pickle.dumps(classifier))
    for method in ("predict_proba", "score_samples", "explain", "novelty_p_values", "reconstruct"):
        whole = getattr(classifier, method)(NEW[:5])
        np.testing.assert_allclose(getattr(copy, method)(NEW[3:4]), whole[3:4], atol=1e-8)
        assert getattr(copy, method)(NEW[:0]).shape == whole[:0].shape


def test_the_density_integrates_to_one():
    x = np.random.default_rng(0).normal(0.5, 0.04, (200, 1, 3)) + np.repeat([-0.1, 0.1], 100)[:, None, None]
    model = fitted(x, np.repeat([0, 1], 100), hidden=1).to_model()
    grid = (np.indices((70,) * 3).reshape(3, -1).T + 0.5) / 70
    assert np.exp(model.score_samples(grid)).mean() == pytest.approx(1, abs=0.01)


def test_alignment_lowers_its_loss_and_can_leave_the_filters_alone():
    before, after, fixed = (
        unwrapped(fitted(**TINY, **keys).model)
        for keys in ({}, {"steps": 15}, {"steps": 15, "train_filters": False, "shift": 1})
    )
    with torch.no_grad():
        losses = [
            float(torch.nn.functional.cross_entropy(model.class_scores(SPLITS.train.x), SPLITS.train.y))
            for model in (before, fixed, after)
        ]
    assert losses[0] > 1.1 * losses[1] > 1.1 * losses[2]
    assert before.layers[0].filters.equal(fixed.layers[0].filters)
    assert not before.layers[0].filters.equal(after.layers[0].filters)


def test_the_weights_find_the_windows_that_know_the_class():
    # The classes differ in colour alone, which edges do not show.
    tints = np.array([[1, 0.2, 0.2], [0.2, 1, 0.2]])
    (x, y), (new, new_y) = (
        (images[..., None] * tints[labels][:, None, None], labels)
        for images, labels in ((X, np.arange(60) % 2), (NEW[:60], np.arange(60) % 2))
    )
    classifier = tiny(folds=3).fit(x, y)
    pixels, *edges = [*classifier.model_.module.family_weights().values()][:3]
    # All three start at a third.
    assert pixels > 0.4 > 0.35 > max(edges)
    assert classifier.score(new, new_y) == 1


def test_the_channels_may_come_first_or_last_in_any_proportions(cli, tmp_path):
    last = (255 * np.stack([X, X**2, 1 - X], 3)[:, 2:11].repeat(7, 2)).astype(np.uint8)
    first = np.moveaxis(last, 3, 1)
    one, other = tiny().fit(last, Y), tiny().fit(first, Y)
    np.testing.assert_allclose(one.predict_proba(last), other.predict_proba(first), atol=1e-3)
    np.testing.assert_allclose(np.moveaxis(one.explain(last), 3, 1), other.explain(first), atol=1e-3)
    assert other.sample(2).shape == (2, 3, 9, 98)

    other.save("first.pt")
    Image.fromarray(last[0]).save("one.png")
    scored = float(cli("score", "first.pt", "one.png").out.split(",")[-1])
    assert scored == pytest.approx(other.score_samples(first[:1])[0], rel=1e-4)
    cli("sample", "first.pt", "--count", 1, "--label", 0, "-o", "drawn.png")
    with Image.open("drawn.png") as drawn:
        assert (drawn.mode, drawn.size) == ("RGB", (98 * 7 + 4, 9 * 7 + 4))


@pytest.mark.parametrize(("low", "span"), [(0, 255), (0, 16), (-2, 5)])
def test_an_estimator_answers_in_the_units_that_it_was_given(low, span, tmp_path):
    x = np.concatenate([X, np.ones((1, 14, 14))])
    plain, scaled = tiny(PBNDensity).fit(x), tiny(PBNDensity).fit(list(low + span * x))
    given = low + span * NEW[:3]
    np.testing.assert_allclose(scaled.score_samples(given) + 196 * math.log(span), plain.score_samples(NEW[:3]), 1e-3)
    np.testing.assert_allclose(scaled.reconstruct(given), low + span * plain.reconstruct(NEW[:3]), atol=0.01 * span)
    np.testing.assert_allclose(scaled.sample(2), low + span * plain.sample(2), atol=0.01 * span)
    scaled.save(tmp_path / "scaled.pt")
    np.testing.assert_allclose(
        beliefnets.load(tmp_path / "scaled.pt").score_samples(given), scaled.score_samples(given)
    )
    if low == 0:
        np.testing.assert_allclose(scaled.transform(NEW[:3]), scaled.transform(given), atol=1e-3)
    with pytest.warns(BeliefnetsWarning, match="Scale them as the training images were"):
        scaled.transform(1.1 * given)


def test_a_module_takes_pixels_from_0_to_255_as_it_takes_those_from_0_to_1():
    plain, scaled = (fitted(x, **TINY).to_model() for x in (X, 255 * X))
    for model, x in (plain, 255 * NEW), (scaled, NEW), (scaled, 255 * NEW):
        np.testing.assert_allclose(model.decision_function(x), plain.decision_function(NEW), atol=1e-2)


def test_the_other_estimators_take_images_as_pixels():
    for estimator in (beliefnets.RBM(3, epochs=1), PBNDensity(3, training="generative", steps=0, calibration_folds=0)):
        assert estimator.fit(255 * X).reconstruct(255 * NEW[:2]).shape == (2, 14, 14)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: fitted(X.reshape(60, -1)), "needs images"),
        (lambda: fitted(0 * X), "All training images are the same"),
        (lambda: fitted(y=None, steps=2), "Alignment needs two classes"),
        (lambda: fitted(hidden=196), "fewer features than its 196 inputs"),
        (lambda: fitted(components=10**4), "Lower model.components"),
        (lambda: fitted(pixel_windows=[], edge_windows=[], upright_windows=[]), "no windows"),
        (lambda: fitted(**TINY).to_model().predict(4000 * NEW), "Scale them as the training images were"),
        (lambda: tiny(pixel_windows=[], edge_windows=[]).fit(X, Y).explain(NEW), "all its windows are upright"),
        (lambda: tiny().fit(X, Y).predict(NEW[:, :9]), r"Reshape it to .*\(rows, 14, 14\)"),
        (lambda: tiny().fit(np.where(X > 0.9, np.nan, X), Y), "not finite"),
        (lambda: tiny().fit([X[0], X[1, :9]], Y[:2]), "not an array of numbers"),
        (lambda: fitted(X[:, 7:8, 7:8]), "of several pixels"),
        (lambda: fitted(**TINY, steps=1, optimizer={"_target_": "torch.optim.LBFGS"}), "cannot train this model"),
        (lambda: fitted(1 - X, **TINY | {"filters": 3}, start_from=fitted(**TINY).to_model()), "other windows"),
        (lambda: PBNClassifier(temperature=3).fit(X, Y), "has no temperature"),
    ],
)
def test_bad_input_is_refused_by_its_cause(act, message):
    with pytest.raises(BeliefnetsError, match=message):
        act()


def test_a_cnn_with_shifts_trains_on_moved_images_in_either_layout():
    keys = {"kind": CNNModule, "layers": [2], "hidden": 4, "epochs": 2}
    still, moved, first = (
        fitted(x, shift=shift, **keys).to_model().decision_function(x) for x, shift in ((X, 0), (X, 1), (X[:, None], 1))
    )
    assert np.abs(still - moved).max() > 1e-4
    np.testing.assert_allclose(first, moved, atol=1e-6)


def test_the_report_draws_the_explanations(train):
    keys = (f"model.{key}={value}".replace(" ", "") for key, value in TINY.items())
    done = train("-m", "model=pbn_convolutional", *keys, "data.train_per_class=9", "data.test_per_class=9")
    assert "red marks what the model finds odd" in (done.folder / "report.html").read_text()
    with Image.open(done.folder / "0" / "figures" / "explanations.png") as picture:
        red, green, _ = np.asarray(picture, int).transpose(2, 0, 1)
    rows = (red - green)[2:].reshape(4, -1).max(1)
    assert rows[0] == rows[2] == 0 < rows[3]


def test_a_folder_alone_chooses_the_convolutional_pbn(train, tmp_path):
    for number, (image, label) in enumerate(zip(X[:15], Y[:15], strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).astype(np.uint8)).save(tmp_path / "photos" / str(label) / f"{number}.png")
    config = train(f"data.path={tmp_path / 'photos'}", "model.cells=4", "calibration_folds=0").result()["config"]
    assert (config["data"]["name"], config["model"]["name"]) == ("folder", "pbn_convolutional")


def test_a_start_from_other_images_keeps_only_the_filters():
    start = fitted(**TINY).to_model()
    model = fitted(1 - X, **TINY | {"components": 3}, start_from=start).to_model()
    assert model.module.layers[0].filters.equal(start.module.layers[0].filters)
    assert np.mean(model.predict(1 - NEW) == NEW_Y) > 0.8 > np.mean(start.predict(1 - NEW) == NEW_Y)


def test_a_start_from_the_same_images_is_calibrated_as_it_was():
    start = fitted(**TINY, steps=4, folds=2).to_model()
    again = fitted(**TINY, folds=2, start_from=start).to_model()
    np.testing.assert_allclose(again.novelty_p_values(NEW), start.novelty_p_values(NEW))
    np.testing.assert_allclose(again.predict_proba(NEW), start.predict_proba(NEW))


def test_repeated_images_neither_enlarge_the_model_nor_leak_into_its_calibration():
    keys = TINY | {"components": None}
    once, often = (
        fitted(X[:15], Y[:15], **keys),
        fitted(np.tile(X[:15], (6, 1, 1)), np.tile(Y[:15], 6), folds=3, **keys),
    )
    assert often.settings == once.settings
    assert often.to_model().is_novel(NEW).mean() < 0.1


def test_plain_colours_are_not_novel_among_their_like():
    rng = np.random.default_rng(0)
    plain, y = np.ones((120, 8, 8, 1)) * rng.random((120, 1, 1, 3)), rng.integers(2, size=60)
    assert tiny(folds=2).fit(plain[:60], y).is_novel(plain[60:]).mean() < 0.15


def test_a_fit_that_fails_leaves_no_model_of_other_units():
    estimator = tiny().fit(255 * X, Y)
    with pytest.raises(BeliefnetsError, match="one label for each"):
        estimator.fit(16 * X, Y[:5])
    with pytest.raises(NotFittedError):
        estimator.predict(255 * X)


def test_it_keeps_its_precision_under_autocast_and_its_weights_in_a_combination(classifier):
    model = fitted(**TINY).to_model()
    with torch.autocast("cpu"):
        scores = model.decision_function(NEW[:9])
    np.testing.assert_array_equal(scores, model.decision_function(NEW[:9]))
    both = beliefnets.combine([classifier.model_, model]).decision_function(NEW[:9])
    np.testing.assert_allclose(both, classifier.model_.decision_function(NEW[:9]) + scores, atol=1e-3)
