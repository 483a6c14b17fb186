"""Training that goes on as the rows arrive: one pass of a model's last stage over each lot."""

__all__ = ["Increments"]

import copy
import dataclasses
import pkgutil
from dataclasses import dataclass, field
from typing import Any

import torch

from beliefnets.data.splits import UNLABELLED, Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Model
from beliefnets.models.boltzmann.dbn import DBN
from beliefnets.models.boltzmann.unrolled import UnrolledDBN
from beliefnets.models.tabular.table import TableModel, table_of
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.job import ModelSettings

# So long a stage that its schedules stay at their start, since nobody knows how many lots will come.
_ENDLESS = 2**40
_REMEMBERED_ROWS = 1000


@dataclass
class Increments:
    """What the stage keeps between two lots, such as its momentum and its chains. It holds tensors and plain values."""

    seed: int
    progress: dict[str, Any] | None = None
    optimizer: dict[str, Any] = field(default_factory=dict)
    is_finished: bool = False

    def learn(self, settings: ModelSettings, model: Model, lot: Split) -> tuple[Model, "Increments"]:
        """The model and the state after the pass. Both are copies, so nothing is lost if the pass fails."""
        from beliefnets.training.batches import Batches  # unpickling an estimator must not import Lightning
        from beliefnets.training.runner import Stepping, take_step

        table, recipe = table_of(model), self._recipe(settings, copy.deepcopy(unwrapped(model)))
        recipe.splits, recipe.is_fresh = Splits(lot, None, None, [], ()), False
        recipe.reopen()
        stage = recipe.stages()[-1]
        stage.seed, stage.inputs, stage.epochs = self.seed, recipe.prepare, _ENDLESS
        with torch.no_grad():
            stage.setup(Split(lot.x.double() if table is None else table.profile.impute(lot.x), lot.y))
        stage.double().configure_optimizers()
        for group in stage.optimizer.param_groups:
            group["lr"] = group.get("initial_lr", group["lr"])
        if self.progress is not None:
            stage.load_progress(copy.deepcopy(self.progress))
            stage.optimizer.load_state_dict(copy.deepcopy(self.optimizer))
        stage.train().start_epoch()
        for batch in Batches(stage.data, None, stage.batch_size, lambda: stage.generator("order", stage.epoch)):
            take_step(stage, [batch], Stepping())
        stage.epoch += 1
        if not all(weights.isfinite().all() for weights in stage.parameters()):
            raise BeliefnetsError("Training diverged, and the model is as it was before. Lower the learning rate.")
        _follow(recipe.model.model, unwrapped(model).model, stage.data)  # type: ignore[arg-type]
        own = {tensor.data_ptr() for tensor in recipe.model.state_dict().values()}
        progress = stage.progress()
        progress["state"] = {name: part for name, part in progress["state"].items() if part.data_ptr() not in own}
        trained = recipe.model if table is None else TableModel(recipe.model, table.profile)
        return trained.eval(), Increments(self.seed, progress, stage.optimizer.state_dict())

    def finish(self, settings: ModelSettings, model: Model) -> dict[str, Any]:
        """Do what is too slow for every lot, such as measuring log Z. Returns what the model's origin is to say."""
        recipe = self._recipe(settings, unwrapped(model))
        recipe.finish()
        self.is_finished = True
        return dict(recipe.origin)

    def _recipe(self, settings: ModelSettings, model: Model) -> Any:
        recipe = pkgutil.resolve_name(settings._target_)(**dataclasses.asdict(settings)).recipe
        recipe.model, recipe.run.seed = model, self.seed
        return recipe


@torch.no_grad()
def _follow(model: Model, before: Model, lot: Split) -> None:
    """What a DBN draws its samples from becomes a moving average over the latest rows."""
    share = len(lot) / (len(lot) + _REMEMBERED_ROWS)
    if isinstance(model, DBN) and lot.y is not None:
        y = lot.y[lot.y != UNLABELLED]
        model.priors.lerp_(y.bincount(minlength=model.classes).to(model.priors) / len(y), share)
    if isinstance(model, UnrolledDBN) and isinstance(before, UnrolledDBN):
        model.code_mean.copy_(before.code_mean)
        model.code_root.copy_(before.code_root)
        model.fit_codes(model.encode(lot.x), share)
