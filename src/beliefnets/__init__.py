"""Projected belief networks, RBMs and deep belief networks.

The public interface is the names in ``__all__``, and the submodules ``lightning`` and ``plugins``. Every other
submodule is internal. The names are imported on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beliefnets.version import __version__ as __version__

__all__ = [
    "PBN",
    "RBM",
    "TED",
    "BeliefnetsError",
    "BeliefnetsWarning",
    "DBNClassifier",
    "DBNReducer",
    "Harmonium",
    "Monotone",
    "PBNClassifier",
    "PBNDensity",
    "PBNRegressor",
    "SmoothReLU",
    "TrainedModel",
    "combine",
    "dual",
    "load",
    "log_energy",
    "log_projection",
    "recover_hidden",
    "saddle_point",
    "sample_manifold",
]

if TYPE_CHECKING:
    from beliefnets.duality import dual, recover_hidden
    from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
    from beliefnets.estimators.boltzmann import RBM, DBNClassifier, DBNReducer, Harmonium
    from beliefnets.estimators.pbn import PBNClassifier, PBNDensity, PBNRegressor
    from beliefnets.inference.combining import combine
    from beliefnets.inference.trained import TrainedModel, load
    from beliefnets.models.activations import TED, SmoothReLU
    from beliefnets.models.monotone import Monotone
    from beliefnets.models.torch_pbn import PBN
    from beliefnets.projection.energy import log_energy
    from beliefnets.projection.likelihood import log_projection
    from beliefnets.projection.manifold import sample_manifold
    from beliefnets.projection.saddle import saddle_point

_HOMES = {
    "PBN": "models.torch_pbn",
    "TED": "models.activations",
    "SmoothReLU": "models.activations",
    "Monotone": "models.monotone",
    "BeliefnetsError": "errors",
    "BeliefnetsWarning": "errors",
    "DBNClassifier": "estimators.boltzmann",
    "DBNReducer": "estimators.boltzmann",
    "Harmonium": "estimators.boltzmann",
    "RBM": "estimators.boltzmann",
    "PBNClassifier": "estimators.pbn",
    "PBNDensity": "estimators.pbn",
    "PBNRegressor": "estimators.pbn",
    "combine": "inference.combining",
    "dual": "duality",
    "load": "inference.trained",
    "TrainedModel": "inference.trained",
    "log_energy": "projection.energy",
    "log_projection": "projection.likelihood",
    "recover_hidden": "duality",
    "saddle_point": "projection.saddle",
    "sample_manifold": "projection.manifold",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beliefnets' has no attribute {name!r}")
    return getattr(import_module(f"beliefnets.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
