"""Images whose parts lie anywhere: their classes, their defects, and the pictures of both."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import beliefnets
from beliefnets import PBNClassifier, PBNDensity

SMALL = {"cells": 4, "filters": 4, "components": 1, "pixel_windows": [2], "edge_windows": [], "upright_windows": []}


def grains(count, seed, blur):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(count, 24, 24)), (0, *blur))
    return (0.5 + 0.1 * noise / noise.std()).clip(0, 1)


def slanted(count, seed):
    return np.stack(
        [np.roll(row, shift, 1) for shift, row in enumerate(grains(count, seed, (2, 0.5)).swapaxes(0, 1))], 1
    )


def test_textures_are_told_apart_even_from_their_mirror_images():
    def textures(count, seed):
        x = [grains(count, seed, (0.6, 0.6)), slanted(count, seed + 1), slanted(count, seed + 2)[..., ::-1]]
        return np.concatenate(x), np.arange(3).repeat(count)

    classifier, (x, y) = PBNClassifier(options=SMALL, random_state=0).fit(*textures(8, 0)), textures(15, 5)
    assert classifier.score(x, y) >= 0.95
    assert classifier.contributions(x[:1]).shape == (1, 24, 24)


def test_a_defect_is_flagged_and_drawn_where_it_lies(cli):
    density, x = PBNDensity(options=SMALL, random_state=0).fit(grains(45, 0, (3, 0.5))), grains(30, 1, (3, 0.5))
    assert density.is_novel(x).mean() <= 0.15
    assert np.mean(density.explain(x).max((1, 2)) < 1.5) >= 0.7
    x[:, 15, 5:11] -= 0.15
    assert density.is_novel(x).mean() >= 0.9
    rows, columns = np.unravel_index(density.explain(x).reshape(30, -1).argmax(1), (24, 24))
    assert np.mean((abs(rows - 15) <= 3) & (abs(columns - 7.5) <= 5)) >= 0.9

    density.model_.save("model.pt")
    Image.fromarray((255 * x[0]).round().astype(np.uint8)).save("tile.png")
    np.testing.assert_allclose(beliefnets.load("model.pt").explain("tile.png"), density.explain(x[:1]), atol=0.3)
    cli("explain", "model.pt", "tile.png", "-o", "why")
    assert Path("why/0001_tile.png").is_file()


@pytest.mark.parametrize(("aligned", "expected"), [(True, False), (False, True)])
def test_small_aligned_images_need_no_textures(aligned, expected):
    x = grains(12, 0, (1, 1))[:, :8, :8] + aligned * 0.3 * np.eye(8)
    assert PBNDensity(options=SMALL, calibration_folds=0).fit(x.clip(0, 1)).settings_.textures is expected
