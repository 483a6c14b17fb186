"""Steps of Adam on one network's likelihood (21), with 200 samples. The gaps are the last step's from float64."""

import math

import torch
from torch.nn.functional import logsigmoid

import beliefnets
from beliefnets.projection.likelihood import project
from benchmarks.measuring import heading, in_turn, row, working_memory
from benchmarks.trained import SIZES, case

SAMPLES, STEPS, TOLERANCE = 200, 5, 0.004


def ted(a):
    """The TED's log-partition, mean and variance, with a series where float32 would cancel."""
    near = a.abs() < 0.2
    s = torch.where(near, 1, a.abs())
    r = 1 / s.clamp(max=40).expm1()
    return (
        torch.where(near, a / 2 + a**2 / 24, a.clamp(min=0) - (s * (1 + r)).log()),
        torch.where(near, 0.5 + a / 12 - a**3 / 720, 0.5 + a.sign() * (0.5 - 1 / s + r)),
        torch.where(near, 1 / 12 - a**2 / 240, 1 / s**2 - r * (1 + r)),
    )


def unrolled(x, weight, start):
    """Batched Newton steps with a graph, until every sample has converged. On these data none needs damping."""
    z = x @ weight
    h = torch.zeros_like(z) if start is None else start
    for step in range(50):
        log_partition, mean, variance = ted(h @ weight.T)
        factor = torch.linalg.cholesky((weight.T * variance[:, None]) @ weight)
        residual = z - mean @ weight
        direction = torch.cholesky_solve(residual[..., None], factor)[..., 0]
        if step and (residual * direction).sum(1).max() * h.shape[1] < TOLERANCE**2:
            half_log_det = factor.diagonal(dim1=1, dim2=2).log().sum(1) + h.shape[1] / 2 * math.log(2 * math.pi)
            return (h * z).sum(1) - log_partition.sum(1) + half_log_det, h.detach()
        h = h + direction
    raise RuntimeError("the unrolled solver did not converge")


def training(solver, x, first):
    """Gives the last step's weight, values and gradient."""
    weight, h = first.clone().requires_grad_(), beliefnets.saddle_point(x @ first, first, "unit")

    def steps():
        weight.data.copy_(first)
        optimizer, start = torch.optim.Adam([weight], 0.01), h
        for _ in range(STEPS):
            optimizer.zero_grad()
            before, u = weight.detach().clone(), (x - x.mean(0)) @ weight
            values, start = solver(x, weight, start)
            (-values.mean() - (logsigmoid(u) + logsigmoid(-u)).sum(1).mean()).backward()
            optimizer.step()
        return before, values.detach(), weight.grad

    return steps


def gaps(x, weight, values, gradient):
    x, weight = x.double(), weight.double().requires_grad_()
    exact, u = beliefnets.log_projection(x, weight, "unit"), (x - x.mean(0)) @ weight
    (wanted,) = torch.autograd.grad(-exact.mean() - (logsigmoid(u) + logsigmoid(-u)).sum(1).mean(), weight)
    return f"{(values - exact).abs().max():.4f}", f"{(gradient - wanted).norm() / wanted.norm():.2%}"


def run(device, repeats):
    solvers = {
        "Autograd through the iterations": lambda x, weight, _: unrolled(x, weight, None),
        "The same, from the last saddle points": unrolled,
        "Ours": lambda x, weight, start: project(x, weight, "unit", start=start)[:2],
    }
    heading("Gradient", "ms a step", "Times as fast", "Gap, nats", "Gap of the gradient", "Working MB")
    for size in SIZES:
        x, weight = case(size, SAMPLES, device, own_class=True)
        contenders = {name: training(solver, x, weight) for name, solver in solvers.items()}
        contenders["Ours"]()
        seconds, values = in_turn(contenders, device, repeats)
        for name, function in contenders.items():
            speed = f"{seconds[name] / STEPS * 1e3:.1f}", f"{max(seconds.values()) / seconds[name]:.1f}"
            row(f"{size}: {name}", *speed, *gaps(x, *values[name]), working_memory(function, device))
