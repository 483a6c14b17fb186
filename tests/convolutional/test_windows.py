"""The convolutional PBN's parts, each against a plain form of its formula."""

import copy
import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import logsumexp
from scipy.stats import multivariate_t
from sklearn.decomposition import PCA

from beliefnets.models.convolutional.maps import edge_strengths, moments, pooled, straightened
from beliefnets.models.convolutional.mixtures import WindowMixtures
from beliefnets.models.convolutional.windows import SlidingWindows, count_windows
from beliefnets.models.images import as_images, flatten_images, image_sizes, shifted


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float64)


def blob(slant=0.0, right=0.0, down=0.0, height=4.0):
    y, x = torch.meshgrid(*[torch.arange(40.0) - 19.5] * 2, indexing="ij")
    return (-(((x - right - slant * (y - down)) / 3) ** 2 + ((y - down) / height) ** 2) / 2).exp()[None, None]


@pytest.mark.parametrize("features", [1, 2, 5, 6])
def test_a_mixture_of_far_clusters_is_students_t_about_each(features):
    mixtures, floor = WindowMixtures(2, 2, 2, features, 7).double(), 0.3
    clusters = randn(2, 2, 2, features, features) @ randn(2, 2, 2, features, 30)
    clusters[:, :, 1] += 40
    for label in range(2):
        # With this seed the components start in different clusters.
        mixtures.fit(label, torch.cat([*clusters[:, label].unbind(1)], 2), floor, torch.Generator().manual_seed(3))
    z = torch.cat([randn(2, features, 3), 40 + randn(2, features, 2)], 2)
    for position, label in np.ndindex(2, 2):
        parts = [part.numpy() for part in clusters[position, label]]
        scales = [np.cov(part, bias=True) + floor * np.eye(features) for part in parts]
        points, pairs = (
            z[position].T.numpy(),
            [(part.mean(1), scale) for part, scale in zip(parts, scales, strict=True)],
        )
        expected = logsumexp([multivariate_t(*pair, 7).logpdf(points) for pair in pairs], 0) - math.log(2)
        np.testing.assert_allclose(mixtures.log_prob(z)[:, position, label].detach(), expected, atol=1e-6)
        squares = [((points - mean) @ np.linalg.inv(scale) * (points - mean)).sum(1) for mean, scale in pairs]
        np.testing.assert_allclose(mixtures.nearest(z)[:, position, label].detach(), np.min(squares, 0), atol=1e-6)


def test_the_mixtures_gradient_is_that_of_finite_differences():
    mixtures = WindowMixtures(2, 1, 2, 4, 5).double()
    mixtures.fit(0, randn(2, 4, 20), 0.5, torch.Generator().manual_seed(0))
    parameters = randn(2, 4, 3).requires_grad_(), mixtures.means, mixtures.logits
    assert torch.autograd.gradcheck(lambda z, *_: mixtures.log_prob(z), parameters)


def windows(grid, size, features=3):
    positions = math.prod(map(count_windows, grid, size))
    return SlidingWindows(2, grid, size, WindowMixtures(positions, 1, 1, features, 5)).double()


