"""The default PBN beside scikit-learn's methods, on real tables and on the same folds.

Usage: .venv/bin/python scripts/benchmark_peers.py classify FOLDER   # ARFF files, with the label last
       .venv/bin/python scripts/benchmark_peers.py missing FOLDER    # the same, with a fifth of the cells removed
       .venv/bin/python scripts/benchmark_peers.py novelty FOLDER    # npz files of X, and y with 1 for an anomaly
       .venv/bin/python scripts/benchmark_peers.py outliers FOLDER   # the same, with the anomalies among the rows
       .venv/bin/python scripts/benchmark_peers.py speed

docs/reference/results.md says where to get the tables, and gives the protocols.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from beliefnets import PBNClassifier, PBNDensity
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.opening import open_table

MOST_ROWS, LEAST_IN_CLASS, MISSING_SHARE = 1500, 6, 0.2


def read_arff(path, seed):
    with open_table(path, Form()) as table:
        blocks = [pd.DataFrame(block.columns) for block in table.read(range(len(table.names)))]
    frame = pd.concat(blocks, ignore_index=True).replace("", None)
    for column in frame:
        kind = pd.CategoricalDtype(table.declared[column]) if column in table.declared else float
        frame[column] = frame[column].astype(kind)
    frame = frame.set_axis(table.names, axis=1).sample(min(len(frame), MOST_ROWS), random_state=seed)
    y = frame.pop(table.names[-1]).astype(str)
    kept = y.map(y.value_counts()) >= LEAST_IN_CLASS
    return frame[kept].dropna(axis=1, how="all"), y[kept].to_numpy(str)


def coded(*steps, fill=True):
    """Median-filled, standardised and one-hot columns. A missing category is one more category."""
    numbers = make_pipeline(SimpleImputer(strategy="median") if fill else "passthrough", StandardScaler())
    hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    kinds = (make_column_selector(dtype_include=kind) for kind in ("number", "category"))
    return make_pipeline(make_column_transformer(*zip((numbers, hot), kinds, strict=True)), *steps)


def folds(x, y, seed):
    return StratifiedKFold(3, shuffle=True, random_state=seed).split(x, y)


def classify(path, seed):
    forest, boosting = RandomForestClassifier(200, random_state=seed), HistGradientBoostingClassifier(random_state=seed)
    models = {
        "PBN": PBNClassifier(random_state=seed),
        "forest": coded(forest),
        "boosting": coded(boosting),
        "logistic": coded(LogisticRegression(max_iter=1000)),
        "calibrated forest": coded(CalibratedClassifierCV(forest, cv=3)),
        "calibrated boosting": coded(CalibratedClassifierCV(boosting, cv=3)),
    }
    x, y = read_arff(path, seed)
    for train, test in folds(x, y, seed):
        for name, model in models.items():
            p = model.fit(x.iloc[train], y[train]).predict_proba(x.iloc[test])
            yield "accuracy, %", name, 100 * np.mean(model.classes_[p.argmax(1)] == y[test])
            yield "log-loss, nats", name, log_loss(y[test], p, labels=model.classes_)


def missing(path, seed):
    x, y = read_arff(path, seed)
    removed = np.random.default_rng(seed).random(x.shape) < MISSING_SHARE
    gappy, numeric = x.mask(removed), x.select_dtypes("number").columns
    # Boosting takes gaps and categories as they are.
    models = {"PBN": PBNClassifier(random_state=seed), "boosting": HistGradientBoostingClassifier(random_state=seed)}
    for train, test in folds(x, y, seed):
        for name, model in models.items():
            before, after = (100 * model.fit(z.iloc[train], y[train]).score(z.iloc[test], y[test]) for z in (x, gappy))
            yield "accuracy with gaps, %", name, after
            yield "accuracy lost, points", name, before - after
        if not len(numeric):
            continue
        # Neither imputer sees the labels. The peer has the categories too, one-hot.
        peer = coded(IterativeImputer(random_state=seed), fill=False).fit(gappy.iloc[train])
        scaler = peer[0].transformers_[0][1][-1]
        ours = PBNDensity(random_state=seed, calibration_folds=0).fit(gappy.iloc[train]).impute(gappy.iloc[test])
        guesses = {
            "PBN": ours[numeric].to_numpy(),
            "IterativeImputer": scaler.inverse_transform(peer.transform(gappy.iloc[test])[:, : len(numeric)]),
            "column means": gappy.iloc[test][numeric].fillna(gappy.iloc[train][numeric].mean()).to_numpy(),
        }
        truth, asked = x.iloc[test][numeric].to_numpy(), gappy.iloc[test][numeric].isna().to_numpy()
        for name, guess in guesses.items():
            errors = ((guess - truth) / x[numeric].std().to_numpy())[asked]
            yield "root mean square error of filled numbers, in deviations", name, np.sqrt(np.nanmean(errors**2))


def novelty(path, seed):
    with np.load(path) as arrays:
        x, y, random = arrays["X"].astype(float), arrays["y"], np.random.default_rng(seed)
    normal, anomalies = random.permutation(x[y == 0]), random.permutation(x[y == 1])[:500]
    train, ordinary = np.split(normal, [min(len(normal) // 2, 1000)])
    test = np.vstack([ordinary[:1500], anomalies])
    truth, scaler = np.arange(len(test)) >= len(test) - len(anomalies), StandardScaler().fit(train)
    model, neighbours = PBNDensity(random_state=seed).fit(train), NearestNeighbors().fit(scaler.transform(train))
    p_values = model.novelty_p_values(test)
    scores = {
        "PBN's p-values": -p_values,
        "PBN's density": -model.score_samples(test),
        "nearest neighbours": neighbours.kneighbors(scaler.transform(test))[0].mean(1),
        "isolation forest": -IsolationForest(random_state=seed).fit(train).score_samples(test),
    }
    yield from (("AUROC, %", name, 100 * roc_auc_score(truth, score)) for name, score in scores.items())
    yield "false alarms at a rate of 5%, %", "PBN's p-values", 100 * np.mean(p_values[~truth] <= 0.05)


def outliers(path, seed):
    with np.load(path) as arrays:
        rows = np.random.default_rng(seed).permutation(len(arrays["y"]))[:2000]
        x, truth = arrays["X"][rows].astype(float), arrays["y"][rows] == 1
    model, standardised = PBNDensity(random_state=seed, calibration_folds=0), StandardScaler().fit_transform(x)
    flagged = model.fit_predict(x) == -1
    scores = {
        "PBN": model.outlier_scores_,
        "isolation forest": -IsolationForest(random_state=seed).fit(x).score_samples(x),
        "local outlier factor": -LocalOutlierFactor().fit(standardised).negative_outlier_factor_,
        "the same, unscaled": -LocalOutlierFactor().fit(x).negative_outlier_factor_,
    }
    yield from (("AUROC, %", name, 100 * roc_auc_score(truth, score)) for name, score in scores.items())
    yield "false alarms at a rate of 5%, %", "PBN", 100 * flagged[~truth].mean()
    yield (
        "flagged at a rate of 5% if the anomalies are left out, %",
        "PBN",
        100 * np.mean(model.fit_predict(x[~truth]) == -1),
    )


def speed():
    # The first fit imports Lightning, and is not shown.
    for number, rows in enumerate((100, 1000, 10_000, 100_000)):
        x, y = make_classification(rows, 20, n_informative=10, n_redundant=0, random_state=0)
        began = time.perf_counter()
        model = PBNClassifier(random_state=0).fit(x, y)
        if number:
            print(f"{rows:>7,} × 20: {time.perf_counter() - began:5.1f} s, {len(pickle.dumps(model)) / 1e6:.1f} MB")


def main():
    tasks = {"classify": classify, "missing": missing, "novelty": novelty, "outliers": outliers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=[*tasks, "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1, help="repeats, each with other rows and folds (default: 1)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # of classes too small for the peers' folds, and of imputers that stop early
    threadpool_limits(1)
    if arguments.task == "speed":
        return speed()
    paths = (
        sorted(arguments.folder.glob("*.npz" if arguments.task in ("novelty", "outliers") else "*.arff*"))
        if arguments.folder
        else []
    )
    if not paths:
        parser.error("give a folder that holds the tables")
    rows = [
        (path.name.removesuffix(".gz").rpartition(".")[0], *found)
        for path in paths
        for seed in range(arguments.seeds)
        for found in tasks[arguments.task](path, seed)
    ]
    for title, part in pd.DataFrame(rows, columns=["table", "title", "model", "value"]).groupby("title", sort=False):
        means = part.pivot_table("value", "table", "model", sort=False)
        means.loc["mean"] = means.mean()
        print(f"\n{title}\n{means.round(3 if means.abs().max().max() < 4 else 2).to_string()}")
    return None


if __name__ == "__main__":
    main()
