"""`beliefnets predict` on tables of 10 features and 3 classes, with the default PBN. One row shows the start-up."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import command, heading, row

ANY_DEVICE = False
FEATURES, CLASSES = 10, 3


def write_table(path, rows):
    random = np.random.default_rng(rows)
    labels = np.arange(rows) % CLASSES
    x = (random.normal(size=(rows, FEATURES)) + 2 * np.eye(FEATURES)[labels]).round(4)
    frame = pd.DataFrame(x).add_prefix("x").assign(id=np.arange(rows), label=labels)
    if path.suffix == ".npy":
        np.save(path, x)
    else:
        getattr(frame, {".csv": "to_csv", ".parquet": "to_parquet"}[path.suffix])(path, index=False)


def run(device, repeats):
    with tempfile.TemporaryDirectory() as name:
        training, job, output = (Path(name, part) for part in ("training.csv", "job", "predictions.csv"))
        write_table(training, 300)
        data = "data=table", f"data.path={training}", "data.label=label", "data.id=id", "data.test_fraction=0"
        command("train", *data, "logger=none", f"hydra.run.dir={job}")
        heading("Format", "Rows", "Seconds", "Peak MB")
        for ending in ("csv", "parquet", "npy"):
            for rows in (1, 100_000, 1_000_000):
                write_table(table := Path(name, f"table.{ending}"), rows)
                seconds, megabytes, _ = command("predict", job, table, "-o", output)
                with output.open() as lines:
                    assert sum(1 for _ in lines) == rows + 1
                row(ending, f"{rows:,}", f"{seconds:.1f}", f"{megabytes:.0f}")
