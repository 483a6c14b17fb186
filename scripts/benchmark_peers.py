"""The default PBN beside scikit-learn's methods, on real tables and on the same folds.

Usage: .venv/bin/python scripts/benchmark_peers.py classify FOLDER   # ARFF files, with the label last
       .venv/bin/python scripts/benchmark_peers.py few FOLDER        # the same, from five rows of each class
       .venv/bin/python scripts/benchmark_peers.py unlabelled FOLDER # the same, with a tenth of the labels
       .venv/bin/python scripts/benchmark_peers.py missing FOLDER    # the same, with a fifth of the cells removed
       .venv/bin/python scripts/benchmark_peers.py regress FOLDER    # ARFF or CSV files, with a quantity last
       .venv/bin/python scripts/benchmark_peers.py wide FOLDER       # a CSV file whose label is the column labs
       .venv/bin/python scripts/benchmark_peers.py novelty FOLDER    # npz files of X, and y with 1 for an anomaly
       .venv/bin/python scripts/benchmark_peers.py outliers FOLDER   # the same, with the anomalies among the rows
       .venv/bin/python scripts/benchmark_peers.py reasons
       .venv/bin/python scripts/benchmark_peers.py speed

CatBoost comes with the extra `benchmark`.
docs/reference/results.md says where to get the tables, and gives the protocols.
"""

import argparse
import pickle
import resource
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from beliefnets import PBNClassifier, PBNDensity, PBNRegressor
from beliefnets.data.tables.base import Form
from beliefnets.data.tables.opening import open_table

MOST_ROWS, LEAST_IN_CLASS, MISSING_SHARE = 1500, 6, 0.2
RATIO = "root mean square error over the forest's, with a geometric mean"
ONLY = []


def read_frame(path):
    if ".arff" not in path.suffixes:
        return pd.read_csv(path)
    with open_table(path, Form()) as table:
        blocks = [pd.DataFrame(block.columns) for block in table.read(range(len(table.names)))]
    frame = pd.concat(blocks, ignore_index=True).replace("", None)
    for column in frame:
        kind = pd.CategoricalDtype(table.declared[column]) if column in table.declared else float
        frame[column] = frame[column].astype(kind)
    return frame.set_axis(table.names, axis=1)


def read_arff(path, seed):
    frame = read_frame(path)
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=seed)
    y = frame.pop(frame.columns[-1]).astype(str)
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


def catboost(kind, x, seed):
    """With its defaults, and with the gaps and the categories as they are."""
    import catboost

    names = list(x.select_dtypes("category").columns)
    model = getattr(catboost, kind)(
        cat_features=names, random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )
    return make_pipeline(
        FunctionTransformer(
            lambda rows: rows.assign(**{n: rows[n].map(str).astype(object).fillna("?") for n in names})
        ),
        model,
    )


def classify(path, seed):
    x, y = read_arff(path, seed)
    forest, boosting = RandomForestClassifier(200, random_state=seed), HistGradientBoostingClassifier(random_state=seed)
    models = {
        "PBN": lambda: PBNClassifier(random_state=seed),
        "forest": lambda: coded(forest),
        "CatBoost": lambda: catboost("CatBoostClassifier", x, seed),
        "boosting": lambda: coded(boosting),
        "logistic": lambda: coded(LogisticRegression(max_iter=1000)),
        "calibrated forest": lambda: coded(CalibratedClassifierCV(forest, cv=3)),
        "calibrated boosting": lambda: coded(CalibratedClassifierCV(boosting, cv=3)),
    }
    for train, test in folds(x, y, seed):
        for name, model in chosen(models):
            p = model.fit(x.iloc[train], y[train]).predict_proba(x.iloc[test])
            yield "accuracy, %", name, 100 * np.mean(model.classes_[p.argmax(1)] == y[test])
            yield "log-loss, nats", name, log_loss(y[test], p, labels=model.classes_)
            if name == "PBN":
                sets = model.predict_set(x.iloc[test], 0.9)
                yield "coverage of 90% sets, %", name, 100 * sets[model.classes_ == y[test, None]].mean()
                yield "classes in a set", name, sets.sum(1).mean()


def few(path, seed):
    x, y = read_arff(path, seed)
    models = {"PBN": lambda: PBNClassifier(random_state=seed), "logistic": lambda: coded(LogisticRegression())}
    for train, test in folds(x, y, seed):
        first = np.concatenate([train[y[train] == label][:5] for label in np.unique(y)])
        for name, model in chosen(models):
            yield "accuracy, %", name, 100 * model.fit(x.iloc[first], y[first]).score(x.iloc[test], y[test])


def unlabelled(path, seed):
    x, y = read_arff(path, seed)
    for train, test in folds(x, y, seed):
        members = (train[y[train] == label] for label in np.unique(y))
        known = np.isin(train, np.concatenate([rows[: max(2, round(len(rows) / 10))] for rows in members]))
        given = {
            "labelled alone": (train[known], y[train[known]]),
            "all rows": (train, np.where(known, y[train], None)),
        }
        for name, (rows, labels) in given.items():
            model = PBNClassifier(random_state=seed).fit(x.iloc[rows], labels)
            yield "accuracy, %", name, 100 * model.score(x.iloc[test], y[test])


