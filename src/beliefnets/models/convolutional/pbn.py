"""The convolutional PBN: a CSFM whose networks each see one window, and are shared by the classes.

Under a reference density that is a product, a window's projected likelihood is g of its features, times terms for all
that it does not see. Those terms are the same for every class, so the classes are compared by log g alone.
"""

__all__ = ["ConvolutionalPBN", "Weighed"]

import math
from collections.abc import Callable, Container, Sequence

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from beliefnets.errors import NotOfferedError
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.calibration.weighing import Member, Weighing
from beliefnets.models.convolutional.maps import ORIENTATIONS
from beliefnets.models.convolutional.view import View
from beliefnets.models.ensemble import Ensemble
from beliefnets.models.images import as_images, flatten_images, image_sizes
from beliefnets.models.preprocessing.pipeline import Pipeline
from beliefnets.projection.checks import check_range
from beliefnets.projection.frame import row_blocks
from beliefnets.projection.precision import full_precision
from beliefnets.units.base import Support

Score = Callable[[Tensor, Tensor], Tensor]
"""From the windows' evidence and the images to the classes' scores."""

_PIXELS_PER_CELL = 4
"""Larger images are shrunk to this many along a cell's side, so that the windows cost the same at any size."""
_DISAGREEMENT = 0.25
"""More finds more novel digits, but flags ordinary images in their place where the classes are easily confused."""


