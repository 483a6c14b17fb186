"""What the parts ``everyday`` and ``release`` run under each commit. It may use only what 0.3.0 offers."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import beliefnets


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def per_sample(x, weight, calls):
    return np.median([seconds(beliefnets.log_projection, x, weight, "unit") for _ in range(calls + 1)][1:]) / len(x)


def likelihood():
    return [1e6 * per_sample(x, weight, 7) for x, weight in torch.load("cases.pt").values()]


def cliff():
    images = torch.load("cases.pt")["784×32"][0].view(-1, 1, 28, 28)
    x = torch.nn.functional.interpolate(images, 64, mode="bilinear", antialias=True).flatten(1)
    narrow, wide = (per_sample(x[:256], torch.svd_lowrank(x - 0.5, features)[2], 3) for features in (64, 128))
    return [wide / narrow]


def blobs(classes, rows):
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    return 1.2 * rng.normal(size=(classes, 16))[y] + rng.normal(size=(rows, 16)), y


def classes():
    model = beliefnets.PBNClassifier(random_state=0).fit(*blobs(3, 1500))
    few, many = (seconds(model.fit, *blobs(count, 1500)) for count in (3, 30))
    return many / few, 1000 / seconds(model.predict_proba, blobs(30, 1000)[0])


def cpu_seconds(function, *arguments, calls=1):
    began = time.process_time()
    for _ in range(calls):
        function(*arguments)
    return (time.process_time() - began) / calls


def table():
    x, y = make_classification(51_000, 20, n_informative=8, n_classes=3, random_state=0)

    models = beliefnets.PBNClassifier(random_state=0), RandomForestClassifier(200, random_state=0)
    for model in models:
        model.fit(x[:1000], y[:1000]).predict_proba(x[:3000])

    def ratio(method, *arguments, calls=1):
        rounds = [[cpu_seconds(getattr(one, method), *arguments, calls=calls) for one in models] for _ in range(5)]
        return np.median([ours / forest for ours, forest in rounds])

    return ratio("fit", x[:1000], y[:1000]), ratio("predict_proba", x[1000:]), ratio("predict_proba", x[:1], calls=20)


def categories():
    x, y = make_classification(3000, 20, n_informative=8, n_classes=3, random_state=0)
    towns = pd.Categorical([f"t{town}" for town in np.random.default_rng(0).permutation(len(y)) % 900])
    model = beliefnets.PBNClassifier(random_state=0).fit(x[:1000], y[:1000])
    return [cpu_seconds(model.fit, pd.DataFrame(x).add_prefix("x").assign(town=towns), y)]


def digits():
    x, y, new = (part.numpy() for part in torch.load("digits.pt"))
    # A small fit first loads every kernel.
    model = beliefnets.PBNClassifier(random_state=0).fit(x[y < 2], y[y < 2])
    fit, rate = cpu_seconds(model.fit, x, y), len(new) / cpu_seconds(model.predict_proba, new, calls=3)
    model.save("model.pt")
    return fit, rate, 1000 * cpu_seconds(model.predict_proba, new[:1], calls=5), Path("model.pt").stat().st_size / 1e6


def million():
    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    model, x = beliefnets.PBNClassifier(random_state=0).fit(*blobs(30, 1500)), blobs(30, 10**6)[0]
    Path("/proc/self/clear_refs").write_text("5")
    before, rate = megabytes("VmRSS"), len(x) / seconds(model.predict_proba, x)
    return rate, megabytes("VmHWM") - before - 30 * 8 * len(x) / 1e6


if __name__ == "__main__":
    torch.manual_seed(0)
    print(*globals()[sys.argv[1]]())
