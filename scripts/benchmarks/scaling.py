"""How log_projection's cost grows. The sizes use MNIST's images resampled to N pixels, and M principal directions."""

import math
from functools import partial

import torch

import beliefnets
from benchmarks.measuring import QUICK, heading, in_turn, row, working_memory
from benchmarks.trained import SIZES, case

SHAPES = [
    (196, 8),
    (196, 32),
    (784, 32),
    (784, 64),
    (784, 128),
    (1600, 32),
    (4096, 32),
    (4096, 64),
    (4096, 128),
    (4096, 256),
]


def measure(x, weight, device, repeats):
    def with_gradient():
        torch.autograd.grad(beliefnets.log_projection(x, variable, "unit").sum(), variable)

    variable, alone = weight.clone().requires_grad_(), partial(beliefnets.log_projection, x, weight, "unit")
    seconds, _ = in_turn({"alone": alone, "with": with_gradient}, device, min(repeats, 3))
    return *(f"{time / len(x) * 1e6:,.0f}" for time in seconds.values()), working_memory(alone, device)


def run(device, repeats):
    columns = "µs a sample", "With the gradient", "Working MB"
    x, weight = case(SIZES[0], 20_000, device)
    heading(f"Samples, at {SIZES[0]}", *columns)
    for rows in (x[:2000], x) if QUICK else (x[:2000], x, x.repeat(10, 1)):
        row(f"{len(rows):,}", *measure(rows, weight, device, repeats))

    images = case(SIZES[1], 2000, device)[0].view(-1, 1, 28, 28)
    heading("N×M", *columns, "Gap, nats")
    for inputs, features in SHAPES[::2] if QUICK else SHAPES:
        x = torch.nn.functional.interpolate(images, math.isqrt(inputs), mode="bilinear", antialias=True).flatten(1)
        weight = torch.svd_lowrank(x - 0.5, features)[2]
        x = x[: max(200, min(2000, 2**31 // (inputs * features**2)))]
        ours, exact = (beliefnets.log_projection(x[:100].to(w), w, "unit") for w in (weight, weight.double()))
        row(f"{inputs}×{features}", *measure(x, weight, device, repeats), f"{(ours - exact).abs().max():.4f}")
