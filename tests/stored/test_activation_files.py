"""Files that name the truncated Gaussian or the newer activations, and a saved ``PBN``. Never write these again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import beliefnets

FOLDER = Path(__file__).parent / "activations"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
X = torch.tensor(ANSWERS["x"])


@pytest.mark.parametrize("name", ["dual", "rbm"])
def test_a_stored_model_gives_its_stored_answers(name):
    np.testing.assert_allclose(beliefnets.load(FOLDER / f"{name}.pt").score_samples(X), ANSWERS[name], atol=0.01)


def test_a_pbn_opens_from_its_state_dict_and_from_its_pickle():
    layers = nn.Conv1d(1, 1, 4, 2), beliefnets.Monotone(), nn.Flatten(), nn.Linear(7, 2), beliefnets.SmoothReLU()
    loaded = beliefnets.PBN(nn.Sequential(*layers), "real")
    loaded.load_state_dict(torch.load(FOLDER / "pbn.state"))
    for pbn in (loaded, pickle.loads((FOLDER / "pbn.pickle").read_bytes())):
        assert pbn.sample(1).shape == (1, 1, 16)
        np.testing.assert_allclose(pbn.log_prob(X[:, None]).detach(), ANSWERS["pbn"], atol=1e-3)
