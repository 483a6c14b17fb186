"""``partial_fit``, for the estimators that learn by steps."""

__all__ = ["Incremental"]

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from numpy.typing import ArrayLike

from beliefnets.data.arrays import array_split
from beliefnets.data.intake import Given
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.estimators.base import Estimator, seed_of
from beliefnets.inference.sampling import NEARNESS
from beliefnets.storage.reliability import WARNING_KEY
from beliefnets.training.increments import Increments


class Incremental(Estimator):
    _before_steps: ClassVar[Mapping[str, Any]]
    """The settings under which a fit makes the model, and leaves out the stage that ``partial_fit`` takes over."""
    _increments: Increments | None = None

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from one more lot of rows, in one pass over them. ``y`` is not used.

        The first lot also fixes the scaling of the columns and the known categories, and pre-trains a DBN's layers, so
        it should be a fair sample of some hundreds of rows. After ``fit``, the fitted model goes on learning. The
        learning rate stays at its starting value.
        """
        if not hasattr(self, "model_"):
            self._begin(self._take_in(X, Given(all_categories=True)))
        return self._learn(X, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for ``beliefnets.load`` and the command line."""
        self._finish()
        super().save(path)

    def _train(self, splits: Splits, **changes: Any) -> Self:
        self._increments = None
        return super()._train(splits, **changes)

    def _begin(self, splits: Splits) -> None:
        asked = self._settings()
        self._train(splits, calibration_folds=0, **self._before_steps)
        changed = {key.partition(".")[0] for key in self._before_steps}
        self.settings_ = dataclasses.replace(self.settings_, **{key: getattr(asked, key) for key in changed})

    def _learn(self, X: Any, y: torch.Tensor | None) -> Self:
        model, rows = self.model_, self._rows(X)
        x = array_split(rows, None, [], model.shape, model.schema).x
        x, count = model.schema.without_wild(x), len(x)
        if not count or (y is not None and len(y) != count):
            raise BeliefnetsError(f"X has {count} rows. Give at least one, and a label for each if there are classes.")
        increments = self._increments or Increments(seed_of(self.random_state))
        model.module, self._increments = increments.learn(self.settings_, model.module, Split(x, y))
        # No one data set is the model's training set any more.
        model.origin = {key: value for key, value in model.origin.items() if key not in (WARNING_KEY, NEARNESS)} | {
            "trained_on": []
        }
        return self

    def _finish(self) -> None:
        if self._increments is not None and not self._increments.is_finished and hasattr(self, "model_"):
            self.model_.origin |= self._increments.finish(self.settings_, self.model_.module)
