"""Telling inputs that are unlike the training data, by their rank among held-out samples of it."""

__all__ = ["NoveltyTest", "novelty_test_of"]

import torch
from torch import Tensor

from beliefnets.models.base import Model
from beliefnets.models.wrapper import Wrapper, find_wrapper

_GRADING = 1e-6


class NoveltyTest(Wrapper):
    """``references`` holds the typicality of ``count`` held-out samples, in rising order.

    All inputs that are stranger than every reference have the least p-value. If ``graded``, it falls by up to a
    millionth with their strangeness, so that sorting by it still puts the strangest first.
    """

    kind = "novelty_test"
    references: Tensor

    def __init__(self, model: Model, count: int, graded: bool = False) -> None:
        super().__init__(model, count=count, graded=graded)
        self.register_buffer("references", torch.zeros(count))

    def fit(self, typicality: Tensor) -> "NoveltyTest":
        self.references.copy_(typicality.sort().values)
        return self

    def p_values(self, x: Tensor) -> Tensor:
        return self.rank(self.typicality(x))

    def rank(self, typicality: Tensor) -> Tensor:
        """The conformal p: the share of the references, and of the input itself, that is no more typical than it."""
        below = torch.searchsorted(self.references, typicality.to(self.references).contiguous(), right=True)
        beyond = (self.references[0] - typicality.double()).clamp(min=0).log1p() * self.arguments["graded"]
        return (below + 1 - _GRADING * beyond / (1 + beyond)) / (len(self.references) + 1)


def novelty_test_of(model: Model) -> NoveltyTest | None:
    return find_wrapper(model, NoveltyTest)
