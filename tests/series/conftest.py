import numpy as np
import pytest


@pytest.fixture(scope="session")
def bursts():
    """Makes noisy series with a slow or a fast burst of 20 points: them, their classes, and where each burst starts."""

    def make(count, seed, length=80):
        random, y = np.random.default_rng(seed), np.arange(count) % 2
        x, starts = 0.2 * random.normal(size=(count, length)), random.integers(length - 20, size=count)
        for series, label, start in zip(x, y, starts, strict=True):
            series[start : start + 20] += np.sin(np.arange(20) * (0.5 + label))
        return x, y, starts

    return make
