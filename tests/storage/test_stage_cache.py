import dataclasses
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.boltzmann import Contrastive, DbnAutoencoder, FineTuning
from beliefnets.settings.job import TrainerSettings
from beliefnets.storage.checkpoint import Checkpoint
from beliefnets.storage.results import read_curves
from beliefnets.storage.stage_cache import StageCache
from beliefnets.training.boltzmann.stages import ContrastiveStage
from beliefnets.training.recipe import train as train_model
from beliefnets.training.runner import Runner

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


def writer(target, calls):
    def train():
        calls.append(target)
        Checkpoint("stage", 1, True, {"weight": torch.ones(3)}, [], {}).write(target)

    return train


def test_a_sweep_trains_the_lower_rbms_once_and_equals_a_lone_job(train, monkeypatch):
    trained = []
    monkeypatch.setattr(ContrastiveStage, "on_train_start", lambda stage: trained.append(stage.logger.name))
    sweep = train("-m", *JOB, "model.hidden=2,3")
    assert trained == ["layer1", "layer2", "layer3", "top", "top"]

    alone, cached = train(*JOB, "model.hidden=3"), sweep.folder / "1"
    assert trained[5:] == ["layer1", "layer2", "layer3", "top"]
    assert sweep.result(1)["metrics"] == alone.result()["metrics"]
    assert read_curves(cached) == read_curves(alone.folder)
    for name in ("model.pt", "checkpoints/layer2.pt"):
        ours, theirs = (torch.load(folder / name)["state"] for folder in (cached, alone.folder))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_whatever_decides_a_stage_is_in_its_key(tmp_path):
    (tmp_path / "multirun.yaml").touch()
    x, brief = torch.rand(12, 5), Contrastive(epochs=1, batch_size=4)
    model = DbnAutoencoder(layers=[4], pretrain=brief, top=Contrastive(epochs=0), finetune=FineTuning(epochs=0))

    def entries(x=x, validation=None, seed=0, threads=1, **changes):
        runner = Runner(TrainerSettings(threads=threads), seed, folder=tmp_path / "job")
        train_model(dataclasses.replace(model, **changes), Splits(Split(x), validation, None, [], (5,)), runner)
        return len(list((tmp_path / "stage_cache").glob("*.pt")))

    assert entries() == entries(hidden=7) == 1
    changes = [{"x": x.flip(0)}, {"validation": Split(x)}, {"seed": 1}, {"threads": 2}, {"layers": [3]}]
    changes += [{"layer_unit": "ted"}, {"pretrain": dataclasses.replace(brief, weight_decay=0.1)}]
    assert [entries(**change) for change in changes] == list(range(2, 2 + len(changes)))


def test_jobs_that_start_together_train_once(tmp_path):
    cache, calls, together = StageCache(tmp_path / "cache"), [], threading.Barrier(4)

    def job(number):
        target = tmp_path / str(number) / "stage.pt"
        together.wait()
        cache.share("key", target, writer(target, calls))
        return Checkpoint.read(target).step

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [1] * 4
    assert len(calls) == 1


def test_a_failure_is_not_kept_and_a_damaged_entry_is_replaced(tmp_path):
    cache, target, calls = StageCache(tmp_path / "cache"), tmp_path / "stage.pt", []

    def fail():
        writer(target, [])()
        raise BeliefnetsError("diverged")

    with pytest.raises(BeliefnetsError, match="diverged"):
        cache.share("key", target, fail)
    assert cache.share("key", target, writer(target, calls)) is None
    (tmp_path / "cache" / "key.pt").write_bytes(b"PK")
    assert cache.share("key", target, writer(target, calls)) is None
    assert cache.share("key", target, writer(target, calls)).step == 1
    assert len(calls) == 2


def test_it_works_where_there_are_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    cache, calls = StageCache(tmp_path / "cache"), []
    for target in (tmp_path / "a.pt", tmp_path / "b.pt"):
        cache.share("key", target, writer(target, calls))
        assert Checkpoint.read(target).step == 1
    assert len(calls) == 1
