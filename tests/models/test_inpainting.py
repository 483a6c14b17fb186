"""Filling in missing pixels, against dense formulas and enumeration, and as users do it."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from scipy.stats import multivariate_normal

import beliefnets
from beliefnets.data.mnist import read_mnist389r
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.models.images import hidden_quarters
from beliefnets.models.inpainting import Component, conditional_mean
from beliefnets.settings.mnist import Mnist389r

SPLITS = read_mnist389r(Mnist389r(train_per_class=80, test_per_class=40), 0)
X, NEW = (split.x.view(-1, 14, 14).numpy() for split in (SPLITS.train, SPLITS.test))
GAPS = hidden_quarters(len(NEW), (14, 14)).view(-1, 14, 14).numpy()
QUICK = {"calibration_folds": 0, "random_state": 0}
CONVOLUTIONAL = beliefnets.PBNClassifier(options={"cells": 2, "filters": 2}, **QUICK)


def test_a_mixture_fills_in_its_conditional_mean():
    rng, weights = np.random.default_rng(0), [0.3, 0.7]
    means, axes = rng.uniform(0.4, 0.6, (2, 6)), rng.normal(0, 0.05, (2, 2, 6))
    x = np.where(
        [[1, 0, 0, 1, 0, 0], [0, 1, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0], [1] * 6], np.nan, rng.uniform(0.4, 0.6, (4, 6))
    )
    points = np.concatenate([means[:, None] + axes, means[:, None] - axes], 1)
    found = conditional_mean(map(Component, torch.tensor(weights).log(), torch.tensor(points)), torch.tensor(x))
    np.testing.assert_allclose(found[3], weights @ means)
    for row, filled in zip(x[:3], found[:3], strict=True):
        seen, guesses, logs = ~np.isnan(row), [], []
        for mean, own in zip(means, axes, strict=True):
            covariance = own.T @ own + (row[seen].var() + 1e-4) * np.eye(6)
            known = covariance[seen][:, seen]
            guesses.append(mean[~seen] + covariance[~seen][:, seen] @ np.linalg.solve(known, (row - mean)[seen]))
            logs.append(multivariate_normal(mean[seen], known).logpdf(row[seen]) / 3)
        np.testing.assert_allclose(filled[~seen], softmax(np.log(weights) + logs) @ guesses, 1e-6)


@torch.no_grad()
def test_an_rbm_fills_in_its_conditional_mean():
    rbm = RBM([UnitGroup("bernoulli", 4)], [UnitGroup("bernoulli", 3)])
    rbm.weight.copy_(1.5 * torch.randn(4, 3, generator=torch.Generator().manual_seed(0)))
    states = torch.tensor([[1.0, 0.0, *rest] for rest in itertools.product([0.0, 1.0], repeat=2)])
    expected = (-rbm.free_energy(states)).softmax(0) @ states
    found = rbm.impute(torch.tensor([[1, 0, torch.nan, torch.nan]] * 100)).mean(0)
    torch.testing.assert_close(found[2:], expected[2:], atol=0.01, rtol=0)


@pytest.mark.parametrize(
    "estimator",
    [
        CONVOLUTIONAL,
        beliefnets.PBNClassifier(10, training="generative", steps=0, **QUICK),
        beliefnets.RBM(40, epochs=60, options={"annealing.steps": 0}, random_state=0),
        beliefnets.RBM(40, visible_unit="softmax", epochs=40, options={"annealing.steps": 0}, random_state=0),
        beliefnets.DBNClassifier(
            20, layers=[40], options={"pretrain.epochs": 30, "top.epochs": 30, "up_down.epochs": 0}, **QUICK
        ),
    ],
)
def test_a_model_beats_the_mean_image_and_keeps_the_known_pixels(estimator):
    filled = estimator.fit(255 * X, SPLITS.train.y.numpy()).impute(np.where(GAPS, np.nan, 255 * NEW))
    np.testing.assert_array_equal(filled[~GAPS], 255 * NEW[~GAPS])
    assert np.square(filled / 255 - NEW).sum() < 0.85 * np.square(X.mean(0) - NEW)[GAPS].sum()


def test_the_command_fills_transparent_pixels_and_nans(cli):
    model = CONVOLUTIONAL.fit(X, SPLITS.train.y.numpy()).model_
    model.save("model.pt")
    grey = np.rint(255 * NEW[0]).astype(np.uint8)
    holed = np.where(GAPS[0], np.nan, grey / 255)[None]
    Image.fromarray(np.stack([grey, np.uint8(255) * ~GAPS[0]], 2).repeat(2, 0).repeat(2, 1)).save("erased.png")
    np.save("holed.npy", holed)
    for name in ("erased.png", "holed.npy"):
        cli("impute", "model.pt", name, "-o", "filled.npy")
        np.testing.assert_allclose(np.load("filled.npy"), model.impute(holed), atol=1e-5)
    cli("impute", "model.pt", "erased.png", "-o", "grid.png")
    with Image.open("grid.png") as grid:
        assert (grid.size, grid.getpixel((3, 3)), grid.getpixel((3, 61))) == ((60, 118), 128, 0)
    cli("predict", "model.pt", "holed.npy", error="Fill it in with impute")


def test_a_job_draws_it_unless_the_model_cannot(train):
    few = "data.train_per_class=9", "data.test_per_class=3"
    able, unable = (train(*few, f"model={name}").folder for name in ("pca", "gmm"))
    assert [(folder / "figures" / "inpainting.png").exists() for folder in (able, unable)] == [True, False]
    with pytest.raises(beliefnets.BeliefnetsError, match="cannot fill in missing pixels"):
        beliefnets.load(unable).impute(NEW)
