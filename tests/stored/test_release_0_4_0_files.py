"""Files of release 0.4.0, which every later one must read. Never write them again."""

import itertools
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import beliefnets
from beliefnets.lightning import AutoencoderPBNModule, DataModule
from tests.lightning.small import trainer
from tests.steps import before_steps

FOLDER = Path(__file__).parent / "0.4.0"
pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")


@pytest.fixture
def data():
    y = np.arange(40) % 2
    return DataModule.from_arrays(np.random.default_rng(0).normal(size=(40, 3)) + 2 * y[:, None], y, test_fraction=0)


def test_a_stored_rbm_of_spins_gives_its_probabilities():
    model = beliefnets.load(FOLDER / "spins.pt")
    assert model.score_samples([[1, 1, 1, 1], [1, -1, 1, -1]]) == pytest.approx([-2.85846, -2.56651], abs=1e-4)
    assert np.exp(model.score_samples(list(itertools.product([-1, 1], repeat=4)))).sum() == pytest.approx(1)


def test_a_stored_lightning_checkpoint_answers_and_resumes(data):
    model = AutoencoderPBNModule.load_from_checkpoint(FOLDER / "module.ckpt").to_model()
    assert model.score_samples([[1, 1, 0.5]]) == pytest.approx([-4.483], abs=1e-3)
    resumed, whole = (AutoencoderPBNModule(hidden=1, calibration_folds=0) for _ in range(2))
    trainer(max_epochs=4).fit(resumed, data, ckpt_path=FOLDER / "module.ckpt")
    trainer(max_epochs=4).fit(whole, data)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=1e-3, atol=1e-4)


def test_stored_folds_are_not_trained_again(data, tmp_path, monkeypatch):
    resumed, whole = (AutoencoderPBNModule(hidden=1, steps=3, calibration_folds=2).fitting for _ in range(2))
    expected, steps = whole.train(data.splits), []
    resumed.recipe.run.checkpoints = shutil.copytree(FOLDER, tmp_path / "checkpoints")
    before_steps(lambda stage: steps.append(stage.step), monkeypatch.setattr)
    found, x = resumed.train(data.splits), data.splits.train.x
    assert steps == [0, 1, 2]
    np.testing.assert_allclose(found.predict_proba(x), expected.predict_proba(x), atol=1e-3)


@pytest.mark.parametrize("name", ["regression", "kernel", "series", "textures", "reducer"])
def test_a_stored_ensemble_gives_its_stored_answers(name):
    model, answers = beliefnets.load(FOLDER / f"{name}.pt"), json.loads((FOLDER / "answers.json").read_text())[name]
    x = np.array(answers.pop("x"))
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(x), expected, atol=1e-3)


def test_a_tensor_that_was_stored_narrower_comes_back_in_its_own_type():
    stored, state = torch.load(FOLDER / "textures.pt"), beliefnets.load(FOLDER / "textures.pt").module.state_dict()
    assert {(stored["state"][name].dtype, state[name].dtype) for name in stored["widths"]} == {
        (torch.float32, torch.float64)
    }


def test_a_pickled_regressor_gives_its_stored_answers():
    answers = json.loads((FOLDER / "answers.json").read_text())["regression"]
    regressor = pickle.loads((FOLDER / "regressor.pickle").read_bytes())
    np.testing.assert_allclose(regressor.predict_interval(answers["x"]), answers["predict_interval"], atol=1e-3)
