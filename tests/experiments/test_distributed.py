"""``trainer=ddp`` from the command line, under each way of starting its processes."""

import pickle
import queue
import signal
import socket
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.distributed import rendezvous as meeting
from beliefnets.experiments.distributed.placement import Placement, outside_placement
from beliefnets.experiments.distributed.rendezvous import Rendezvous
from beliefnets.experiments.job import Job
from beliefnets.experiments.signals import GRACE_SECONDS
from beliefnets.settings.trainer import DdpTrainer
from beliefnets.storage.results import Result
from tests.processes import PATIENCE, at_step, command
from tests.tiny import tiny

pytestmark = pytest.mark.usefixtures("no_report")

DDP = "trainer=ddp", "trainer.accelerator=cpu"
PBN = *tiny("pbn_autoencoder"), "calibration_folds=0"


def assert_close_models(ours, theirs):
    states = (torch.load(Path(folder, "model.pt"))["state"] for folder in (ours, theirs))
    torch.testing.assert_close(*states, rtol=1e-4, atol=1e-4)
    assert Result.read(Path(ours)).device["processes"] == 2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def as_torchrun(rank, port):
    return {"RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def as_srun(rank, port):
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.[1-2]", "SLURM_JOB_ID": "7"}
    return step | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": "0", "MASTER_PORT": port}


def on_two_nodes(starter, *arguments, second=None):
    port, prepares = free_port(), (None, second)
    nodes = [command(*arguments, prepare=prepares[n], GLOO_SOCKET_IFNAME="lo", **starter(n, port)) for n in range(2)]
    return [node.end() for node in nodes]


def test_a_sweep_with_a_finished_job_trains_the_right_seed_in_the_other(cli, train):
    prepare = partial(at_step, "autoencoder", 4, signal.raise_signal, signal.SIGTERM, passes=1)
    assert command("train", "-m", *PBN, "seed=7,3", "hydra.sweep.dir=sweep", prepare=prepare).end()[0] == 143
    cli("resume", "sweep", *DDP, "trainer.devices=2")
    assert [(result.seed, result.attempts) for result in map(Result.read, map(Path, ["sweep/0", "sweep/1"]))] == [
        (7, 1),
        (3, 2),
    ]
    assert_close_models("sweep/1", train(*PBN, "seed=3").folder)
    ids = [{path.name.split("-")[-1] for path in Path("sweep", job).glob("wandb/offline-run-*")} for job in "01"]
    assert len(ids[0]) == len(ids[1]) == 1
    assert ids[0] != ids[1]


def test_two_nodes_go_on_after_one_fails_a_job_and_then_resume_only_that(train):
    arguments = "-m", *PBN, *DDP, "trainer.devices=1", "trainer.num_nodes=2", "seed=7,3,5", "hydra.sweep.dir=sweep"
    fail = partial(at_step, "autoencoder", 4, Path("lost").read_text, passes=1)
    (code, output), follower = on_two_nodes(as_torchrun, "train", *arguments, "logger=none", second=fail)
    assert (code, follower) == (1, (0, ""))
    assert "job 1: No such file or directory (lost)" in output

    assert [code for code, _ in on_two_nodes(as_srun, "resume", "sweep")] == [0, 0]
    assert [Result.read(Path("sweep", job)).attempts for job in "012"] == [1, 2, 1]
    alone = train("-m", *PBN, "seed=7,3,5").folder
    for job in "012":
        assert_close_models(Path("sweep", job), alone / job)


def test_two_nodes_train_from_disk_as_one_process_does(train):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(900, 4)))
    job = "data=table", "data.path=rows.npy", "data.on_disk=true", "model=pbn_autoencoder", "model.hidden=2"
    job += "model.steps=12", "calibration_folds=0", "logger=none"
    nodes = on_two_nodes(
        as_torchrun, "train", *job, *DDP, "trainer.devices=1", "trainer.num_nodes=2", "hydra.run.dir=job"
    )
    assert [code for code, _ in nodes] == [0, 0]
    assert_close_models("job", train(*job).folder)


