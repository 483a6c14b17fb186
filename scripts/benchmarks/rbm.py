"""An epoch of CD-1 on 20,000 images of MNIST: 784×500, batches of 100, float32.

Ours is `beliefnets train model=rbm` with its default settings and logger, timed from the end of one epoch to the end of
the next.
"""

import contextlib
import io
import logging
import statistics
import tempfile
import time
from importlib.util import find_spec
from unittest import mock

import torch
from sklearn.neural_network import BernoulliRBM

from beliefnets.cli.main import main
from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist
from beliefnets.training.tracker import Tracker
from benchmarks.measuring import heading, products, row, timed, working_memory

PER_CLASS, INPUTS, HIDDEN, BATCH = 2000, 784, 500, 100


def ours(device):
    """The seconds of the second epoch."""
    ends, log_curves = [], Tracker.log_curves

    def stamped(*arguments):
        ends.append(time.perf_counter())
        log_curves(*arguments)

    model = f"hidden={HIDDEN}", f"batch_size={BATCH}", "epochs=2", "annealing.steps=0"
    job = "data=mnist", f"data.train_per_class={PER_CLASS}", "data.test_per_class=1", "model=rbm"
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Tracker, "log_curves", stamped),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        trainer = "trainer=gpu" if device.type == "cuda" else "trainer=cpu"
        main(["train", *job, *(f"model.{key}" for key in model), trainer, f"hydra.run.dir={folder}"])
    first, second = ends
    return second - first


def learnergy(x, device):
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    rbm = RBM(INPUTS, HIDDEN, steps=1, learning_rate=0.05, momentum=0.9, decay=2e-4, use_gpu=device.type == "cuda")
    return lambda: rbm.fit(torch.utils.data.TensorDataset(x, x[:, 0]), BATCH, epochs=1)


def run(device, repeats):
    x = read_data(Mnist(train_per_class=PER_CLASS), 0).train.x
    up, down, outer = (BATCH, INPUTS, HIDDEN), (BATCH, HIDDEN, INPUTS), (INPUTS, BATCH, HIDDEN)
    five = products([up, down, up, outer, outer], device)
    peers = {
        "scikit-learn": lambda: BernoulliRBM(HIDDEN, batch_size=BATCH, n_iter=1, random_state=0).fit(x.numpy()),
        **({"learnergy": learnergy(x, device)} if find_spec("learnergy") else {}),
        "Five bare matrix products": lambda: [five() for _ in range(len(x) // BATCH)],
    }
    rounds = [
        {"Ours": ours(device)} | {name: timed(peer, device)[0] for name, peer in peers.items()} for _ in range(repeats)
    ]
    heading("Trainer", "Samples a second", "Ours ÷ this", "Working MB")
    for name in rounds[0]:
        rate = len(x) / statistics.median(one[name] for one in rounds)
        ratio = statistics.median(one[name] / one["Ours"] for one in rounds)
        memory = (
            working_memory(peers[name], device)
            if name in peers
            else f"{working_memory(lambda: ours(device), device)}, with the data"
        )
        row(name, f"{rate:,.0f}", f"{ratio:.2f}", memory)
    if "learnergy" not in peers:
        print("\nlearnergy is not installed, and was not run.")
