"""The package works away from the checkout, where only what the wheel holds can be found."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import beliefnets

ROOT = Path(__file__).parents[1]


def run(*command, **environment):
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "\nWarning:" not in f"\n{finished.stderr}"
    return finished.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", folder / "site", wheel)
    return folder / "site"


def follow(tutorial, site):
    page = ROOT / "docs" / "tutorials" / f"{tutorial}.md"
    printed = run(sys.executable, "-P", ROOT / "tests" / "pages.py", page, PYTHONPATH=str(site))
    assert f"blocks ran on {site}" in printed
    return printed


def test_the_tutorial_on_a_table(site):
    follow("table", site)
    assert pd.read_csv("predictions.csv").loc[1, ["novel", "reason"]].tolist() == [True, "alcohol"]
    assert 200 < pd.read_csv("filled.csv").loc[0, "proline"] < 1700


def test_the_tutorial_on_images(site):
    rows = [line.split(",") for line in follow("images", site).splitlines() if ".png," in line]
    assert {Path(row[0]).stem: row[1] for row in rows}.items() >= {(name, name) for name in ("zero", "one", "two")}
    assert all(Path(name).exists() for name in ("pictures/0001_blotted.png", "outputs/digits/figures/explanations.png"))


def test_the_tutorial_on_sounds(site):
    follow("sounds", site)
    assert pd.read_csv("predictions.csv").novel.tolist() == [False, True]
    assert all(Path(name).exists() for name in ("pictures/0002_squealing.png", "outputs/pumps/model.html"))


def test_the_tutorial_on_experiments(site):
    assert "3.20 ± 0.12%" in follow("experiments", site)
    assert "Best setting" in Path("outputs/sizes/report.html").read_text()
    assert len(list(Path("outputs/sizes").glob("**/offline-run-*"))) == 5
    assert beliefnets.load("outputs/best").classes_.tolist() == [3, 8, 9]


def test_the_tutorial_on_lightning(site):
    follow("lightning", site)
    assert beliefnets.load("digits.pt").classes_.tolist() == [3, 8, 9]


def test_a_wheel_trains_outside_the_checkout(site):
    assert (site / "beliefnets" / "data" / "shipped" / "NOTICE.md").exists()
    assert (site / "beliefnets" / "py.typed").exists()
    assert (site / "beliefnets" / "reporting" / "report" / "page.html.jinja").exists()

    tiny = (
        "model.steps=1",
        "model.hidden=3",
        "data.test_per_class=5",
        "hydra.run.dir=job",
        "logger=none",
        "calibration_folds=0",
    )
    assert "test/error" in run(site / "bin" / "beliefnets", "train", *tiny, PYTHONPATH=str(site))
    script = f"""
import sys, numpy, beliefnets
assert beliefnets.__file__.startswith({str(site)!r})
assert beliefnets.load("job").predict(numpy.zeros((1, 14, 14)))[0] in (3, 8, 9)
assert not {{"pytorch_lightning", "torchmetrics", "hydra", "wandb"}} & sys.modules.keys()
"""
    run(sys.executable, "-c", script, PYTHONPATH=str(site))


def test_every_public_name_exists():
    assert all(callable(getattr(beliefnets, name)) for name in beliefnets.__all__)
