import dataclasses
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.boltzmann import Contrastive, DbnAutoencoder, FineTuning
from beliefnets.training.runner import Run
from beliefnets.training.stage import Stage
from beliefnets.training.stage_files import StageCache
from beliefnets.training.strategy import JobStrategy
from beliefnets.training.trainer import torch_threads
from tests.fitting import train as train_model
from tests.processes import assert_same_job
from tests.steps import before_steps

JOB = [
    "model=dbn_autoencoder",
    "model.layers=[9,8,7]",
    "model.pretrain.epochs=2",
    "model.top.epochs=1",
    "model.finetune.epochs=1",
    "data.train_per_class=20",
    "data.test_per_class=5",
    "data.validation=0.2",
]


def begin(job, calls, error=None):
    """One job's part in a shared stage. Returns the weight that it ends with."""
    stage = Stage("layer1", 1, epochs=1)
    stage.shared, stage.weight, stage.data = "settings", torch.nn.Parameter(torch.zeros(())), Split(torch.ones(1, 1))
    trainer = SimpleNamespace(is_global_zero=True, strategy=JobStrategy())
    splits = SimpleNamespace(validation=None, on_disk=None)
    module = SimpleNamespace(recipe=SimpleNamespace(run=Run(strategy=trainer.strategy), splits=splits))
    (cache := StageCache(job)).on_stage_start(trainer, module, stage)
    if not stage.done:
        calls.append(job)
        time.sleep(0.05)
        stage.weight.data, stage.step = torch.ones(()), 1
    if error:
        cache.on_exception(trainer, module, error)
    else:
        cache.on_stage_end(trainer, module, stage)
    return stage.weight.item()


@pytest.mark.usefixtures("no_report")
def test_a_sweep_trains_the_lower_rbms_once_and_equals_a_lone_job(train, monkeypatch):
    trained = []
    before_steps(lambda stage: stage.step or stage.takes_gradients or trained.append(stage.title), monkeypatch.setattr)
    sweep = train("-m", *JOB, "model.hidden=2,3")
    assert trained == ["layer1", "layer2", "layer3", "top", "top"]

    alone, cached = train(*JOB, "model.hidden=3"), sweep.folder / "1"
    assert trained[5:] == ["layer1", "layer2", "layer3", "top"]
    assert_same_job(cached, alone.folder)


def test_whatever_decides_a_stage_is_in_its_key(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    x, brief = torch.rand(12, 5), Contrastive(epochs=1, batch_size=4)
    model = DbnAutoencoder(layers=[4], pretrain=brief, top=Contrastive(epochs=0), finetune=FineTuning(epochs=0))

    def entries(x=x, validation=None, seed=0, threads=1, **changes):
        splits, folder = Splits(Split(x), validation, None, [], (5,)), Path(tempfile.mkdtemp(dir=tmp_path))
        with torch_threads(threads):
            train_model(dataclasses.replace(model, **changes), splits, seed=seed, folder=folder)
        return len(list((tmp_path / "stage_cache").glob("*.pt")))

    assert entries() == entries(hidden=7) == 1
    changes = [{"x": x.flip(0)}, {"validation": Split(x)}, {"seed": 1}, {"threads": 2}, {"layers": [3]}]
    changes += [{"layer_unit": "ted"}, {"pretrain": dataclasses.replace(brief, weight_decay=0.1)}]
    assert [entries(**change) for change in changes] == list(range(2, 2 + len(changes)))


def test_jobs_that_start_together_train_once(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    calls, together = [], threading.Barrier(4)

    def job(number):
        together.wait()
        return begin(tmp_path / str(number), calls)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [1] * 4
    assert len(calls) == 1


def test_a_failure_is_not_kept_and_a_damaged_entry_is_replaced(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    begin(tmp_path / "job", calls := [], BeliefnetsError("diverged"))
    begin(tmp_path / "job", calls)
    (entry,) = tmp_path.glob("stage_cache/*.pt")
    entry.write_bytes(b"PK")
    assert [begin(tmp_path / "job", calls) for _ in range(2)] == [1, 1]
    assert len(calls) == 3
