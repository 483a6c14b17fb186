"""A file of each format that release 0.3.0 stores, which every later one must read. Never write these again."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import beliefnets
from tests.sweeps import summary_as_of_version_2

FOLDER = Path(__file__).parent / "0.3.0"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
VISITS, IMAGES = pd.read_csv(FOLDER / "visits.csv", parse_dates=["day"]), np.array(ANSWERS["images"], np.uint8)
INPUTS = {
    "classifier": VISITS.drop(columns="y"),
    "density": VISITS[["patient_id", "amount", "w"]].to_numpy(),
    "rbm": IMAGES,
    "harmonium": VISITS[["amount", "w"]],
    "dbn_classifier": VISITS.drop(columns="y"),
    "dbn_reducer": IMAGES / 255,
}
pytestmark = pytest.mark.filterwarnings("ignore::beliefnets.BeliefnetsWarning")


@pytest.fixture
def here(tmp_path):
    return shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)


def test_the_model_file_gives_its_stored_answers_and_evaluation(cli):
    model = beliefnets.load(FOLDER / "model.pt")
    for method, expected in ANSWERS["model"].items():
        np.testing.assert_allclose(getattr(model, method)(VISITS[:5]), expected, atol=1e-5)
    cli("evaluate", FOLDER / "model.pt", FOLDER / "visits.csv", "-o", "now.json")
    stored, now = (json.loads(path.read_text()) for path in (FOLDER / "evaluation.json", Path("now.json")))
    assert {name: now["metrics"][name] for name in stored["metrics"]} == pytest.approx(stored["metrics"], rel=1e-4)


@pytest.mark.parametrize("name", INPUTS)
def test_a_pickled_estimator_gives_its_stored_answers_and_samples(name):
    estimator, x = pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), INPUTS[name]
    for method, expected in ANSWERS[name].items():
        np.testing.assert_allclose(getattr(estimator, method)(x[:2]), expected, rtol=1e-5, atol=1e-5)
    assert estimator.sample(2).shape == x[:2].shape


def test_a_pickled_estimator_goes_on_learning():
    rbm = pickle.loads((FOLDER / "rbm.pickle").read_bytes())
    assert 0 < np.abs(rbm.partial_fit(IMAGES).transform(IMAGES) - ANSWERS["rbm"]["transform"]).max() < 0.2


def test_a_sweep_over_folds_is_reported_again(here, cli):
    summary, predictions = here / "folds" / "summary.csv", here / "folds" / "out_of_fold.csv"
    before = summary_as_of_version_2(summary), predictions.read_text()
    cli("report", "folds")
    assert (summary_as_of_version_2(summary), predictions.read_text()) == before
    assert (here / "folds" / "report.html").is_file()


@pytest.mark.usefixtures("no_report")
def test_an_unfinished_sweep_ends_as_it_would_have(here, cli):
    """Its first job had finished, its second was interrupted, and its third had not begun. Its ids repeat."""
    cli("resume", "patients")
    results = [json.loads((here / "patients" / job / "result.json").read_text()) for job in "012"]
    assert [result["metrics"]["test/log_density"] for result in results] == pytest.approx(ANSWERS["patients"], abs=1e-3)


@pytest.mark.usefixtures("no_report")
def test_a_job_whose_table_was_misread_begins_again_and_loses_nothing(here, cli):
    """That release took the sorted column for an id."""
    finished = (here / "sorted" / "0" / "result.json").read_text()
    assert "so the job began again" in " ".join(cli("resume", "sorted").out.split())
    assert beliefnets.load(here / "sorted" / "1").schema.columns == ["amount", "w", "v"]
    assert beliefnets.load(here / "sorted" / "1" / "checkpoints.earlier").schema.columns == ["w", "v"]
    assert (here / "sorted" / "0" / "result.json").read_text() == finished


def test_a_sweep_on_a_folder_keeps_the_grey_images_that_it_began_with(train, cli):
    for number in range(12):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (20 * number, 0, 90)).save(f"photos/{number % 2}/{number}.png")
    folder = train("data.path=photos", "model=gmm", "model.components=1", "calibration_folds=0").folder
    launch = json.loads((folder / "launch.json").read_text())
    launch["jobs"][0]["config"]["data"] |= {"colour": False, "white_level": 65535}
    assert beliefnets.load(folder).shape == (4, 4, 3)
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "launch.json").write_text(json.dumps(launch | {"release": "0.3.0"}))
    cli("resume", folder)
    assert beliefnets.load(folder).shape == (4, 4)
