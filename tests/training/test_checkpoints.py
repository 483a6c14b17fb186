from types import SimpleNamespace

import pytest
import pytorch_lightning as pl
import torch
from torch import nn

import beliefnets
from beliefnets.data.splits import Split
from beliefnets.errors import BeliefnetsError
from beliefnets.lightning import HarmoniumModule
from beliefnets.settings.descent import Descent
from beliefnets.storage.results import read_curves
from beliefnets.storage.stage_file import StageFile
from beliefnets.training import checkpoints
from beliefnets.training.descent import DescentStage
from beliefnets.training.history import History
from tests.fitting import run_stage

SMALL = ["data.train_per_class=20", "data.test_per_class=5"]
DATA = Split(torch.arange(8.0)[:, None])


class Line(DescentStage):
    """Two steps an epoch. It keeps every weight that it has had, and can be made to fail."""

    loss_name = "squared_error_per_sample"

    def __init__(self, fail_at=None, error=None):
        super().__init__("line", Descent(), batch_size=4, steps=12)
        self.weight, self.history, self.fail_at, self.error = nn.Parameter(torch.zeros(())), [], fail_at, error

    def loss(self, batch):
        self.history.append(self.weight.item())
        if self.step == self.fail_at:
            if self.error:
                raise self.error
            return self.weight * torch.nan
        return (batch.x - self.weight).square().mean()


def run(stage, folder, **options):
    run_stage(stage, DATA, folder=folder, **options)


def saved(folder):
    checkpoint = torch.load(folder / "checkpoints" / "last.ckpt", weights_only=True)
    progress = checkpoint["beliefnets"]
    curves, optimizers = History(progress["history"]).curves("line"), checkpoint["optimizer_states"]
    return SimpleNamespace(**progress["stage"], curves=curves, optimizers=optimizers)


@pytest.fixture
def _every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoints, "PAUSE_OVER_COPY", 0)


def test_a_checkpoint_gives_its_curves_their_epochs_with_or_without_the_stages_sizes(tmp_path):
    run(Line(), tmp_path)
    progress = torch.load(tmp_path / "checkpoints" / "last.ckpt", weights_only=True)["beliefnets"]
    assert progress["sizes"]["line"]["steps_per_epoch"] == 2
    assert [History(progress["history"], sizes).epoch("line", 7) for sizes in (progress["sizes"], None)] == [3.5, 3.5]


def test_a_finished_stage_leaves_its_weights_and_curves(tmp_path):
    run(stage := Line(), tmp_path)
    checkpoint = saved(tmp_path)
    assert (checkpoint.step, checkpoint.epoch) == (12, 6)
    assert checkpoint.state["weight"] == stage.weight
    assert [step for step, _ in checkpoint.curves["train_squared_error_per_sample"]] == [2, 4, 6, 8, 10, 12]


@pytest.mark.usefixtures("_every_epoch")
@pytest.mark.parametrize(
    ("error", "raised", "step"), [(None, BeliefnetsError, 4), (KeyboardInterrupt(), KeyboardInterrupt, 6)]
)
def test_an_interruption_keeps_the_latest_epoch_and_a_failure_the_one_before(tmp_path, error, raised, step):
    with pytest.raises(raised):
        run(stage := Line(7, error), tmp_path)
    checkpoint = saved(tmp_path)
    assert checkpoint.step == step
    assert checkpoint.state["weight"] == stage.history[step]
    assert checkpoint.optimizers[0]["state"][0]["step"] == step
    assert [at for at, _ in checkpoint.curves["train_squared_error_per_sample"]] == [*range(2, step + 1, 2)]


@pytest.mark.usefixtures("_every_epoch")
@pytest.mark.parametrize(("seconds", "expected"), [(0, [2, 4, 6, 8, 10]), (1e9, [])])
def test_writes_during_a_stage_wait_for_their_interval(tmp_path, monkeypatch, seconds, expected):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_WRITES", seconds)
    steps = set()

    class ColumnChecks(pl.Callback):
        def on_train_batch_start(self, *_):
            if (tmp_path / "checkpoints").exists():
                steps.add(saved(tmp_path).step)

    run(Line(), tmp_path, callbacks=[ColumnChecks()])
    assert sorted(steps) == expected


def test_a_checkpoint_that_cannot_be_written_is_an_error_but_hides_no_other(tmp_path):
    (tmp_path / "checkpoints").touch()
    with pytest.raises(BeliefnetsError, match=r"Could not write .*last\.ckpt"):
        run(Line(), tmp_path)
    with pytest.raises(BeliefnetsError, match="broke down"):
        run(Line(3), tmp_path)


def test_damaged_and_newer_checkpoints_are_refused(tmp_path):
    path = tmp_path / "stage.pt"
    StageFile("stage", 1, True, {"weight": torch.ones(2000)}, [], {}).write(path)
    content = path.read_bytes()
    middle = len(content) // 2
    torch.save(torch.load(path) | {"version": 99}, path)
    with pytest.raises(BeliefnetsError, match="version 99"):
        StageFile.read(path)
    for damaged in (content[:middle], content[:middle] + b"1234" + content[middle + 4 :]):
        path.write_bytes(damaged)
        with pytest.raises(BeliefnetsError, match=r"stage\.pt is cut off, damaged"):
            StageFile.read(path)


def test_a_diverged_harmonium_leaves_a_good_model_to_go_on_from(train):
    job = ["model=harmonium", "model.annealing.steps=0", *SMALL]
    failed = train(*job, "model.learning_rate=0.3", error="Lower model.learning_rate from 0.3")
    folder = failed.folder / "checkpoints"
    weight = beliefnets.load(folder).module.model.weight
    assert weight.abs().max() < 3
    assert weight.equal(HarmoniumModule.load_from_checkpoint(folder / "last.ckpt").model.model.weight)
    assert train(*job, "model.epochs=1", f"start_from={folder}").result()["warnings"] == []


def test_a_stack_goes_on_from_the_stage_that_failed(train):
    job = ["model=dbn_autoencoder", "model.layers=[9,7]", "model.pretrain.epochs=2", "model.finetune.epochs=2", *SMALL]
    folder = train(*job, "model.top.learning_rate=50", error="model.top.learning_rate").folder / "checkpoints"
    with pytest.raises(BeliefnetsError, match="before all its layers were pre-trained"):
        beliefnets.load(folder).transform(torch.zeros(1, 196))
    resumed, whole = (train(*job, "model.top.epochs=2", *start) for start in ([f"start_from={folder}"], []))
    assert {name.partition("/")[0] for name in read_curves(resumed.folder)} == {"top", "finetune"}
    assert resumed.result()["metrics"] == whole.result()["metrics"]


def test_without_a_folder_nothing_is_written(tmp_path):
    run(Line(), None)
    assert not any(tmp_path.iterdir())
