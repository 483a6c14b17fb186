"""An epoch of CD-1 on 10,000 images of MNIST: 784×500, batches of 100, float32.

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
from beliefnets.settings.mnist import Mnist
from beliefnets.training.history import History
from benchmarks.measuring import heading, products, row, timed, working_memory

PER_CLASS, INPUTS, HIDDEN, BATCH = 1000, 784, 500, 100


def train(epochs, centring, device, between):
    """Calls ``between`` after each epoch but the first, with that epoch's seconds."""
    resumed, add = None, History.add

    def stamped(*arguments):
        nonlocal resumed
        row = add(*arguments)
        if resumed is not None:
            with torch.enable_grad():
                between(time.perf_counter() - resumed)
        resumed = time.perf_counter()
        return row

    model = f"hidden={HIDDEN}", f"batch_size={BATCH}", f"epochs={epochs}", f"centring={centring}", "annealing.steps=0"
    job = "data=mnist", f"data.train_per_class={PER_CLASS}", "data.test_per_class=1", "model=rbm"
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(History, "add", stamped),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        trainer = "trainer=gpu" if device.type == "cuda" else "trainer=cpu"
        main(["train", *job, *(f"model.{key}" for key in model), trainer, f"hydra.run.dir={folder}"])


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
    for name, centring in (("Ours", False), ("Ours with centring", True)):
        heading("Trainer", "Samples a second", "Ours ÷ this", "Working MB")
        compare(name, partial(train, centring=centring, device=device), peers, device, repeats)
    if "learnergy" not in peers:
        print("\nlearnergy is not installed, and was not run.")


def compare(ours, training, peers, device, repeats):
    rounds = []

    def take_turns(seconds):
        rounds.append({ours: seconds} | {name: timed(peer, device)[0] for name, peer in peers.items()})

    training(1 + 2 * repeats, between=take_turns)
    for name in rounds[0]:
        rate = 10 * PER_CLASS / statistics.median(one[name] for one in rounds)
        ratio = statistics.median(one[name] / one[ours] for one in rounds)
        memory = working_memory(peers.get(name) or partial(training, 1, between=None), device)
        row(name, f"{rate:,.0f}", f"{ratio:.2f}", memory + " for the whole job" * (name == ours))
