"""A model of columns as they are, from release 0.4.0, which every later one must read. Never write it again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import beliefnets

FOLDER = Path(__file__).parent / "columns"


def test_a_stored_density_gives_its_stored_answers_and_keeps_its_rules():
    model, table = beliefnets.load(FOLDER / "density.pt"), pd.read_csv(FOLDER / "table.csv")
    answers = json.loads((FOLDER / "answers.json").read_text())
    np.testing.assert_allclose(model.score_samples(table), answers["score_samples"], atol=1e-4)
    assert model.impute(table).to_dict("list") == answers["impute"]
    drawn = pd.DataFrame(model.sample(200, seed=0, gaps=True).x, columns=model.schema.input_names)
    assert (drawn["last"] - drawn["first"]).isin(range(5)).all()
    assert (drawn["country=c0"] == drawn["town=t0"] + drawn["town=t2"]).all()
    assert 0.05 < drawn.claim.isna().mean() < 0.4
