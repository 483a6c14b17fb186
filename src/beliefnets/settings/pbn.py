"""The PBN classifiers: one network per class, under a class-specific feature mixture (CSFM)."""

__all__ = [
    "PAPER_COMPONENTS",
    "PAPER_HIDDEN",
    "UNBOUNDED",
    "AutoencoderPbn",
    "CombinedPbn",
    "DeterministicPbn",
    "GenerativePbn",
    "Joint",
    "Pbn",
    "PbnStage",
    "TunedPbn",
]

from dataclasses import dataclass, field
from typing import ClassVar

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.descent import Descent, Optimizer, Schedule
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.rules import setting

PAPER_HIDDEN, PAPER_COMPONENTS = 36, 3
"""Table III's M and d, which the defaults are wherever the data supports them."""
UNBOUNDED = "logit", "sqrt", "learned"
"""The transforms that lead to the real range."""


@dataclass
class PbnStage(Descent):
    """A stage that trains a PBN's networks."""

    steps: int | None = setting(300, at_least=0)
    """The number of optimiser steps."""
    batch_size: int = setting(200, at_least=1)
    """The number of samples of each class in a step, on average."""


@dataclass
class Joint(Descent):
    """A last stage that trains the networks together with their mixtures.

    For a sample x of class y it minimises (1 − λ)(−log G_yy(x))/D + λ(−log softmax(scores/T)_y), where D is the number
    of features. Every G stays a density. This helps with thousands of images of a class, and not with hundreds.
    """

    steps: int = setting(0, at_least=0)
    """The number of optimiser steps. 0 leaves the stage out."""
    batch_size: int = setting(25, at_least=1)
    """The number of samples of each class in a step, on average."""
    alignment: float = setting(0.0, at_least=0, below=1)
    """The weight λ of classifying, against the likelihood's 1 − λ."""
    softness: float = setting(3.0, above=0)
    """The T that divides the scores in the classifying term. A larger value asks for a wider margin."""
    optimizer: Optimizer = setting(Optimizer(learning_rate=0.001))
    schedule: Schedule = setting(Schedule("cosine"))

    def check_together(self, prefix: str) -> None:
        if self.alignment and not self.steps:
            raise BeliefnetsError(
                f"{prefix}alignment has no effect without steps. Add {prefix}steps=200, for instance."
            )


