import pytest
import torch

from beliefnets.data.augmentation import with_copies
from beliefnets.data.reading import read_data
from beliefnets.data.splits import Split, Splits, seeded_generator
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import Augmentation
from beliefnets.settings.mnist import Mnist389r
from beliefnets.training.cross_fit import cross_fit
from beliefnets.training.strategy import JobStrategy

STILL = {"rotation": 0, "scale": 0, "shear": 0, "shift": 0}


def spot_centres(**limits):
    """Of a red spot 6 pixels right of the middle of a 21×31 image, in 200 copies: (down, right) from the middle."""
    places = torch.cartesian_prod(torch.arange(21.0) - 10, torch.arange(31.0) - 15)
    red = (-(places - torch.tensor([0, 6])).square().sum(1) / 3).exp()
    x = torch.stack([red, 0 * red, 0 * red], 1).view(1, -1)
    splits = Splits(Split(x), None, None, [], (21, 31, 3), 10_000)
    copies = with_copies(splits, Augmentation(200, **STILL | limits), 0).train.x[1:].view(200, -1, 3)
    assert not copies[..., 1:].any()
    return copies[..., 0] @ places / copies[..., 0].sum(1, keepdim=True)


def test_a_rotation_keeps_its_angles_and_lengths_in_an_oblong_image():
    centres = spot_centres(rotation=40)
    assert centres.norm(dim=1) == pytest.approx(6, abs=0.05)
    angles = centres[:, 0].atan2(centres[:, 1]).rad2deg()
    assert [angles.min(), angles.max()] == pytest.approx([-40, 40], abs=2)


def test_a_shift_is_a_fraction_of_each_side():
    assert (spot_centres(shift=0.1) - torch.tensor([0, 6])).abs().amax(0) == pytest.approx([2.1, 3.1], abs=0.1)


def test_copies_touch_only_the_training_set_and_never_cross_a_fold():
    plain, more = (
        read_data(Mnist389r(train_per_class=10, test_per_class=5, validation=0.2, augmentation=Augmentation(copies)), 0)
        for copies in (0, 3)
    )
    assert (more.test.digest(), more.validation.digest()) == (plain.test.digest(), plain.validation.digest())
    assert more.train[:24].digest() == plain.train.digest()
    assert more.train.y.equal(plain.train.y.repeat(4))

    def masks(rows, held):
        return {"masks": (rows.view(4, 24), held.view(4, 24))}

    answers = cross_fit(lambda rows: rows, masks, more, 3, seeded_generator(0), JobStrategy())
    folds = [fold["masks"] for fold in answers.folds]
    assert len(folds) == 3
    for rows, held in folds:
        assert (rows == ~held[0]).all()
        assert not held[1:].any()
        assert more.fold(rows.flatten()).copies == 3 * 16


def test_a_table_cannot_be_distorted():
    with pytest.raises(BeliefnetsError, match="Only images"):
        with_copies(Splits(Split(torch.rand(4, 9)), None, None, [], (9,)), Augmentation(1), 0)