def regress(path, seed):
    x = read_frame(path)
    x = x.sample(min(len(x), 1000), random_state=seed)
    y, errors = x.pop(x.columns[-1]).to_numpy(float), defaultdict(float)
    models = {
        "PBN": lambda: PBNRegressor(random_state=seed, calibration_folds=0),
        "forest": lambda: coded(RandomForestRegressor(200, random_state=seed)),
        "CatBoost": lambda: catboost("CatBoostRegressor", x, seed),
    }
    for train, test in KFold(3, shuffle=True, random_state=seed).split(x):
        for name, model in chosen(models, always="forest"):
            errors[name] += np.sum((model.fit(x.iloc[train], y[train]).predict(x.iloc[test]) - y[test]) ** 2)
            if name == "PBN":
                low, high = model.predict_interval(x.iloc[test], 0.9).T
                yield "coverage of 90% intervals, %", name, 100 * np.mean((low <= y[test]) & (y[test] <= high))
    yield from ((RATIO, name, np.sqrt(error / errors["forest"])) for name, error in errors.items())


def wide(path, seed):
    y = (x := read_frame(path)).pop("labs").to_numpy(str)
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for train, test in folds(x, y, seed):
        for name, model in chosen({"PBN": lambda: PBNClassifier(random_state=seed), "logistic": lambda: linear}):
            began = time.process_time()
            model.fit(x.iloc[train], y[train])
            yield "seconds of CPU for one fit", name, time.process_time() - began
            yield "accuracy, %", name, 100 * model.score(x.iloc[test], y[test])
            yield "pickled size, MB", name, len(pickle.dumps(model)) / 1e6


def chosen(models, always=None):
    return ((name, make()) for name, make in models.items() if name in (ONLY or models) or name == always)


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


def reasons(seed):
    """Three of twelve columns decide, and three more follow those. A row is clear if the model is 90% sure of it."""
    random = np.random.default_rng(seed)
    x, true = random.normal(size=(900, 12)), random.permutation(12)[:6].reshape(2, 3)
    x[:, true[1]] = 0.6 * x[:, true[0]] + 0.8 * x[:, true[1]]
    a, b, c = x[:, true[0]].T
    for name, signal in {"linear": 2 * a - 1.5 * b + c, "curved": 2 * a * b + 2 * np.abs(c) - 1.6}.items():
        noisy, task = signal + 0.5 * random.normal(size=len(x)), "top reason is a true column, %"
        classifier = PBNClassifier(random_state=seed).fit(x[:600], noisy[:600] > 0)
        clear = x[600:][classifier.predict_proba(x[600:]).max(1) > 0.9]
        yield name, task, "classifier", 100 * np.isin(classifier.contributions(clear).argmax(1), true[0]).mean()
        parts = PBNRegressor(random_state=seed).fit(x[:600], noisy[:600]).contributions(x[600:])
        yield name, task, "regressor", 100 * np.isin(np.abs(parts).argmax(1), true[0]).mean()


def speed():
    # The first fit imports Lightning, and is not shown.
    for number, rows in enumerate((100, 1000, 10_000, 100_000)):
        x, y = make_classification(rows, 20, n_informative=10, n_redundant=0, random_state=0)
        models = {
            "classifier": lambda: PBNClassifier(random_state=0),
            "regressor": lambda: PBNRegressor(random_state=0),
        }
        for name, model in chosen(models):
            began = time.process_time()
            model.fit(x, y if name == "classifier" else x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + y)
            seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            if number:
                size = len(pickle.dumps(model)) / 1e6
                print(f"{name}, {rows:>7,} × 20: {seconds:5.1f} s of CPU, {size:.1f} MB, peak so far {peak:,.0f} MB")


def main():
    tasks = {task.__name__: task for task in (classify, few, unlabelled, regress, wide, missing, novelty, outliers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=[*tasks, "reasons", "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1, help="repeats, each with other rows and folds (default: 1)")
    parser.add_argument("--first-seed", type=int, default=0, help="others than the manual's are for choosing settings")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL", help="such as PBN forest (default: all)")
    arguments = parser.parse_args()
    ONLY.extend(arguments.only)
    warnings.simplefilter("ignore")  # of classes too small for the peers' folds, and of imputers that stop early
    threadpool_limits(1)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.task == "speed":
        return speed()
    if arguments.task == "reasons":
        return print_tables([row for seed in seeds for row in reasons(seed)])
    endings = {".npz"} if arguments.task in ("novelty", "outliers") else {".arff", ".csv"}
    paths = (
        sorted(path for path in arguments.folder.iterdir() if endings & {*path.suffixes}) if arguments.folder else []
    )
    if not paths:
        parser.error("give a folder that holds the tables")
    names = {path: path.name.removesuffix(".gz").rpartition(".")[0] for path in paths}
    return print_tables(
        [(names[path], *row) for path in paths for seed in seeds for row in tasks[arguments.task](path, seed)]
    )


def print_tables(rows):
    for title, part in pd.DataFrame(rows, columns=["table", "title", "model", "value"]).groupby("title", sort=False):
        means = part.pivot_table("value", "table", "model", sort=False)
        means.loc["mean"] = np.exp(np.log(means).mean()) if title == RATIO else means.mean()
        print(f"\n{title}\n{means.round(3 if means.abs().max().max() < 4 else 2).to_string()}")


if __name__ == "__main__":
    main()
