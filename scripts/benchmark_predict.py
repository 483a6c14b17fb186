"""Time `beliefnets predict` on tables of growing length, and measure its peak memory.

usage: .venv/bin/python scripts/benchmark_predict.py [--rows 1 100000 1000000] [--formats csv parquet npy]

The model is the default PBN, trained on 300 rows of 10 features in 3 classes. One row gives the cost of starting.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FEATURES, CLASSES = 10, 3


def write_table(path: Path, rows: int) -> None:
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(rows)
    labels = np.arange(rows) % CLASSES
    x = (random.normal(size=(rows, FEATURES)) + 2 * np.eye(FEATURES)[labels]).round(4)
    frame = pd.DataFrame(x).add_prefix("x").assign(id=np.arange(rows), label=labels)
    if path.suffix == ".npy":
        np.save(path, x)
    else:
        getattr(frame, {".csv": "to_csv", ".parquet": "to_parquet"}[path.suffix])(path, index=False)


def run(*arguments: object) -> tuple[float, float]:
    """The command's seconds, and its peak resident memory in MB."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-m", "beliefnets", *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=("csv", "parquet", "npy"), default=["csv", "parquet", "npy"])
    options = parser.parse_args()
    # Another process writes the tables, because a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as writer:
        training, job, output = (Path(name, part) for part in ("training.csv", "job", "predictions.csv"))
        writer.submit(write_table, training, 300).result()
        data = "data=table", f"data.path={training}", "data.label=label", "data.id=id", "data.test_fraction=0"
        run("train", *data, "logger=none", f"hydra.run.dir={job}")
        print("| Format | Rows | Seconds | Peak MB |\n|---|--:|--:|--:|")
        for ending in options.formats:
            for rows in options.rows:
                table = Path(name, f"table.{ending}")
                writer.submit(write_table, table, rows).result()
                seconds, megabytes = run("predict", job, table, "-o", output)
                with output.open() as lines:
                    assert sum(1 for _ in lines) == rows + 1
                print(f"| {ending} | {rows:,} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
