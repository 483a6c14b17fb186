"""An epoch of CD-1 on 10,000 images of binarised MNIST: 784×500, batches of 100, float32.

Ours is `beliefnets train model=rbm` with its default logger, timed from the end of one epoch to the end of the next.
The others take their turns between its epochs. They do not centre the gradient, which ours does by default.
"""

import contextlib
import io
import logging
import statistics
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from unittest import mock

import torch
from sklearn.neural_network import BernoulliRBM

from beliefnets.cli.main import main
from beliefnets.data.reading import read_data
from beliefnets.data.splits import Split, Splits
from beliefnets.settings.mnist import BinarizedMnist
from beliefnets.training.history import History
from benchmarks.measuring import QUICK, heading, products, row, timed, working_memory
from benchmarks.trained import mnist

SAMPLES, INPUTS, HIDDEN, BATCH = 10_000, 784, 500, 100


def clock_of(device):
    """On one thread of a CPU, the process's own time leaves out the machine's other work."""
    return time.process_time if device.type == "cpu" else time.perf_counter


def train(epochs, centring, device, between):
    """Calls ``between`` after each epoch but the first, with that epoch's seconds."""
    resumed, add, clock = None, History.add, clock_of(device)

    def stamped(*arguments):
        nonlocal resumed
        row = add(*arguments)
        if "train" not in arguments:
            return row
        if resumed is not None:
            with torch.enable_grad():
                between(clock() - resumed)
        resumed = clock()
        return row

    model = f"hidden={HIDDEN}", f"batch_size={BATCH}", f"epochs={epochs}", f"centring={centring}", "annealing.steps=0"
    job = "data=binarized_mnist", f"data.train_samples={SAMPLES}", "data.test_samples=1", "model=rbm"
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(History, "add", stamped),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        trainer = "trainer=gpu" if device.type == "cuda" else "trainer=cpu"
        job += ("trainer.threads=1",)
        main(["train", *job, *(f"model.{key}" for key in model), trainer, f"hydra.run.dir={folder}"])


def learnergy(x, device):
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    rbm = RBM(INPUTS, HIDDEN, steps=1, learning_rate=0.05, momentum=0.9, decay=2e-4, use_gpu=device.type == "cuda")
    return lambda: rbm.fit(torch.utils.data.TensorDataset(x, x[:, 0]), BATCH, epochs=1)


def shipped_digits(*_):
    x = mnist().splits.test.x
    x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))].round()
    return Splits(Split(x[:SAMPLES]), Split(x[-2:-1]), Split(x[-1:]), [], (28, 28), levels=1)


def run(device, repeats):
    reader = mock.patch("beliefnets.data.binarized_mnist.read_binarized_mnist", shipped_digits)
    with reader if QUICK else contextlib.nullcontext():
        measure(device, repeats)


def measure(device, repeats):
    x = read_data(BinarizedMnist(train_samples=SAMPLES), 0).train.x
    up, down, outer = (BATCH, INPUTS, HIDDEN), (BATCH, HIDDEN, INPUTS), (INPUTS, BATCH, HIDDEN)
    five = products([up, down, up, outer, outer], device)
    peers = {
        "scikit-learn": lambda: BernoulliRBM(HIDDEN, batch_size=BATCH, n_iter=1, random_state=0).fit(x.numpy()),
        **({"learnergy": learnergy(x, device)} if find_spec("learnergy") else {}),
        "Five bare matrix products": lambda: [five() for _ in range(len(x) // BATCH)],
    }
    for name, centring in (("Ours", False), ("Ours with centring", True)):
        heading("Trainer", "Samples a second", "Ours ÷ this", "Working MB")
        compare(name, partial(train, centring=centring, device=device), peers, device, repeats)
    if "learnergy" not in peers:
        print("\nlearnergy is not installed, and was not run.")


def compare(ours, training, peers, device, repeats):
    rounds = []

    def take_turns(seconds):
        rounds.append(
            {ours: seconds} | {name: timed(peer, device, clock_of(device))[0] for name, peer in peers.items()}
        )

    training(1 + 2 * repeats, between=take_turns)
    for name in rounds[0]:
        rate = SAMPLES / statistics.median(one[name] for one in rounds)
        ratio = statistics.median(one[name] / one[ours] for one in rounds)
        memory = working_memory(peers.get(name) or partial(training, 1, between=None), device)
        row(name, f"{rate:,.0f}", f"{ratio:.2f}", memory + " for the whole job" * (name == ours))
