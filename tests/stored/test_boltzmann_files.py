"""Files written by release 0.1.0, which every later one must read. Add new ones; never write these again."""

import json
from pathlib import Path

import numpy as np
import pytest

import beliefnets
from beliefnets.storage.stage_file import StageFile

FOLDER = Path(__file__).parent / "boltzmann"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
X = ANSWERS.pop("x")


@pytest.mark.parametrize("name", ANSWERS)
def test_a_stored_model_gives_its_stored_answers(name):
    model = beliefnets.load(FOLDER / f"{name}.pt")
    assert model.classes_.tolist() == ["a", "b"]
    for method, expected in ANSWERS[name].items():
        np.testing.assert_allclose(getattr(model, method)(X), expected, atol=5e-5)


def test_a_stored_checkpoint_holds_its_models_weights():
    checkpoint = StageFile.read(FOLDER / "checkpoint.pt")
    assert (checkpoint.stage, checkpoint.step, checkpoint.finished) == ("rbm", 80, True)
    assert checkpoint.state["update.rbm.weight"].equal(beliefnets.load(FOLDER / "rbm.pt").module.model.weight)
    assert len(checkpoint.curves["train_squared_error_per_sample"]) == 40
