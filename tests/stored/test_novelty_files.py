"""A classifier of a table with a test of novelty for each class, as release 0.4.0 writes it."""

import json
from pathlib import Path

import numpy as np

import beliefnets

FOLDER = Path(__file__).parent / "novelty"


def test_a_stored_test_of_novelty_gives_its_stored_p_values():
    stored, model = json.loads((FOLDER / "answers.json").read_text()), beliefnets.load(FOLDER / "classes.pt")
    np.testing.assert_allclose(model.novelty_p_values(stored["rows"]), stored["novelty_p_values"], atol=1e-7)
