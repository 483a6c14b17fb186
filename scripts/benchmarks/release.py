"""This checkout beside an earlier commit, in turn. Each figure is from a process of its own, with compiled kernels."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from beliefnets.data.reading import read_data
from beliefnets.settings.mnist import Mnist
from benchmarks.measuring import heading, row
from benchmarks.trained import SIZES, case

ANY_DEVICE = False
ROOT = Path(__file__).parents[2]
PROBES = Path(__file__).with_name("probes.py")


def run(device, repeats, commit, everyday=False):
    with tempfile.TemporaryDirectory() as name:
        folder, earlier = Path(name), Path(name, "earlier")
        earlier.mkdir()
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-xC", earlier], input=archive, check=True)
        compare(folder, (earlier, ROOT), commit, repeats, everyday)


def compare(folder, roots, commit, repeats, everyday):
    def start(root, *words, threads=True):
        environment = {k: v for k, v in os.environ.items() if threads or not k.endswith("_NUM_THREADS")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment |= {"PYTHONPATH": str(root / "src"), "PYTHONUNBUFFERED": "1"}
        command = [sys.executable, *map(str, words)]
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)

    def output(process):
        printed, _ = process.communicate()
        if process.returncode:
            sys.exit(f"{process.args} failed.")
        return printed

    def probe(*words):
        return lambda root: [*map(float, output(start(root, "-P", PROBES, *words)).split())]

    def command(*words, until=None):
        def seconds(root):
            began, place = time.perf_counter(), f"hydra.sweep.dir={tempfile.mkdtemp(dir=folder)}"
            process = start(root, "-m", "beliefnets", *words, *[place] * (words[0] == "train"), threads=False)
            if until is None:
                output(process)
                return [time.perf_counter() - began]
            with process:
                next(line for line in process.stdout if until in line)
                taken = time.perf_counter() - began
                process.kill()
            return [taken]

        return seconds

    def measure(names, function, times):
        rounds = [[function(root) for root in roots] for _ in range(times)]
        for place, name in enumerate(names):
            before, now = (statistics.median(one[side][place] for one in rounds) for side in (0, 1))
            row(name, f"{before:,.4g}", f"{now:,.4g}", f"{now / before:.2f}")

    if everyday:
        heading("Measure", commit, "Now", "Ratio")
        names = (
            f"{name}, over a forest's time" for name in ("Fitting 1,000 rows", "Predicting 50,000", "Predicting one")
        )
        measure([*names], probe("table"), repeats)
        measure(["Fitting 3,000 rows with a column of 900 categories, s"], probe("categories"), 1)
        splits = read_data(Mnist(train_per_class=100, test_per_class=200), 0)
        torch.save(
            [splits.train.x.view(-1, 28, 28), splits.train.y, splits.test.x.view(-1, 28, 28)], folder / "digits.pt"
        )
        measure(
            ["Fitting 1,000 digits, s", "Digits a second", "One digit, ms", "Their model, MB"],
            probe("digits"),
            min(repeats, 3),
        )
        return

    torch.save({size: case(size, 2000, "cpu") for size in SIZES}, folder / "cases.pt")
    np.savetxt(folder / "rows.csv", np.random.default_rng(0).random((10, 196)), "%.3f", ",")
    for root, job in zip(roots, ("job", "warm"), strict=True):
        output(start(root, "-m", "beliefnets", "train", f"hydra.run.dir={job}"))

    heading("Measure", commit, "Now", "Ratio")
    measure([f"Likelihood at {size}, µs a sample" for size in SIZES], probe("likelihood"), repeats)
    measure(["Likelihood at 4096×128 over 4096×64"], probe("cliff"), 1)
    names = "Fit of 1,500 × 16, 30 classes over 3", "`predict_proba` with those 30, rows a second"
    measure(names, probe("classes"), 1)
    measure(["Planning 100 seeds, s"], command("train", "-m", "seed=range(100)", until="Running"), 1)
    measure(["`predict` on ten rows, s"], command("predict", "job", "rows.csv", "--header", "0"), repeats)
    measure(["`scripts/run`, s"], command("train", "experiment=pbn_trials"), min(repeats, 3))
    rate, megabytes = probe("million")(ROOT)
    row("`predict_proba` on 1,000,000 rows, rows a second", "not run", f"{rate:,.0f}", "")
    row("Its MB beyond the input and the answer", "not run", f"{megabytes:,.0f}", "")
