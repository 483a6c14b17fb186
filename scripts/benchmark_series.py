"""The model of series on the archives' sets, on spoken digits and on textures, and aeon's methods beside it.

Usage: .venv/bin/python scripts/benchmark_series.py series FOLDER [--aeon PYTHON]  # a subfolder for each set
       .venv/bin/python scripts/benchmark_series.py sounds FOLDER                  # files named DIGIT_SPEAKER_TAKE.wav
       .venv/bin/python scripts/benchmark_series.py images FILE...                 # npz files of X_train, X_test, y_…

PYTHON is that of an environment with aeon. docs/reference/results.md says where to get the data.
"""

import argparse
import os
import pickle
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from beliefnets import PBNClassifier, PBNDensity
from beliefnets.data.series.ts import read_ts
from beliefnets.data.tables.base import Form

# It answers one set after another, so that it compiles once and then takes turns with our model.
PEER = """
import pickle, sys, time, warnings
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
import torch
torch.set_num_threads(1)
warnings.simplefilter("ignore")
while True:
    name, x, y, test, truth = pickle.load(sys.stdin.buffer)
    model = {"MiniRocket": MiniRocketClassifier, "MultiRocket-Hydra": MultiRocketHydraClassifier}[name]
    began = time.process_time()
    right = (model(random_state=0).fit(x, y).predict(test) == truth).mean()
    print(right, time.process_time() - began, flush=True)
"""


def evened(series, length):
    """For the peers, which take neither gaps nor unequal lengths: gaps bridged, and each series stretched."""

    def channel(values):
        known = np.flatnonzero(~np.isnan(values))
        return np.interp(np.linspace(0, len(values) - 1, length), known, values[known])

    return np.array([[*map(channel, own)] for own in series])


def series(arguments):
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | one_thread}
    peer, rows = arguments.aeon and subprocess.Popen([arguments.aeon, "-c", PEER], **pipes), []
    folders = sorted(path for path in arguments.paths[0].iterdir() if path.is_dir())
    sets = {f.name: [read_ts(next(f.glob(f"*_{part}.ts*")), Form()) for part in ("TRAIN", "TEST")] for f in folders}
    # Each method first compiles on the smallest set of one channel and of several, which is not counted.
    by_size = sorted((train for train, _ in sets.values()), key=lambda own: sum(map(np.size, own.series)))
    warm = [(None, [next(own for own in by_size if (len(own.series[0]) > 1) == several)] * 2) for several in (0, 1)]
    for name, (train, test) in [*warm, *sets.items()]:
        y, truth, length = np.array(train.labels), np.array(test.labels), max(own.shape[1] for own in train.series)
        kind = "uneven" if np.isnan(train.padded()).any() else "even"
        for seed in range(arguments.seeds if name else 1):
            began = time.process_time()
            right = PBNClassifier(modality="series", random_state=seed).fit(train.series, y).score(test.series, truth)
            rows.append((kind, name, "PBN", 100 * right, time.process_time() - began))
        for method in ("MiniRocket", "MultiRocket-Hydra")[: 1 if kind == "uneven" else 2] if peer else ():
            pickle.dump((method, evened(train.series, length), y, evened(test.series, length), truth), peer.stdin)
            peer.stdin.flush()
            right, seconds = map(float, peer.stdout.readline().split())
            rows.append((kind, name, method, 100 * right, seconds))
    if peer:
        peer.kill()
    for kind, part in pd.DataFrame(rows, columns=["kind", "set", "model", "accuracy", "seconds"]).groupby("kind"):
        table = part.pivot_table(["accuracy", "seconds"], "set", "model", sort=False)
        table.loc["mean"] = table.mean()
        print(f"\nSets of {kind} series: accuracy in %, and seconds of CPU to fit and predict")
        print(table.round(2).to_string())


def sounds(arguments):
    files = np.array(sorted(map(str, arguments.paths[0].rglob("*.wav"))))
    y, speakers = np.array([Path(file).stem.split("_")[:2] for file in files]).T
    found = {}
    for speaker in np.unique(speakers):
        held, options = speakers == speaker, {"data.group": speakers[speakers != speaker]}
        models = (
            PBNClassifier(modality="series", options=options, random_state=seed) for seed in range(arguments.seeds)
        )
        found[speaker] = np.mean(
            [100 * model.fit(files[~held], y[~held]).score(files[held], y[held]) for model in models]
        )
    print(pd.Series(found | {"mean": np.mean([*found.values()])}).round(1).to_string())


def images(arguments):
    for path in arguments.paths:
        data, found = np.load(path), []
        for seed in range(arguments.seeds):
            if "masks" in data:
                p_values = PBNDensity(random_state=seed).fit(data["X_train"]).novelty_p_values(data["X_test"])
                found.append(100 * roc_auc_score(data["y_test"], -p_values))
            else:
                model = PBNClassifier(random_state=seed).fit(data["X_train"], data["y_train"])
                found.append(100 * model.score(data["X_test"], data["y_test"]))
        print(f"{path.stem}: {'AUROC' if 'masks' in data else 'accuracy'} {np.mean(found):.1f}%")


def main():
    tasks = {task.__name__: task for task in (series, sounds, images)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--seeds", type=int, default=1, help="repeats of our model (default: 1)")
    parser.add_argument("--aeon", metavar="PYTHON", help="also runs MiniRocket and MultiRocket-Hydra")
    arguments = parser.parse_args()
    threadpool_limits(1)
    tasks[arguments.task](arguments)


if __name__ == "__main__":
    main()
