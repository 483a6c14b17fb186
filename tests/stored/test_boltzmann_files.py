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


def test_a_dbn_of_version_3_keeps_its_bound_its_doubt_and_its_starts():
    model, expected = beliefnets.load(FOLDER / "dbn_version3.pt"), json.loads((FOLDER / "version3.json").read_text())
    with pytest.warns(beliefnets.BeliefnetsWarning, match="unreliable: fewer than 10"):
        # The bound's draws may change between releases of torch.
        np.testing.assert_allclose(model.score_samples(expected["x"]), expected["score_samples"], atol=0.3)
    assert model.module.model.starts.shape == (6, 5)
    assert model.sample(3, "a", seed=0).x.shape == (3, 4)


def test_an_earlier_dbn_samples_as_it_did_and_says_why_it_has_no_bound():
    model = beliefnets.load(FOLDER / "dbn.pt")
    np.testing.assert_array_equal(model.sample(5, seed=0).x, model.sample(5, seed=0, method="unguarded").x)
    with pytest.raises(beliefnets.BeliefnetsError, match="log Z was not measured"):
        model.score_samples(X)
