"""The convolutional PBN."""

__all__ = ["ConvolutionalPbn"]

from dataclasses import dataclass

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.descent import Descent, EarlyStopping, Optimizer, Schedule
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.rules import setting


@dataclass
class ConvolutionalPbn(Descent, ModelSettings):
    """The classifier for images. It divides an image into cells, and windows of so many cells slide over them.

    In its one stage, ``alignment``, the filters get a tenth of the learning rate, and the mixtures' weights five times
    it. With ``start_from`` and the same training images, alignment goes on from the saved model. With other images only
    the filters are kept.
    """

    name: str = "pbn_convolutional"
    _target_: str = "beliefnets.lightning.ConvolutionalPBNModule"

    cells: int = setting(14, at_least=1, at_most=64)
    """The number of cells along the side of a square image. Other proportions get as many in all. Raise it if fine
    detail decides the class."""
    pixel_windows: list[int] = setting([5], at_least=1)
    """The sides, in cells, of the windows on the image's brightness or colour. An empty list leaves this view out."""
    edge_windows: list[int] = setting([4], at_least=1)
    """The sides of the windows on the image's edges."""
    upright_windows: list[int] = setting([6, 14], at_least=1)
    """The sides of the windows on the edges of the image after it has been centred, freed of its slant and scaled."""
    filters: int = setting(32, at_least=1, at_most=256)
    """The number of features of a window. A size of window that has at most four positions gets twice as many."""

    components: int | None = setting(None, at_least=1, at_most=limits.COMPONENTS)
    """The number of components in each mixture. Null is the square root of the median class's size, at most 16, and
    less if the model would pass 60 MB."""
    noise_floor: float = setting(0.25, at_least=0.05)
    """Each feature's variance is raised by the square of this, as a share of the features' mean variance."""
    tails: int = setting(50, at_least=3, at_most=1000)
    """The degrees of freedom of each component, which is a Student's t distribution."""
    shift: int | None = setting(None, at_least=0)
    """The mixtures also see each training image moved by so many pixels in eight directions. Null is half a cell, and
    at least 1. A class of over 666 images gets only some of the moved ones."""

    steps: int | None = setting(None, at_least=0)
    """The number of steps of alignment. Null is 0 if the median class has under 300 images, and otherwise one for every
    50 images, up to 1,000."""
    batch_size: int = setting(100, at_least=1)
    """The number of images in each step of alignment."""
    softness: float = setting(1.5, above=0)
    """The scores are divided by this in alignment's cross-entropy. A larger value asks for a wider margin."""
    train_filters: bool = True
    """False keeps the filters as they start, and aligns the mixtures alone."""
    optimizer: Optimizer = setting(Optimizer())
    schedule: Schedule = setting(Schedule("cosine"))
    early_stopping: EarlyStopping = setting(EarlyStopping(every=100))

    textures: bool | None = None
    """Whether calibration adds members that ask what an image shows wherever it lies, and a map of defects. Null adds
    them unless the images are both aligned, as centred digits are, and of at most two pixels along a cell's side."""
    weigh: bool = True
    """Whether calibration learns a weight for each window. False counts every size of window alike, as does
    ``calibration_folds=0``."""
    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """The number of features of the PBN that sees the whole image, and gives the density, the codes and the samples.
    Null is 60, but under half of the images and at most half of the pixels."""

    def needs_validation(self) -> str | None:
        return "early_stopping.patience" if self.early_stopping.patience else None

    def check_together(self, prefix: str) -> None:
        if not (self.pixel_windows or self.edge_windows or self.upright_windows):
            raise BeliefnetsError(f"The model has no windows. Give {prefix}edge_windows=[4], for instance.")
