"""The LightningModule that trains ``model=factor_analysis``. It is imported only when a job runs."""

import math

import torch
from torch import Tensor

from beliefnets.lightning import Batch, DescentStage, ModelModule, Stage
from beliefnets.plugins import Model, Pipeline, Splits, Standardise
from beliefnets_example.model import FactorAnalysis, FactorSettings


class FactorModule(ModelModule[FactorSettings]):
    settings_class = FactorSettings

    def build_model(self, splits: Splits, start: Model | None) -> Model:
        x, counts = splits.train.x, splits.train.labels.bincount()
        model = FactorAnalysis(x.shape[1], self.settings.hidden, len(counts))
        model.log_priors.copy_((counts / len(x)).log())
        torch.nn.init.normal_(model.loadings, std=0.3, generator=self.generator("loadings"))
        scaling = Standardise(x.shape[1]).set(x.mean(0), x.std(0))
        pipeline = Pipeline([scaling], model, -math.inf, math.inf)
        if start is not None:
            pipeline.load_state_dict(start.state_dict())
        return pipeline

    def configure_stages(self) -> list[Stage]:
        return [LikelihoodStage(self.model.get_submodule("model"), self.settings)]


class LikelihoodStage(DescentStage):
    loss_name = "negative_log_likelihood_nats"

    def __init__(self, model: FactorAnalysis, settings: FactorSettings) -> None:
        super().__init__("likelihood", settings, settings.batch_size, epochs=settings.epochs)
        self.model = model

    def loss(self, batch: Batch) -> Tensor:
        return -self.model.assess(batch.x, batch.y).log_likelihood.mean()
