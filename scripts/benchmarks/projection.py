"""log_projection on the unit range, from a cold start. The gap is the largest of any sample from float64."""

import math
from unittest import mock

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve

import beliefnets
from beliefnets.projection import backend
from benchmarks.measuring import heading, in_turn, products, row, working_memory
from benchmarks.trained import SIZES, case

SAMPLES = 2000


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


def compare(size, device, repeats):
    x, weight = case(size, SAMPLES, device)
    rows, matrix = x.cpu().double().numpy(), weight.cpu().double().numpy()
    (inputs, features), exact = weight.shape, beliefnets.log_projection(x.double(), weight.double(), "unit").cpu()

    def ours():
        return beliefnets.log_projection(x, weight, "unit")

    contenders = {
        "NumPy, sample by sample": lambda: torch.tensor([textbook(sample, matrix) for sample in rows]),
        "Ours": ours,
        "Ours without the kernels": mock.patch.object(backend, "LEAST_COMPILED_WORK", math.inf)(ours),
        # log det S cannot be had for less.
        "One Hessian's matrix product": products([(features * (features + 1) // 2, inputs, SAMPLES)], device),
    }
    ours()
    seconds, values = in_turn(contenders, device, repeats)
    for name, function in contenders.items():
        gap = "" if isinstance(values[name], list) else f"{(values[name].cpu() - exact).abs().max():.4f}"
        ratio = seconds["NumPy, sample by sample"] / seconds[name]
        memory = gap and working_memory(function, device)
        row(f"{size}: {name}", f"{seconds[name] / SAMPLES * 1e6:.1f}", f"{ratio:.1f}", gap, memory)


def run(device, repeats):
    heading("Solver", "µs a sample", "Times as fast", "Gap, nats", "Working MB")
    for size in SIZES:
        compare(size, device, repeats)
