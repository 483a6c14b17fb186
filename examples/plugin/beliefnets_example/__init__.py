"""A plug-in for beliefnets. Importing a class registers it, so this imports each one but the LightningModule."""

__all__ = ["Binomial", "Counts", "FactorAnalysis", "FactorSettings"]

from beliefnets_example.data import Counts
from beliefnets_example.model import FactorAnalysis, FactorSettings
from beliefnets_example.unit import Binomial
