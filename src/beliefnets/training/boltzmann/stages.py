"""The stages that learn by sampling: contrastive divergence for one RBM, and up-down or wake-sleep for a DBN."""

__all__ = ["ContrastiveStage", "ReweightedStage", "UpDownStage", "warn_if_saturated"]

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from beliefnets.data.splits import UNLABELLED, Split
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.models.boltzmann.dbn import DBN, label_scores
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Contrastive, Reweighted, UpDown
from beliefnets.training.batches import Batch
from beliefnets.training.boltzmann.updates import ContrastiveUpdate, Pace, Spread, WakeSleepUpdate
from beliefnets.training.collectives import own_stream
from beliefnets.training.stage import Stage
from beliefnets.units.base import uniform_like
from beliefnets.units.bernoulli import Bernoulli
from beliefnets.units.softmax import Softmax

# A unit is saturated if its mean stays this near 0, or this near 1, for every sample.
_SATURATION_MARGIN = 0.02
_SATURATED_SHARE = 1 / 4
_SATURATION_SAMPLES = 2000


class _SamplingStage(Stage):
    """Updates its weights by hand, and stops when they diverge. ``key`` is the settings' place in the config."""

    loss_name = "squared_error_per_sample"
    noise: Generator

    def __init__(
        self, name: str, gaussian: bool, settings: Contrastive | UpDown | Reweighted, rate: float, key: str
    ) -> None:
        super().__init__(name, settings.batch_size, epochs=settings.epochs)
        self.settings, self.gaussian, self.rate, self.key = settings, gaussian, rate, key
        self.supervision: tuple[Tensor, Tensor] | None = None
        """Where only some samples keep their labels: the rows of an epoch, and their labels."""

    def setup(self, train: Split) -> None:
        super().setup(train)
        if self.supervision is not None:
            self.data = Split(self.data.x[self.supervision[0]], self.supervision[1])
        # A Gaussian side can run away for long before a weight overflows. Even a reconstruction that is an
        # independent sample has only twice the data's variance as its error; the rest is room for chance.
        x, self.error_limit = self.data.x, math.inf
        if self.gaussian:
            self.error_limit = 2 * float(x.var(0, correction=0).sum()) + 0.01 * x.shape[1] + 1

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        """Update the weights, and return the reconstruction of ``batch.x``."""
        raise NotImplementedError

    def momentum(self) -> float:
        return self.settings.momentum

    @property
    def total_epochs(self) -> int:
        return max(1, math.ceil(self.total_steps / self.steps_per_epoch))

    @property
    def elapsed(self) -> float:
        """0 in the first epoch, and 1 in the last."""
        return min(1, self.epoch / max(1, self.total_epochs - 1))

    @property
    def pace(self) -> Pace:
        group = self.optimizer.param_groups[0]
        return Pace(group["lr"], group["momentum"], group["weight_decay"])

    def start_epoch(self) -> None:
        rate = self.rate * (1 - self.elapsed * (1 - self.settings.final_ratio))
        self.optimizer.param_groups[0].update(
            lr=rate, momentum=self.momentum(), weight_decay=self.settings.weight_decay
        )
        self.noise = own_stream(
            self.generator("noise", self.epoch), self.strategy.root_device, self.strategy.global_rank
        )

    @torch.no_grad()
    def training_step(self, batch: Batch) -> Tensor:
        spread = Spread(self.strategy, batch.whole) if self.strategy.world_size > 1 else None
        error = nn.functional.mse_loss(self.learn(batch, spread), batch.x, reduction="sum").div_(batch.x.shape[0])
        self.record(self.loss_name, error, batch)
        return error

    def end_epoch(self, means: dict[str, float]) -> None:
        error = means[self.loss_name]
        # A sum is not finite if any of its terms is not, and costs less than a look at each.
        if not math.isfinite(sum((weights.detach().sum() for weights in self.parameters()), error)):
            raise self._diverged("The weights are not finite.")
        if error > self.error_limit:
            raise self._diverged(f"The squared error per sample is {error:.3g}, far above that of the data's mean.")

    def with_labels(self, rbm: RBM, features: Tensor, y: Tensor | None) -> Tensor:
        # Asking each batch whether it lacks labels would make a GPU wait.
        return _with_labels(rbm, features, y, self.noise, self.supervision is not None)

    def record_validation(self, batch: Batch, reconstruction: Tensor, scores: Tensor | None) -> None:
        self.record(self.loss_name, (reconstruction - batch.x).square().sum(1).mean(), batch)
        if scores is not None and batch.y is not None:
            self.record("error_fraction", (scores.argmax(1) != batch.y).float().mean(), batch)

    def _diverged(self, cause: str) -> BeliefnetsError:
        return BeliefnetsError(
            f"Training diverged in epoch {self.epoch}. Lower {self.key}.learning_rate from {self.rate:g}. "
            f"The immediate cause: {cause}"
        )