@dataclass
class Pbn(PbnStage, ModelSettings):
    """One network for each class, with a Gaussian mixture on every network's features for every class.

    Without labels there is one network, and the model is a density. On MNIST-389R the nulls come to the values of the
    duality paper's Table III.
    """

    paper_floor: ClassVar[float] = 0.5
    tuned: ClassVar[bool] = False
    """Whether nulls are filled in by our rules, and not by the paper's values."""

    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """The number of features that the top layer gives. The paper's M. Null is at most 36, below the number of inputs,
    and at most a fifth of the smallest class."""
    layers: list[int] = setting([], at_least=1, at_most=limits.UNITS)
    """The sizes of the layers below the top one. Each must be smaller than the one before it."""
    data_range: str | None = setting(None, choices=("unit", "positive", "real", "truncated_gaussian"))
    """Where the inputs lie: in [0, 1], above 0, anywhere, or above 0 with a deviation of about 1. Null is ``unit`` for
    pixels, and ``real`` for tables and with ``data.dequantise``. Values outside the training range still get an
    answer."""
    activation: str = setting("sigmoid", choices=("sigmoid", "ted", "softplus", "linear", "smooth_relu", "monotone"))
    """The function after each layer. ``monotone`` trains a function of its own for each feature."""
    form: int = setting(1, at_least=1, at_most=2)
    """The paper's Type I, or its Type II, whose layers have one more column of weights."""
    constant_column: bool = False
    """Whether the sum of a layer's inputs is one more feature. On the positive range it always is."""

    transform: str = setting("auto", choices=("auto", "none", *UNBOUNDED))
    """What is done to the inputs first. ``logit`` gives the paper's expanded pixels. ``sqrt`` is 2(√(1 + x/δ) − 1), for
    pixels. ``learned`` is Yeo and Johnson's power with the likeliest exponent from 0.2 to 1.8 for each column, for
    tables. ``auto`` is ``logit`` for pixels on the real range and otherwise ``none``, but in ``pbn_tuned`` it is
    ``sqrt`` or ``learned`` unless the pixels are dequantised."""
    normalise: float | None = setting(0.0, at_least=0, at_most=0.9)
    """Each row is divided by this power of its length. At 0.8 little is left of an image's brightness, but enough to
    undo the step. It needs the real range."""
    squeeze: float = setting(0.05, at_least=0, below=0.5)
    """How far pixels of 0 and 1 are moved inward, as x → δ + (1 − 2δ)x, so that their density is finite. With
    ``data.dequantise`` the default gives way to 1e-6."""
    dither: bool = False
    """Whether each pixel gets uniform noise as wide as the step between two grey levels, as with
    ``data.dequantise``."""
    strokes: float | None = setting(0.0, at_least=0, at_most=1)
    """Above 0, the model also trains on a bolder and a lighter version of each image: x + s·x̄(1 − x) and x − s·(1 −
    x̄)x, where x̄ is the mean of the pixels that a pixel correlates with. This does not depend on the order of the
    pixels."""

    init: str = setting("pca", choices=("pca", "random"))
    """``pca`` starts each network from the direction of its class's mean, and then the class's principal directions."""
    feature_deviation: float = setting(1.7, above=0)
    """The standard deviation of each feature at the start from PCA."""

    components: int | None = setting(None, at_least=1, at_most=limits.COMPONENTS)
    """The number of components in each mixture. The paper's d. Null is one for each 30 samples of the smallest class,
    from 1 to 3."""
    variance_floor: float | None = setting(None, at_least=0)
    """Each step of EM adds the square of this, times a feature's variance in the class, to that feature's variance. The
    paper's ρ. Null is 0.35 for tables, and for pixels 0.5, or 0.4 in ``pbn_autoencoder``."""
    noise_floor: float | None = setting(0.0, at_least=0)
    """EM also adds to each feature the variance that white noise on the input would give it. The noise's deviation is
    this fraction of the class's."""
    tails: int | None = setting(None, at_least=3, at_most=1000)
    """Makes each component a Student's t with so many degrees of freedom, around the centre and scale that Gaussian EM
    found. Null keeps the Gaussians."""
    starts: int | None = setting(1, at_least=1, at_most=limits.STARTS)
    """How often EM runs. The first run starts from equal slices along the principal axis, and the others from random
    samples. The model keeps the mixtures of all runs."""
    em_tolerance: float = setting(1e-3, above=0)
    """The change in nats per sample at which EM stops."""
    temperature: float | None = setting(150.0, above=0)
    """How evenly the networks count in a class's score. At 1 the best-fitting one decides, and at 1000 all count alike.
    The paper's C."""
    preference: float | None = setting(0.3, at_least=0)
    """How much more a class's own network counts than the others. The paper's ε."""
    search_folds: int | None = setting(0, at_least=0, at_most=limits.FOLDS)
    """Above 0, cross-validation with so many folds chooses those that are null of ``components``, ``noise_floor``,
    ``variance_floor``, ``temperature`` and ``preference``, in that order. A candidate replaces the default only if its
    gain in log-loss, or without labels in log-likelihood, is above that gain's standard error. Calibration does not
    repeat this search."""
    joint: Joint = setting(Joint())
    """A last stage that trains the networks and the mixtures together."""
    classifier: str = setting("annealed", choices=("annealed", "csfm", "straight"))
    """``annealed`` is the paper's equation (23), ``csfm`` is the same at a temperature of 1, and ``straight`` scores
    each class under its own network alone. A job also reports the other two as ``error_csfm`` and
    ``error_straight``."""

    trace: list[int] = setting([], at_least=0)
    """The optimiser steps at which the test set is measured, for ``report.figures=[traces]``. This changes no
    weight."""
    networks: int | None = setting(None, at_least=1, kw_only=True)
    """The most networks that are trained. If there are more classes, they share the networks, and the cost then grows
    linearly with the classes and not with their square. Null is one for each class, but above ten classes ``pbn_tuned``
    takes 10, or 4 beside its windows."""

    def needs_validation(self) -> str | None:
        if self.joint.steps and self.joint.early_stopping.patience:
            return "joint.early_stopping.patience"
        return "early_stopping.patience" if self.early_stopping.patience else None

    def check_together(self, prefix: str) -> None:
        sizes = [*self.layers, self.hidden or 1]
        if sizes != sorted(set(sizes), reverse=True):
            raise BeliefnetsError(
                f"{prefix}layers is {self.layers} and {prefix}hidden is {self.hidden}. Each layer of a PBN must be "
                "smaller than the one below it."
            )
        if self.data_range not in ("real", None) and (self.transform in UNBOUNDED or self.normalise):
            cause = f"transform={self.transform}" if self.transform in UNBOUNDED else "normalise"
            raise BeliefnetsError(f"{prefix}{cause} gives unbounded values. Add {prefix}data_range=real.")
        if self.search_folds == 1:
            raise BeliefnetsError(f"{prefix}search_folds is 1, which leaves nothing to train on. Give 0, or 2 or more.")


