"""How well an RBM's samples have the pair covariances of aligned sequences that it has not seen.

Usage: .venv/bin/python scripts/benchmark_sequences.py FASTA [--seed N] [KEY=VALUE ...]

A fifth of the sequences is held out. The keys go to `beliefnets train`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import beliefnets
from beliefnets.cli.main import main as command
from beliefnets.lightning import DataModule


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fasta", type=Path)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        job = f"data.path={arguments.fasta}", f"seed={arguments.seed}", "logger=none", f"hydra.run.dir={folder}"
        command(["train", *job, *(arguments.keys or ["model=rbm"])])
        model = beliefnets.load(folder)
    splits = DataModule("table", path=str(arguments.fasta), seed=arguments.seed).splits
    held, trained = (model.diagnose(part.x, sweeps=500, seed=0) for part in (splits.test, splits.train))
    best = np.corrcoef(held.covariances[0], trained.covariances[0])[0, 1]
    print(f"Correlation with the held-out covariances: samples {held.covariance_correlation:.3f}, training {best:.3f}")
    print(f"Their ratio: {held.covariance_correlation / best:.3f}. The chains mix in {held.mixing_sweeps:.0f} sweeps.")


if __name__ == "__main__":
    main()
