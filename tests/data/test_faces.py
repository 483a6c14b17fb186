import io

import numpy as np
import pytest
from PIL import Image

from beliefnets.data.faces import face_splits, open_grey, portrait
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.faces import Faces

GREYS = np.array([[0, 10, 20, 30, 70, 130, 250, 255]], np.uint8)


def as_png(image, **options):
    image.save(buffer := io.BytesIO(), "png", **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("rule", "ones"),
    [
        ({"binarise": "median"}, 4),
        ({"binarise": "mean"}, 3),
        ({"binarise": "otsu"}, 2),
        ({"binarise": "fixed", "threshold": 0.05}, 6),
    ],
)
def test_each_rule_binarises_at_its_own_level(rule, ones):
    splits = face_splits([GREYS], ["a"], Faces(width=8, height=1, test_fraction=0, **rule), 0)
    assert splits.train.x.tolist() == [[0] * (8 - ones) + [1] * ones]
    assert (splits.test, splits.levels, splits.shape) == (None, 1, (1, 8))


def test_otsus_level_leaves_the_least_variance_within_the_two_parts():
    grey = (255 * np.random.default_rng(0).beta(0.6, 1.5, (1, 300))).astype(np.uint8)
    ones = face_splits([grey], ["a"], Faces(binarise="otsu", test_fraction=0), 0).train.x.numpy() == 1

    def within(above):
        return sum(grey[part].var() * part.sum() for part in (above, ~above))

    assert within(ones) == pytest.approx(min(within(grey > level) for level in np.unique(grey)[:-1]))


def test_greys_can_be_kept():
    splits = face_splits([GREYS], ["a"], Faces(binarise="none", test_fraction=0), 0)
    np.testing.assert_allclose(splits.train.x * splits.levels, GREYS, rtol=1e-6)


def test_each_class_is_split_alike_and_keeps_a_face_to_train_on():
    faces, labels = [GREYS] * 16, ["b"] * 10 + ["a"] * 5 + ["c"]
    splits = face_splits(faces, labels, Faces(test_fraction=0.6), 0)
    assert splits.classes == ["a", "b", "c"]
    assert (splits.train.y.bincount().tolist(), splits.test.y.bincount().tolist()) == ([2, 4, 1], [3, 6])
    with pytest.raises(BeliefnetsError, match="holds out no face"):
        face_splits(faces, labels, Faces(test_fraction=0.01), 0)


def test_only_a_landscape_frame_is_cropped():
    frame = np.zeros((8, 12), np.uint8)
    frame[:, 3:9] = 200
    assert (portrait(Image.fromarray(frame), Faces(width=3, height=4)) == 200).all()
    assert portrait(Image.fromarray(frame.T), Faces(width=1, height=4)).ravel().tolist() == [0, 200, 200, 0]


def test_sixteen_bits_are_scaled_and_a_turned_photograph_is_set_upright():
    deep = open_grey(as_png(Image.fromarray(GREYS.astype(np.uint16) * 257)), "deep")
    np.testing.assert_array_equal(deep, GREYS)
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_array_equal(open_grey(as_png(Image.fromarray(GREYS), exif=exif), "turned"), GREYS.T)