@dataclass
class AutoencoderPbn(Pbn):
    """Each network is trained as the first half of an auto-encoder, whose decoder is then thrown away (§V-B)."""

    paper_floor = 0.4

    name: str = "pbn_autoencoder"
    _target_: str = "beliefnets.lightning.AutoencoderPBNModule"
    optimizer: Optimizer = setting(Optimizer(weight_decay=2e-4))
    temperature: float | None = setting(100.0, above=0)
    preference: float | None = setting(0.02, at_least=0)


@dataclass
class GenerativePbn(Pbn):
    """Each network is trained for its likelihood, equation (21) of the duality paper (§V-C)."""

    name: str = "pbn_generative"
    _target_: str = "beliefnets.lightning.GenerativePBNModule"
    steps: int | None = setting(None, at_least=0)
    """The number of optimiser steps. From PCA, null is 60 for pixels and 20 for tables, or 0 if a class has fewer rows
    than there are columns. From another start it is 300."""
    init: str = setting("pca", choices=("pca", "random", "autoencoder"))
    """``pca`` starts each network from its class's mean and principal directions. ``autoencoder`` first trains it as an
    encoder."""
    autoencoder: PbnStage = setting(PbnStage())
    """The stage that ``init=autoencoder`` runs first."""

    def needs_validation(self) -> str | None:
        if self.init == "autoencoder" and self.autoencoder.early_stopping.patience:
            return "autoencoder.early_stopping.patience"
        return super().needs_validation()


