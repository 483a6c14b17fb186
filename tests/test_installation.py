"""The package works away from the checkout, where only what the wheel holds can be found."""

import os
import subprocess
import sys
from pathlib import Path

import beliefnets

ROOT = Path(__file__).parents[1]


def run(*command, **environment):
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_a_wheel_trains_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)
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
