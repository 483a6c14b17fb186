"""Interrupted work of each release, which every later one must read. Add new files; never write these again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from beliefnets.data.splits import Split
from beliefnets.lightning import AutoencoderPBNModule, DataModule
from beliefnets.settings.descent import Descent, EarlyStopping, Optimizer, Schedule
from beliefnets.storage.launch import JobRecord, Launch
from beliefnets.storage.results import read_curves
from beliefnets.training.descent import DescentStage
from tests.fitting import run_stage
from tests.lightning.small import trainer
from tests.steps import before_steps

FOLDER = Path(__file__).parent / "resuming"


class Walk(DescentStage):
    loss_name = "squared_error_per_sample"

    def __init__(self):
        settings = Descent(Optimizer("adam", 0.1, 0.9, 0.0), Schedule("cosine", 0.01), EarlyStopping(9, every=3))
        super().__init__("walk", settings, batch_size=2, steps=10)
        self.place, self.taken = torch.nn.Parameter(torch.zeros(())), []

    def loss(self, batch):
        self.taken += [self.step] * self.training
        return (batch.x - self.place).square().mean()


def walk(stage, folder):
    run_stage(stage, Split(torch.ones(4, 1)), Split(torch.ones(2, 1)), folder=folder)
    return stage


def test_a_stored_unfinished_checkpoint_resumes(tmp_path):
    shutil.copytree(FOLDER / "checkpoints", tmp_path / "checkpoints")
    resumed, whole = walk(Walk(), tmp_path), walk(Walk(), None)
    assert resumed.taken == [6, 7, 8, 9]
    assert resumed.place.item() == pytest.approx(whole.place.item())


def test_the_stored_records_of_a_launch_and_a_job_are_read():
    launch, record = Launch.read(FOLDER), JobRecord.read(FOLDER)
    assert [(job.folder, job.config["seed"]) for job in launch.jobs] == [("0", 0), ("1", 1)]
    assert record.config == launch.jobs[0].config
    assert (record.attempts, list(record.data_digests), len(record.tracker["wandb_id"])) == (1, ["train", "test"], 12)
    assert Launch.read(FOLDER / "version2").source == (None, "/home/me/sweep/0", None)


def test_a_sweep_that_release_0_2_0_left_unfinished_resumes(tmp_path, cli, train, monkeypatch):
    """Its first job had finished, its second was killed at step 5 of the top RBM, and its third had not begun."""
    sweep, steps = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep"), []
    before_steps(lambda stage: steps.append((stage.seed, stage.name, stage.step)), monkeypatch.setattr)
    assert "began under beliefnets 0.2.0" in cli("resume", sweep).out
    assert [step[1:] for step in steps if step[0] < 2] == [("top", 4), ("top", 5), ("up_down", 0), ("up_down", 1)]
    for job in "012":
        # That release added nothing to a trained DBN. Only the configs of the jobs that went on say so.
        plain = [
            f"++model.{key}=0" for key in ("annealing.steps", "annealing.exact_bits", "chain_starts") if job == "0"
        ]
        again = train("--config-path", sweep / job, *plain).folder
        # To rounding, since another processor may have written the files.
        torch.testing.assert_close(*(torch.load(folder / "model.pt")["state"] for folder in (sweep / job, again)))
        torch.testing.assert_close(read_curves(sweep / job), read_curves(again), rtol=1e-5, atol=0)


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
def test_a_stored_lightning_checkpoint_answers_and_resumes():
    model = AutoencoderPBNModule.load_from_checkpoint(FOLDER / "module.ckpt").to_model()
    assert model.score_samples([[1, 1, 0.5]]) == pytest.approx([-4.483], abs=1e-3)
    y = np.arange(40) % 2
    data = DataModule.from_arrays(np.random.default_rng(0).normal(size=(40, 3)) + 2 * y[:, None], y, test_fraction=0)
    resumed, whole = (AutoencoderPBNModule(hidden=1, calibration_folds=0) for _ in range(2))
    trainer(max_epochs=4).fit(resumed, data, ckpt_path=FOLDER / "module.ckpt")
    trainer(max_epochs=4).fit(whole, data)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=1e-3, atol=1e-4)
