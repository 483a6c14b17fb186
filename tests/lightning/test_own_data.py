"""Arrays and a user's own DataLoader."""

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from sklearn.datasets import load_wine
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

from beliefnets import BeliefnetsError
from beliefnets.lightning import DataModule
from tests.lightning.small import KEYS, digits, module, trainer

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


def images(split):
    return TensorDataset(split.x.view(-1, 1, 14, 14), torch.tensor([3, 8, 9])[split.y])


@pytest.mark.parametrize("name", KEYS)
def test_a_users_loaders_train_on_their_own_batches_and_labels(name):
    splits, fitted = digits(test_per_class=30).splits, module(name, calibration_folds=2)
    train, validation = DataLoader(images(splits.train), 16, shuffle=True), DataLoader(images(splits.validation), 4)
    (own := trainer(max_epochs=4)).fit(fitted, train, validation)
    assert own.global_step == 4 * 3
    assert "validation/loss" in own.callback_metrics
    (x, y), model = (test := images(splits.test)).tensors, fitted.to_model()
    # Batches of unequal sizes must not count alike.
    (metrics,) = own.test(fitted, DataLoader(test, 80), verbose=False)
    answers = torch.cat(own.predict(fitted, DataLoader(test, 80)))
    assert metrics["test/error"] == pytest.approx(np.mean(model.predict(x) != y.numpy()))
    if not fitted.recipe.reconstructs:
        np.testing.assert_allclose(answers.exp(), model.predict_proba(x), atol=1e-3)
    else:
        assert metrics["test/sse"] == pytest.approx(np.square(model.reconstruct(x) - x.numpy()).sum() / len(x), 1e-5)
        np.testing.assert_allclose(answers, model.transform(x), atol=1e-5)
    assert "PBN" not in name or metrics["test/error"] < 0.25


def test_rows_that_a_sampler_leaves_out_are_never_read():
    x = torch.cat([torch.randn(30, 5), torch.full((10, 5), torch.nan)])
    trainer(max_epochs=1).fit(fitted := module("PCAModule"), DataLoader(x, 8, sampler=SubsetRandomSampler(range(30))))
    np.testing.assert_allclose(fitted.to_model().transform(x[:30]).mean(0), 0, atol=1e-5)


def test_a_loader_without_a_length_and_with_labels_of_text():
    class Rows(IterableDataset):
        def __iter__(self):
            return ((torch.arange(6.0).sin() * (n % 2) + torch.randn(6) / 9, "ab"[n % 2]) for n in range(40))

    fitted = module("AutoencoderPBNModule", hidden=2, schedule={"name": "cosine"})
    trainer(max_epochs=3).fit(fitted, DataLoader(Rows(), 10))
    assert fitted.to_model().predict(torch.stack([torch.zeros(6), torch.arange(6.0).sin()])).tolist() == ["a", "b"]
    assert fitted.stage.optimizer.param_groups[0]["lr"] == pytest.approx(0.01 * 0.01)


def test_a_data_frame_keeps_its_columns_and_its_labels():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    data = DataModule.from_arrays(frame, y.map(dict(enumerate("xyz"))), seed=1, validation=0.2)
    (own := trainer(max_epochs=2)).fit(fitted := module("GenerativePBNModule"), data)
    assert own.test(fitted, data, verbose=False)[0]["test/error"] < 0.15
    assert fitted.to_model().predict(frame[frame.columns[::-1]].iloc[[0, -1]]).tolist() == ["x", "z"]
    with pytest.raises(BeliefnetsError, match="The model has the classes"):
        own.test(fitted, DataModule.from_arrays(frame, y))


@pytest.mark.parametrize(
    ("shape", "scale", "given", "pixels"),
    [
        ((8, 8), 1, None, True),
        ((64,), 1, None, False),
        ((9,), 1, None, False),
        ((8, 8), 9, None, True),
        ((9,), 1, True, True),
        ((8, 8), 1, False, False),
    ],
)
def test_what_is_taken_for_images(shape, scale, given, pixels):
    assert (DataModule.from_arrays(scale * torch.rand(10, *shape), pixels=given).splits.levels is not None) == pixels


def test_the_datamodule_serves_a_module_that_is_not_ours():
    class Linear(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(196, 3)

        def training_step(self, batch):
            x, y = batch
            return torch.nn.functional.cross_entropy(self.layer(x), y)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.05)

    trainer(max_epochs=5).fit(linear := Linear(), data := digits(batch_size=9))
    assert (linear.layer(data.splits.train.x).argmax(1) == data.splits.train.y).float().mean() > 0.9


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.zeros(9), None, "one row, or one image"),
        (np.full((9, 2), np.nan), None, "row 0, column 0"),
        ([["a", "b"]] * 9, None, "not an array of numbers"),
        (np.zeros((9, 2)), [0, 1], "Give one value for each"),
        (np.zeros((9, 2)), [0.0] * 8 + [np.nan], "the one class"),
        (np.zeros((9, 2)), [0] * 9, "the one class"),
        (np.zeros((9, 2)), [0] * 8 + [1], "only one sample"),
    ],
)
def test_arrays_that_cannot_be_trained_on(x, y, message):
    with pytest.raises(BeliefnetsError, match=message):
        DataModule.from_arrays(x, y)


def test_batches_of_another_form_are_refused():
    with pytest.raises(BeliefnetsError, match="is a dict, and not a tensor x or a pair"):
        trainer(max_epochs=1).fit(module("RBMModule"), DataLoader([{"x": torch.ones(3)}] * 4))
