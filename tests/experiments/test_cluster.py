"""Sweeps under submitit, against a stand-in for SLURM. ``scripts/check_slurm.py`` runs the real one."""

import dataclasses
import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import submitit
from hydra_plugins.hydra_submitit_launcher.config import LocalQueueConf, SlurmQueueConf
from omegaconf import OmegaConf
from submitit.core.utils import DelayedSubmission

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.experiments import hardware
from beliefnets.experiments.cluster import slurm as commands
from beliefnets.experiments.cluster import task
from beliefnets.experiments.cluster.request import local_request, slurm_request
from beliefnets.experiments.signals import Terminated, stoppable
from beliefnets.experiments.sweeps import on_cluster
from beliefnets.settings.trainer import DdpTrainer, GpuTrainer, TrainerSettings
from beliefnets.storage.launch import PlannedJob
from tests.slurm import Slurm

CPU, GPU = TrainerSettings(), GpuTrainer()


@pytest.fixture
def slurm(monkeypatch):
    return Slurm(monkeypatch)


def keys(kind=SlurmQueueConf, **given):
    usual = dataclasses.asdict(kind(name="test", timeout_min=240, mem_gb=8))
    return {key: value for key, value in usual.items() if key != "_target_"} | given


def launch(trainers, folder="sweep", kind=SlurmQueueConf, **given):
    """Each job's error, which under the stand-in is "ID ran" for one that completed."""
    folder = Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    jobs = [PlannedJob(str(n), [], {"trainer": dataclasses.asdict(trainer)}) for n, trainer in enumerate(trainers)]
    launcher = SimpleNamespace(
        _EXECUTOR="slurm" if kind is SlurmQueueConf else "local",
        params=keys(kind, submitit_folder=f"{folder}/.submitit/%j", **given),
        config=OmegaConf.create({"hydra": {"sweep": {}}}),
    )
    cluster = on_cluster.SubmititRunner(None, SimpleNamespace(planned=jobs, overrides=[]), folder, None)
    with stoppable(cluster.stop):
        cluster.launch(launcher, jobs)
    return [cluster.errors.get(job.folder) for job in jobs]


@pytest.fixture(autouse=True)
def _no_hydra_state(monkeypatch):
    """It takes most of the time to pickle, and no job runs here."""
    monkeypatch.setattr(on_cluster, "Singleton", SimpleNamespace(get_state=dict))


@pytest.mark.parametrize(
    ("trainer", "given", "wanted"),
    [
        (CPU, {}, {"nodes": 1, "cpus_per_task": 1, "gpus_per_node": None, "mem_gb": 8}),
        (CPU, {"mem_per_cpu": "2G"}, {"mem_gb": None}),
        (GPU, {"mem_per_gpu": "2G"}, {"mem_gb": None}),
        (CPU, {"additional_parameters": {"mem-per-cpu": "2G"}}, {"mem_gb": None}),
        (
            CPU,
            {"additional_parameters": {"requeue": False, "x": None}},
            {"additional_parameters": {"no-requeue": True}},
        ),
        (CPU, {"timeout_min": 2}, {"signal_delay_s": 60}),
        (GPU, {"gres": "lscratch:10"}, {"gpus_per_node": 1}),
        (GPU, {"gres": "lscratch:10,gpu:a100"}, {"gpus_per_node": None}),
        (GPU, {"additional_parameters": {"gpus": "a100:1"}}, {"gpus_per_node": None}),
        (GPU, {"cpus_per_gpu": 6}, {"cpus_per_task": None}),
        (DdpTrainer(devices=4), {}, {"gpus_per_node": 4, "tasks_per_node": 1, "cpus_per_task": 4}),
        (DdpTrainer(devices=4, num_nodes=2), {}, {"nodes": 2, "tasks_per_node": 4, "gpus_per_node": 4}),
        (DdpTrainer(devices=4, num_nodes=2), {"nodes": 2}, {"tasks_per_node": 4, "cpus_per_task": 1}),
        (DdpTrainer(threads=2), {"gres": "gpu:4"}, {"gpus_per_node": None, "cpus_per_task": 8}),
        (DdpTrainer(num_nodes=2), {"gres": "gpu:v100:4"}, {"nodes": 2, "tasks_per_node": 4}),
        (DdpTrainer(), {"nodes": 2, "gpus_per_node": 4}, {"nodes": 2, "tasks_per_node": 4}),
        (DdpTrainer(), {"tasks_per_node": 4}, {"gpus_per_node": 4, "cpus_per_task": 1}),
        (DdpTrainer(devices=4), {"gpus_per_task": 1}, {"tasks_per_node": 4, "gpus_per_node": None}),
    ],
)
def test_slurm_is_asked_for_what_the_trainer_needs(trainer, given, wanted):
    assert slurm_request(keys(**given), trainer).items() >= wanted.items()


