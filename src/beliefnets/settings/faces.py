"""The face databases, prepared as in §3.1 of the dimensionality paper."""

__all__ = ["ArFaces", "Faces", "OrlFaces"]

from dataclasses import dataclass

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import DataSettings
from beliefnets.settings.rules import setting


@dataclass
class Faces(DataSettings):
    is_benchmark = True

    path: str | None = None  # by default, within BELIEFNETS_DATA
    width: int = setting(36, at_least=1, at_most=768)
    height: int = setting(48, at_least=1, at_most=768)
    # A pixel is 1 above its image's median, mean or Otsu threshold, or above the fixed one. none keeps the greys.
    binarise: str = setting("median", choices=("median", "mean", "otsu", "fixed", "none"))
    threshold: float = setting(0.5, above=0, below=1)  # for binarise=fixed
    test_fraction: float = setting(0.2, at_least=0, below=1)  # of each class; 0 trains on all, as the paper does


@dataclass
class ArFaces(Faces):
    """The AR Face Database, which is given out on application. The seed picks the faces."""

    reader = "beliefnets.data.ar_faces:read_ar_faces"

    name: str = "ar_faces"
    count: int | None = setting(400, at_least=2)  # null takes all that meet the conditions
    # By default the faces that neither sunglasses nor a scarf cover, from both days.
    conditions: list[int] = setting([*range(1, 8), *range(14, 21)], at_least=1, at_most=26)
    label: str = setting("sex", choices=("sex", "person", "condition"))

    def check_together(self, prefix: str) -> None:
        if not self.conditions:
            raise BeliefnetsError(f"{prefix}conditions is empty. List one or more, from 1 to 26.")


@dataclass
class OrlFaces(Faces):
    """The ORL (AT&T) Database of Faces: ten images of each of 40 people, who are the classes."""

    reader = "beliefnets.data.orl_faces:read_orl_faces"

    name: str = "orl_faces"
