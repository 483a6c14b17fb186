"""What a Trainer's arguments and callbacks mean for a fit of several stages."""

__all__ = ["check_trainer", "forget_scores", "has_limit", "share_out"]

import math
from collections.abc import Collection, Sequence

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import (
    EarlyStopping,
    GradientAccumulationScheduler,
    ModelCheckpoint,
    StochasticWeightAveraging,
    WeightAveraging,
)

from beliefnets.errors import BeliefnetsError, warn
from beliefnets.training.collectives import Strategy
from beliefnets.training.stage import IdleStage, Stage


def has_limit(trainer: pl.Trainer) -> bool:
    return trainer.max_epochs != -1 or trainer.max_steps != -1


def share_out(trainer: pl.Trainer, stages: Sequence[Stage], samples: int) -> None:
    """Give the first stage its share of the epochs and steps that the Trainer has left, in place of its own length.

    The shares are in proportion to the stages' own lengths. Each stage gets at least one, if there are enough.
    """
    stage, lengths = stages[0], [_own_length(stage, samples) for stage in stages]
    if not has_limit(trainer) or not lengths[0]["steps"]:
        return
    for unit, limit in {"epochs": trainer.max_epochs, "steps": trainer.max_steps}.items():
        share = math.inf
        if limit is not None and limit != -1:
            left, own = limit - stage.origin[unit], [length[unit] for length in lengths if length[unit]]
            share = max(0, min(max(1, round(left * own[0] / sum(own))), left - len(own) + 1))
        if not (share or stage.step or trainer.fast_dev_run):  # type: ignore[attr-defined]
            warn(f"The Trainer's max_{unit} of {limit} leaves nothing for the stage {stage.title}. Raise it.")
        setattr(stage, unit, share)


def check_trainer(trainer: pl.Trainer, stages: Sequence[Stage]) -> None:
    """Refuse, by name, each argument that these stages would otherwise ignore."""
    stages = [stage for stage in stages if not (stage.done or isinstance(stage, IdleStage))]
    by_hand = ", ".join(stage.title for stage in stages if not stage.takes_gradients)
    cause = f"contrastive divergence has no gradients (stage {by_hand})" if by_hand else "it takes no training steps"
    kinds = [type(callback) for callback in trainer.callbacks]  # type: ignore[attr-defined]
    accumulates = trainer.accumulate_grad_batches != 1 or GradientAccumulationScheduler in kinds
    exact = not all(stage.takes_mixed_precision for stage in stages) or not stages
    refusals = {
        "accumulate_grad_batches": accumulates and (by_hand or not stages) and cause,
        "gradient_clip_val": trainer.gradient_clip_val and not any(stage.takes_gradients for stage in stages) and cause,
        "precision": trainer.precision != "32-true"
        and (exact or not trainer.precision.endswith("mixed"))
        and f"it needs {'32-true' if exact else '32-true or a mixed precision'}",
        "strategy": not isinstance(trainer.strategy, Strategy) and "each process must hold the whole model, as in ddp",
        "limit_train_batches": trainer.limit_train_batches == 0 and "0 would leave it untrained",
        "max_epochs": 0 in (trainer.max_epochs, trainer.max_steps) and "a limit of 0 would leave it untrained",
        "callback for weight averaging": any(
            issubclass(kind, StochasticWeightAveraging | WeightAveraging) for kind in kinds
        )
        and "its mixtures and other fitted parts would not match the averaged weights",
    }
    for name, reason in refusals.items():
        if reason:
            raise BeliefnetsError(f"This model cannot honour the Trainer's {name}, since {reason}. Leave it out.")
    if trainer.gradient_clip_val and by_hand:
        warn(f"gradient_clip_val reaches only some stages, since {cause}.")


def forget_scores(trainer: pl.Trainer, names: Collection[str]) -> None:
    """Make the stock callbacks that monitor these metrics start afresh, since two stages' losses do not compare."""
    for callback in (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks):
        if isinstance(callback, EarlyStopping | ModelCheckpoint) and callback.monitor in names:
            worst = torch.tensor(math.inf if callback.mode == "min" else -math.inf)
            if isinstance(callback, EarlyStopping):
                callback.best_score, callback.wait_count = worst, 0
            else:
                callback.best_k_models = dict.fromkeys(callback.best_k_models, worst)


def _own_length(stage: Stage, samples: int) -> dict[str, float]:
    batches = math.ceil(samples / stage.batch_size)
    steps = min(stage.steps, stage.epochs * batches)
    return {"epochs": math.ceil(steps / batches), "steps": steps}
