"""The RBM, the harmonium and the deep belief networks."""

__all__ = ["RBM", "DBNClassifier", "DBNReducer", "Harmonium"]

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from beliefnets.data.given import label_array, plain_labels
from beliefnets.data.intake import Given
from beliefnets.data.splits import UNLABELLED
from beliefnets.errors import BeliefnetsError
from beliefnets.estimators.base import Density, Reducer
from beliefnets.estimators.incremental import Incremental
from beliefnets.estimators.supervised import Classifier
from beliefnets.inference.chains import Diagnosis
from beliefnets.settings import boltzmann
from beliefnets.settings.job import ModelSettings


class RBM(Incremental, Density, Reducer):
    """A restricted Boltzmann machine, trained by contrastive divergence. Its codes are the hidden units' means.

    Args:
        hidden: the number of hidden units.
        visible_unit: the distribution of each input, such as "bernoulli" or "gaussian".
        hidden_unit: the distribution of each hidden unit.
        epochs: the number of passes over X.
        batch_size: the number of rows in each step.
        learning_rate: the rate of the first epoch.
        gibbs_steps: the sweeps that a chain makes for each batch, which is the k of CD-k.
        options: any other config key below ``model``, such as ``{"persistent": True}``.
        random_state: the seed of the starting weights and of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Examples:
        >>> import numpy as np
        >>> X = np.tile([[1, 1, 0, 0], [0, 0, 1, 1]], (50, 1))
        >>> rbm = RBM(2, epochs=20, learning_rate=0.2, random_state=0).fit(X)
        >>> seen, unseen = rbm.score_samples([[1, 1, 0, 0], [1, 0, 1, 0]])
        >>> bool(seen > unseen), rbm.partial_fit(X).transform(X).shape
        (True, (100, 2))
    """

    _before_steps: ClassVar = {"epochs": 0, "annealing.steps": 0, "annealing.exact_bits": 0}

    def __init__(
        self,
        hidden: int | None = None,
        *,
        visible_unit: str | None = None,
        hidden_unit: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        gibbs_steps: int | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.visible_unit = visible_unit
        self.hidden_unit = hidden_unit
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.gibbs_steps = gibbs_steps
        self.options = options
        self.random_state = random_state
        self.device = device

    def score_samples(self, X: ArrayLike) -> NDArray[Any]:
        """The log-density of each row in nats. After ``partial_fit`` it first measures log Z, which can be slow."""
        self._finish()
        return super().score_samples(X)

    @property
    def components_(self) -> NDArray[Any]:
        """The weights, (hidden units, visible units), as scikit-learn's ``BernoulliRBM`` has them.

        They and the intercepts are for the units' own coding. Spins are 0 for −1 and 1 for +1, pixels run from 0 to 1,
        a category is one-hot, and a column of other numbers is standardised to a deviation of 2.
        """
        check_is_fitted(self, "model_")
        return self.model_.components_

    @property
    def intercept_hidden_(self) -> NDArray[Any]:
        """The hidden units' biases."""
        check_is_fitted(self, "model_")
        return self.model_.intercept_hidden_

    @property
    def intercept_visible_(self) -> NDArray[Any]:
        """The visible units' biases."""
        check_is_fitted(self, "model_")
        return self.model_.intercept_visible_

    def free_energy(self, X: ArrayLike) -> NDArray[Any]:
        """Of each row, in the units of X. ``score_samples`` is minus this, less log Z."""
        rows = self._rows(X)
        return self.model_.free_energy(rows)

    def sample(
        self,
        n_samples: int | None = None,
        *,
        sweeps: int | None = None,
        start: ArrayLike | None = None,
        gaps: bool = False,
        random_state: int | None = None,
    ) -> Any:
        """The ends of Gibbs chains, in the form of X.

        Args:
            n_samples: the number of chains. By default it is one for each row of ``start``, or else one.
            sweeps: the length of each chain, by default 500. With 0, the states in ``start`` come back unchanged.
            start: the rows from which the chains start, in turn. By default they start from independent units.
            gaps: gives a table's samples missing values as X had.
            random_state: the seed, in place of the estimator's own.
        """
        rows = None if start is None else self._rows(start)
        count = (1 if rows is None else len(rows)) if n_samples is None else n_samples
        return self._sample(count, None, random_state, gaps=gaps, sweeps=sweeps, start=rows)[0]

    def diagnose(self, X: ArrayLike, *, chains: int = 1000, sweeps: int = 1000) -> Diagnosis:
        """How fast the chains mix, and how their first and second moments agree with those of X.

        The result has ``mixing_sweeps`` and ``has_mixed``, the ``autocorrelation`` at its ``lags``, the ``means`` and
        ``covariances`` of X and of the samples, and their ``mean_correlation`` and ``covariance_correlation``.
        """
        rows = self._rows(X)
        return self.model_.diagnose(rows, chains=chains, sweeps=sweeps, seed=self._seed(None))

    def _defaults(self) -> ModelSettings:
        return boltzmann.Rbm()


class Harmonium(RBM):
    """An RBM with Gaussian hidden units, whose codes are therefore unbounded. It takes the arguments of ``RBM``.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> Harmonium(2, epochs=5, options={"annealing.steps": 0}).fit_transform(load_iris().data).shape
        (150, 2)
    """

    def _defaults(self) -> ModelSettings:
        return boltzmann.Harmonium()


class DBNClassifier(Incremental, Classifier):
    """A deep belief network with a labelled top RBM, trained layer by layer and then by up-down.

    It gives no log-density, so by default it does not measure log Z.

    Args:
        hidden: the number of units in the top layer.
        layers: the sizes of the hidden layers below it.
        visible_unit: the distribution of each input, such as "bernoulli" or "gaussian".
        calibration_folds: the folds that calibrate the probabilities. 0 skips them.
        class_weight: "balanced", or a dict of weights by label.
        unlabelled: a label that marks a row as having none, such as -1. NaN and None always do.
        options: any other config key below ``model``, such as ``{"up_down.epochs": 50}``.
        random_state: the seed of the starting weights and of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> short = {"pretrain.epochs": 10, "top.epochs": 10, "up_down.epochs": 3}  # the defaults learn far more
        >>> dbn = DBNClassifier(20, layers=[10], calibration_folds=0, options=short, random_state=0).fit(X, y)
        >>> dbn.predict(X).shape, dbn.sample(5, label=1).shape
        ((150,), (5, 4))
    """

    _before_steps: ClassVar = {"up_down.epochs": 0}

    def __init__(
        self,
        hidden: int | None = None,
        *,
        layers: Sequence[int] | None = None,
        visible_unit: str | None = None,
        calibration_folds: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        unlabelled: Any = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.layers = layers
        self.visible_unit = visible_unit
        self.calibration_folds = calibration_folds
        self.class_weight = class_weight
        self.unlabelled = unlabelled
        self.options = options
        self.random_state = random_state
        self.device = device

    def partial_fit(self, X: ArrayLike, y: Any = None, classes: ArrayLike | None = None) -> Self:
        """Learn from one more lot of rows, in one pass of up-down over them.

        ``classes`` lists every label, and is needed with the first lot. That lot also fixes the scaling of the columns
        and the known categories, and pre-trains the layers, so it should be a fair sample of some hundreds of rows.
        Afterwards the probabilities are not calibrated, and are likely too confident.
        """
        (labels, rows), is_first = self._labels(given := self._target(y)), not hasattr(self, "model_")
        if self.class_weight is not None:
            raise BeliefnetsError("partial_fit cannot honour class_weight. Set it to None, or use fit.")
        if cast(boltzmann.Dbn, self._settings() if is_first else self.settings_).reweighted.epochs:
            raise BeliefnetsError("partial_fit learns by up-down alone. Remove reweighted.epochs, or use fit.")
        if is_first and classes is None:
            raise BeliefnetsError("The first call of partial_fit needs to know every label. Pass them as classes.")
        if is_first:
            self._set_classes(np.unique(label_array(classes)))
        elif classes is not None and not np.array_equal(np.unique(label_array(classes)), self.classes_):
            raise BeliefnetsError(f"classes differs from the model's {self.classes_.tolist()}. Leave it out.")
        indices = torch.from_numpy(pd.Index(self.classes_).get_indexer(pd.Index(labels)))
        if (indices < 0).any():
            raise BeliefnetsError(
                f"y has the label {labels[indices.argmin()]}, which is not among the classes. Remove it."
            )
        indices = torch.full((len(given),), UNLABELLED).index_put_((torch.from_numpy(rows),), indices)
        if is_first:
            self._begin(self._take_in(X, Given(indices.numpy(), plain_labels(self.classes_), all_categories=True)))
        return self._learn(X, indices)

    def _defaults(self) -> ModelSettings:
        # It gives no log-density, so it need not pay for log Z.
        return boltzmann.Dbn(annealing=boltzmann.Annealing(steps=0, exact_bits=0))


class DBNReducer(Incremental, Reducer):
    """Stacked RBMs under a harmonium, unrolled into an auto-encoder and fine-tuned.

    Args:
        hidden: the size of the code.
        layers: the sizes of the hidden layers below it.
        visible_unit: the distribution of each input, such as "bernoulli" or "gaussian".
        options: any other config key below ``model``, such as ``{"finetune.epochs": 200}``.
        random_state: the seed of the starting weights and of every draw.
        device: where it trains and answers: "cpu", "cuda" or "cuda:1".

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, short = load_iris().data, {"pretrain.epochs": 2, "top.epochs": 2, "finetune.epochs": 2}
        >>> reducer = DBNReducer(2, layers=[10], options=short).fit(X)
        >>> reducer.transform(X).shape, reducer.reconstruct(X).shape
        ((150, 2), (150, 4))
    """

    _before_steps: ClassVar = {"finetune.epochs": 0}

    def __init__(
        self,
        hidden: int | None = None,
        *,
        layers: Sequence[int] | None = None,
        visible_unit: str | None = None,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.layers = layers
        self.visible_unit = visible_unit
        self.options = options
        self.random_state = random_state
        self.device = device

    def _defaults(self) -> ModelSettings:
        return boltzmann.DbnAutoencoder()