class ContrastiveStage(_SamplingStage):
    """CD-k, persistent CD or parallel tempering. Given the classes' ``priors``, the last visible group is a label."""

    settings: Contrastive

    def __init__(
        self,
        name: str,
        rbm: RBM,
        settings: Contrastive,
        key: str,
        priors: Tensor | None = None,
        free_labels: bool = False,
    ) -> None:
        gaussian = not (rbm.visible.bounded and rbm.hidden.bounded)
        super().__init__(name, gaussian, settings, settings.rate(gaussian), key)
        self.priors = torch.zeros(0) if priors is None else priors
        self.update = ContrastiveUpdate(rbm, settings, None, len(self.priors) * free_labels)
        self.initialises, self.before = True, self._start_rbm
        self.adjust_start: Callable[[RBM], object] | None = None
        """Called with the RBM once it has its random weights."""
        self.measure: Callable[[ContrastiveStage], dict[str, dict[str, float]]] | None = None
        """Called after each epoch, for more values of the curves, by split."""
        if settings.sample_data and any(group.unit.name != Bernoulli.name for group in self._data_groups(rbm)):
            raise BeliefnetsError(f"{key}.sample_data needs bernoulli units for that RBM's input. Set it to false.")

    def _data_groups(self, rbm: RBM) -> tuple[UnitGroup, ...]:
        return rbm.visible.groups[:-1] if len(self.priors) else rbm.visible.groups

    def setup(self, train: Split) -> None:
        # Labels would decide the order of the batches, and an unsupervised stage must not depend on them at all.
        super().setup(train if len(self.priors) else Split(train.x))

    def momentum(self) -> float:
        early = self.epoch < self.settings.initial_epochs
        return min(self.settings.initial_momentum, self.settings.momentum) if early else self.settings.momentum

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        x = batch.x
        if self.settings.sample_data:
            x = (uniform_like(x, self.noise) < x).to(x.dtype)
        v = self.with_labels(self.update.rbm, x, batch.y)
        reconstruction, _ = self.update(v, self.settings.sweeps(self.elapsed), self.pace, self.noise, spread)
        if self.update.swapped is not None:
            self.record("swapped_fraction", self.update.swapped, batch)
        return reconstruction[:, : batch.x.shape[1]]

    def end_epoch(self, means: dict[str, float]) -> None:
        super().end_epoch(means)
        found = self.measure(self) if self.measure else {}
        means |= found.get("train", {})
        for name, value in found.get("validation", {}).items():
            self.means["validation"].add(name, torch.tensor(value, dtype=torch.float64), 1)

    def validation_step(self, batch: Batch) -> None:
        rbm = self.update.rbm
        scores = label_scores(rbm, batch.x) if len(self.priors) else None
        v = batch.x if scores is None else torch.cat([batch.x, scores.softmax(1)], 1)
        self.record_validation(batch, rbm.reconstruct(v)[:, : batch.x.shape[1]], scores)

    def finish(self) -> None:
        rbm = self.update.rbm

        def means(x: Tensor) -> Tensor:
            return rbm.encode(torch.cat([x, rbm.visible_mean[x.shape[1] :].expand(len(x), -1)], 1))

        if self.step and rbm.hidden.bounded:
            warn_if_saturated(means, self.data.x, self.title, f"{self.key}.learning_rate")
        super().finish()

    def _start_rbm(self, data: Split) -> None:
        rbm, settings, chains = self.update.rbm, self.settings, None
        if self.initialises:
            rbm.initialise(
                torch.cat([data.x.mean(0), self.priors])[None], self.generator("init"), settings.initial_bias
            )
            if self.adjust_start is not None:
                self.adjust_start(rbm)
        if settings.persistent or settings.temperatures > 1:
            count = settings.batch_size * settings.temperatures
            limits.check_chains(count, sum(rbm.weight.shape), f"{self.key}.batch_size or {self.key}.temperatures")
            chains = rbm.tempered().start(count, self.generator("noise", -1))
            chains = chains.unflatten(0, (settings.batch_size, -1)).squeeze(1)
        self.update = ContrastiveUpdate(rbm, settings, chains, self.update.free_labels)


