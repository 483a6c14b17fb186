"""Slow, plain versions of the maths, which share no code with the package."""

import math
from fractions import Fraction

import numpy as np
import torch


def cumulants(a, data_range):
    if data_range == "positive":
        return -np.log(1 - a), 1 / (1 - a), 1 / (1 - a) ** 2
    a = np.where(np.abs(a) < 1e-4, 1e-4, a).astype(np.longdouble)
    s = np.abs(a)
    decay = np.exp(-s)
    low = 1 / s - decay / -np.expm1(-s)
    values = (
        np.maximum(a, 0) + np.log(-np.expm1(-s) / s),
        np.where(a > 0, 1 - low, low),
        s**-2 - decay / np.expm1(-s) ** 2,
    )
    return tuple(value.astype(float) for value in values)


def naive_log_projection(x, weight, data_range):
    """Sample by sample in float64, with the step length 1/(1 + decrement), in the weight's own basis."""
    scales = weight.double().norm(dim=0).numpy()
    matrix = weight.double().numpy() / scales
    values = []
    for row in x.double().numpy():
        z, h = row @ matrix, np.zeros(matrix.shape[1])
        for _ in range(5000):
            log_partition, mean, variance = cumulants(matrix @ h, data_range)
            hessian = (matrix.T * variance) @ matrix
            step = np.linalg.solve(hessian, z - mean @ matrix)
            decrement = math.sqrt(abs(step @ hessian @ step))
            if decrement < 1e-5:
                break
            h += step / (1 + decrement)
        else:
            raise AssertionError("the naive solver did not converge")
        log_z = log_partition.sum() - h @ z - np.linalg.slogdet(2 * np.pi * hessian)[1] / 2
        values.append((-row.sum() if data_range == "positive" else 0) - log_z + np.log(scales).sum())
    return torch.tensor(values, dtype=torch.float64)


def log_irwin_hall(total, count):
    """The exact log-density of a sum of uniform variables, in rational arithmetic."""
    total = Fraction(total)
    terms = ((-1) ** k * math.comb(count, k) * (total - k) ** (count - 1) for k in range(math.floor(total) + 1))
    density = sum(terms) / math.factorial(count - 1)
    return math.log(density.numerator) - math.log(density.denominator)


def blocks_of_ones(blocks, size):
    return torch.eye(blocks, dtype=torch.float64).repeat_interleave(size, 0)


def midpoints(lower, upper, count, axes):
    """A midpoint grid over a cube, and the volume of one cell."""
    step = (upper - lower) / count
    axis = lower + step * (torch.arange(count, dtype=torch.float64) + 0.5)
    return torch.cartesian_prod(*[axis] * axes), step**axes
