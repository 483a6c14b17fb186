"""PBN.log_prob and its gradient, for a convolution and for a Linear layer with the same matrix, in float32."""

import statistics
import time

import torch
from torch import nn

import beliefnets
from beliefnets.projection.precision import full_precision
from benchmarks.measuring import QUICK, heading, row, timed, working_memory
from benchmarks.trained import mnist

# The shape of one input, and the rows of a batch.
CASES = ((1, 14, 14), 32), ((1, 28, 28), 32), ((1, 64, 64), 4), ((1, 4096), 4), ((1, 65536), 4)
MOST_DENSE_INPUTS = 784 if QUICK else 4096
LONG_SECONDS = 2


def inputs(digits, shape, rows):
    """Digits resampled to a size, or their pixels end to end as a signal."""
    if len(shape) == 2:
        return 0.05 + 0.9 * digits.flatten()[: rows * shape[1]].view(rows, *shape)
    return 0.05 + 0.9 * nn.functional.interpolate(digits[:rows], shape[1:], mode="bilinear", antialias=True).clamp(0, 1)


@torch.no_grad()
def as_linear(convolution, x):
    with full_precision(x.device):
        matrix = convolution(torch.eye(x[0].numel(), device=x.device).view(-1, *x.shape[1:])).flatten(1)
    linear = nn.Linear(*matrix.shape, bias=False, device=x.device)
    linear.weight.copy_(matrix.T)
    return linear


def measure(layers, data_range, x, repeats):
    """The median seconds, the working MB and the log-densities. A long call is made only once."""
    pbn, runs = beliefnets.PBN(nn.Sequential(*layers, nn.Sigmoid()), data_range), []

    def step():
        (value := pbn.log_prob(x)).sum().backward()
        return value.detach()

    def run():
        # On one thread the process's own time leaves out what other processes take.
        began = time.process_time()
        seconds, value = timed(step, x.device)
        runs.append((time.process_time() - began if x.is_cpu else seconds, value))

    memory = working_memory(run, x.device)
    if not runs or runs[0][0] < LONG_SECONDS:
        memory, runs = working_memory(run, x.device), []
        for _ in range(repeats):
            run()
    return statistics.median(seconds for seconds, _ in runs), memory, runs[-1][1]


def run(device, repeats):
    digits = mnist().splits.test.x.view(-1, 1, 28, 28).to(device)
    heading("Input", "Range", "Batch", "ms", "Dense ms", "Times as fast", "Working MB", "Dense MB", "Gap, nats")
    for shape, rows in CASES:
        torch.manual_seed(0)
        layer = nn.Conv2d(1, 2, 4, 2, 1, bias=False) if len(shape) == 3 else nn.Conv1d(1, 2, 16, 4, 6, bias=False)
        layer, x = layer.to(device), inputs(digits, shape, rows)
        linear = as_linear(layer, x) if x[0].numel() <= MOST_DENSE_INPUTS else None
        for data_range in ("unit", "real"):
            seconds, memory, value = measure([layer], data_range, x, repeats)
            cells = "", "", memory, "", ""
            if linear is not None:
                slow, more, same = measure([nn.Flatten(), linear], data_range, x, repeats)
                cells = f"{1e3 * slow:,.0f}", f"{slow / seconds:.1f}", memory, more, f"{(value - same).abs().max():.4f}"
            row("×".join(map(str, shape[1:])), data_range, rows, f"{1e3 * seconds:,.0f}", *cells)