@pytest.mark.parametrize(
    ("trainer", "given", "error"),
    [
        (GPU, {"mem_per_cpu": "1G", "mem_per_gpu": "1G"}, "mem_per_cpu and mem_per_gpu"),
        (CPU, {"mem_gb": 4, "mem_per_cpu": "1G"}, "mem_gb and mem_per_cpu"),
        (CPU, {"nodes": 2}, "Use trainer=ddp"),
        (CPU, {"nodes": 0}, "at least 1"),
        (DdpTrainer(devices=4), {"gres": "gpu:2"}, "asks for 2 GPU"),
        (DdpTrainer(devices=4), {"nodes": 2}, "trainer.num_nodes is 1"),
        (DdpTrainer(), {"nodes": 2}, "trainer.devices=4, for instance"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_the_queue(trainer, given, error):
    with pytest.raises(BeliefnetsError, match=error):
        slurm_request(keys(**given), trainer, overridden=given)


def test_the_local_executor_refuses_several_nodes():
    with pytest.raises(BeliefnetsError, match="has one node"):
        local_request(keys(LocalQueueConf, nodes=2), DdpTrainer())


def test_the_preset_submits_and_reports_how_each_job_ended(train, slurm):
    slurm.lives["1_1"] = ["RUNNING", "COMPLETING", "PREEMPTED"]
    arguments = "-m", "seed=0,1", "trainer=gpu", "hydra/launcher=slurm", "hydra.launcher.mem_per_cpu=2G"
    assert "job 0: 1_0 ran" in train(*arguments, error="job 1: It ended without a result, in the state PREEMPTED").err
    (script,) = slurm.scripts
    wanted = {"requeue": "", "signal": "USR2@120", "array": "0-1%2", "cpus-per-task": "1", "gpus-per-node": "1"}
    assert script.items() >= (wanted | {"nodes": "1", "mem-per-cpu": "2G"}).items()
    assert "export SLURM_KILL_BAD_EXIT=1" in script["lines"]


def test_a_refused_command_can_be_corrected_in_the_same_folder(cli, slurm, monkeypatch):
    arguments, slurm.most_jobs = ("train", "-m", "logger=none", "hydra/launcher=slurm", "hydra.sweep.dir=sweep"), 0
    assert "QOSMaxSubmitJobPerUserLimit" in cli(*arguments, error="SLURM refused").err
    monkeypatch.setattr("shutil.which", lambda _: None)
    cli(*arguments, error="srun is not on the PATH")


@pytest.mark.parametrize(
    ("life", "accounts", "says"),
    [
        (["RUNNING", *["SUSPENDED"] * 30, "RUNNING", "COMPLETED"], None, "1 ran"),
        (["CONFIGURING", "PREEMPTED", *["REQUEUE_HOLD"] * 5, "PENDING", "COMPLETED"], None, "1 ran"),
        (["RUNNING", "OUT_OF_MEMORY"], None, "in the state OUT_OF_MEMORY"),
        (["RUNNING", None], None, "SLURM no longer knows how"),
        (["RUNNING", None], {"1": "RUNNING"}, "SLURM no longer knows how"),
        (["RUNNING", None], {"1": "CANCELLED by 0"}, "in the state CANCELLED."),
    ],
)
def test_a_job_is_waited_for_until_slurm_has_ended_it(life, accounts, says, slurm):
    slurm.lives["1"], slurm.accounts = life, accounts
    assert says in launch([CPU])[0]


def test_an_outage_of_slurm_ends_no_job(slurm):
    slurm.outages = 20
    with pytest.warns(BeliefnetsWarning, match="Unable to contact"):
        assert launch([CPU]) == ["1 ran"]


def test_jobs_go_in_arrays_that_slurm_allows_and_ask_for_their_own_needs(slurm):
    slurm.config = "MaxArraySize            = 4\nSchedulerParameters     = bf_continue,max_array_tasks=3"
    errors = launch([CPU, GPU, CPU, CPU, CPU, CPU], array_parallelism=4)
    assert errors == ["1_0 ran", "3 ran", "1_1 ran", "1_2 ran", "2_0 ran", "2_1 ran"]
    asked = [(script.get("array"), script.get("gpus-per-node")) for script in slurm.scripts]
    assert asked == [("0-2%2", None), ("0-1%1", None), (None, "1")]
    slurm.config = ""
    assert [len(jobs) for _, jobs in on_cluster._arrays([{}] * 2003, commands.array_size())] == [1001, 1001, 1]


def test_the_arrays_before_a_refused_one_are_waited_for(slurm):
    slurm.config, slurm.most_jobs = "MaxArraySize = 0", 1
    with pytest.warns(BeliefnetsWarning, match="Only 1 of 2 jobs"):
        first, second = launch([CPU, CPU])
    assert first == "1 ran"
    assert "QOSMaxSubmitJobPerUserLimit" in second


@pytest.mark.parametrize("name", ["50% it's 5%20x", "10%train", "top5%acc", "a\\b"])
@pytest.mark.parametrize("jobs", [1, 2])
def test_logs_are_in_the_sweeps_folder_whatever_its_name(name, jobs, slurm):
    assert all(error.endswith(" ran") for error in launch([CPU] * jobs, name))
    assert [log.parents[1] for log in slurm.logs.values()] == [Path(name, ".submitit").resolve()] * jobs
    assert list(Path().iterdir()) == [Path(name)]


def test_a_signal_during_submission_cancels_that_array_too(slurm, monkeypatch):
    def interrupted(script):
        assert "SLURM_MEM_PER_CPU" not in os.environ
        signal.raise_signal(signal.SIGTERM)
        return sbatch(script)

    sbatch, slurm._sbatch = slurm._sbatch, interrupted
    for name in ("SLURM_JOB_ID", "SLURM_MEM_PER_CPU"):
        monkeypatch.setenv(name, "100")
    with pytest.raises(Terminated):
        launch([CPU, CPU, GPU])
    assert (len(slurm.scripts), slurm.commands[-1]) == (1, ("scancel", "1"))


@pytest.mark.parametrize(
    ("visible", "trainers", "seen"),
    [
        ("2,3", [GPU, GPU, CPU, GPU], ["2", "3", "", "2"]),
        ("GPU-a,GPU-b,-1,0", [DdpTrainer(), GPU], ["GPU-a,GPU-b", "GPU-a"]),
        (None, [DdpTrainer(devices=2)] * 2, ["0,1", "2,3"]),
    ],
)
def test_local_jobs_share_the_commands_gpus(visible, trainers, seen, monkeypatch):
    def submit(_, __, tasks):
        """As the executor starts a task."""
        os.environ.update(CUDA_VISIBLE_DEVICES="")
        return [tasks[0]()]

    environment = {"SUBMITIT_EXECUTOR": "local", "CUDA_VISIBLE_DEVICES": visible}
    monkeypatch.setattr(os, "environ", {name: value for name, value in environment.items() if value})
    monkeypatch.setattr(hardware, "count_gpus", lambda: 4)
    monkeypatch.setattr(on_cluster, "submit", submit)
    monkeypatch.setattr(on_cluster, "wait_for", lambda jobs, _: jobs)
    monkeypatch.setattr(task, "start_lifeline", lambda _: None)
    monkeypatch.setattr(task.Task, "_run", lambda _: "sees " + os.environ["CUDA_VISIBLE_DEVICES"])
    assert launch(trainers, kind=LocalQueueConf) == [f"sees {gpus}" for gpus in seen]


def test_stopping_a_local_job_takes_away_the_controller_that_its_task_watches(monkeypatch):
    controller = subprocess.Popen(["sleep", "1000"])
    job = submitit.LocalJob("logs", str(controller.pid), process=controller)
    monkeypatch.setattr(on_cluster, "submit", lambda *_: [job])
    monkeypatch.setattr(on_cluster, "wait_for", lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        with pytest.raises(Terminated):
            launch([CPU], kind=LocalQueueConf)
        monkeypatch.setattr(task, "time", SimpleNamespace(sleep=lambda _: pytest.fail("the task goes on")))
        task._wait_for_end(controller.pid)
    finally:
        controller.kill()
        controller.wait()


@pytest.mark.parametrize(
    ("signals", "preempted", "requeues_left", "events"),
    [
        (["SIGTERM", "SIGTERM"], False, 1, ["checkpoint", 143]),
        (["SIGINT", "SIGINT"], False, 1, ["checkpoint", 143]),
        (["SIGTERM", "SIGCONT"], True, 1, ["checkpoint", "scontrol requeue 7", -1]),
        (["SIGTERM", "SIGUSR2"], False, 1, ["checkpoint", "scontrol requeue 7", -1]),
        (["SIGUSR2", "SIGTERM"], False, 1, ["checkpoint", "scontrol requeue 7", -1]),
        (["SIGUSR2", "SIGTERM"], False, 0, ["checkpoint", "It ran out of time"]),
    ],
)
def test_a_task_writes_its_checkpoint_before_it_ends_or_requeues(
    signals, preempted, requeues_left, events, slurm, monkeypatch
):
    def train(_):
        try:
            signal.raise_signal(signal.Signals[signals[0]])
        finally:
            signal.raise_signal(signal.Signals[signals[1]])
            happened.append("checkpoint")

    happened, slurm.preempt_time = [], "2026-01-02T03:04:05" if preempted else "N/A"
    for name, value in {"SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "7", "SUBMITIT_FOLDER": "."}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(subprocess, "check_call", lambda command, **_: happened.append(" ".join(command)))
    monkeypatch.setattr(task.Task, "_run", train)
    submission, job = DelayedSubmission(task.Task(None, {}, [], 0)), submitit.JobEnvironment()
    submission.set_timeout(1, requeues_left)
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGUSR2)}
    try:
        job._handle_signals(job.paths, submission)
        happened.append(submission.result().partition(",")[0])
    except SystemExit as stop:
        happened.append(stop.code)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert happened == events
