"""The LightningModules that learn by sampling: contrastive divergence for one RBM, and up-down for a DBN."""

__all__ = ["UNLABELLED", "ContrastiveStage", "Noise", "UpDownStage"]

from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.dbn import DBN, label_scores
from beliefnets.models.rbm import RBM
from beliefnets.settings.boltzmann import Contrastive, UpDown
from beliefnets.training.boltzmann.updates import ContrastiveUpdate, Pace, Spread, WakeSleepUpdate
from beliefnets.training.datamodule import Batch, Batches
from beliefnets.training.stage import Stage
from beliefnets.units.softmax import Softmax

UNLABELLED = -1
"""In place of a class index."""

Noise = Callable[[int], Generator]
"""Gives an epoch's generator from its number."""

_ERROR = "squared_error_per_sample"


class _SamplingStage(Stage):
    """Updates its weights by hand, and stops when they diverge. ``key`` is the settings' place in the config."""

    whole_epochs = True
    squared_error: Tensor
    """Of this epoch's reconstructions so far. Recording it at every step would slow a small model by a tenth."""
    generator: Generator
    pace: Pace
    lacks_labels: bool
    """Whether any sample does. Asking that of each batch would make a GPU wait."""

    def __init__(self, x: Tensor, gaussian: bool, settings: Contrastive | UpDown, rate: float, key: str, noise: Noise):
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.rate, self.key, self.noise, self.samples = settings, rate, key, noise, len(x)
        # A Gaussian side can run away for long before a weight overflows. Even a reconstruction that is an
        # independent sample has only twice the data's variance as its error; the rest is room for chance.
        self.error_limit = 2 * float(x.var(0, correction=0).sum()) + 0.01 * x.shape[1] + 1 if gaussian else torch.inf
        self.register_buffer("squared_error", torch.zeros(()), persistent=False)

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        """Update the weights, and return the reconstruction of ``batch.x``."""
        raise NotImplementedError

    def momentum(self) -> float:
        return self.settings.momentum

    def configure_optimizers(self) -> None:
        """Lightning supplies an optimiser that does nothing."""

    def on_fit_start(self) -> None:
        y = self.trainer.datamodule.splits.train.y  # type: ignore[attr-defined]
        self.lacks_labels = y is not None and bool((y == UNLABELLED).any())

    def on_train_epoch_start(self) -> None:
        progress = self.current_epoch / max(1, self.settings.epochs - 1)
        rate = self.rate * (1 - progress * (1 - self.settings.final_ratio))
        self.pace = Pace(rate, self.momentum(), self.settings.weight_decay)
        self.generator = self.team.own_stream(self.noise(self.current_epoch))

    @torch.no_grad()
    def training_step(self, epoch: Batches) -> None:
        # Lightning counts steps by those of an optimiser, and there is none here.
        counter, total = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress, self.squared_error
        for batch in epoch:
            if self.team.size == 1:
                total.add_(nn.functional.mse_loss(self.learn(batch, None), batch.x, reduction="sum"))
            else:
                errors = (self.learn(batch, Spread(self.team, batch.whole)) - batch.x).square().sum(1)
                total.add_(errors.mean(), alpha=batch.share * batch.whole)
            counter.increment_completed()

    def on_train_epoch_end(self) -> None:
        self.team.add_up(self.squared_error)
        error = self.squared_error / self.samples
        self.squared_error.zero_()
        # A sum is not finite if any of its terms is not, and costs less than a look at each.
        if not sum((weights.detach().sum() for weights in self.parameters()), error).isfinite():
            raise self._diverged("The weights are not finite.")
        if error > self.error_limit:
            raise self._diverged(f"The squared error per sample is {error:.3g}, far above that of the data's mean.")
        self.record(_ERROR, error)
        super().on_train_epoch_end()

    def with_labels(self, rbm: RBM, features: Tensor, y: Tensor | None) -> Tensor:
        return _with_labels(rbm, features, y, self.generator, self.lacks_labels)

    def record_validation(self, batch: Batch, reconstruction: Tensor, scores: Tensor | None) -> None:
        self.record(_ERROR, (reconstruction - batch.x).square().sum(1).mean(), batch)
        if scores is not None and batch.y is not None:
            self.record("error_fraction", (scores.argmax(1) != batch.y).float().mean(), batch)

    def _diverged(self, cause: str) -> BeliefnetsError:
        return BeliefnetsError(
            f"Training diverged in epoch {self.current_epoch + 1}. Lower {self.key}.learning_rate from {self.rate:g}. "
            f"The immediate cause: {cause}"
        )