class _NetworkStage(_SamplingStage):
    """Tunes a whole DBN, whose directed layers learn by the delta rules."""

    def __init__(self, name: str, dbn: DBN, settings: UpDown | Reweighted, key: str) -> None:
        gaussian = not (dbn.layers[0] if dbn.layers else dbn.top).visible.bounded
        super().__init__(name, gaussian, settings, settings.learning_rate, key)
        self.dbn = dbn
        self.updates = tuple(WakeSleepUpdate(layer) for layer in dbn.layers)
        self.stack = nn.ModuleList(self.updates)

    def validation_step(self, batch: Batch) -> None:
        self.record_validation(batch, self.dbn.reconstruct(batch.x), self.dbn.assess(batch.x, batch.y).scores)

    def finish(self) -> None:
        if self.step:
            warn_if_saturated(self.dbn.encode, self.data.x, self.title, f"{self.key}.learning_rate")
        super().finish()


class UpDownStage(_NetworkStage):
    """An up-pass trains the generative weights, CD the top RBM, and a down-pass the recognition weights."""

    settings: UpDown

    def __init__(self, dbn: DBN, settings: UpDown, key: str, free_labels: bool = False) -> None:
        super().__init__("up_down", dbn, settings, key)
        self.top = ContrastiveUpdate(dbn.top, Contrastive(), None, dbn.classes * free_labels)

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        generator, pace, schedule = self.noise, self.pace, self.settings.gibbs_steps
        wake = [batch.x]
        for layer in self.dbn.layers:
            wake.append(layer.hidden.sample(layer.up(wake[-1]), generator))

        steps = schedule[min(self.epoch * len(schedule) // self.total_epochs, len(schedule) - 1)]
        reconstruction, fantasy = self.top(
            self.with_labels(self.dbn.top, wake[-1], batch.y), steps, pace, generator, spread
        )

        h = fantasy[:, : self.dbn.width]
        for depth, update in reversed(list(enumerate(self.updates))):
            side, a = update.layer.visible, update.layer.down(h)
            # The data may be grey, so the lowest layer learns to recognise means.
            v = side.sample(a, generator) if depth else side.mean(a)
            update.sleep(v, h, pace, spread)
            reconstruction, h = update.wake(wake[depth], wake[depth + 1], pace, spread), v
        return reconstruction[:, : batch.x.shape[1]]


class ReweightedStage(_NetworkStage):
    """Reweighted wake-sleep (Bornschein and Bengio, 2015), with wake phases alone and the top RBM held.

    A draw from q(h | x) that is picked by its importance weight is nearly one from the posterior. Learning from it
    takes the generative weights up log p(x), and the recognition weights toward that posterior.
    """

    settings: Reweighted

    def __init__(self, dbn: DBN, settings: Reweighted, key: str) -> None:
        super().__init__("reweighted", dbn, settings, key)

    def setup(self, train: Split) -> None:
        super().setup(Split(train.x))

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        states, log_weights = self.dbn.weighted_draws(batch.x, self.settings.draws, [self.noise])
        picked = Softmax(self.settings.draws).sample(log_weights, self.noise)[:, None]
        wake = [batch.x, *((picked @ h)[:, 0] for h in states)]
        for update, (v, h) in reversed(list(zip(self.updates, pairwise(wake), strict=True))):
            update.sleep(v, h, self.pace, spread)
            reconstruction = update.wake(v, h, self.pace, spread)
        return reconstruction


@torch.no_grad()
def warn_if_saturated(means: Callable[[Tensor], Tensor], x: Tensor, stage: str, key: str) -> None:
    """``means`` gives those of a layer of bounded units, for rows of x."""
    low, high = means(x[:: math.ceil(len(x) / _SATURATION_SAMPLES)]).aminmax(dim=0)
    if ((high < _SATURATION_MARGIN) | (low > 1 - _SATURATION_MARGIN)).float().mean() > _SATURATED_SHARE:
        warn(
            f"Over a quarter of the hidden units of the stage {stage} are saturated: they are on, or off, for every "
            f"sample, and carry no information. Lower {key}, or use fewer units."
        )


def _with_labels(rbm: RBM, features: Tensor, y: Tensor | None, generator: Generator, may_lack: bool = True) -> Tensor:
    """The RBM's whole visible layer. A missing label is one more hidden unit, so it is drawn from its posterior."""
    classes = rbm.visible.size - features.shape[1]
    if y is None or not classes:
        return features
    labels = features.new_zeros(len(y), classes).scatter_(1, y.clamp(min=0)[:, None], 1.0)
    if may_lack and (missing := y == UNLABELLED).any():
        labels[missing] = Softmax(classes).sample(label_scores(rbm, features[missing]), generator)
    return torch.cat([features, labels], 1)
