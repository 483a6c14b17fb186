"""Time log_projection against a per-sample NumPy Newton solver, on one thread, with real images and trained weights.

Usage: .venv/bin/python scripts/benchmark_projection.py [--samples 2000] [--repeats 5]

The 784x32 case needs full MNIST, from BELIEFNETS_DATA or a download; --small leaves it out.
"""

import argparse
import math
import os
import sys
import time

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402
from scipy.linalg import cho_factor, cho_solve  # noqa: E402

import beliefnets  # noqa: E402
from beliefnets.data.reading import read_data  # noqa: E402
from beliefnets.settings.mnist import Mnist, Mnist389r  # noqa: E402
from beliefnets.settings.pbn import GenerativePbn  # noqa: E402
from beliefnets.training.recipe import recipe_for  # noqa: E402
from beliefnets.training.runner import Runner  # noqa: E402


def ted(a):
    """The TED's log-partition, mean and variance."""
    s = np.maximum(np.abs(a), 1e-3)
    r = 1 / np.expm1(np.minimum(s, 700))
    return np.maximum(a, 0) - np.log(s * (1 + r)), 0.5 + a / s * (0.5 - 1 / s + r), 1 / s**2 - r * (1 + r)


def textbook(x, weight, tolerance=0.004):
    """One sample's log_projection by damped Newton steps from h = 0, stopping at the same accuracy as ours."""
    z, h = x @ weight, np.zeros(weight.shape[1])
    log_partition, mean, variance = ted(weight @ h)
    objective = log_partition.sum()
    for _ in range(200):
        factor = cho_factor((weight.T * variance) @ weight, check_finite=False)
        residual = z - mean @ weight
        direction = cho_solve(factor, residual, check_finite=False)
        decrement = residual @ direction
        if decrement * len(h) < tolerance**2:
            return -objective + np.log(factor[0].diagonal()).sum() + len(h) / 2 * math.log(2 * math.pi)
        for length in 0.5 ** np.arange(40):
            trial = h + length * direction
            log_partition, mean, variance = ted(weight @ trial)
            if decrement < 1 / 16 or log_partition.sum() - trial @ z <= objective - 0.1 * length * decrement:
                break
        h, objective = trial, log_partition.sum() - trial @ z
    raise RuntimeError("the textbook solver did not converge")


def timed(function):
    began = time.perf_counter()
    value = function()
    return time.perf_counter() - began, value


def compare(data, hidden, samples, repeats):
    splits = read_data(data, 0)
    model = recipe_for(GenerativePbn(hidden=hidden), Runner()).fit(splits, None)
    x = model(splits.test.x[:samples])[0]
    weight = model.model.networks[0].layers[0].weight.detach()
    rows, matrix = x.double().numpy(), weight.double().numpy()
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(timed(lambda: beliefnets.log_projection(x, weight, "unit")))
        theirs.append(timed(lambda: np.array([textbook(row, matrix) for row in rows])))
    fast, slow = (np.median([seconds for seconds, _ in runs]) / len(x) * 1e6 for runs in (ours, theirs))
    gap = np.abs(ours[0][1].numpy() - theirs[0][1]).max()
    print(f"{len(weight):>4}x{hidden:<4}{slow:>12.0f}{fast:>14.0f}{slow / fast:>8.1f}{gap:>20.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5, help="the median is reported")
    parser.add_argument("--small", action="store_true", help="only the 196x36 case")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'N x M':<9}{'NumPy, us':>12}{'ours, us':>14}{'ratio':>8}{'largest gap, nats':>20}")
    compare(Mnist389r(), 36, arguments.samples, arguments.repeats)
    if not arguments.small:
        compare(Mnist(digits=[3, 8, 9], train_per_class=200), 32, arguments.samples, arguments.repeats)


if __name__ == "__main__":
    try:
        main()
    except beliefnets.BeliefnetsError as error:
        sys.exit(f"Error: {error}")
