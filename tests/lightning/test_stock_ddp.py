"""Lightning's own ``ddp``, in two real processes."""

import socket
from contextlib import nullcontext

import pytest
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

from beliefnets.training.collectives import all_sum
from beliefnets.training.strategy import JobStrategy
from tests.lightning.small import KEYS, digits, module, trainer
from tests.pretended_gpu import GPU, pretended_gpu
from tests.processes import start

# Between them they make every kind of collective: for gradients, saddle points, chains, folds and a user's batches.
# Neither comes first, since the stand-in needs the process group that the first fit starts.
ON_GPU = ("GenerativePBNModule", True), ("RBMModule", False)


def loader(split):
    return DataLoader(TensorDataset(split.x, split.y), 8)


def outcome(name, own_loader, **arguments):
    data, fitted = digits(), module(name, calibration_folds=2, seed=0)
    train = [loader(data.splits.train), loader(data.splits.validation)] if own_loader else [data]
    callbacks = [EarlyStopping("validation/loss"), ModelCheckpoint(f"{name}{own_loader}{len(arguments)}")]
    (own := trainer(max_epochs=3, callbacks=callbacks, **arguments)).fit(fitted, *train)
    # 21 samples, which a distributed sampler would pad to 22.
    (metrics,) = own.test(fitted, loader(data.splits.test) if own_loader else data, verbose=False)
    return {"state": fitted.state_dict(), "metrics": metrics}


def as_rank(rank, accelerator):
    ddp, outcomes = {"strategy": "ddp", "devices": 2, "accelerator": accelerator}, {}
    for case in ((name, own) for name in KEYS for own in (False, True)):
        with pretended_gpu() if accelerator == "cpu" and case in ON_GPU else nullcontext():
            outcomes[case] = outcome(*case, **ddp)
    torch.save(outcomes, f"rank{rank}.pt")
    with pretended_gpu() if accelerator == "cpu" else nullcontext():
        device = GPU if accelerator == "cpu" else torch.device("cuda", rank)
        stock, ours = trainer(**ddp).strategy, JobStrategy(device, rank, 2)
        for strategy in (stock, ours):
            all_sum(strategy, on_cpu := torch.tensor([rank + 1.0]))
            assert on_cpu.tolist() == [3]
        assert ours.reduce_boolean_decision(rank == 0, all=False)
        assert ours.all_gather(torch.tensor(rank, device=device)).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:::pytorch_lightning")
@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_two_processes_end_with_equal_weights_and_count_each_test_sample_once(accelerator, subtests):
    if accelerator == "gpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [start(as_rank, rank, accelerator, LOCAL_RANK=str(rank), **place) for rank in range(2)]
    alone = outcome("AutoencoderPBNModule", False)
    for code, output in [rank.end() for rank in ranks]:
        assert code == 0, output
    first, second = (torch.load(f"rank{rank}.pt") for rank in range(2))
    for (name, own), found in first.items():
        with subtests.test(f"{name}, own loader: {own}"):
            torch.testing.assert_close(found, second[name, own], rtol=0, atol=0)
            (loaded := module(name)).load_state_dict(found["state"])
            (metrics,) = trainer().test(loaded, loader(digits().splits.test) if own else digits(), verbose=False)
            assert metrics == pytest.approx(
                {key: found["metrics"][key] for key in metrics}, rel=1e-4 if accelerator == "cpu" else 1e-2
            )
    if accelerator == "cpu":
        torch.testing.assert_close(first["AutoencoderPBNModule", False], alone, rtol=1e-3, atol=1e-3)
