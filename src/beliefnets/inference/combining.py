"""Several trained classifiers as one."""

__all__ = ["combine"]

import copy
import math
from collections.abc import Sequence

from beliefnets.errors import BeliefnetsError
from beliefnets.inference.trained import TrainedModel
from beliefnets.models.base import Model
from beliefnets.models.combination import Combination
from beliefnets.models.ensemble import Ensemble
from beliefnets.models.tabular.table import table_of
from beliefnets.models.wrapper import find_wrapper, unwrapped
from beliefnets.storage.reliability import WARNING_KEY


def combine(models: Sequence[TrainedModel], weights: Sequence[float] | None = None) -> TrainedModel:
    """A classifier whose scores are the weighted sum of these classifiers' scores.

    Args:
        models: trained classifiers with the same classes and inputs, as ``load`` gives them.
        weights: one for each model. By default each is 1.

    Examples:
        >>> import beliefnets
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> paper = {"training": "generative", "steps": 0, "calibration_folds": 0}
        >>> models = [beliefnets.PBNClassifier(hidden, **paper).fit(X, y).model_ for hidden in (1, 2)]
        >>> combine(models, [1, 2]).predict(X[:2])
        array([0, 0])
    """
    weights = [1.0] * len(models) if weights is None else [float(weight) for weight in weights]
    if len(weights) != len(models) or not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise BeliefnetsError(
            f"There are {len(models)} models and the weights are {weights}. Give one finite weight for each model, "
            "none negative and not all zero."
        )
    first = models[0]
    for other in models[1:]:
        if (other.classes_.tolist(), other.shape, other.schema) != (first.classes_.tolist(), first.shape, first.schema):
            raise BeliefnetsError(f"{first} and {other} differ in classes or inputs. Combine models of the same data.")
    names = [str(index) for index in range(len(models))]
    module = Combination([_member(model.module) for model in models], names, weights)
    if len({weight.dtype for weight in module.parameters()}) > 1:
        # An estimator's model is in float64, and a job's in float32.
        module = copy.deepcopy(module).double()
    warning = next(filter(None, (model.log_partition_doubt for model in models)), None)
    return TrainedModel(
        module, first.classes_.tolist(), first.shape, {WARNING_KEY: warning} if warning else {}, first.schema
    )


def _member(model: Model) -> Model:
    """Without its calibration and its test of novelty, unless it needs them to classify as it does."""
    return table_of(model) or find_wrapper(model, Ensemble) or unwrapped(model)
