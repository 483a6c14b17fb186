"""How often a classifier takes a model's samples of MNIST's digits for their class, and whether they are copies.

The distance is the Euclidean one to the nearest training image. The test images give the figures to compare with.
"""

import argparse

import numpy as np
import torch

import beliefnets
from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist

BLANK = 10
"""An image with less ink than so many pixels is blank. Every image of MNIST has more."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model of data=mnist that samples by class")
    parser.add_argument("judge", help="a classifier of data=mnist")
    parser.add_argument("--methods", nargs="+", default=[None], help="sampling methods (default: the model's own)")
    parser.add_argument("--count", type=int, default=100, help="samples of each class")
    options = parser.parse_args()
    model, judge, splits = beliefnets.load(options.model), beliefnets.load(options.judge), read_data(Mnist(), 0)

    def row(name, x, labels):
        nearest = torch.cat([torch.cdist(part, splits.train.x).amin(1) for part in x.split(200)])
        right, blank = np.mean(judge.predict(x) == labels), (x.sum(1) < BLANK).float().mean()
        print(f"| {name} | {right:.1%} | {blank:.1%} | {nearest.median():.2f} | {nearest.min():.2f} |", flush=True)

    print("| Images | Taken for their class | Blank | Median distance | Least distance |\n|---|--:|--:|--:|--:|")
    test = splits.test[: 10 * options.count]
    row("Test images", test.x, test.y.numpy())
    for method in options.methods:
        x = np.concatenate([model.sample(options.count, digit, seed=digit, method=method).x for digit in range(10)])
        row(f"Samples by {method or 'default'}", torch.from_numpy(x), np.arange(10).repeat(options.count))


if __name__ == "__main__":
    main()
