"""What a plug-in builds on to add a model, a member, a data set or a unit. It imports no Lightning or Hydra.

A plug-in is a module that a package names under the entry point ``beliefnets.plugins``. The classes that train a
model are in ``beliefnets.lightning``.
"""

__all__ = [
    "Assessment",
    "DataSettings",
    "Descent",
    "Member",
    "Model",
    "ModelSettings",
    "Pipeline",
    "Samples",
    "Split",
    "Splits",
    "Standardise",
    "Support",
    "Unit",
    "register_unit",
    "seeded_generator",
    "setting",
    "with_test",
]

from beliefnets.data.splits import Split, Splits, seeded_generator, with_test
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.boltzmann.unit_groups import register_unit
from beliefnets.models.calibration.weighing import Member
from beliefnets.models.preprocessing.columns import Standardise
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.settings.descent import Descent
from beliefnets.settings.job import DataSettings, ModelSettings
from beliefnets.settings.rules import setting
from beliefnets.units.base import Support, Unit
