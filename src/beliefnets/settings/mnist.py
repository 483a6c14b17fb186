"""The MNIST data sets."""

__all__ = ["BinarizedMnist", "FashionMnist", "Mnist", "Mnist389r"]

from dataclasses import dataclass

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import DataSettings
from beliefnets.settings.rules import setting


@dataclass
class Mnist389r(DataSettings):
    """Digits 3, 8 and 9 at 14×14. The seed picks the training images, and all the others are the test set."""

    reader = "beliefnets.data.mnist:read_mnist389r"
    is_benchmark = True

    name: str = "mnist389r"
    train_per_class: int = setting(200, at_least=2)
    test_per_class: int | None = setting(None, at_least=1)  # null tests on all
    novel: bool = False  # measures the test of novelty on the other seven digits of MNIST's test set


@dataclass
class Mnist(DataSettings):
    """The official training and test sets."""

    reader = "beliefnets.data.mnist:read_mnist"
    is_benchmark = True

    name: str = "mnist"
    path: str | None = None  # the folder of the four IDX files; by default BELIEFNETS_DATA, or else a download
    digits: list[int] = setting(list(range(10)), at_least=0, at_most=9)
    downsample: int = setting(1, at_least=1)  # the side of the squares of pixels that are averaged
    train_per_class: int | None = setting(None, at_least=2)  # null trains on all
    test_per_class: int | None = setting(None, at_least=1)
    novel: bool = False  # measures the test of novelty on the test images of the digits that are left out

    def check_together(self, prefix: str) -> None:
        if self.novel and len(set(self.digits)) == 10:
            raise BeliefnetsError(f"{prefix}novel needs classes to be novel. Leave some out of {prefix}digits.")
        if not self.digits or len(set(self.digits)) < len(self.digits):
            raise BeliefnetsError(f"{prefix}digits is {self.digits}. List one digit or more, each once.")
        if self.downsample not in (1, 2, 4, 7, 14):
            raise BeliefnetsError(f"{prefix}downsample is {self.downsample}. It must divide 28: use 1, 2, 4, 7 or 14.")


@dataclass
class FashionMnist(Mnist):
    """Zalando's ten kinds of clothing, numbered 0 to 9, in the form of MNIST."""

    reader = "beliefnets.data.fashion_mnist:read_fashion_mnist"

    name: str = "fashion_mnist"


@dataclass
class BinarizedMnist(DataSettings):
    """MNIST's fixed binarisation, without labels: 50,000 training, 10,000 validation and 10,000 test images."""

    reader = "beliefnets.data.binarized_mnist:read_binarized_mnist"
    is_benchmark = True

    name: str = "binarized_mnist"
    path: str | None = None  # the folder of the three .amat files; by default BELIEFNETS_DATA, or else a download
    train_samples: int | None = setting(None, at_least=2)  # the first so many; null trains on all
    test_samples: int | None = setting(None, at_least=1)  # the same, of the validation set and of the test set

    def check_together(self, prefix: str) -> None:
        if self.validation:
            raise BeliefnetsError(f"{self.name} has a validation set of its own. Leave {prefix}validation at 0.")
