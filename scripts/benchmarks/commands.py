"""Whole commands, from the start of Python to its exit, with every core. The memory is that of the largest process."""

import re
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import command, heading, row

ANY_DEVICE = False


def run(device, repeats):
    def measure(name, times, *arguments, **options):
        seconds, megabytes, printed = zip(*(command(*arguments, **options) for _ in range(times)), strict=True)
        errors = re.findall(r"^ pbn_generative +(\d[\d. ±]*%)", printed[0], re.MULTILINE)
        row(name, f"{statistics.median(seconds):.2f}", f"{max(megabytes):.0f}", *(errors or [""]))

    heading("Command", "Seconds", "Peak MB", "Test error")
    with tempfile.TemporaryDirectory() as name:
        job, rows = Path(name, "job"), Path(name, "rows.csv")
        command("train", f"hydra.run.dir={job}")
        np.savetxt(rows, np.random.default_rng(0).random((10, 196)), "%.3f", ",")
        measure("`beliefnets --help`", repeats, "--help")
        measure("`beliefnets train model.hiden=3`", repeats, "train", "model.hiden=3", code=1)
        measure("`beliefnets predict` on ten rows", repeats, "predict", job, rows, "--header", "0")
        trials = "train", "experiment=pbn_trials"
        measure("`scripts/run`, compiling the kernels", 1, *trials, NUMBA_CACHE_DIR=str(Path(name, "cache")))
        measure("`scripts/run` again", 1, *trials)
        measure("`beliefnets train experiment=mnist_csfm`", 1, "train", "experiment=mnist_csfm")