class ConvolutionalPBN(Model):
    """The mean of log g over overlapping windows is a score, and no density. So the log-density, the samples, the
    codes and the reconstructions are those of ``density``, a PBN whose one window is the whole image.

    A model that only serves a fold of the cross-validation has no ``density``.
    """

    kind = "convolutional_pbn"
    log_priors: Tensor
    aligned: Tensor
    """The steps of alignment that its mixtures have had."""

    def __init__(self, shape: Sequence[int], views: Sequence[View], density: Pipeline | None) -> None:
        super().__init__(shape=list(shape), views=list(views), density=density)
        self.shape, self.views, self.stack, self.density = tuple(shape), tuple(views), nn.ModuleList(views), density
        self.layers = tuple(layer for view in views for layer in view.layers)
        self.families = [len(layer.mixtures.logits) for layer in self.layers]
        """How many windows each layer has."""
        self.classes, self.sides = self.layers[0].mixtures.logits.shape[1], image_sizes(shape)[1:]
        grid = self.layers[0].grid
        self.working = min(self.sides[0], _PIXELS_PER_CELL * grid[0]), min(self.sides[1], _PIXELS_PER_CELL * grid[1])
        self.row_values = sum(self.families) * self.classes
        self.register_buffer("log_priors", torch.zeros(self.classes))
        self.register_buffer("aligned", torch.zeros((), dtype=torch.long))

    def images(self, x: Tensor) -> Tensor:
        """What the views look at: (B, N) -> (B, channels, height, width)."""
        images = as_images(x, self.shape)
        return (images if self.sides == self.working else F.adaptive_avg_pool2d(images, self.working)).contiguous()

    def distance(self, pixels: int) -> int:
        """A shift of the input, in the pixels of ``images``."""
        return pixels and max(1, round(pixels * self.working[0] / self.sides[0]))

    def log_windows(self, x: Tensor, moves: Tensor | None = None, shift: int = 0) -> list[Tensor]:
        """For each layer, log g of each window under each class: (B, windows, classes)."""
        images, found = self.images(x), []
        for view in self.views:
            maps = view.maps(images, moves, self.distance(shift))
            found += [layer.log_prob(maps) for layer in view.layers]
        return found

    def evidence(self, x: Tensor) -> Tensor:
        """The same for all layers together."""
        return self._in_blocks(lambda part: torch.cat(self.log_windows(part), 1), x)

    def scores_from(self, evidence: Tensor, x: Tensor) -> Tensor:
        """Until held-out images have weighed them, every layer counts alike."""
        return self._means(evidence).mean(1) + self.log_priors

    def typicality_from(self, evidence: Tensor) -> Tensor:
        """The best class's log g for each feature, less a cost for the windows that speak for other classes.

        A layer counts in proportion to its windows' side, since a small window finds any plain patch typical.
        """
        best = self._means(evidence).sum(1).argmax(1)[:, None, None]
        own = evidence.gather(2, best.expand(-1, evidence.shape[1], 1))
        sides = [math.sqrt(math.prod(layer.size)) for layer in self.layers]
        weights = [side / sum(sides) / layer.mixtures.features for side, layer in zip(sides, self.layers, strict=True)]
        agreement = (own[..., 0] - evidence.logsumexp(2)).mean(1)
        return self._means(own)[..., 0] @ evidence.new_tensor(weights) + _DISAGREEMENT * agreement

    def judge(self, x: Tensor, score: Score) -> Tensor:
        """The classes' scores by ``score``, and the typicality in one more column."""

        def both(part: Tensor) -> Tensor:
            evidence = torch.cat(self.log_windows(part), 1)
            return torch.cat([score(evidence, part), self.typicality_from(evidence)[:, None]], 1)

        return self._in_blocks(both, x)

    def class_scores(self, x: Tensor) -> Tensor:
        return self.judge(x, self.scores_from)[:, :-1]

    def typicality(self, x: Tensor) -> Tensor:
        return self.judge(x, self.scores_from)[:, -1]

    def assess(self, x: Tensor, y: Tensor | None, score: Score | None = None) -> Assessment:
        judged = self.judge(x, score or self.scores_from)
        assessment = Assessment() if self.density is None else self.density.assess(x, y)
        assessment.scores, assessment.typicality = judged[:, :-1] if self.classes > 1 else None, judged[:, -1]
        return assessment

    def explain(self, x: Tensor) -> Tensor:
        """For each pixel, how far the windows on it lie from the best class's nearest components, in deviations."""
        # The windows of an upright view lie elsewhere than the pixels that they describe.
        views = [view for view in self.views if not view.upright]
        if not views:
            raise NotOfferedError("This model cannot explain images, since all its windows are upright ones.")

        def oddness(part: Tensor) -> Tensor:
            best, images, cells = self.class_scores(part).argmax(1)[:, None, None], self.images(part), []
            for view in views:
                maps = view.maps(images)
                for layer in view.layers:
                    squares = layer.mixtures.nearest(layer(maps))
                    own = squares.gather(2, best.expand(-1, squares.shape[1], 1))[..., 0]
                    cells.append(layer.spread(own / layer.mixtures.features))
            pixels = F.interpolate(torch.stack(cells, 1).mean(1, keepdim=True).sqrt(), self.sides, mode="bilinear")
            return flatten_images(pixels.expand(-1, image_sizes(self.shape)[0], -1, -1), self.shape)

        return self._in_blocks(oddness, x, x.shape[1])

    def log_density(self, x: Tensor) -> Tensor:
        return self._density().log_density(x)

    def basis(self) -> Basis:
        return Basis() if self.density is None else self.density.basis()

    def impute(self, x: Tensor) -> Tensor:
        return self._density().impute(x)

    def encode(self, x: Tensor) -> Tensor:
        return self._density().encode(x)

    def reconstruct(self, x: Tensor) -> Tensor:
        return self._density().reconstruct(x)

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        return self._density().sample(count, label, generator, method)

    def filters(self) -> dict[str, Tensor]:
        return self._density().filters()

    def _density(self) -> Pipeline:
        assert self.density is not None
        return self.density

    def _means(self, evidence: Tensor) -> Tensor:
        return torch.stack([family.mean(1) for family in evidence.split(self.families, 1)], 1)

    def _in_blocks(self, answer: Callable[[Tensor], Tensor], x: Tensor, width: int = 0) -> Tensor:
        check_range(x, Support(0.0, 1.0), "The input", "Scale it as the training data was: divide 8-bit pixels by 255.")
        if not len(x):
            return self._in_blocks(answer, x.new_zeros(1, x.shape[1]))[:0]
        work = ORIENTATIONS * self.working[0] * self.working[1] + self.row_values + width
        with full_precision(x.device):
            return torch.cat([answer(x[rows]) for rows in row_blocks(len(x), max(work, 8192), x.device)])


class Weighed(Ensemble):
    """The convolutional PBN with weights for its windows."""

    kind = "weighed"
    model: ConvolutionalPBN
    stiffness = 0.0

    def __init__(
        self,
        model: ConvolutionalPBN,
        weighing: Weighing | None = None,
        extra: Sequence[Member] = (),
        weighed: bool = True,
    ) -> None:
        super().__init__(model, weighing, extra, weighed)

    def own_families(self) -> dict[str, int]:
        return {f"windows_{place}": count for place, count in enumerate(self.model.families, 1)}

    def evidence(self, x: Tensor, unneeded: Container[str] = ()) -> Tensor:
        return torch.cat([self.model.evidence(x), *self.extra_evidence(x)], 1)

    def class_scores(self, x: Tensor) -> Tensor:
        return self.model.judge(x, self._scores)[:, :-1]

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = self.model.assess(x, y, self._scores)
        assessment.calibrated = True
        return assessment

    def _scores(self, evidence: Tensor, x: Tensor) -> Tensor:
        if self.weighing is None:
            return self.model.scores_from(evidence, x)
        return self.weighing(torch.cat([evidence, *self.extra_evidence(x)], 1))
