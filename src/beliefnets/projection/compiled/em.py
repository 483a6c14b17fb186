"""The two passes of EM over a Gaussian mixture's samples u, which are padded with zeros to a multiple of LANES."""

__all__ = ["STRETCH", "accumulate", "expect"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.functions import decay, log
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, load, spread, store

STRETCH = 384
"""The samples that stay in the cache while every component takes its share of them."""

# Most shares are below this. Leaving them out moves the moments by about one part in 10⁵.
_NEGLIGIBLE = 1e-4
_LARGEST_GAP = 50.0


@kernel
def expect(u: Matrix, whitening: Matrix, constants: Matrix, shares: Matrix, likelihood: Matrix) -> None:
    """Each component's share of each sample, (d, n), and each sample's log-likelihood, (1, n).

    A component's log-density is its constant, (d, 1), less ½‖Wu‖². u is (D + 1, n), and the lower triangular W lie
    below one another, (d (D + 1), D + 1).
    """
    size, components = len(u), len(shares)
    for first in range(0, u.shape[1], LANES):
        for c in range(components):
            # u₀ and W₀₀ are 1. Two rows of W share each load, and an odd last one is taken alone.
            squares = spread(1.0)
            for i in range(1, size, 2):
                last = min(i + 1, size - 1)
                upper, lower = c * size + i, c * size + last
                a, b = spread(whitening[upper, 0]), spread(whitening[lower, 0])
                for j in range(1, last + 1):
                    element = load(u, j, first)
                    a, b = a + element * whitening[upper, j], b + element * whitening[lower, j]
                squares = squares + a * a
                if last > i:
                    squares = squares + b * b
            store(shares, c, first, constants[c, 0] - 0.5 * squares)

        peak, total = load(shares, 0, first), spread(0.0)
        for c in range(components):
            peak = choose(peak, load(shares, c, first), load(shares, c, first), peak)
        for c in range(components):
            gap = peak - load(shares, c, first)
            store(shares, c, first, decay(choose(gap, _LARGEST_GAP, gap, _LARGEST_GAP)))
            total = total + load(shares, c, first)
        for c in range(components):
            store(shares, c, first, load(shares, c, first) * (1.0 / total))
        store(likelihood, 0, first, peak + log(total))


@kernel
def accumulate(rows: Matrix, shares: Matrix, moments: Matrix, picked: NDArray[np.int64], weighted: Matrix) -> None:
    """Adds at least the lower triangle of each component's Σ share · uu′ to ``moments``, (d S, W).

    ``rows`` is u′, (n, W), padded with zeros to a multiple of LANES columns, and S is its true width made even. The
    last two are room of (STRETCH,) and (STRETCH, W).
    """
    size = len(moments) // len(shares)
    for first in range(0, len(rows), STRETCH):
        for c in range(len(shares)):
            count = 0
            for sample in range(first, min(first + STRETCH, len(rows))):
                # Without a branch, which could not be predicted.
                picked[count] = sample
                count += shares[c, sample] > _NEGLIGIBLE
            for j in range(0, rows.shape[1], LANES):
                for k in range(count):
                    store(weighted, k, j, load(rows, picked[k], j) * np.sqrt(shares[c, picked[k]]))
            for i in range(0, size, 2):
                for j in range(0, i + 1, LANES):
                    a, b = spread(0.0), spread(0.0)
                    for k in range(count):
                        element = load(weighted, k, j)
                        a, b = a + element * weighted[k, i], b + element * weighted[k, i + 1]
                    store(moments, c * size + i, j, load(moments, c * size + i, j) + a)
                    store(moments, c * size + i + 1, j, load(moments, c * size + i + 1, j) + b)
