"""From an image's maps to its windows' log-densities, with an image in each lane and nothing leaving the cache."""

__all__ = ["log_probs"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.functions import decay, log
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, load, spread, store
from beliefnets.projection.compiled.products import add_product

_STRETCH, _LARGEST_GAP = 128, 30.0


@kernel
def log_probs(
    begin: int,
    end: int,
    maps: Matrix,
    places: NDArray[np.int64],
    filters: Matrix,
    quadratic: Matrix,
    linear: Matrix,
    log_weights: Matrix,
    tails: float,
    found: Matrix,
) -> None:
    """``SlidingWindows.log_prob`` for P windows of V values, D features and K components, into (P classes, n).

    Window p is the rows ``places[p]`` of ``maps``, (·, n), with n a multiple of LANES. ``filters`` is (D, V + 1), and
    ``linear`` is (P K, D + 1): both end with a constant. ``quadratic``, (P K, ·), multiplies the features' products.
    ``log_weights``, (P, K), holds each component's normaliser too. It takes the windows from ``begin`` to ``end``.
    """
    (positions, size), features, components = places.shape, len(filters), log_weights.shape[1]
    classes, power = len(found) // positions, (tails + features) / 2
    window, z = np.ones((size + 1, LANES), np.float32), np.ones((features + 1, LANES), np.float32)
    products, joint = np.empty((_STRETCH, LANES), np.float32), np.empty((components, LANES), np.float32)
    for p in range(begin, end):
        own = quadratic[p * components : (p + 1) * components]
        for first in range(0, maps.shape[1], LANES):
            for v in range(size):
                store(window, v, 0, load(maps, places[p, v], first))
            z[:features].fill(0)
            add_product(filters, 0, window, 0, z[:features])
            joint.fill(0)
            add_product(linear[p * components :], 0, z, 0, joint)
            i, step = 0, 0
            for top in range(0, own.shape[1], _STRETCH):
                some = products[: min(_STRETCH, own.shape[1] - top)]
                for row in range(len(some)):
                    store(some, row, 0, load(z, i, 0) * load(z, i + step - features * (i + step >= features), 0))
                    i, step = (0, step + 1) if i == features - 1 else (i + 1, step)
                add_product(own, top, some, 0, joint)
            for m in range(classes):
                low, high, peak = m * components // classes, (m + 1) * components // classes, spread(-1e30)
                for k in range(low, high):
                    # Rounding must not take a squared distance below 0.
                    square = load(joint, k, 0)
                    term = log_weights[p, k] - log(choose(square, tails, tails, square)) * power
                    store(joint, k, 0, term)
                    peak = choose(peak, term, term, peak)
                total = spread(0.0)
                for k in range(low, high):
                    gap = peak - load(joint, k, 0)
                    total = total + decay(choose(gap, _LARGEST_GAP, gap, _LARGEST_GAP))
                store(found, p * classes + m, first, peak + log(total))
