"""How much each component of many small mixtures is used, with no window ever leaving the cache."""

__all__ = ["add_shares"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.functions import decay, log
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, load, spread, store
from beliefnets.projection.compiled.products import add_product

_LARGEST_GAP, _SHIFT = 30.0, 40.0


@kernel
def add_shares(
    signal: Matrix,
    weights: Matrix,
    offsets: NDArray[np.int64],
    places: NDArray[np.int64],
    cells: NDArray[np.int64],
    maps: Matrix,
    starts: Matrix,
    constants: Matrix,
    power: float,
    sums: Matrix,
) -> None:
    """``PooledMixtures`` for one sample in each lane, with G groups of K components on windows of D values.

    Group g's window at position p is the rows ``places[p] + offsets[g]`` of ``signal``. ``maps``, (G (D + K), D), and
    ``starts``, (G, D + K), take it to its features and their products with the components. ``constants`` is
    (G, K + 1): each component's bias, and then the group's floor. The shares, times ``weights``, (P, LANES), are added
    to the cell ``cells[p]`` of ``sums``, which is (G × cells × K, LANES).
    """
    groups, size = offsets.shape
    components = constants.shape[1] - 1
    count = len(sums) // (groups * components)
    window, found = np.empty((size, LANES), np.float32), np.empty((size + components, LANES), np.float32)
    for g in range(groups):
        own = maps[g * len(found) : (g + 1) * len(found)]
        for p in range(len(places)):
            for d in range(size):
                store(window, d, 0, load(signal, places[p] + offsets[g, d], 0))
            for d in range(len(found)):
                store(found, d, 0, spread(starts[g, d]))
            add_product(own, 0, window, 0, found)
            energy = spread(constants[g, components])
            for d in range(size):
                energy = energy + load(found, d, 0) * load(found, d, 0)
            # The shift keeps the argument of decay above 0.
            gain, peak = decay(log(energy) * power + _SHIFT) * np.float32(np.exp(_SHIFT)), spread(-1e30)
            for k in range(components):
                logit = load(found, size + k, 0) * gain + constants[g, k]
                store(found, size + k, 0, logit)
                peak = choose(peak, logit, logit, peak)
            total = spread(0.0)
            for k in range(components):
                gap = peak - load(found, size + k, 0)
                share = decay(choose(gap, _LARGEST_GAP, gap, _LARGEST_GAP))
                store(found, size + k, 0, share)
                total = total + share
            scale, first = load(weights, p, 0) / total, (g * count + cells[p]) * components
            for k in range(components):
                store(sums, first + k, 0, load(sums, first + k, 0) + load(found, size + k, 0) * scale)
