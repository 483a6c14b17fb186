"""The convolutional PBN for images whose parts may lie anywhere: photographs, textures and surfaces with defects."""

__all__ = ["Textured"]

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from beliefnets.models.base import Assessment
from beliefnets.models.calibration.novelty import SoftMaximum
from beliefnets.models.calibration.weighing import Member, Weighing
from beliefnets.models.convolutional.pbn import ConvolutionalPBN, Weighed
from beliefnets.models.images import flatten_images, image_sizes
from beliefnets.models.pooled.defects import Defects
from beliefnets.models.pooled.textures import Textures

_ORDINARY = 1.5
"""What ``explain`` gives nowhere in nine of ten ordinary images."""


class Textured(Weighed):
    """Its further members see the ``textures``, which only a classifier has.

    An image is novel if the windows find it untypical as a whole, or if it has a defect anywhere.
    """

    kind = "textured"

    def __init__(
        self,
        model: ConvolutionalPBN,
        textures: Textures | None,
        defects: Defects,
        weighing: Weighing | None = None,
        extra: Sequence[Member] = (),
        weighed: bool = True,
    ) -> None:
        super().__init__(model, weighing, extra, weighed)
        self.arguments |= {"textures": textures, "defects": defects}
        self.textures, self.defects, self.strangeness = textures, defects, SoftMaximum()

    def extra_evidence(self, seen: Tensor) -> list[Tensor]:
        return [] if self.textures is None else super().extra_evidence(self.textures(seen))

    def measures(self, x: Tensor, typicality: Tensor) -> Tensor:
        """What ``strangeness`` joins, (B, 2), given the windows' typicality."""
        return torch.stack([-typicality.float(), self.defects(x).flatten(1).amax(1)], 1)

    def typicality(self, x: Tensor) -> Tensor:
        return -self.strangeness(self.measures(x, self.model.typicality(x)))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = super().assess(x, y)
        assert assessment.typicality is not None
        assessment.typicality = -self.strangeness(self.measures(x, assessment.typicality))
        return assessment

    def explain(self, x: Tensor) -> Tensor:
        (channels, *sides), usual = image_sizes(self.model.shape), self.strangeness.scales[:, 1].sum().clamp(min=1)
        maps = F.interpolate(self.defects(x)[:, None].clamp(min=0), sides, mode="bilinear") * _ORDINARY / usual
        return flatten_images(maps.expand(-1, channels, -1, -1), self.model.shape).to(x.dtype)
