"""One small model of a table and one of images, trained once."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from beliefnets.cli.main import main

LABELS = ["-1", "<b>", "=1+1"]


def _train(folder, *overrides):
    main(["train", "logger=none", "model.steps=3", *overrides, f"hydra.run.dir={folder / 'job'}"])
    return folder / "job"


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    """``new`` has the training file's columns, and ``x`` its rows as the model takes them."""
    folder, random = tmp_path_factory.mktemp("cells"), np.random.default_rng(0)
    y, sites = np.arange(150) % 3, random.integers(2, size=150)
    numbers = (random.normal(size=(150, 4)) + 2.5 * np.eye(4)[y]) * [1, 100, 0.01, 5]
    frame = pd.DataFrame(numbers, columns=["radius", "Mean Area", "=depth", "mass"]).assign(
        site=np.array(["@home", "lab"])[sites], name=[f"{row:04}" for row in range(150)], kind=np.array(LABELS)[y]
    )
    frame[:90].to_csv(folder / "cells.csv", index=False)
    roles = "data.label=kind", "data.id=name", "data.categorical=[site]"
    job = _train(folder, "data=table", f"data.path={folder / 'cells.csv'}", *roles)
    return SimpleNamespace(job=job, new=frame[90:].reset_index(drop=True), x=np.c_[numbers, np.eye(2)[sites]][90:])


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """Images of a bar across or down. ``new`` is a folder of classes, and ``x`` its pixels in order."""
    folder, random, pixels = tmp_path_factory.mktemp("bars"), np.random.default_rng(0), []
    for part, count in (("old", 20), ("new", 11)):
        for name, bar in (("across", np.s_[2:4]), ("down", np.s_[:, 3:5])):
            (folder / part / name).mkdir(parents=True)
            for number in range(count):
                image = random.integers(20, 90, (6, 8), np.uint8)
                image[bar] += 150
                Image.fromarray(image).save(folder / part / name / f"{number}.png")
                pixels.append(image)
    job = _train(folder, "data=folder", f"data.path={folder / 'old'}", "model.hidden=4")
    return SimpleNamespace(job=job, new=folder / "new", x=np.stack(pixels[40:]) / np.float32(255))