class ContrastiveStage(_SamplingStage):
    """CD-k or persistent CD on the rows of x. With ``classes``, the RBM's last visible group takes the labels."""

    settings: Contrastive

    def __init__(
        self,
        rbm: RBM,
        x: Tensor,
        settings: Contrastive,
        key: str,
        noise: Noise,
        classes: int = 0,
        free_labels: bool = False,
    ) -> None:
        gaussian = not (rbm.visible.bounded and rbm.hidden.bounded)
        super().__init__(x, gaussian, settings, settings.rate(gaussian), key, noise)
        self.classes, chains = classes, None
        if settings.persistent:
            independent = rbm.visible.natural(rbm.visible_mean).expand(settings.batch_size, -1)
            chains = rbm.visible.sample(independent, noise(-1))
        self.update = ContrastiveUpdate(rbm, settings, chains, classes * free_labels)

    def momentum(self) -> float:
        early = self.current_epoch < self.settings.initial_epochs
        return min(self.settings.initial_momentum, self.settings.momentum) if early else self.settings.momentum

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        v = self.with_labels(self.update.rbm, batch.x, batch.y)
        return self.update(v, self.settings.gibbs_steps, self.pace, self.generator, spread)[0][:, : batch.x.shape[1]]

    def validation_step(self, batch: Batch) -> None:
        rbm = self.update.rbm
        scores = label_scores(rbm, batch.x) if self.classes else None
        v = batch.x if scores is None else torch.cat([batch.x, scores.softmax(1)], 1)
        self.record_validation(batch, rbm.reconstruct(v)[:, : batch.x.shape[1]], scores)


class UpDownStage(_SamplingStage):
    """An up-pass trains the generative weights, CD the top RBM, and a down-pass the recognition weights."""

    settings: UpDown

    def __init__(
        self, dbn: DBN, x: Tensor, settings: UpDown, key: str, noise: Noise, free_labels: bool = False
    ) -> None:
        gaussian = not (dbn.layers[0] if dbn.layers else dbn.top).visible.bounded
        super().__init__(x, gaussian, settings, settings.learning_rate, key, noise)
        self.dbn = dbn
        self.top = ContrastiveUpdate(dbn.top, Contrastive(), None, dbn.classes * free_labels)
        self.updates = tuple(WakeSleepUpdate(layer) for layer in dbn.layers)
        self.stack = nn.ModuleList(self.updates)

    def learn(self, batch: Batch, spread: Spread | None) -> Tensor:
        generator, pace, schedule = self.generator, self.pace, self.settings.gibbs_steps
        wake = [batch.x]
        for layer in self.dbn.layers:
            wake.append(layer.hidden.sample(layer.up(wake[-1]), generator))

        steps = schedule[self.current_epoch * len(schedule) // self.settings.epochs]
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

    def validation_step(self, batch: Batch) -> None:
        self.record_validation(batch, self.dbn.reconstruct(batch.x), self.dbn.assess(batch.x, batch.y).scores)


def _with_labels(rbm: RBM, features: Tensor, y: Tensor | None, generator: Generator, may_lack: bool = True) -> Tensor:
    """The RBM's whole visible layer. A missing label is one more hidden unit, so it is drawn from its posterior."""
    classes = rbm.visible.size - features.shape[1]
    if y is None or not classes:
        return features
    labels = features.new_zeros(len(y), classes).scatter_(1, y.clamp(min=0)[:, None], 1.0)
    if may_lack and (missing := y == UNLABELLED).any():
        labels[missing] = Softmax(classes).sample(label_scores(rbm, features[missing]), generator)
    return torch.cat([features, labels], 1)
