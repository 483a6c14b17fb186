"""Many classes share a few networks, so that the cost is linear in the classes."""

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import beliefnets
from beliefnets.models.pbn.csfm import CSFM
from beliefnets.training.pbn.building import share_networks


def blobs(classes, rows, seed):
    y = np.arange(rows) % classes
    centres = 2 * np.random.default_rng(0).normal(size=(classes, 6))
    return centres[y] + np.random.default_rng(seed).normal(size=(rows, 6)), y


def csfm_of(estimator):
    return next(part for part in estimator.model_.module.modules() if isinstance(part, CSFM))


def test_neighbouring_classes_share_a_network():
    places = torch.tensor([0.0, 100, 200, 1, 101, 201, 2, 102, 202])
    owners = share_networks(torch.stack([places, -places], 1), torch.arange(9), 3)
    assert sorted(owners[:3]) == [0, 1, 2]
    assert owners == owners[:3] * 3


@pytest.mark.parametrize(("options", "networks"), [({}, 4), ({"windows": 0, "search_folds": 0}, 10)])
def test_thirty_classes_are_classified_about_as_well_as_by_the_right_model(options, networks):
    train, test = blobs(30, 900, 1), blobs(30, 1500, 2)
    classifier = beliefnets.PBNClassifier(calibration_folds=2, options=options, random_state=0).fit(*train)
    assert len(csfm_of(classifier).networks) == networks
    assert classifier.score(*test) > LinearDiscriminantAnalysis().fit(*train).score(*test) - 0.05
    assert np.mean(classifier.predict(classifier.sample(200, label=17)) == 17) > 0.5


@pytest.mark.parametrize("asked", [None, 3])
def test_the_papers_model_shares_only_if_asked(asked):
    options = {"networks": asked}
    classifier = beliefnets.PBNClassifier(training="generative", steps=2, calibration_folds=0, options=options)
    assert len(csfm_of(classifier.fit(*blobs(12, 240, 1))).networks) == (asked or 12)
