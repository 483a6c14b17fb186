"""Where the elements of a convolution's matrix lie, in an order that makes the matrix a band.

With the features ordered by position and cut into blocks, each input reaches at most two neighbouring blocks. The
inputs are grouped by those blocks: group g reaches blocks g − 1 and g.
"""

__all__ = ["Band", "Windows", "band_of"]

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Indices = NDArray[np.int64]

# Below this size a block costs more in calls than in arithmetic.
_LEAST_BLOCK = 8
_NUMPY_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Windows(NamedTuple):
    """The geometry of a convolution, in torch's terms."""

    shape: tuple[int, ...]
    """Of one input: (channels, *sizes)."""
    channels: int
    """Of the output."""
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    """Before and after, along each axis."""
    padding_mode: str = "zeros"
    groups: int = 1

    @property
    def reach(self) -> tuple[int, ...]:
        """The extent of one window."""
        return tuple(gap * (size - 1) + 1 for gap, size in zip(self.dilation, self.kernel, strict=True))

    @property
    def positions(self) -> tuple[int, ...]:
        """The output's sizes. One is below 1 if the window does not fit."""
        axes = zip(self.shape[1:], self.padding, self.reach, self.stride, strict=True)
        return tuple((size + sum(margins) - reach) // stride + 1 for size, margins, reach, stride in axes)


class Band(NamedTuple):
    """Index arrays. In a table of members, an empty place holds the index that follows the last member."""

    inputs: Indices
    """(groups, members): the inputs of each group."""
    input_places: Indices
    """(N,): each input's place in that table, flattened."""
    features: Indices
    """(blocks, size): the features of each block."""
    feature_places: Indices
    """(M,)."""
    taps: Indices
    """For each non-zero element of the matrix, its place in the flattened kernel."""
    tap_places: Indices
    """Its place in the flattened (2, groups, members, size) values. Padding by copies puts several in one place."""


@lru_cache(maxsize=32)
def band_of(windows: Windows) -> Band:
    """The narrowest band among a few orders of the positions."""
    inputs, features, taps = _elements(windows)
    count = math.prod(windows.shape)
    candidates = []
    for places in _orders(windows):
        first, last = np.full(count, len(places)), np.full(count, -1)
        np.minimum.at(first, inputs, places[features])
        np.maximum.at(last, inputs, places[features])
        candidates.append((_block_size(first[last >= 0], last[last >= 0], len(places)), places, first, last))
    size, places, first, last = min(candidates, key=lambda candidate: candidate[0])
    blocks = -(-len(places) // size)

    # The first block has no block before it, so the inputs that reach it alone fill the first group.
    group = np.where(last < size, 0, first // size + 1)
    # An input that no window reaches may go anywhere.
    group[last < 0] = np.arange((last < 0).sum()) % (blocks + 1)
    sizes, order = np.bincount(group, minlength=blocks + 1), np.argsort(group, kind="stable")
    members, input_places = int(sizes.max()), np.empty(count, np.int64)
    input_places[order] = np.arange(count) + np.repeat(np.arange(blocks + 1) * members - sizes.cumsum() + sizes, sizes)

    block, within = np.divmod(places[features], size)
    side = block - group[inputs] + 1
    tap_places = (side * (blocks + 1) * members + input_places[inputs]) * size + within
    return Band(
        _members(input_places, blocks + 1, members),
        input_places,
        _members(places, blocks, size),
        places,
        taps,
        tap_places,
    )


def _elements(windows: Windows) -> tuple[Indices, Indices, Indices]:
    """The input, the feature and the kernel's tap of each non-zero element, by convolving the inputs' own numbers."""
    axes, groups = range(1, len(windows.shape)), windows.groups
    numbers = np.arange(1, math.prod(windows.shape) + 1).reshape(windows.shape)
    padded = np.pad(numbers, [(0, 0), *windows.padding], _NUMPY_MODES[windows.padding_mode])  # type: ignore[call-overload]
    steps = (slice(None, None, step) for step in (1, *windows.stride, *windows.dilation))
    seen = sliding_window_view(padded, windows.reach, tuple(axes))[tuple(steps)] - 1

    # The axes are the group, its output channel, its input channel, the position and the place in the window.
    positions, area, outputs = math.prod(windows.positions), math.prod(windows.kernel), windows.channels // groups
    inputs = seen.reshape(groups, 1, -1, positions, area)
    features = np.arange(windows.channels * positions).reshape(groups, outputs, 1, positions, 1)
    taps = np.arange(windows.channels * inputs.shape[2] * area).reshape(groups, outputs, -1, 1, area)
    inputs, features, taps = np.broadcast_arrays(inputs, features, taps)
    real = inputs >= 0
    return inputs[real], features[real], taps[real]


def _orders(windows: Windows) -> list[Indices]:
    """Each feature's place when they are ordered by group, position and channel, for each order of the axes."""
    numbers = np.arange(windows.channels * math.prod(windows.positions)).reshape(windows.groups, -1, *windows.positions)
    orders = []
    for axes in itertools.permutations(range(2, numbers.ndim)):
        ordered = numbers.transpose(0, *axes, 1)
        orders.append(np.argsort(ordered, None))
        if windows.padding_mode == "circular":
            # The two ends are neighbours, so the ring is folded flat: first, last, second, last but one.
            along = np.arange(ordered.shape[1])
            orders.append(np.argsort(ordered[:, np.where(along % 2, -(along // 2) - 1, along // 2)], None))
    return orders


def _block_size(first: Indices, last: Indices, features: int) -> int:
    """The least size at which no span of features from ``first`` to ``last`` touches three blocks."""
    least = min(max(_LEAST_BLOCK, int((last - first).max(initial=0)) // 2 + 1), features)
    return next(size for size in itertools.count(least) if (last // size - first // size <= 1).all())


def _members(places: Indices, rows: int, columns: int) -> Indices:
    table = np.full(rows * columns, len(places))
    table[places] = np.arange(len(places))
    return table.reshape(rows, columns)
