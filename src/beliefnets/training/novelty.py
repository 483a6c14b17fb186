"""How well a model tells novel inputs from those of its own classes."""

__all__ = ["in_blocks", "novelty_metrics"]

from collections.abc import Callable

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from beliefnets.data.splits import Splits
from beliefnets.models.base import Model
from beliefnets.models.novelty import novelty_test_of
from beliefnets.training.evaluation import Metric, Metrics
from beliefnets.training.team import Team

_RATE, _ROWS = 0.05, 2048


@torch.no_grad()
def in_blocks(method: Callable[[Tensor], Tensor], x: Tensor, device: torch.device) -> Tensor:
    """A model's answers for rows that are on the CPU."""
    return torch.cat([method(part.to(device)) for part in x.split(_ROWS)]).cpu()


def novelty_metrics(model: Model, splits: Splits, team: Team) -> Metrics:
    """At a false-alarm rate of 5%, the share of the test set and of any novel inputs that is flagged; and the AUROC."""
    test, metrics = novelty_test_of(model), {}
    if splits.test is None or (test is None and splits.novel is None):
        return {}
    sets = {"false_alarms": splits.test.x} | ({} if splits.novel is None else {"novel_found": splits.novel})
    with team.holding(model) as device:
        typicality = {name: in_blocks(model.typicality, x, device) for name, x in sets.items()}
    if test is not None and 1 / (len(test.references) + 1) <= _RATE:
        for name, values in typicality.items():
            metrics[f"test/{name}"] = Metric(float((test.rank(values) <= _RATE).double().mean()), "fraction")
    if splits.novel is not None:
        scores = torch.cat([*typicality.values()]).double()
        # Within [0, 1], or torchmetrics would take them for logits and lose the extremes in a sigmoid.
        scores = (scores - scores.min()) / (scores.max() - scores.min())
        known = torch.arange(len(scores)) < len(splits.test)
        metrics["test/novelty_auroc"] = Metric(float(binary_auroc(scores, known)), "area")
    return metrics
