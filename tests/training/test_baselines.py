"""The GMM, the SVM, the DNN and the CNN, each against a closed form or a library's own."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import logit
from scipy.stats import multivariate_normal
from sklearn.svm import SVC
from torch import nn

from beliefnets.data.mnist import read_mnist389r
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.baselines.networks import CNN
from beliefnets.settings.baselines import BackPropagation, Cnn, Dnn, Gmm, Svm
from beliefnets.settings.boltzmann import Contrastive, Dbn, UpDown
from beliefnets.settings.mnist import Mnist389r
from tests.fitting import train


def blobs(sizes, columns=4, spread=1.5):
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    x = (torch.randn(len(y), columns) + spread * torch.randn(len(sizes), columns)[y]).double()
    return Splits(Split(x * torch.arange(1, columns + 1) + 100, y), None, None, list(range(len(sizes))), (columns,))


def fit(settings, splits, folds=0, start=None):
    return train(settings, splits, start, folds)


@pytest.fixture(scope="module")
def digits():
    return read_mnist389r(Mnist389r(train_per_class=50, test_per_class=100), 0)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_one_component_is_the_class_gaussian_with_the_pooled_floor(covariance):
    splits = blobs([40, 70])
    model = fit(Gmm(components=1, covariance=covariance, variance_floor=0.3), splits).model
    x, y, density = splits.train.x.numpy(), splits.train.y.numpy(), 0
    for label in (0, 1):
        scatter = np.cov(x[y == label].T, bias=True)
        scatter = (scatter if covariance == "full" else np.diag(scatter.diagonal())) + np.diag(0.09 * x.var(0))
        density += np.mean(y == label) * multivariate_normal(x[y == label].mean(0), scatter).pdf(x)
    np.testing.assert_allclose(model.score_samples(x), np.log(density), atol=1e-4)

    drawn = model.sample(20_000, 1, seed=0).x
    np.testing.assert_allclose((drawn.mean(0) - x[y == 1].mean(0)) / x.std(0), 0, atol=0.03)
    np.testing.assert_allclose(
        np.cov(drawn.T) / np.outer(x.std(0), x.std(0)) - scatter / np.outer(x.std(0), x.std(0)), 0, atol=0.04
    )


def test_the_expanded_gmm_counts_the_jacobian_of_the_logit():
    x = torch.rand(60, 2)
    splits = Splits(Split(x), None, None, [], (2,), levels=255)
    model = fit(Gmm(components=1, transform="logit", variance_floor=0.5), splits).model
    squeezed = 0.05 + 0.9 * x.numpy()
    z = logit(squeezed)
    expected = multivariate_normal(z.mean(0), np.cov(z.T, bias=True) + np.diag(z.var(0) / 4)).logpdf(z)
    expected += np.log(0.9 / (squeezed * (1 - squeezed))).sum(1)
    np.testing.assert_allclose(model.score_samples(x), expected, atol=1e-4)


def test_a_gmm_started_from_itself_stays_where_it_is():
    splits = blobs([80, 80])
    first = fit(Gmm(variance_floor=0.1), splits).model
    again = train(Gmm(variance_floor=0.1), splits, first, 0, seed=5).model
    assert again.score_samples(splits.train.x).mean() == pytest.approx(
        first.score_samples(splits.train.x).mean(), abs=0.01
    )


@pytest.mark.parametrize("kernel", ["polynomial", "rbf"])
@pytest.mark.parametrize("sizes", [[30, 50], [30, 20, 40, 25]])
def test_the_svms_scores_are_libsvms_least_margins(kernel, sizes):
    splits = blobs(sizes, spread=0.8)
    model = fit(Svm(kernel=kernel, cost=3.0, gamma=2.0), splits).model
    x = splits.train.x.numpy()
    scaled = (x - x.mean(0)) / x.std(0)
    theirs = SVC(C=3, kernel=kernel.removesuffix("nomial"), gamma=2 / 4, coef0=1, decision_function_shape="ovo")
    margins = theirs.fit(scaled, splits.train.y).decision_function(scaled)
    duels = np.full((len(x), len(sizes), len(sizes)), np.inf)
    first, second = np.triu_indices(len(sizes), 1)
    duels[:, first, second] = -margins[:, None] if len(sizes) == 2 else margins
    duels[:, second, first] = -duels[:, first, second]
    scores = model.decision_function(x)
    np.testing.assert_allclose(scores, duels.min(2), atol=0.02)
    clear = scores.max(1) > 0.02
    np.testing.assert_array_equal(model.predict(x)[clear], theirs.predict(scaled)[clear])


def test_the_search_finds_the_narrow_kernel_that_a_chequerboard_needs():
    x = 4 * torch.rand(300, 2, dtype=torch.float64)
    splits = Splits(Split(x, x.long().sum(1) % 2), None, None, [0, 1], (2,))
    assert fit(Svm(kernel="rbf"), splits).model.origin["chosen"]["model.gamma"] == 4


def test_calibration_keeps_an_svms_decisions_among_unequal_classes():
    splits = blobs([150, 20], spread=0.7)
    plain, calibrated = (fit(Svm(cost=1.0, gamma=1.0), splits, folds).model for folds in (0, 3))
    np.testing.assert_array_equal(plain.predict(splits.train.x), calibrated.predict(splits.train.x))


def test_the_dnn_starts_as_the_same_rbms_as_a_dbn(digits):
    pretrain = Contrastive(epochs=2, initial_bias=-1.0)
    dnn = fit(Dnn(layers=[12], hidden=7, pretrain=pretrain, finetune=BackPropagation(epochs=0)), digits).model
    top = Contrastive(epochs=0)
    dbn = fit(Dbn(layers=[12, 7], hidden=2, pretrain=pretrain, top=top, up_down=UpDown(epochs=0)), digits).model
    with torch.no_grad():
        np.testing.assert_allclose(dnn.transform(digits.test.x), dbn.module.model.ascend(digits.test.x), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        Dnn(layers=[], pretrain=Contrastive(epochs=10), finetune=BackPropagation(epochs=60)),
        Dnn(layers=[40], activation="relu", pretrain=Contrastive(epochs=0), finetune=BackPropagation(epochs=25)),
        Cnn(layers=[8], hidden=32, epochs=25),
    ],
)
def test_the_networks_learn_digits(settings, digits):
    assert fit(settings, digits).metrics["test/error"].value < 0.15


def test_the_cnn_is_torchs_own_on_colour_images():
    theirs = nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True), nn.Flatten()),
        *(nn.Linear(4 * 4 * 5, 6), nn.ReLU(), nn.Linear(6, 2), nn.LogSoftmax(1)),
    )
    ours = CNN((9, 12, 3), [4], 3, 6, 2)
    ours.load_state_dict(dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True)))
    images = torch.rand(5, 9, 12, 3)
    torch.testing.assert_close(ours.class_scores(images.flatten(1)), theirs(images.permute(0, 3, 1, 2)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Cnn(), "A CNN needs images"),
        (Gmm(transform="logit"), "needs pixels"),
        (Gmm(components=11), "too few for 11 mixture components"),
    ],
)
def test_what_a_table_cannot_train(settings, message):
    with pytest.raises(BeliefnetsError, match=message):
        fit(settings, blobs([10, 20]))


@pytest.mark.parametrize("settings", [Svm(), Dnn(), Cnn()])
def test_the_discriminative_models_need_labels(settings, digits):
    with pytest.raises(BeliefnetsError, match="only classifies"):
        fit(settings, dataclasses.replace(digits, train=Split(digits.train.x), test=None, classes=[]))


def test_kernels_that_do_not_fit_the_image(digits):
    with pytest.raises(BeliefnetsError, match="Convolution 2 has kernels of 7×7, but its input is only 4×4"):
        fit(Cnn(kernel_size=7), digits)
