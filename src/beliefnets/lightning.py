"""The LightningModules that train each model, their DataModule, and the bases for modules of your own.

The command and the estimators run these same classes.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
    "GMMModule",
    "GenerativePBNModule",
    "HarmoniumModule",
    "ModelModule",
    "PCAModule",
    "RBMModule",
    "SVMModule",
    "Stage",
    "TunedPBNModule",
]

from beliefnets.training.baselines.networks import CNNModule, DNNModule
from beliefnets.training.baselines.pca import PCAModule
from beliefnets.training.batches import Batch
from beliefnets.training.boltzmann.dbn import DBNModule
from beliefnets.training.boltzmann.rbm import HarmoniumModule, RBMModule
from beliefnets.training.boltzmann.unrolled import DBNAutoencoderModule
from beliefnets.training.convolutional.module import ConvolutionalPBNModule
from beliefnets.training.datamodule import DataModule
from beliefnets.training.descent import DescentStage
from beliefnets.training.module import ModelModule
from beliefnets.training.pbn.combined import CombinedPBNModule
from beliefnets.training.pbn.modules import (
    AutoencoderPBNModule,
    DeterministicPBNModule,
    GenerativePBNModule,
    TunedPBNModule,
)
from beliefnets.training.stage import Stage

if TYPE_CHECKING:
    from beliefnets.training.baselines.gmm import GMMModule
    from beliefnets.training.baselines.svm import SVMModule


def __getattr__(name: str) -> Any:
    if name not in ("GMMModule", "SVMModule"):
        raise AttributeError(f"module 'beliefnets.lightning' has no attribute {name!r}")
    # These two import scikit-learn, which takes a second.
    return getattr(import_module(f"beliefnets.training.baselines.{name[:3].lower()}"), name)
