"""A table's samples and filled cells, on real tables.

Usage: .venv/bin/python scripts/benchmark_samples.py samples FOLDER   # ARFF or CSV files, with the label last
       .venv/bin/python scripts/benchmark_samples.py gaps FOLDER [--peers]
       .venv/bin/python scripts/benchmark_samples.py speed

docs/reference/results.md says where to get the tables, and gives the protocols.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from beliefnets import PBNDensity
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.opening import open_table

MOST_ROWS, MOST_MISSING, LEAST_COLUMNS, DRAWS = 1000, 0.2, 4, 5


def read(path):
    """The complete rows, without the columns that are often missing or constant."""
    if ".csv" in path.suffixes:
        frame = pd.read_csv(path).astype(float)
    else:
        with open_table(path, Form()) as table:
            frame = pd.concat(pd.DataFrame(block.columns) for block in table.read(range(len(table.names))))
        kinds = {column: "category" if column in table.declared else float for column in frame}
        frame = frame.replace("", None).astype(kinds).set_axis(table.names, axis=1)
    frame = frame.loc[:, frame.isna().mean() < MOST_MISSING].dropna()
    return frame.loc[:, frame.nunique() > 1]


def some_rows(frame, seed):
    return frame.sample(min(len(frame), MOST_ROWS), random_state=seed).reset_index(drop=True)


def codes(frame, like):
    """Each category as its place among those of ``like``."""
    columns = [
        pd.Categorical(frame[name], kind.categories).codes if hasattr(kind, "categories") else frame[name]
        for name, kind in like.dtypes.items()
    ]
    return np.column_stack(columns).astype(float)


def judge_samples(frame, train, unseen, drawn, seed):
    train, unseen, drawn = (codes(part, frame) for part in (train, unseen, drawn))
    forest = RandomForestClassifier(60, min_samples_leaf=2, random_state=seed)
    folds, is_drawn = StratifiedKFold(3, shuffle=True, random_state=seed), np.arange(2 * len(drawn)) >= len(drawn)
    yield "a forest's AUC", cross_val_score(forest, np.r_[unseen, drawn], is_drawn, cv=folds, scoring="roc_auc").mean()
    real = codes(frame, frame)
    impossible = ((drawn < 0) & (real >= 0).all(0)) | ((drawn % 1 != 0) & (real % 1 == 0).all(0))
    yield "rows with an impossible cell, %", 100 * impossible.any(1).mean()
    scale = np.where(real.std(0) > 0, real.std(0), 1)
    near, far = (cdist(drawn / scale, part / scale, "cityblock").min(1) for part in (train, unseen))
    yield "nearer to a training row, %", 100 * np.where(np.isclose(near, far), 0.5, near < far).mean()


def samples(frame, seed):
    frame = some_rows(frame, seed)
    train, unseen = frame[: (half := len(frame) // 2)], frame[half : 2 * half]
    drawn = pd.DataFrame(PBNDensity(random_state=seed).fit(train).sample(half), columns=frame.columns)
    yield from judge_samples(frame, train, unseen, drawn, seed)


def numbers_of(frame, seed):
    """The numeric columns with more than two values, or None if there are too few."""
    numbers = some_rows(frame, seed).select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() > 2]
    return numbers.to_numpy(float) if numbers.shape[1] >= LEAST_COLUMNS else None


def gap_masks(x, seed):
    """At random, and in every second column by the kept column that is most correlated with it."""
    random, z = np.random.default_rng(seed), stats.zscore(x)
    dependent, kept = np.zeros(x.shape, bool), z[:, ::2]
    causes = kept[:, np.abs(kept.T @ z[:, 1::2]).argmax(0)]
    dependent[:, 1::2] = random.random(causes.shape) < special.expit(3 * causes - 1)
    return {"random": random.random(x.shape) < MOST_MISSING, "dependent": dependent}


def error_of(filled, x, mask):
    return np.sqrt(np.mean(((filled - x) / x.std(0))[mask] ** 2))


def covers(copies, truth):
    """Whether each column's 95% interval for its mean, by Rubin's rules, holds the true one."""
    copies = np.array(copies)
    within, means = copies.var(1, ddof=1).mean(0) / copies.shape[1], copies.mean(1)
    between = (1 + 1 / len(copies)) * means.var(0, ddof=1)
    freedom = (len(copies) - 1) * (1 + within / np.maximum(between, 1e-9 * within)) ** 2
    return np.abs(means.mean(0) - truth) <= stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


def gaps(frame, seed, peers):
    if (x := numbers_of(frame, seed)) is None:
        return
    for kind, mask in gap_masks(x, seed).items():
        holed = np.where(mask, np.nan, x)
        model = PBNDensity(random_state=seed, calibration_folds=0).fit(holed)
        yield f"{kind}: error", error_of(model.impute(holed), x, mask)
        if peers:
            forest = RandomForestRegressor(30, max_features=0.5, random_state=seed)
            yield f"{kind}: forests", error_of(IterativeImputer(forest, max_iter=4).fit_transform(holed), x, mask)
        covered = covers(model.impute(holed, draws=DRAWS, random_state=seed), x.mean(0))
        if (is_continuous := mask.any(0) & (x % 1 != 0).any(0)).any():
            yield f"{kind}: coverage, %", 100 * covered[is_continuous].mean()


def speed():
    x = make_classification(2000, 20, n_informative=10, n_redundant=0, random_state=0)[0]
    x[:, ::2] = (3 * x[:, ::2]).round()
    model, began = PBNDensity(random_state=0).fit(x), time.process_time()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.sample(100_000)
    seconds, grown = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"100,000 samples of 20 columns: {seconds:.1f} s of CPU time. The peak memory grew by {grown / 1e3:.0f} MB.")


def main():
    tasks = {"samples": samples, "gaps": lambda frame, seed: gaps(frame, seed, arguments.peers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=[*tasks, "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1, help="repeats, each with other rows and gaps (default: 1)")
    parser.add_argument("--peers", action="store_true", help="also fill the gaps by forests, which is slow")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # of wild cells, and of imputers that stop early
    threadpool_limits(1)
    if arguments.task == "speed":
        return speed()
    paths = sorted([*arguments.folder.glob("*.arff*"), *arguments.folder.glob("*.csv*")]) if arguments.folder else []
    if not paths:
        parser.error("give a folder that holds the tables")
    found = pd.DataFrame(
        {"table": path.name.removesuffix(".gz").rpartition(".")[0], "measure": measure, "value": value}
        for path in paths
        for seed in range(arguments.seeds)
        for measure, value in tasks[arguments.task](read(path), seed)
    ).pivot_table("value", "table", "measure", sort=False)
    return print(pd.concat([found, found.mean().to_frame("mean").T]).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
