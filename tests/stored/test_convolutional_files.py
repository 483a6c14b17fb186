"""Files of the convolutional PBN, which every later release must read. Add new ones; never write these again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import beliefnets

FOLDER = Path(__file__).parent / "convolutional"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
X = np.array(ANSWERS.pop("x"))


@pytest.mark.parametrize("method", ANSWERS)
def test_the_stored_model_and_estimator_give_the_stored_answers(method):
    estimator, model = pickle.loads((FOLDER / "estimator.pickle").read_bytes()), beliefnets.load(FOLDER / "pbn.pt")
    for stored in (estimator, model):
        np.testing.assert_allclose(getattr(stored, method)(X), ANSWERS[method], atol=1e-5)
