"""Fitting a support vector machine with LIBSVM, and choosing its cost and its kernel's width."""

__all__ = ["SVMRecipe"]

import dataclasses
import warnings
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from beliefnets.data.splits import Splits, labels_of
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.baselines.svm import SVM, kernel_matrix
from beliefnets.settings.baselines import Svm
from beliefnets.settings.rules import known
from beliefnets.training.baselines.layerless import LayerlessRecipe
from beliefnets.training.cross_fit import folds_of
from beliefnets.training.starting import inner_model

# Of equally good values the first wins, so the usual ones come first.
_COSTS, _GAMMAS = (10.0, 1.0, 100.0), (1.0, 0.5, 2.0, 0.25, 4.0, 0.1)
_FOLDS = 5
_CACHE_MEGABYTES, _MOST_STEPS = 1000, 10_000_000


class SVMRecipe(LayerlessRecipe[Svm]):
    """``model=svm``: a support vector machine for each pair of classes."""

    settings_class = Svm
    calibrates_cheaply = True
    scores_hold_priors = False

    def fit_scaled(self, x: Tensor, splits: Splits, start: Model | None) -> Model:
        y = labels_of(splits, "svm")
        if start is not None:
            # Only a check: the problem is convex, so the solution does not depend on a start.
            inner_model(start, SVM)
        centre, variance = x.mean(0), float(x.var(0, correction=0).sum())
        x = x - centre
        self.settings = settings = self._search(x, y, splits.groups, variance)
        gamma, kernel = known(settings.gamma) / variance, settings.kernel.removesuffix("nomial")
        machine = _solve(x, y, C=settings.cost, kernel=kernel, gamma=gamma, degree=settings.degree, coef0=1)

        svm = SVM(x.shape[1], machine.n_support_.tolist(), settings.kernel, gamma, settings.degree)
        svm.centre.copy_(centre)
        svm.vectors.copy_(x[machine.support_])
        # LIBSVM leaves out each vector's own class, and signs the weights by the order within a pair.
        others = torch.arange(len(svm.counts)) != y[machine.support_, None]
        svm.coefficients[others] = torch.from_numpy(machine.dual_coef_).abs().T.flatten()
        # For two classes scikit-learn turns the sign round, so that its margin is that of the second.
        intercepts = machine.intercept_ * (-1 if len(svm.counts) == 2 else 1)
        for (first, second), value in zip(combinations(range(len(svm.counts)), 2), intercepts, strict=True):
            svm.intercepts[first, second], svm.intercepts[second, first] = value, -value
        return svm

    def _search(self, x: Tensor, y: Tensor, groups: Tensor | None, variance: float) -> Svm:
        """The settings, with the cost and γ of the fewest errors in cross-validation in place of nulls."""
        settings, generator = self.settings, self.generator("search")
        if settings.cost and settings.gamma:
            return settings
        rows = torch.randperm(len(x), generator=generator)[: settings.search_samples]
        x, y = x[rows].double(), y[rows]
        folds = folds_of(y, None if groups is None else groups[rows], _FOLDS, generator)
        tests = [held for fold in folds.unique() if len(y[~(held := folds == fold)].unique()) > 1]
        errors = {}
        for gamma in [settings.gamma] if settings.gamma else _GAMMAS:
            gram = kernel_matrix(x, x, settings.kernel, gamma / variance, settings.degree)
            for cost in [settings.cost] if settings.cost else _COSTS:
                errors[cost, gamma] = sum(_errors(gram, y, held, cost) for held in tests)
        cost, gamma = min(errors, key=errors.__getitem__)
        return dataclasses.replace(settings, cost=cost, gamma=gamma)


def _errors(gram: Tensor, y: Tensor, held: Tensor, cost: float) -> int:
    known_columns = gram[:, ~held]
    machine = _solve(known_columns[~held], y[~held], C=cost, kernel="precomputed")
    return int((machine.predict(known_columns[held].numpy()) != y[held].numpy()).sum())


def _solve(x: Tensor, y: Tensor, **options: Any) -> Any:
    from sklearn.exceptions import ConvergenceWarning  # scikit-learn takes a second to import
    from sklearn.svm import SVC

    # It draws nothing, but without a seed it would move NumPy's global generator.
    machine = SVC(cache_size=_CACHE_MEGABYTES, max_iter=_MOST_STEPS, random_state=0, **options)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            warnings.simplefilter("error", ConvergenceWarning)
            return machine.fit(x.numpy(), y.numpy())
    except (ConvergenceWarning, ValueError):
        raise BeliefnetsError(
            "The SVM's solver did not converge. Give a lower model.cost, model.gamma or model.degree."
        ) from None
