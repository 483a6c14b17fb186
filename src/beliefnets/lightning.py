"""The LightningModules that train each model, their DataModule, and the bases for modules of your own.

Each names the recipe that it runs. The command and the estimators run these same classes.
"""

__all__ = [
    "AutoencoderPBNModule",
    "Batch",
    "CNNModule",
    "CombinedPBNModule",
    "ConvolutionalPBNModule",
    "DBNAutoencoderModule",
    "DBNModule",
    "DNNModule",
    "DataModule",
    "DescentStage",
    "DeterministicPBNModule",
    "Fit",
    "GMMModule",
    "GenerativePBNModule",
    "HarmoniumModule",
    "ModelModule",
    "PCAModule",
    "RBMModule",
    "Recipe",
    "SVMModule",
    "SeriesPBNModule",
    "Stage",
    "TunedPBNModule",
]

from beliefnets.settings import baselines, boltzmann, convolutional, pbn, series
from beliefnets.training.baselines.gmm import GMMRecipe
from beliefnets.training.baselines.networks import CNNRecipe, DNNRecipe
from beliefnets.training.baselines.pca import PCARecipe
from beliefnets.training.baselines.svm import SVMRecipe
from beliefnets.training.batches import Batch
from beliefnets.training.boltzmann.dbn import DBNRecipe
from beliefnets.training.boltzmann.rbm import HarmoniumRecipe, RBMRecipe
from beliefnets.training.boltzmann.unrolled import DBNAutoencoderRecipe
from beliefnets.training.convolutional.recipe import ConvolutionalPBNRecipe
from beliefnets.training.datamodule import DataModule
from beliefnets.training.descent import DescentStage
from beliefnets.training.fit import Fit
from beliefnets.training.module import ModelModule
from beliefnets.training.pbn.combined import CombinedPBNRecipe
from beliefnets.training.pbn.recipes import (
    AutoencoderPBNRecipe,
    DeterministicPBNRecipe,
    GenerativePBNRecipe,
    TunedPBNRecipe,
)
from beliefnets.training.recipe import Recipe
from beliefnets.training.series import SeriesPBNRecipe
from beliefnets.training.stage import Stage


class AutoencoderPBNModule(ModelModule[pbn.AutoencoderPbn]):
    """``model=pbn_autoencoder``: one PBN for each class, each trained as the first half of an auto-encoder.

    The arguments are those of ``ModelModule``. The stage is "autoencoder", and the mixtures are fitted after it.

    Examples:
        >>> AutoencoderPBNModule(hidden=24, optimizer={"name": "adamw"}).settings.steps
        300
    """

    recipe_class = AutoencoderPBNRecipe


class GenerativePBNModule(ModelModule[pbn.GenerativePbn]):
    """``model=pbn_generative``: one PBN for each class, each trained for its likelihood.

    The arguments are those of ``ModelModule``. The stage is "generative", and the mixtures are fitted after it.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from beliefnets.lightning import DataModule
        >>> module, data = GenerativePBNModule(hidden=8), DataModule("mnist389r", test_per_class=100)
        >>> trainer = pl.Trainer(max_epochs=3, logger=False, enable_progress_bar=False, enable_model_summary=False)
        >>> trainer.fit(module, data)
        >>> trainer.test(module, data, verbose=False)[0]["test/error"] < 0.1
        True
        >>> module.to_model().classes_
        array([3, 8, 9])
    """

    recipe_class = GenerativePBNRecipe


class TunedPBNModule(GenerativePBNModule):
    """``model=pbn_tuned``: the PBN whose settings follow the data. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = TunedPBNModule(windows=4, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().predict(X[:2])
        array([0, 0])
    """

    recipe_class = TunedPBNRecipe


class DeterministicPBNModule(ModelModule[pbn.DeterministicPbn]):
    """``model=pbn_deterministic``: PBNs trained to reconstruct. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = DeterministicPBNModule(hidden=2, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().reconstruct(X).shape
        (150, 4)
    """

    recipe_class = DeterministicPBNRecipe


class CombinedPBNModule(ModelModule[pbn.CombinedPbn]):
    """``model=pbn_combined``: the sum of several PBNs' scores. The arguments are those of ``ModelModule``.

    ``members`` holds each one's keys with its ``name``: ``{"unit": {"name": "pbn_generative"}}``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = CombinedPBNModule(members={"a": {"name": "pbn_generative", "hidden": 1}}, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().predict(X[:2])
        array([0, 0])
    """

    recipe_class = CombinedPBNRecipe