@pytest.mark.parametrize("features", [1, 6, 17])
@torch.no_grad()
def test_the_compiled_windows_are_the_plain_ones_in_any_batch_and_on_any_threads(features, monkeypatch):
    layer, maps = SlidingWindows(2, (5, 7), (3, 4), WindowMixtures(12, 3, 2, features, 5)).double(), randn(70, 2, 5, 7)
    layer.eval().fit_filters(maps)
    for label in range(3):
        layer.mixtures.fit(label, layer(maps[label::3]), 0.2, torch.Generator().manual_seed(0))
    plain = layer.log_prob(maps)
    rounding = (copy.deepcopy(layer).float().log_prob(maps.float()) - plain).abs().max()
    monkeypatch.setattr("beliefnets.models.convolutional.windows._LEAST_COMPILED_WORK", 0)
    assert 0 < ((compiled := layer.log_prob(maps)) - plain).abs().max() < 3 * rounding < 1e-3
    monkeypatch.setattr("beliefnets.projection.compiled.jit._THREAD_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    assert torch.equal(layer.log_prob(maps[37:40]), compiled[37:40])
    layer.mixtures.means += 1
    assert (layer.log_prob(maps) - layer.mixtures.log_prob(layer(maps))).abs().max() < 3 * rounding


def test_the_features_are_the_principal_components_of_all_windows():
    layer, maps = windows((5, 7), (3, 3)), randn(40, 2, 5, 7).cumsum(2).cumsum(3)
    layer.fit_filters(maps)
    padded = np.pad(maps, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    cut = np.array([padded[..., i : i + 3, j : j + 3].reshape(40, -1) for i in (0, 2, 4) for j in (0, 2, 4, 6)])
    expected = PCA(3).fit_transform(cut.reshape(-1, 18))
    found = layer(maps).detach().mT.flatten(0, 1).numpy()
    np.testing.assert_allclose(np.abs(found), np.abs(expected) / expected.std(), atol=1e-8)


@pytest.mark.parametrize("grid", [(1, 9), (6, 6), (7, 14)])
@pytest.mark.parametrize("side", [1, 2, 5, 6])
def test_every_cell_lies_in_some_window(grid, side):
    layer = windows(grid, [min(side, cells) for cells in grid], 1)
    ones = torch.ones(1, len(layer.mixtures.logits), dtype=torch.float64)
    assert len(layer(randn(1, 2, *grid))) == ones.shape[1]
    torch.testing.assert_close(layer.spread(3 * ones), torch.full((1, *grid), 3.0, dtype=torch.float64))


def test_edges_share_sobels_gradient_between_the_two_nearest_directions():
    image = randn(1, 1, 6, 7)
    down, across = (ndimage.sobel(image[0, 0], axis, mode="nearest") for axis in (0, 1))
    turns = np.arctan2(down, across) - np.arange(8)[:, None, None] * math.pi / 4
    expected = np.hypot(down, across) / 4 * np.maximum(np.cos(turns) - 0.5**0.5, 0) / (1 - 0.5**0.5)
    np.testing.assert_allclose(edge_strengths(image)[0], expected, atol=1e-12)
    coloured = torch.cat([0.5 * image, image, 0 * image], 1)
    np.testing.assert_allclose(edge_strengths(coloured)[0], expected, atol=1e-12)


def test_pooling_keeps_a_ramp_and_the_images_sides_apart():
    ramp = torch.arange(40.0).expand(1, 1, 12, 40)
    np.testing.assert_allclose(pooled(ramp, (3, 10))[0, 0, 1, 3:7], [13.5, 17.5, 21.5, 25.5], atol=1e-3)


@pytest.mark.parametrize("background", [0, 1])
def test_straightening_undoes_place_slant_and_size_on_either_background(background):
    image = (background - blob(0.4, 4, -3)).abs()
    centre, slant, deviations = moments(image)
    np.testing.assert_allclose([*20 * centre[0], slant[0], *20 * deviations[0]], [4, -3, 0.4, 3, 4], atol=0.08)
    upright = straightened(image, torch.tensor([3, 5]) / 20)
    torch.testing.assert_close(upright, (background - blob(height=5)).abs(), atol=0.03, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1, 1, 5), (1, 3, 4, 4)])
def test_a_blank_image_stays_blank(shape):
    blank = torch.full(shape, 0.5)
    torch.testing.assert_close(straightened(blank, torch.tensor([0.3, 0.4])), blank)


def test_the_nine_moves_are_those_of_scipy():
    image = randn(1, 2, 5, 6)
    moved = shifted(image.expand(9, -1, -1, -1), torch.arange(9), 2)
    steps = [(0, down, across) for down in (0, 2, -2) for across in (0, 2, -2)]
    np.testing.assert_array_equal(moved, [ndimage.shift(image[0], step, order=0, mode="nearest") for step in steps])


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((5, 6), (1, 5, 6)),
        ((5, 6, 3), (3, 5, 6)),
        ((3, 5, 6), (3, 5, 6)),
        ((2, 6, 3), (3, 2, 6)),
        ((9, 9, 7), (7, 9, 9)),
        ((13, 8, 8), (13, 8, 8)),
        ((8, 8, 13), (13, 8, 8)),
    ],
)
def test_the_channels_may_come_first_or_last(shape, sizes):
    x = randn(2, math.prod(shape))
    assert image_sizes(shape) == as_images(x, shape).shape[1:] == sizes
    assert flatten_images(as_images(x, shape), shape).equal(x)
