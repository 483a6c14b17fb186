"""What goes beyond the paper's CSFM: tails, floors, starts, joint training, the search, and combinations."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy import special, stats

import beliefnets
from beliefnets.data.mnist import read_mnist389r
from beliefnets.data.splits import Split, Splits
from beliefnets.models.mixtures.mixture import GaussianMixtures
from beliefnets.settings.descent import Optimizer
from beliefnets.settings.mnist import Mnist389r
from beliefnets.settings.pbn import GenerativePbn, Joint, TunedPbn
from beliefnets.training.pbn import recipes
from tests.fitting import train
from tests.references import midpoints


def fit(splits, folds=0, **settings):
    return train(TunedPbn(**{"search_folds": 0, "starts": 2} | settings), splits, None, folds)


def table(x, y=None):
    classes = [] if y is None else y.unique().tolist()
    return Splits(Split(x.double(), y), None, None, classes, (x.shape[1],))


@pytest.fixture(scope="module")
def digits():
    return read_mnist389r(Mnist389r(train_per_class=100, test_per_class=300), 0)


def test_a_component_with_tails_is_a_students_t():
    mixtures, z = GaussianMixtures(1, 1, 3, tails=5).double(), torch.randn(50, 3).double() @ torch.rand(3, 3).double()
    mixtures.fit([z], 0.1)
    whitener = mixtures.whiteners[0, 0]
    theirs = stats.multivariate_t(mixtures.means[0, 0], (whitener @ whitener.T).inverse(), df=5)
    np.testing.assert_allclose(mixtures.log_prob(z)[:, 0], theirs.logpdf(z))
    drawn = mixtures.sample(torch.zeros(5000, dtype=torch.long), torch.Generator().manual_seed(0))
    distances = ((drawn - mixtures.means[0, 0]) @ whitener).square().sum(1) / 3
    assert stats.kstest(distances, stats.f(3, 5).cdf).pvalue > 0.01


def test_the_noise_floor_is_white_noise_on_the_input():
    x = torch.randn(300, 6) * torch.tensor([9, 5, 3, 2, 1, 1.0])
    splits = dataclasses.replace(table(x), train=Split(x.sigmoid()), levels=255)
    plain, floored = (
        fit(splits, hidden=3, components=1, starts=1, variance_floor=0.0, noise_floor=floor, strokes=0.0).model.module
        for floor in (0.0, 0.7)
    )
    before, after = ((w := model.model.mixtures.whiteners[0, 0]).matmul(w.T).inverse() for model in (plain, floored))
    weight = plain.model.networks[0].layers[0].weight.detach()
    strength = (plain(splits.train.x)[0] @ (weight / weight.norm(dim=0))).var(0, correction=0).mean()
    expected = torch.block_diag(0.49 * strength * weight.T @ weight, torch.zeros(1, 1))
    torch.testing.assert_close(after - before, expected, atol=1e-3, rtol=1e-3)


def test_an_aligned_model_of_several_starts_is_a_density_and_its_samples_follow_it():
    y = torch.arange(240) % 2
    x = torch.randn(240, 3) @ torch.tensor([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 0.7]]) + y[:, None]
    joint = Joint(Optimizer(learning_rate=0.02), steps=15, alignment=0.8, batch_size=40)
    model = fit(table(x, y), hidden=1, components=2, noise_floor=0.5, joint=joint).model
    points, volume = midpoints(-9, 10, 56, 3)
    masses = np.exp(model.score_samples(points)) * volume
    assert masses.sum() == pytest.approx(1, abs=0.02)
    drawn = model.sample(6000, seed=0).x
    for direction in ([1, 0, 0], [0, -1, 1], [1, 1, 1]):
        # A soft edge, since the grid would blur a sharp one.
        for edge in (0, 2):
            beyond = special.expit(3 * (points.numpy() @ direction - edge)) @ masses
            assert special.expit(3 * (drawn @ direction - edge)).mean() == pytest.approx(beyond, abs=0.02)


def test_the_alignment_trades_likelihood_for_fewer_training_errors(digits):
    own = dataclasses.replace(digits, test=digits.train)
    joints = (
        Joint(Optimizer(learning_rate=0.01), steps=steps, alignment=weight, batch_size=100)
        for steps, weight in ((0, 0.0), (30, 0.0), (30, 0.999))
    )
    start, generative, aligned = (
        fit(own, hidden=3, components=1, starts=1, strokes=0.0, joint=joint).metrics for joint in joints
    )
    assert generative["test/log_likelihood"].value > max(m["test/log_likelihood"].value for m in (start, aligned)) + 0.5
    assert aligned["test/error"].value < 0.6 * min(m["test/error"].value for m in (start, generative))


def test_the_starts_differ_and_the_first_is_the_single_one(digits):
    one, three = (fit(digits, hidden=5, starts=starts).model.module.model.mixtures.means for starts in (1, 3))
    first, second, third = three.chunk(3)
    assert first.equal(one)
    assert not second.allclose(first)
    assert not second.allclose(third)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_search_finds_that_clusters_need_components_and_keeps_what_is_given(labelled, monkeypatch):
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 4).repeat(25, 1)
    x = torch.cat([corners + 0.08 * torch.randn(400, 4), 0.01 * torch.randn(400, 1)], 1)
    x[:, 4] += x[:, 0]
    monkeypatch.setattr("beliefnets.training.pbn.defaults._MOST_TUNED_COMPONENTS", 1)
    starts = []
    monkeypatch.setattr(
        recipes, "initialise", lambda *given, real=recipes.initialise, **keys: starts.append(real(*given, **keys))
    )
    y = corners.sum(1).long() % 2 if labelled else None
    chosen = fit(table(x, y), search_folds=3, variance_floor=0.15, transform="none", hidden=4).settings
    assert chosen.components >= 8
    assert chosen.variance_floor == 0.15
    # One network for each class in the model and in each fold, however many candidates there are.
    assert len(starts) <= (1 + labelled) * 4


def test_the_preset_beats_the_papers_settings(digits):
    papers = train(GenerativePbn(steps=20), digits, None, 0)
    assert fit(digits, starts=4).metrics["test/error"].value < papers.metrics["test/error"].value


def test_a_combination_is_the_mixture_of_its_members():
    y = torch.arange(120) % 2
    x = torch.randn(120, 3) + y[:, None]
    near, far = (fit(table(x + shift, y), hidden=1).model for shift in (0, 30))
    both = beliefnets.combine([near, far], [3, 1])
    rows = torch.cat([x[:5], x[:5] + 30])
    expected = np.logaddexp(near.score_samples(rows) + np.log(0.75), far.score_samples(rows) + np.log(0.25))
    np.testing.assert_allclose(both.score_samples(rows), expected, rtol=1e-5)
    is_far = both.sample(2000, seed=0).x[:, 0] > 15
    assert [is_far[:1000].mean(), is_far[1000:].mean()] == pytest.approx([0.25, 0.25], abs=0.04)


def test_a_blank_image_gets_an_answer(digits):
    model = fit(digits, hidden=5).model
    assert np.isfinite(model.score_samples(np.stack([np.zeros(196), np.ones(196)]))).all()


def test_shuffling_the_pixels_changes_no_score(digits):
    order = torch.randperm(196)
    train_set, test_set = (Split(split.x[:, order], split.y) for split in (digits.train, digits.test))
    plain, shuffled = (fit(s, hidden=6) for s in (digits, dataclasses.replace(digits, train=train_set, test=test_set)))
    assert plain.settings.strokes > 0
    scores = plain.model.decision_function(digits.test.x)
    np.testing.assert_allclose(shuffled.model.decision_function(test_set.x), scores, atol=0.02)
