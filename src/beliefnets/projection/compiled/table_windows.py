"""A table's windows, with each component's log-density kept in the cache from its sum to its use.

Both kernels are for W windows of S statistics and K components. ``places``, (W, S), says where each window's statistics
lie in ``powers``. The components are in the order of their classes, and class m has those from ``bounds[m]`` on.
The components' log-densities are in bits.
"""

__all__ = ["add_sums", "log_ratios"]

import numpy as np
from numpy.typing import NDArray

from beliefnets.projection.compiled.functions import halved, log
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, greatest, load, spread, store, total_of
from beliefnets.projection.compiled.products import add_product

_ROWS = 48
# In training, a smaller share is none. It would turn into denormal numbers, which are slow.
_LARGEST_TRAINING_GAP, _NEVER = 43.0, -1e30


@kernel
def log_ratios(
    begin: int,
    end: int,
    powers: Matrix,
    places: NDArray[np.int64],
    natural: Matrix,
    log_weights: Matrix,
    bounds: NDArray[np.int64],
    ratios: Matrix,
    largest_gap: float,
    least_share: float,
) -> None:
    """``Windows.log_ratios`` for the windows from ``begin`` to ``end``, into (W classes, n), a row in each lane.

    ``powers`` is (·, n), with n a multiple of LANES. ``natural`` is (W K, S), and ``log_weights`` is (W, K).
    """
    components, size, classes = log_weights.shape[1], places.shape[1], len(bounds) - 1
    joint, shares = np.empty((components, LANES), np.float32), np.empty((classes, LANES), np.float32)
    seen = np.empty((size, LANES), np.float32)
    for w in range(begin, end):
        own = natural[w * components : (w + 1) * components]
        for first in range(0, powers.shape[1], LANES):
            for s in range(size):
                store(seen, s, 0, load(powers, places[w, s], first))
            for k in range(components):
                store(joint, k, 0, spread(log_weights[w, k]))
            add_product(own, 0, seen, 0, joint)
            peak, total = load(joint, 0, 0), spread(0.0)
            for k in range(components):
                peak = choose(peak, load(joint, k, 0), load(joint, k, 0), peak)
            for m in range(classes):
                share = spread(0.0)
                for k in range(bounds[m], bounds[m + 1]):
                    gap = peak - load(joint, k, 0)
                    share = share + halved(choose(gap, largest_gap, gap, largest_gap))
                store(shares, m, 0, share)
                total = total + share
            scale = float(classes) / total
            for m in range(classes):
                store(ratios, w * classes + m, first, log(load(shares, m, 0) * scale + least_share))


@kernel
def add_sums(
    powers: Matrix,
    rows: NDArray[np.int64],
    places: NDArray[np.int64],
    natural: Matrix,
    bounds: NDArray[np.int64],
    sums: Matrix,
) -> None:
    """The E-step: adds each row's statistics, times its shares in its class's components, with one in each lane.

    ``powers`` is (n, ·), and class m has its rows from ``rows[m]`` on. ``natural`` and ``sums`` are (W S, K + LANES).
    """
    windows, size = places.shape
    most = -(-(bounds[1:] - bounds[:-1]).max() // LANES)
    seen, turned = np.empty((_ROWS, size), np.float32), np.empty((size, _ROWS), np.float32)
    joint, totals = np.empty((most * _ROWS, LANES), np.float32), np.empty((most * size, LANES), np.float32)
    numbers = np.empty((1, LANES), np.float32)
    for lane in range(LANES):
        numbers[0, lane] = lane
    for w in range(windows):
        own = natural[w * size : (w + 1) * size]
        for m in range(len(bounds) - 1):
            blocks = -((bounds[m] - bounds[m + 1]) // LANES)
            totals.fill(0)
            for top in range(rows[m], rows[m + 1], _ROWS):
                count = min(_ROWS, rows[m + 1] - top)
                some = powers[top : top + count]
                for s in range(size):
                    place = np.uint64(places[w, s])
                    for i in range(count):
                        seen[i, s] = turned[s, i] = some[i, place]
                for b in range(blocks):
                    first, part = bounds[m] + b * LANES, joint[b * _ROWS : b * _ROWS + count]
                    # The last lanes hold another class's components.
                    start = choose(load(numbers, 0, 0), float(bounds[m + 1] - first), 0.0, _NEVER)
                    for i in range(count):
                        store(part, i, 0, start)
                    add_product(seen, 0, own, first, part)
                _softmax(joint, count, blocks)
                for b in range(blocks):
                    add_product(turned, 0, joint[b * _ROWS : b * _ROWS + count], 0, totals[b * size : (b + 1) * size])
            for b in range(blocks):
                for s in range(size):
                    row, first = w * size + s, bounds[m] + b * LANES
                    store(sums, row, first, load(sums, row, first) + load(totals, b * size + s, 0))


@kernel
def _softmax(joint: Matrix, count: int, blocks: int) -> None:
    """In place, for each of ``count`` rows, over the lanes of all its blocks."""
    for i in range(count):
        peaks, total = load(joint, i, 0), spread(0.0)
        for place in range(i + _ROWS, blocks * _ROWS, _ROWS):
            peaks = choose(peaks, load(joint, place, 0), load(joint, place, 0), peaks)
        peak = greatest(peaks)
        for place in range(i, blocks * _ROWS, _ROWS):
            gap = peak - load(joint, place, 0)
            gap = choose(gap, _LARGEST_TRAINING_GAP, gap, _LARGEST_TRAINING_GAP)
            store(joint, place, 0, choose(gap, _LARGEST_TRAINING_GAP, halved(gap), 0.0))
            total = total + load(joint, place, 0)
        scale = np.float32(1) / total_of(total)
        for place in range(i, blocks * _ROWS, _ROWS):
            store(joint, place, 0, load(joint, place, 0) * scale)
