import numpy as np
import pytest
import torch

from beliefnets.models.pbn.csfm import CSFM
from beliefnets.models.pbn.layer import ProjectedLayer
from beliefnets.models.pbn.network import PBN
from tests.references import midpoints


def fitted(temperature=7.0, preference=0.5, classifier="annealed", inputs=4):
    y = (torch.arange(300) % 3 == 0).long()
    x = (0.35 + 0.3 * y[:, None] + 0.06 * torch.randn(300, inputs)).double()
    networks = [PBN([ProjectedLayer(inputs, 1, "unit", "sigmoid")]) for _ in range(2)]
    for network in networks:
        network.layers[0].weight.data.uniform_(0.5, 1.5)
    model = CSFM(networks, 2, temperature, preference, classifier).double().requires_grad_(False)
    model.fit_mixtures(x, y, 0.3)
    return model, x, y


def test_scores_are_equation_23_in_plain_arithmetic():
    model, x, y = fitted()
    table = np.exp(model.log_table(x).numpy())
    weights, priors = np.array([[1.5, 1], [1, 1.5]]) / 2.5, np.array([2 / 3, 1 / 3])
    assessment = model.assess(x, y)
    mixture = (weights * table).sum(1)
    np.testing.assert_allclose(assessment.scores, np.log((weights * table ** (1 / 7)).sum(1) ** 7 * priors), atol=1e-6)
    np.testing.assert_allclose(assessment.other_scores["csfm"], np.log(mixture * priors), atol=1e-6)
    np.testing.assert_allclose(
        assessment.other_scores["straight"], np.log(table[:, [0, 1], [0, 1]] * priors), atol=1e-6
    )
    np.testing.assert_allclose(assessment.log_likelihood, np.log(mixture[np.arange(300), y]), atol=1e-6)
    np.testing.assert_allclose(model.log_density(x), np.log(mixture @ priors), atol=1e-6)


def test_a_strong_preference_gives_the_straight_classifier():
    model, x, y = fitted(temperature=1.0, preference=1e200)
    assessment = model.assess(x, y)
    torch.testing.assert_close(assessment.scores, assessment.other_scores["straight"])


@pytest.mark.parametrize("classifier", ["annealed", "csfm", "straight"])
def test_each_classifier_separates_easy_classes(classifier):
    model, x, y = fitted(classifier=classifier)
    assert model.class_scores(x).argmax(1).equal(y)


def test_the_density_integrates_to_about_one():
    """The saddle point overstates p(z; H₀) by about 0.036 nats at N = 4, so the integral falls short by that."""
    points, volume = midpoints(0, 1, 14, 4)
    assert fitted()[0].log_density(points).exp().sum() * volume == pytest.approx(0.965, abs=0.02)


def test_samples_follow_the_class_or_the_priors():
    model, generator = fitted(inputs=10)[0], torch.Generator().manual_seed(0)
    for label, share in ((0, 0), (1, 1), (None, 1 / 3)):
        predicted = model.class_scores(model.sample(1500, label, generator).x).argmax(1)
        assert predicted.double().mean() == pytest.approx(share, abs=0.04)
