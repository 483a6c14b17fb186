"""The MNIST data sets."""

__all__ = ["Mnist", "Mnist389r"]

from dataclasses import dataclass

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import DataSettings
from beliefnets.settings.rules import setting


@dataclass
class Mnist389r(DataSettings):
    """Digits 3, 8 and 9 at 14×14. The seed picks the training images, and all the others are the test set."""

    reader = "beliefnets.data.mnist:read_mnist389r"

    name: str = "mnist389r"
    train_per_class: int = setting(200, at_least=2)
    test_per_class: int | None = setting(None, at_least=1)  # null tests on all


@dataclass
class Mnist(DataSettings):
    """The official training and test sets."""

    reader = "beliefnets.data.mnist:read_mnist"

    name: str = "mnist"
    path: str | None = None  # the folder of the four IDX files; by default BELIEFNETS_DATA, or else a download
    digits: list[int] = setting(list(range(10)), at_least=0, at_most=9)
    downsample: int = setting(1, at_least=1)  # the side of the squares of pixels that are averaged
    train_per_class: int | None = setting(None, at_least=2)  # null trains on all
    test_per_class: int | None = setting(None, at_least=1)

    def check_together(self, prefix: str) -> None:
        if not self.digits or len(set(self.digits)) < len(self.digits):
            raise BeliefnetsError(f"{prefix}digits is {self.digits}. List one digit or more, each once.")
        if self.downsample not in (1, 2, 4, 7, 14):
            raise BeliefnetsError(f"{prefix}downsample is {self.downsample}. It must divide 28: use 1, 2, 4, 7 or 14.")
