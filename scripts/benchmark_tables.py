"""Five-fold accuracy of the classifiers, with their defaults, on scikit-learn's four small data sets.

Usage: .venv/bin/python scripts/benchmark_tables.py [PBNClassifier] [DBNClassifier]
"""

import argparse
import time

from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import beliefnets

DATA = ("iris", "wine", "breast_cancer", "digits")
CLASSIFIERS = ("PBNClassifier", "DBNClassifier")
VARIANTS = {
    "  CSFM alone": {"options": {"windows": 0}},
    "  the paper's": {"training": "generative"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("classifiers", nargs="*", help=f"by default: {' '.join(CLASSIFIERS)}")
    chosen = parser.parse_args().classifiers or CLASSIFIERS
    if not set(chosen) <= set(CLASSIFIERS):
        parser.error(f"choose from {', '.join(CLASSIFIERS)}")
    models = {"RBF SVM": make_pipeline(StandardScaler(), SVC())}
    models |= {name: getattr(beliefnets, name)(random_state=0) for name in chosen}
    if "PBNClassifier" in chosen:
        models |= {name: beliefnets.PBNClassifier(random_state=0, **change) for name, change in VARIANTS.items()}
    print(f"{'data':<15}{'model':<15}{'accuracy, %':>12}{'log-loss':>10}{'s a fold':>10}")
    for data in DATA:
        x, y = getattr(datasets, f"load_{data}")(return_X_y=True)
        for name, model in models.items():
            scoring = ["accuracy", "neg_log_loss"] if hasattr(model, "predict_proba") else ["accuracy"]
            began, folds = time.perf_counter(), StratifiedKFold(5, shuffle=True, random_state=0)
            scores = cross_validate(model, x, y, cv=folds, scoring=scoring, error_score="raise")
            loss = f"{-scores['test_neg_log_loss'].mean():.3f}" if len(scoring) > 1 else ""
            accuracy, seconds = 100 * scores["test_accuracy"].mean(), (time.perf_counter() - began) / 5
            print(f"{data:<15}{name:<15}{accuracy:>12.1f}{loss:>10}{seconds:>10.1f}", flush=True)


if __name__ == "__main__":
    main()
