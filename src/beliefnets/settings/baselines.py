"""The classifiers that the duality paper compares the PBN with (§V-A and §V-D)."""

__all__ = ["BackPropagation", "Cnn", "Dnn", "Gmm", "Layerless", "Svm"]

from dataclasses import dataclass

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.boltzmann import Boltzmann, Contrastive
from beliefnets.settings.descent import Descent, Optimizer, Schedule
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.rules import setting


@dataclass
class Layerless(ModelSettings):
    """What the baselines without layers share."""

    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """This has no effect. It lets the model join a sweep over sizes."""


@dataclass
class Gmm(Layerless):
    """One Gaussian mixture for each class, fitted to the data itself by scikit-learn, on the CPU.

    The defaults are those of the duality paper's Table II. The variance floor makes exact samples noisy, so the
    sampling method ``mean`` leaves it out.
    """

    name: str = "gmm"
    _target_: str = "beliefnets.lightning.GMMModule"
    components: int = setting(2, at_least=1, at_most=limits.COMPONENTS)
    """The number of Gaussians in each class's mixture. The paper's d."""
    covariance: str = setting("full", choices=("full", "diagonal"))
    """Whether each Gaussian has a full covariance matrix, or only its diagonal."""
    variance_floor: float = setting(0.85, above=0)
    """Each step of EM adds the square of this, times a feature's variance over all classes, to that feature's variance.
    The paper's ρ."""
    least_variance: float = setting(0.1, above=0)
    """In that floor, no feature's variance counts as less than this fraction of the features' mean variance."""
    transform: str = setting("none", choices=("none", "logit"))
    """``logit`` takes the logit of each pixel first, which the paper calls expanded data. With ``data.dequantise``
    that is always done."""
    squeeze: float = setting(0.05, above=0, below=0.5)
    """How far pixels of 0 and 1 are moved inward before the logit. The paper's δ. With ``data.dequantise`` the
    default gives way to 1e-6."""


@dataclass
class Svm(Layerless):
    """A support vector machine for each pair of classes, fitted to the centred data by scikit-learn, on the CPU.

    ``model=svm_rbf`` is the same with ``kernel=rbf``. A class's score is its least margin over any other class. The
    model file holds the support vectors, which are training samples.
    """

    name: str = "svm"
    _target_: str = "beliefnets.lightning.SVMModule"
    kernel: str = setting("polynomial", choices=("polynomial", "rbf"))
    """``polynomial`` is (1 + γx′y) to the power ``degree``, and ``rbf`` is exp(−γ‖x − y‖²)."""
    degree: int = setting(3, at_least=1, at_most=10)
    """The degree of the polynomial kernel."""
    cost: float | None = setting(None, above=0)
    """The penalty C on samples within the margin. Null chooses among 1, 10 and 100 by five-fold cross-validation."""
    gamma: float | None = setting(None, above=0)
    """The kernel's γ, times the data's total variance. Null chooses among six values from 0.1 to 4 in the same way."""
    search_samples: int = setting(3000, at_least=10)
    """The most training samples that this cross-validation uses."""


@dataclass
class BackPropagation(Descent):
    """Training a network on the cross-entropy of its labels."""

    epochs: int = setting(100, at_least=0)
    """The number of passes over the training set."""
    batch_size: int = setting(50, at_least=1)
    """The number of samples in each step."""
    optimizer: Optimizer = setting(Optimizer(learning_rate=0.003))
    schedule: Schedule = setting(Schedule("one_cycle"))


@dataclass
class Dnn(Boltzmann):
    """A dense network whose layers are first trained as RBMs. The default sizes are those of the paper's Table II."""

    usual_hidden = 32

    name: str = "dnn"
    _target_: str = "beliefnets.lightning.DNNModule"
    layers: list[int] = setting([196, 196], at_least=1, at_most=limits.UNITS)
    """The sizes of the hidden layers below the top one."""
    activation: str = setting("sigmoid", choices=("sigmoid", "relu"))
    """The hidden layers' activation. ``relu`` needs ``pretrain.epochs=0``."""
    pretrain: Contrastive = setting(Contrastive(sample_visible=False))
    """How each hidden layer is trained as an RBM. With 0 epochs the weights start at random."""
    finetune: BackPropagation = setting(BackPropagation())
    """How the whole network is then trained on the labels."""

    def needs_validation(self) -> str | None:
        return "finetune.early_stopping.patience" if self.finetune.early_stopping.patience else None

    def check_together(self, prefix: str) -> None:
        if self.activation != "sigmoid" and self.pretrain.epochs:
            raise BeliefnetsError(
                f"RBMs pre-train sigmoid units, and {prefix}activation is {self.activation}. Add "
                f"{prefix}pretrain.epochs=0."
            )


@dataclass
class Cnn(BackPropagation, ModelSettings):
    """Convolutions without padding, each followed by 2:1 max-pooling and a ReLU, under one dense layer.

    The default sizes are those of the paper's Table IV.
    """

    name: str = "cnn"
    _target_: str = "beliefnets.lightning.CNNModule"
    epochs: int = setting(30, at_least=0)
    hidden: int = setting(512, at_least=1, at_most=limits.UNITS)
    """The number of units in the dense layer."""
    layers: list[int] = setting([20, 50], at_least=1, at_most=limits.UNITS)
    """The number of kernels in each convolution."""
    kernel_size: int = setting(5, at_least=1)
    """The side of each kernel, in pixels."""
    shift: int = setting(0, at_least=0)
    """At each step, each image stays where it is or moves by this many pixels in one of eight directions."""

    def needs_validation(self) -> str | None:
        return "early_stopping.patience" if self.early_stopping.patience else None
