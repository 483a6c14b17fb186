"""An interrupted job of release 0.1.0, which every later one must read. Add new files; never write these again."""

import shutil
from pathlib import Path

import pytest
import torch

from beliefnets.data.splits import Split
from beliefnets.settings.descent import Descent, EarlyStopping, Optimizer, Schedule
from beliefnets.storage.launch import JobRecord, Launch
from beliefnets.training.descent import DescentStage
from tests.fitting import run_stage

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
