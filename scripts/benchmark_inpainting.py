"""Hides a quarter of each of MNIST's first 1,000 test images, and measures how well trained models fill it in.

Usage: .venv/bin/python scripts/benchmark_inpainting.py MODEL ...

The figure is the squared error of the hidden pixels, over that of filling in the mean training image.
"""

import argparse
import sys

import numpy as np

import beliefnets
from beliefnets.lightning import DataModule
from beliefnets.models.images import hidden_quarters

IMAGES = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", metavar="MODEL", help="a model of data=mnist, or its job's folder")
    paths = parser.parse_args().models
    try:
        splits = DataModule("mnist").splits
        x, gaps = splits.test.x[:IMAGES].numpy(), hidden_quarters(IMAGES, splits.shape).numpy()
        plain = np.square(splits.train.x.mean(0).numpy() - x)[gaps].sum()
        for path in paths:
            filled = beliefnets.load(path).impute(np.where(gaps, np.nan, x))
            print(f"{path}: {np.square(filled - x).sum() / plain:.3f}")
    except beliefnets.BeliefnetsError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
