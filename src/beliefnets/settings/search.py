"""The keys of ``hydra/sweeper=optuna``."""

__all__ = ["USUAL_OBJECTIVES", "SearchSettings"]

from dataclasses import dataclass
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.metrics import METRICS
from beliefnets.settings.rules import Settings, setting

USUAL_OBJECTIVES = tuple(f"validation/{name}" for name in ("error", "rmse", "sse", "log_density", "log_likelihood"))
"""Unless a metric is named, the objective is the first of these that the model has."""


@dataclass
class SearchSettings(Settings):
    """A search for the settings with the best validation metric."""

    n_trials: int = setting(20, at_least=1)
    """The number of combinations to try."""
    metric: str | None = None
    """The objective, such as ``validation/log_loss``. Null is the validation error, or for a model without classes the
    squared error or the log-density. A test metric is refused."""
    direction: str | None = setting(None, choices=("minimize", "maximize"))
    """Whether the objective should be low or high. Only a metric of your own needs this."""
    sampler: str = setting("tpe", choices=("tpe", "random"))
    """``tpe`` learns from the trials so far, and ``random`` does not."""
    seed: int = setting(0, at_least=0)
    """The sampler's seed."""
    n_startup_trials: int = setting(10, at_least=1)
    """The number of trials that are drawn at random before ``tpe`` begins to learn."""
    n_jobs: int | None = setting(None, at_least=1)
    """The number of trials that run at a time. Null is 1 under the basic launcher, and 4 under any other."""
    prune: bool = True
    """Whether a trial is stopped after 1, 2, 4, … of its seeds or folds if it is worse than the median of the complete
    trials at that point."""
    prune_after: int = setting(5, at_least=1)
    """The number of trials that must be complete before any is pruned."""
    max_batch_size: int | None = None
    """The most jobs that the launcher gets at once, as under Hydra's basic sweeper."""
    params: dict[str, Any] | None = None
    """The searched keys, for an experiment's file, as under Hydra's basic sweeper."""

    def maximizes(self, metric: str) -> bool:
        name = metric.removeprefix("validation/")
        known = METRICS.get("error" if name.startswith("error_") else name)
        if known is None:
            if self.direction is None:
                raise BeliefnetsError(
                    f"hydra.sweeper.metric is {metric}. Choose validation/NAME with a NAME such as log_loss, or for "
                    "a metric of your own add hydra.sweeper.direction=minimize or maximize."
                )
            return self.direction == "maximize"
        if self.direction == ("minimize" if known.higher_is_better else "maximize"):
            raise BeliefnetsError(
                f"hydra.sweeper.direction is {self.direction}, which would search for the worst {metric}. Remove it."
            )
        return known.higher_is_better

    def check_together(self, prefix: str) -> None:
        if self.metric is None:
            return
        split, _, name = self.metric.rpartition("/")
        if split != "validation":
            cause = (
                "Choosing by the test set would bias its figure" if split == "test" else "It is no validation metric"
            )
            raise BeliefnetsError(f"{prefix}metric is {self.metric}. {cause}. Give {prefix}metric=validation/{name}.")
        self.maximizes(self.metric)
