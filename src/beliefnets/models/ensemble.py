"""The one ensemble: named members each score every class, and one weighing joins their evidence."""

__all__ = ["Ensemble", "checked_evidence", "joined_evidence", "log_odds"]

from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model
from beliefnets.models.calibration.weighing import Member, Weighing
from beliefnets.models.wrapper import Wrapper
from beliefnets.projection.frame import row_blocks


class Ensemble(Wrapper):
    """The members in ``extra`` see the model's ``member_inputs``. A subclass's own families come before them.

    Without classes there is no ``weighing``. ``weighed`` says that it was fitted to held-out rows.
    """

    kind = "ensemble"
    stiffness = 4000.0
    """How firmly the weighing keeps its first weights where rows are few."""

    def __init__(
        self,
        model: Model,
        weighing: Weighing | None,
        extra: Sequence[Member] = (),
        weighed: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(model, weighing=weighing, extra=list(extra), weighed=weighed, **arguments)
        self.extra, self.weighing = nn.ModuleList(extra), weighing
        self.row_values = 0 if weighing is None else sum(weighing.families) * weighing.classes

    def own_families(self) -> dict[str, int]:
        """Each one's name, and its number of members."""
        return {}

    def families(self) -> dict[str, int]:
        """The same for all, in the order of the weights."""
        return self.own_families() | {member.name: 1 for member in self.arguments["extra"]}

    def evidence(self, x: Tensor, unneeded: Container[str] = ()) -> Tensor:
        """Each member's log-likelihood of each class: (B, members, classes). ``unneeded`` families may be left at 0."""
        return torch.cat(self.extra_evidence(self.member_inputs(x)), 1)

    def extra_evidence(self, seen: Tensor) -> list[Tensor]:
        return [member.log_likelihoods(seen).double()[:, None] for member in self.arguments["extra"]]

    def join(
        self, members: Sequence[Member], priors: Tensor, weights: Sequence[float] = (), *, adds_first: bool = False
    ) -> None:
        """Takes more members, and starts a weighing. They get those ``weights``, and the others share the rest."""
        self.extra.extend(members)
        self.arguments["extra"] += members
        self.weighing = self.arguments["weighing"] = Weighing([*self.families().values()], len(priors), adds_first)
        others = len(self.families()) - len(weights)
        self.weighing.family_weights.copy_(torch.tensor([*[(1 - sum(weights)) / max(others, 1)] * others, *weights]))
        self.weighing.biases.copy_(priors.log())
        self.row_values = sum(self.weighing.families) * len(priors)

    def family_weights(self) -> dict[str, float]:
        if self.weighing is None:
            return {}
        return dict(zip(self.families(), self.weighing.family_weights.tolist(), strict=True))

    @property
    def is_calibrated(self) -> bool:
        return self.arguments["weighed"]

    def class_scores(self, x: Tensor) -> Tensor:
        if self.weighing is None:
            return x.new_zeros(len(x), 1)
        blocks = row_blocks(len(x), self.row_values, x.device)
        unneeded = {name for name, counts in zip(self.families(), self.weighing.counting(), strict=True) if not counts}
        return torch.cat([self.weighing(self.evidence(x[rows], unneeded)) for rows in blocks])

    def contributions(self, x: Tensor, answers: Tensor) -> Tensor:
        """Through the members in ``extra``, if there are no others."""
        if self.own_families() or (weighing := self.weighing) is None:
            return super().contributions(x, answers)
        return self.attribute(x, lambda seen: log_odds(weighing(torch.cat(self.extra_evidence(seen), 1)), answers))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = self.model.assess(x, y)
        assessment.scores, assessment.calibrated = self.class_scores(x), self.is_calibrated
        return assessment


def joined_evidence(parts: Sequence[Tensor]) -> Tensor:
    """(B, members, classes), in float64. The rows lie side by side in memory, where a weighing is quickest."""
    return torch.cat([part.permute(1, 2, 0).double() for part in parts]).permute(2, 0, 1)


def log_odds(scores: Tensor, answers: Tensor) -> Tensor:
    """Of one class in each row against all the others: (B, classes), (B,) -> (B,)."""
    return scores.gather(1, answers[:, None])[:, 0] - scores.scatter(1, answers[:, None], -torch.inf).logsumexp(1)


def checked_evidence(member: Member, x: Tensor, classes: int) -> Tensor:
    """For a member that may come from another package: (B, 1, classes)."""
    found = member.log_likelihoods(x.clone()).double()
    if found.shape != (len(x), classes) or not found.isfinite().all():
        raise BeliefnetsError(
            f"The member {member.name} must give a finite number for each row and class. Mend its log_likelihoods."
        )
    return found[:, None]
