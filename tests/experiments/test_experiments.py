"""Every experiment file, at a tiny size, through to its report."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hydra.types import RunMode

from beliefnets.data import idx_sets, mnist
from beliefnets.experiments.config import plan
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.reporting.published import _PUBLISHED, published_figure

NAMES = sorted(path.stem for path in (Path(__file__).parents[2] / "conf" / "experiment").glob("*.yaml"))
FEW = ["data.train_per_class=20", "data.test_per_class=5"]
SMALL = [*FEW, "model.hidden=3"]
TWO_DIGITS = ["data.digits=[0,1]", "data.downsample=2", "data.test_per_class=5"]
PAIR = [*TWO_DIGITS, "data.train_per_class=40"]
WINDOWED = [*TWO_DIGITS, "data=mnist", "data.train_per_class=6", "model.hidden=3"]
# For each file: its number of jobs, the overrides that make it tiny, and the figures that it must draw.
EXPERIMENTS = {
    "ablation": (140, [*PAIR, "data.validation=0.2", "model.hidden=3", "model.components=2"], []),
    "binarized_mnist": (1, [*SMALL, "data=mnist389r"], []),
    "binarized_mnist_dbn": (
        1,
        [*SMALL, "data=mnist389r", "model=mnist/dbn_likelihood", "++model.top_start=random"],
        [],
    ),
    "dbn_trials": (8, SMALL, []),
    "dequantised_mnist": (2, [*PAIR, "model.hidden=3"], []),
    "duality": (5, [*FEW, "study=activations,tied_autoencoder"], []),
    "faces": (120, [*FEW, "data=mnist389r", "model.hidden=3"], ["errors", "reconstructions_test"]),
    "faces_held_out": (210, [*FEW, "data=mnist389r", "model.hidden=3", "data.augmentation.copies=1"], []),
    "faces_short": (120, [*FEW, "data=mnist389r", "model.hidden=3", "model=pca"], ["errors", "reconstructions_test"]),
    "hidden_sizes": (128, SMALL, []),
    "images_10": (12, WINDOWED, []),
    "images_100": (12, WINDOWED, []),
    "images_389r": (16, [*SMALL, "data.train_per_class=4"], []),
    "images_ablation": (28, [*WINDOWED, "data.validation=0.2", "model.cells=4", "model.filters=3"], []),
    "images_alignment": (6, [*WINDOWED, "model.cells=4", "model.filters=3"], []),
    "images_mnist": (2, WINDOWED, []),
    "mnist": (5, [*PAIR, "model.hidden=3"], ["combination"]),
    "mnist389r": (88, SMALL, []),
    "mnist389r_augmented": (8, SMALL, []),
    "mnist389r_tuned": (32, SMALL, []),
    "mnist_autoencoder": (2, PAIR, []),
    "mnist_csfm": (1, [*PAIR, "trainer.threads=1"], []),
    "mnist_tuned": (1, [*PAIR, "model.hidden=3", "trainer.threads=1"], []),
    "pbn_traces": (16, SMALL, ["traces"]),
    "pbn_trials": (8, SMALL, []),
    "training_sizes": (90, [*TWO_DIGITS, "data.train_per_class=10", "data=fashion_mnist"], []),
}


@pytest.fixture(autouse=True)
def _random_images(monkeypatch):
    """In place of the IDX files, which would have to be downloaded."""
    arrays = np.random.default_rng(0).integers(0, 256, (450, 28, 28), np.uint8), np.arange(450) % 10
    for module in (idx_sets, mnist):
        monkeypatch.setattr(module, "read_arrays", lambda *_: arrays)


@pytest.mark.parametrize("name", NAMES)
def test_an_experiment_runs_through_to_its_report(name, train):
    count, tiny, figures = EXPERIMENTS[name]
    hydra = HydraApp()
    whole = hydra.expand(hydra.compose([f"experiment={name}"], RunMode.MULTIRUN))
    assert len(whole) == count

    run = train(f"experiment={name}", *tiny, "seed=0", "max_steps=1", "calibration_folds=0", "hydra/launcher=basic")
    page = (run.folder / "report.html").read_text()
    with (run.folder / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["failed"] for row in rows} == {"0"}
    assert "failed_jobs" not in page
    assert all(row["model"] in page and not row["paper_mean"] for row in rows)
    if not any(item.startswith("model=") for item in tiny):
        swept = {item.removeprefix("model=") for job in whole for item in job if item.startswith("model=")}
        assert swept <= {row["model"] for row in rows}
    for figure in figures:
        assert list(run.folder.glob(f"report/{figure}*.pdf"))


def test_each_published_figure_belongs_to_one_row_of_the_papers_experiments():
    # The settings that follow the data, as they come out on MNIST-389R.
    chosen = {
        "dbn": {"hidden": 300},
        "dnn": {"hidden": 32},
        "pbn_autoencoder": {"hidden": 36, "data_range": "unit", "components": 3, "variance_floor": 0.4},
        "pbn_generative": {"hidden": 36, "data_range": "unit", "components": 3, "variance_floor": 0.5},
    }
    found = []
    members = "mnist model=mnist/csfm_unit,mnist/csfm_real"
    for name in ("mnist389r", "mnist", members, "mnist_autoencoder"):
        for job in plan.make_plan(HydraApp(), f"experiment={name} seed=0".split(), multirun=True).planned:
            model = job.config["model"]
            model |= {key: value for key, value in chosen.get(model["name"], {}).items() if model[key] is None}
            found += filter(None, (published_figure(job.config, metric) for metric in ("test/error", "test/sse")))
            job.config["data"]["augmentation"]["copies"] = 1
            assert published_figure(job.config, "test/error") is None
    assert sorted(map(id, found)) == sorted(map(id, _PUBLISHED))