def test_after_a_rank_is_killed_no_job_waits_for_it(cli):
    arguments = "-m", *PBN, *DDP, "trainer.devices=1", "trainer.num_nodes=2", "seed=7,3", "hydra.sweep.dir=sweep"
    kill = partial(at_step, "autoencoder", 4, signal.raise_signal, signal.SIGKILL)
    (code, output), (killed, _) = on_two_nodes(as_srun, "train", *arguments, "logger=none", second=kill)
    assert (code, killed) == (1, -signal.SIGKILL)
    assert "job 0, 1: Another process of the job has stopped" in output
    assert Path("sweep/0/checkpoints/last.ckpt").exists()
    cli("resume", "sweep/0", "trainer=cpu")
    assert Result.read(Path("sweep/0")).attempts == 2


def test_a_rank_that_never_joins_fails_the_job(monkeypatch):
    monkeypatch.setattr(meeting, "_BEAT_SECONDS", 0.001)
    job = Job(SimpleNamespace(trainer=DdpTrainer(accelerator="cpu", devices=2)), {}, [], Path(), "sweep", Path())
    rendezvous = Rendezvous(Placement(0, 2, 0), torch.distributed.HashStore())
    for _ in range(2):
        with pytest.raises(BeliefnetsError, match="rank 1 has stopped"), rendezvous.announce(job):
            pytest.fail("the job began")


@pytest.mark.parametrize("lost", [0, 2])
def test_a_rank_that_waits_for_a_lost_one_as_nccl_does_is_ended(lost, monkeypatch, capsys):
    def hang_up(_):
        raise torch.distributed.DistNetworkError

    exits = queue.Queue()
    monkeypatch.setattr(meeting, "os", SimpleNamespace(_exit=exits.put))
    for name in ("_BEAT_SECONDS", "_STUCK_SECONDS"):
        monkeypatch.setattr(meeting, name, 0.001)
    store = torch.distributed.HashStore() if lost else SimpleNamespace(clone=lambda: SimpleNamespace(check=hang_up))
    with meeting.watching(store, Placement(1, 3, 1), supervised=False):
        assert exits.get(timeout=PATIENCE) == 1
    assert f"rank {lost} has stopped" in capsys.readouterr().err


def test_a_signal_leaves_a_follower_to_rank_0_for_the_grace_time(monkeypatch):
    alarms, store = [], torch.distributed.HashStore()
    monkeypatch.setattr(signal, "alarm", lambda seconds: alarms.append(seconds) or 0)
    store.set("0/job", pickle.dumps("a job"))
    store.set("1/job", "")
    monkeypatch.setattr(Rendezvous, "_process_group", lambda *_: nullcontext())
    Rendezvous(Placement(1, 2, 1), store).follow(lambda *_: signal.raise_signal(signal.SIGTERM))
    assert (store.add("gone", 0), alarms[-1]) == (1, GRACE_SECONDS)


def test_the_wrong_number_of_processes_is_a_clear_error(train):
    train(*DDP, error="trainer.devices=2")
    train(*DDP, "trainer.devices=1", "trainer.num_nodes=2", error="torchrun or srun")
    (code, output), follower = on_two_nodes(as_torchrun, "train", *DDP, "trainer.devices=4", "logger=none")
    assert (code, follower) == (1, (0, ""))
    assert "2 processes were started, but trainer.num_nodes is 1 and trainer.devices is 4" in output


def test_a_batch_script_is_one_process_and_srun_makes_several(monkeypatch):
    for name, value in {"SLURM_PROCID": "1", "SLURM_LOCALID": "1", "SLURM_NTASKS": "4", "SLURM_JOB_ID": "7"}.items():
        monkeypatch.setenv(name, value)
    assert outside_placement() is None
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_STEP_NODELIST", "node[3-4]")
    assert outside_placement() == Placement(1, 4, 1, "node[3-4]", 15_007)