@dataclass
class TunedPbn(GenerativePbn):
    """The classifier for tables, and for images whose geometry may not be used. Its nulls follow the data.

    Below, n is the size of the smallest class, where on a table a class under a tenth of the largest does not count.
    Null is ``real`` for ``data_range`` and 0 for ``steps``, so the networks stay at PCA, unless they are deep or on
    another range. It is 0.25 for ``variance_floor``. For ``hidden`` it is at most 40, below n/2 and below the number of
    inputs. For ``components`` it is √(n/5), at most n/20 and 32, and 1 beside windows.

    Undoing ``normalise`` would make samples range from nearly black to nearly white. So ``sample`` keeps a drawn
    image's direction, and gives it the length that training images of the same sparseness have. The method ``exact``
    leaves the draw as it is.
    """

    tuned = True

    name: str = "pbn_tuned"
    _target_: str = "beliefnets.lightning.TunedPBNModule"
    normalise: float | None = setting(None, at_least=0, at_most=0.9)
    """Each row is divided by this power of its length. Null is 0.8 for images and 0 for tables."""
    strokes: float | None = setting(None, at_least=0, at_most=1)
    """How much bolder and lighter two more versions of each image are. Null is 0.7 for n from 50 to 500, up to 4,096
    pixels and without ``data.augmentation``, and otherwise 0."""
    squeeze: float = setting(0.01, at_least=0, below=0.5)
    noise_floor: float | None = setting(None, at_least=0)
    """The deviation of white noise on the input, as a fraction of the class's. Null is 0.35 (200/n)^0.3 for images,
    kept from 0.15 to 0.8, and 0.2 for tables."""
    tails: int | None = setting(20, at_least=3, at_most=1000)
    starts: int | None = setting(None, at_least=1, at_most=limits.STARTS)
    """How often EM runs. Null is 8, or fewer to keep the model near 100 MB. It is 1 beside windows, or if the default
    is one component."""
    em_tolerance: float = setting(0.05, above=0)
    temperature: float | None = setting(None, above=0)
    """How evenly the networks count in a class's score. Null is 1000, at which all count alike."""
    preference: float | None = setting(None, at_least=0)
    """How much more a class's own network counts than the others. Null is 0."""
    search_folds: int | None = setting(None, at_least=0, at_most=limits.FOLDS)
    """The folds of the search for the mixtures' settings. Null is 0, but 5 on a table with ``windows=0``. On digits the
    search does worse than the rules above, so try it on images of another kind."""
    windows: int | None = setting(None, at_least=0, at_most=200)
    """For a table, how many windows of each size are drawn. 0 trains the CSFM alone. Null is 24, or 0 if you give
    ``layers``, ``steps``, ``joint.steps`` or a bounded ``data_range``. Any ``hidden``, ``components`` and
    ``variance_floor`` that you give also shape the table's mixtures: their rank, their components and their floor."""
    extra_members: list[str] = field(default_factory=list)
    """For a table's classifier, the kinds of further members from plug-ins. Each is weighed beside the windows."""


@dataclass
class DeterministicPbn(Pbn):
    """Each network minimises the error of its own reconstruction through the saddle point (§IV-C)."""

    name: str = "pbn_deterministic"
    _target_: str = "beliefnets.lightning.DeterministicPBNModule"
    steps: int | None = setting(100, at_least=0)


@dataclass
class CombinedPbn(ModelSettings):
    """Several CSFMs, trained in turn, whose scores are added (§V-D).

    By default the members are ``unit`` and ``real``: the generative PBN on those two ranges. The density and the
    samples are those of the mixture of the members, with weights in the same proportion.
    """

    name: str = "pbn_combined"
    _target_: str = "beliefnets.lightning.CombinedPBNModule"
    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """The ``hidden`` of each member that does not set its own."""
    layers: list[int] = setting([], at_least=1, at_most=limits.UNITS)
    """The ``layers`` of each member that does not set its own."""
    members: dict[str, Pbn] = setting({})
    """Each member's keys under its name, as in ``model.members.unit.steps=100``."""
    weights: dict[str, float] = setting({}, at_least=0)
    """Each member's weight under its name. A member that is not listed has 1."""
    factors: list[float] = setting([], above=0)
    """For each factor F, the job also measures ``test/error_factor_F``, with the last member's weight multiplied by F.
    ``report.figures=[combination]`` draws those."""

    def needs_validation(self) -> str | None:
        keys = (f"members.{name}.{key}" for name, member in self.members.items() if (key := member.needs_validation()))
        return next(keys, None)

    def check_together(self, prefix: str) -> None:
        for name in self.weights.keys() - self.members.keys():
            raise BeliefnetsError(
                f"{prefix}weights.{name} names no member. The members are: {', '.join(self.members)}."
            )
        if not any(self.weights.get(name, 1) for name in self.members):
            raise BeliefnetsError(f"No member has a weight. Make one of {prefix}weights positive.")
