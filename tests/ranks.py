"""What the processes of tests/training/test_ranks.py run."""

import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import torch
from hydra import compose
from torch import distributed

from beliefnets.data.reading import read_data
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.schemas import to_settings
from beliefnets.models.boltzmann.unit_groups import Side
from beliefnets.training import checkpoints
from beliefnets.training.strategy import JobStrategy
from tests.fitting import train
from tests.steps import before_steps
from tests.tiny import CONFIGS, tiny

CASES = {name: [*tiny(name), "calibration_folds=0"] for name in CONFIGS}
CASES["calibrated"] = [*tiny("pbn_autoencoder"), "calibration_folds=3"]
# Batches with fewer rows than there are processes.
CASES["rbm by single rows"] = [*tiny("rbm"), "model.batch_size=1", "model.epochs=1", "model.persistent=false"]
CASES["fine-tuning by single rows"] = [
    *tiny("dbn_autoencoder"),
    "model.finetune.batch_size=1",
    "model.finetune.epochs=1",
]
CASES["tempered"] = [*tiny("rbm"), "model.temperatures=3", "model.final_gibbs_steps=3"]
CASES["reweighted"] = [*tiny("dbn"), "calibration_folds=0", "model.up_down.epochs=0", "model.reweighted.epochs=2"]
NOISY = "rbm", "tempered", "dbn", "pbn_generative"
RESUMED = "rbm", "tempered", "pbn_generative"


def outcome_of(case, strategy, *, noise=False, folder=None):
    """Without noise, every unit gives its mean in place of a sample, which makes every model deterministic.

    Saddle points are then also solved in full. Within training's tolerance, a row's depends on the rows solved with it.
    """
    HydraApp()
    settings = to_settings(compose("config", CASES[case]))
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if not noise:
            stack.enter_context(mock.patch("beliefnets.training.pbn.stages.TRAINING_TOLERANCE", None))
            stack.enter_context(mock.patch.object(Side, "sample", lambda side, a, _: side.mean(a)))
            stack.enter_context(mock.patch.object(Side, "mean_and_sample", lambda side, a, _: [side.mean(a)] * 2))
            stack.enter_context(mock.patch("beliefnets.units.softmax.Softmax.sample", lambda unit, a, _: unit.mean(a)))
            stack.enter_context(
                mock.patch("beliefnets.models.boltzmann.chains.uniform_like", lambda like, _: like * 0 + 0.9)
            )
        outcome = train(
            settings.model,
            read_data(settings.data, 0),
            None,
            settings.calibration_folds,
            folder=folder,
            strategy=strategy,
        )
    return {
        "state": outcome.model.module.state_dict(),
        "metrics": {name: metric.value for name, metric in outcome.metrics.items()},
        "confusion": outcome.confusion,
        "curves": outcome.curves,
    }


def train_as_rank(rank, accelerator):
    device = torch.device("cuda", rank) if accelerator == "gpu" else torch.device("cpu")
    if accelerator == "gpu":
        torch.cuda.set_device(device)
    store = distributed.FileStore("store", 2)
    distributed.init_process_group("nccl" if accelerator == "gpu" else "gloo", store=store, rank=rank, world_size=2)
    strategy = JobStrategy(device, rank, 2)
    outcomes = {case: outcome_of(case, strategy) for case in CASES}
    outcomes |= {f"{case} with noise": outcome_of(case, strategy, noise=True) for case in NOISY}

    def stop(stage):
        if stage.step == 7:
            raise SystemExit

    checkpoints.PAUSE_OVER_COPY = 0
    for case in RESUMED:
        before_steps(stop)
        with suppress(SystemExit):
            outcome_of(case, strategy, noise=True, folder=Path(case))
        before_steps(step := mock.Mock())
        outcomes[f"{case} resumed"] = outcome_of(case, strategy, noise=True, folder=Path(case))
        outcomes[f"{case} resumed"]["steps"] = step.call_count

    Path("sweep").mkdir(exist_ok=True)
    Path("sweep/multirun.yaml").touch()
    for job in "01":
        before_steps(step := mock.Mock())
        outcomes[f"cache {job}"] = outcome_of("dbn", strategy, noise=True, folder=Path("sweep", job))
        outcomes[f"cache {job}"]["steps"] = step.call_count
    torch.save(outcomes, f"rank{rank}.pt")
    distributed.destroy_process_group()
