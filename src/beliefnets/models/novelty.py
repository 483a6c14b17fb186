"""Telling inputs that are unlike the training data, by their rank among held-out samples of it."""

__all__ = ["NoveltyTest", "novelty_test_of"]

import torch
from torch import Tensor

from beliefnets.models.base import Model
from beliefnets.models.wrapper import Wrapper


class NoveltyTest(Wrapper):
    """``references`` holds the typicality of ``count`` held-out samples, in rising order."""

    kind = "novelty_test"
    references: Tensor

    def __init__(self, model: Model, count: int) -> None:
        super().__init__(model, count=count)
        self.register_buffer("references", torch.zeros(count))

    def fit(self, typicality: Tensor) -> "NoveltyTest":
        self.references.copy_(typicality.sort().values)
        return self

    def p_values(self, x: Tensor) -> Tensor:
        return self.rank(self.typicality(x))

    def rank(self, typicality: Tensor) -> Tensor:
        """The conformal p: the share of the references, and of the input itself, that is no more typical than it."""
        below = torch.searchsorted(self.references, typicality.to(self.references), right=True)
        return (below + 1).double() / (len(self.references) + 1)


def novelty_test_of(model: Model) -> NoveltyTest | None:
    while isinstance(model, Wrapper) and not isinstance(model, NoveltyTest):
        model = model.model
    return model if isinstance(model, NoveltyTest) else None
