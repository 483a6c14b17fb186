import os
import signal
from concurrent.futures import BrokenExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from omegaconf import OmegaConf

from beliefnets.experiments import hardware
from beliefnets.experiments.sweeps import on_joblib
from beliefnets.experiments.sweeps.launcher import Runner
from beliefnets.settings.trainer import DdpTrainer, GpuTrainer, TrainerSettings
from beliefnets.storage.launch import JobRecord, PlannedJob
from beliefnets.storage.results import Result
from tests.processes import Pause, assert_same_job, command, exit_with, start, wait_until
from tests.steps import before_steps
from tests.tiny import tiny

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(
    ("trainer", "workers"),
    [
        (TrainerSettings(), 16),
        (TrainerSettings(threads=5), 3),
        (TrainerSettings(threads=2, devices=2), 4),
        (GpuTrainer(), 4),
        (DdpTrainer(devices=2), 2),
        (DdpTrainer(), 1),
    ],
)
def test_each_parallel_job_gets_its_own_cores_and_gpus(trainer, workers, monkeypatch):
    monkeypatch.setattr(on_joblib, "count_cores", lambda: 16)
    monkeypatch.setattr(on_joblib, "count_gpus", lambda: 4)
    assert on_joblib.count_workers([trainer]) == workers


def test_workers_take_the_gpus_in_turn(tmp_path, monkeypatch):
    assert hardware.worker_number(tmp_path) == hardware.worker_number(tmp_path) == 0
    # The second takes the number that the first has left.
    assert [start(exit_with, hardware.worker_number, tmp_path).end()[0] for _ in range(2)] == [1, 1]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", (chosen := []).append)
    devices = [hardware.claim_device(GpuTrainer(), number) for number in range(3)]
    assert [device.index for device in devices] == [0, 1, 0]
    assert chosen == devices


def test_without_a_gpu_the_job_says_so(train, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    train("trainer=gpu", error="torch finds no GPU")


def test_a_job_whose_worker_dies_fails_alone(train, monkeypatch):
    """Workers would each import Lightning, so this stands in for joblib: job 1 dies, and takes job 2 with it."""
    from hydra_plugins.hydra_joblib_launcher.joblib_launcher import JoblibLauncher

    real = JoblibLauncher.launch

    def launch(launcher, jobs, first):
        launcher.joblib["n_jobs"], returns = 1, []
        for place, job in enumerate(jobs):
            if "seed=1" in job:
                for seed in (1, 2)[: len(jobs) - place]:
                    folder = Path(launcher.config.hydra.sweep.dir, str(seed))
                    record = JobRecord.read(folder) or JobRecord({})
                    record.attempts += 1
                    record.config = Result.read(folder.with_name("0")).config | {"seed": seed}
                    record.write(folder)
                raise BrokenExecutor
            returns += real(launcher, [job], first)
        return returns

    monkeypatch.setattr(JoblibLauncher, "launch", launch)
    run = train("-m", *tiny("pca"), "seed=range(4)", "hydra/launcher=joblib", error="job 1: Its process was killed")
    assert [run.result(job)["status"] for job in range(4)] == ["ok", "failed", "ok", "ok"]
    assert [run.result(job)["attempts"] for job in range(4)] == [1, 2, 2, 1]


def test_each_batch_of_jobs_gets_its_own_number_of_workers(tmp_path, monkeypatch):
    sizes, config = [], OmegaConf.create({"hydra": {"launcher": {"n_jobs": -1}}})
    launcher = SimpleNamespace(joblib={"n_jobs": -1}, config=config)
    monkeypatch.setattr(on_joblib, "count_cores", lambda: 4)
    monkeypatch.setattr(Runner, "launch", lambda *_: sizes.append(launcher.joblib["n_jobs"]))
    for threads in (4, 1):
        jobs = [PlannedJob(name, [], {"trainer": {"threads": threads}}) for name in "01"]
        on_joblib.JoblibRunner(None, None, tmp_path, None).launch(launcher, jobs)
    assert sizes == [1, 2]


def test_a_lone_job_under_joblib_does_not_wait_for_itself_to_stop(train, monkeypatch):
    before_steps(lambda _: signal.raise_signal(signal.SIGTERM), monkeypatch.setattr)
    monkeypatch.setattr(on_joblib.JoblibRunner, "wait_for_checkpoints", lambda _: pytest.fail("it waited"))
    assert train("-m", *tiny("rbm"), "hydra/launcher=joblib", error="").code == 143


def test_a_pre_empted_job_is_requeued_and_resumes(train):
    arguments = "-m", *tiny("rbm"), "logger=none"
    sweep = command("train", *arguments, "hydra/launcher=submitit_local", Pause.OVERRIDE, "hydra.sweep.dir=sweep")
    wait_until(lambda: Path("sweep/0/paused").exists() or not sweep.process.is_alive())
    # As SLURM does: SIGTERM, which a job that will be requeued must outlive, and then submitit's own signal.
    pid = int(Path("sweep/0/paused").read_text())
    (checkpoint := Path("sweep/0/checkpoints/last.ckpt")).unlink()
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: any("Bypassing signal" in log.read_text() for log in Path("sweep/.submitit").rglob("*.err")))
    assert checkpoint.exists()
    os.kill(pid, signal.SIGUSR2)
    code, output = sweep.end()
    assert code == 0, output
    assert Result.read(Path("sweep/0")).attempts == 2
    assert_same_job(Path("sweep/0"), train(*arguments).folder / "0")