class RBMModule(ModelModule[boltzmann.Rbm]):
    """``model=rbm``: a restricted Boltzmann machine. The arguments are those of ``ModelModule``.

    Its one stage is "rbm". Its log Z, and so its log-likelihood, is measured only when training has ended.

    Examples:
        >>> RBMModule(hidden=64, persistent=True).settings.gibbs_steps
        1
    """

    recipe_class = RBMRecipe


class HarmoniumModule(RBMModule):
    """``model=harmonium``: an RBM with Gaussian hidden units. The arguments are those of ``ModelModule``.

    Examples:
        >>> HarmoniumModule(hidden=2).settings.hidden_unit
        'gaussian'
    """

    recipe_class = HarmoniumRecipe


class DBNModule(ModelModule[boltzmann.Dbn]):
    """``model=dbn``: the classifying deep belief network. The arguments are those of ``ModelModule``.

    Its stages are "layer1" and so on for the lower RBMs, "top" for the RBM that sees the labels, "up_down",
    and "reweighted" if that has epochs. The top RBM's log Z, and so the bound on the log-likelihood, is measured only
    when training has ended.

    Examples:
        >>> DBNModule(hidden=200, layers=[80], up_down={"learning_rate": 0.02}).settings.up_down.learning_rate
        0.02
    """

    recipe_class = DBNRecipe


class DBNAutoencoderModule(ModelModule[boltzmann.DbnAutoencoder]):
    """``model=dbn_autoencoder``: the reducing deep belief network. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = DBNAutoencoderModule(layers=[8], hidden=2)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().transform(X).shape
        (150, 2)
    """

    recipe_class = DBNAutoencoderRecipe


class PCAModule(ModelModule[boltzmann.Pca]):
    """``model=pca``: principal component analysis. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = PCAModule(hidden=2)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().transform(X).shape
        (150, 2)
    """

    recipe_class = PCARecipe


class GMMModule(ModelModule[baselines.Gmm]):
    """``model=gmm``: one Gaussian mixture for each class. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = GMMModule(components=1, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().predict(X[:2])
        array([0, 0])
    """

    recipe_class = GMMRecipe


class DNNModule(ModelModule[baselines.Dnn]):
    """``model=dnn``: a dense network, pre-trained as stacked RBMs. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = DNNModule(layers=[8], hidden=5, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().transform(X).shape
        (150, 5)
    """

    recipe_class = DNNRecipe


class CNNModule(ModelModule[baselines.Cnn]):
    """``model=cnn``: a convolutional network for images. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_digits
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_digits().images[:200] / 16, load_digits().target[:200]
        >>> module = CNNModule(layers=[4], kernel_size=3, hidden=16, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().decision_function(X).shape
        (200, 10)
    """

    recipe_class = CNNRecipe


class SVMModule(ModelModule[baselines.Svm]):
    """``model=svm``: a support vector machine for each pair of classes. The arguments are those of ``ModelModule``.

    Examples:
        >>> import pytorch_lightning as pl
        >>> from sklearn.datasets import load_iris
        >>> from beliefnets.lightning import DataModule
        >>> X, y = load_iris(return_X_y=True)
        >>> module = SVMModule(kernel="rbf", cost=1, gamma=1, calibration_folds=0)
        >>> pl.Trainer(max_epochs=3, barebones=True).fit(module, DataModule.from_arrays(X, y))
        >>> module.to_model().predict(X[:2])
        array([0, 0])
    """

    recipe_class = SVMRecipe


class ConvolutionalPBNModule(ModelModule[convolutional.ConvolutionalPbn]):
    """``model=pbn_convolutional``: the PBN for images. The arguments are those of ``ModelModule``.

    The filters and the mixtures are fitted before the first step. The one stage, "alignment", then tunes them to
    classify.

    Examples:
        >>> ConvolutionalPBNModule(edge_windows=[4, 6], steps=0).settings.edge_windows
        [4, 6]
    """

    recipe_class = ConvolutionalPBNRecipe


class SeriesPBNModule(ModelModule[series.SeriesPbn]):
    """``model=pbn_series``: the model for series and sounds. The arguments are those of ``ModelModule``.

    Examples:
        >>> import numpy as np, pytorch_lightning as pl
        >>> from beliefnets.lightning import DataModule
        >>> y = np.arange(20) % 2
        >>> X = np.sin(np.arange(50) * (1 + y[:, None]) / 3 + np.arange(20)[:, None])
        >>> module = SeriesPBNModule(groups=8, calibration_folds=0)
        >>> pl.Trainer(barebones=True, max_epochs=1).fit(module, DataModule.from_arrays(X, y, modality="series"))
        >>> module.to_model().predict(X[:2])
        array([0, 1])
    """

    recipe_class = SeriesPBNRecipe
