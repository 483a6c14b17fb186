"""The RBM, the harmonium, the two deep belief networks, and their linear baseline."""

__all__ = [
    "LAYER_UNITS",
    "SHOWN_IMAGES",
    "UNITS",
    "USUAL_CODE",
    "Annealing",
    "Boltzmann",
    "Contrastive",
    "Dbn",
    "DbnAutoencoder",
    "Deep",
    "FineTuning",
    "Harmonium",
    "Pca",
    "Rbm",
    "Reweighted",
    "UpDown",
]

from dataclasses import dataclass
from typing import ClassVar

from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits
from beliefnets.settings.descent import Descent, Optimizer, Schedule
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.rules import Settings, setting

SHOWN_IMAGES = 8
"""The columns of a job's pictures of samples and reconstructions."""

USUAL_CODE = 20

UNITS, LAYER_UNITS = ["bernoulli", "gaussian", "softmax", "ted", "truncated_gaussian"], ["bernoulli", "ted"]
"""The names of the units, and of those that may lie between two layers. ``register_unit`` adds to them."""

# Two of these make no proper pair: the density grows without bound along some direction once the weights are large.
_GAUSSIANS = "gaussian", "truncated_gaussian"
_RATE, _GAUSSIAN_RATE = 0.05, 0.001


@dataclass
class Contrastive(Settings):
    """Training one RBM by contrastive divergence.

    The curve ``train_squared_error_per_sample`` shows progress, but it is not what training minimises.
    """

    epochs: int = setting(100, at_least=0)
    """The number of passes over the training set."""
    batch_size: int = setting(20, at_least=1)
    """The number of samples in each step, and of persistent chains."""
    learning_rate: float | None = setting(None, above=0)
    """The first epoch's rate. Null is 0.05, or 0.001 if either side has Gaussian units. For one RBM on a table it is
    0.05 with ``ted`` visible units and 0.005 with ``gaussian`` ones, and lower above 60 columns."""
    final_ratio: float = setting(1.0, above=0, at_most=1)
    """The last epoch's learning rate divided by the first's. The rate falls linearly in between."""
    gibbs_steps: int = setting(1, at_least=1, at_most=limits.STEPS)
    """How many sweeps, from the visible units to the hidden ones and back, a chain makes for each batch. The k of
    CD-k."""
    final_gibbs_steps: int | None = setting(None, at_least=1, at_most=limits.STEPS)
    """The last epoch's number of sweeps, which is reached linearly from ``gibbs_steps``. Null keeps the number as it
    is."""
    persistent: bool = False
    """Whether the chains go on from where they were, and do not restart at each batch."""
    temperatures: int = setting(1, at_least=1, at_most=limits.STARTS)
    """Above 1 this turns on parallel tempering: each persistent chain becomes a ladder of so many chains, and a sweep
    costs that many times as much. If the curve ``train_swapped_fraction`` is near 0, add temperatures or raise
    ``hottest``."""
    hottest: float = setting(0.0, at_least=0, below=1)
    """The least inverse temperature β of that ladder. The others rise evenly from it to 1."""
    sample_data: bool = False
    """Whether each batch of Bernoulli inputs is drawn as zeros and ones, with the data as their probabilities."""
    sample_visible: bool = True
    """False puts the visible units' means in the chain, which gives better features and a worse density. Persistent
    chains always sample."""
    momentum: float = setting(0.9, at_least=0, below=1)
    """The share of the last step that is added to the next."""
    initial_momentum: float = setting(0.5, at_least=0, below=1)
    """The momentum of the first epochs, if it is lower than ``momentum``."""
    initial_epochs: int = setting(5, at_least=0)
    """The number of epochs that use ``initial_momentum``."""
    weight_decay: float = setting(2e-4, at_least=0)
    """The strength of the L2 penalty on the weights. The biases have none."""
    initial_bias: float = 0.0
    """The hidden units' starting bias. At −2 a layer of thousands starts with few units on, and bears a learning rate
    that would otherwise switch units off for good."""
    centring: bool = False
    """Whether the gradient is taken with both sides' means subtracted. Gaussian hidden units are never centred."""
    sparsity_target: float | None = setting(None, above=0, below=1)
    """The mean to which each Bernoulli or TED hidden unit is drawn. Null draws them to none."""
    sparsity_cost: float = setting(1.0, at_least=0)
    """How strongly they are drawn to it."""

    def rate(self, gaussian: bool) -> float:
        """The first epoch's learning rate, for an RBM with or without Gaussian units."""
        return self.learning_rate or (_GAUSSIAN_RATE if gaussian else _RATE)

    def sweeps(self, progress: float) -> int:
        """The k of CD-k, as ``progress`` goes from 0 in the first epoch to 1 in the last."""
        return round(self.gibbs_steps + progress * ((self.final_gibbs_steps or self.gibbs_steps) - self.gibbs_steps))

    def check_sparsity(self, hidden_unit: str, prefix: str) -> None:
        if self.sparsity_target is not None and hidden_unit not in LAYER_UNITS:
            raise BeliefnetsError(
                f"{prefix}sparsity_target needs bernoulli or ted hidden units, and these are {hidden_unit}. Set it to "
                "null."
            )


@dataclass
class Annealing(Settings):
    """Measuring log Z: by enumeration, or else by annealed importance sampling (AIS) and reverse AIS."""

    steps: int = setting(2000, at_least=0, at_most=limits.STEPS)
    """The number of temperatures in the first attempt. 0 skips annealing, and leaves a large model without a
    log-density."""
    chains: int = setting(100, at_least=2, at_most=limits.CHAINS)
    """The number of chains in each direction."""
    doublings: int = setting(3, at_least=0, at_most=20)
    """How often the steps may be doubled while the estimate is unreliable. They are never doubled for 10 chains or
    fewer."""
    tolerance: float = setting(1.0, above=0)
    """How far apart, in nats, AIS and reverse AIS may be in a reliable estimate."""
    exact_bits: int = setting(16, at_least=0, at_most=26)
    """log Z is summed exactly if one side has at most 2 to this power states."""


@dataclass
class UpDown(Settings):
    """The contrastive wake-sleep algorithm that fine-tunes a classifying DBN."""

    epochs: int = setting(150, at_least=0)
    """The number of passes over the training set."""
    batch_size: int = setting(50, at_least=1)
    """The number of samples in each step."""
    learning_rate: float = setting(0.03, above=0)
    """The first epoch's rate."""
    final_ratio: float = setting(0.05, above=0, at_most=1)
    """The last epoch's learning rate divided by the first's."""
    gibbs_steps: list[int] = setting([3, 6, 10], at_least=1, at_most=limits.STEPS)
    """The sweeps of each chain in the top RBM. Each number is used for an equal share of the epochs."""
    momentum: float = setting(0.9, at_least=0, below=1)
    """The share of the last step that is added to the next."""
    weight_decay: float = setting(4e-4, at_least=0)
    """The strength of the L2 penalty on the weights."""

    def check_together(self, prefix: str) -> None:
        if not self.gibbs_steps:
            raise BeliefnetsError(f"{prefix}gibbs_steps is empty. List one number or more: [3,6,10].")


@dataclass
class Reweighted(Settings):
    """Reweighted wake-sleep, which raises a DBN's likelihood by tuning the layers below its top RBM."""

    epochs: int = setting(0, at_least=0)
    """The number of passes over the training set. 0 leaves the stage out."""
    batch_size: int = setting(100, at_least=1)
    """The number of samples in each step."""
    draws: int = setting(5, at_least=2, at_most=limits.STARTS)
    """How many states of the hidden layers are drawn for each sample. One of them is picked to learn from."""
    learning_rate: float = setting(0.007, above=0)
    """The first epoch's rate."""
    final_ratio: float = setting(0.02, above=0, at_most=1)
    """The last epoch's learning rate divided by the first's."""
    momentum: float = setting(0.9, at_least=0, below=1)
    """The share of the last step that is added to the next."""
    weight_decay: float = setting(2e-5, at_least=0)
    """The strength of the L2 penalty on the weights."""


@dataclass
class FineTuning(Descent):
    """Back-propagation through an unrolled DBN."""

    epochs: int = setting(40, at_least=0)
    """The number of passes over the training set."""
    batch_size: int = setting(64, at_least=1)
    """The number of samples in each step."""
    loss: str = setting("likelihood", choices=("likelihood", "squared_error"))
    """``likelihood`` is that of the visible units, which for Bernoulli units is the cross-entropy."""
    corruption: float = setting(0.0, at_least=0, below=1)
    """For denoising: the share of the inputs that each step replaces by their means, while the decoder must still give
    them all."""
    optimizer: Optimizer = setting(Optimizer(learning_rate=0.003))
    schedule: Schedule = setting(Schedule("one_cycle"))


@dataclass
class Boltzmann(ModelSettings):
    """What every model made of RBMs has."""

    usual_hidden: ClassVar[int] = 100
    reduces: ClassVar[bool] = False
    """Whether the top layer is a code, which by default stays below the number of features."""

    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """The number of units in the top layer. Null is 100 for ``rbm``, 300 for ``dbn`` and 32 for ``dnn``. For a reducer
    it is 20, or less than the number of features and of samples."""
    visible_unit: str | None = setting(None, choices=UNITS)
    """The distribution of each input. Null is ``bernoulli`` for pixels and binary tables. Other tables get
    ``gaussian``, or ``ted`` under Gaussian hidden units. Each categorical column is always one softmax unit."""
    visible_states: int = setting(4, at_least=2, at_most=limits.CLASSES)
    """The number of even levels to which a ``softmax`` visible unit rounds its input."""

    def has_gaussian_neighbour(self) -> bool:
        """Whether the units right above the data are Gaussian, in which case the data's own cannot be."""
        return False


@dataclass
class Rbm(Contrastive, Boltzmann):
    """A restricted Boltzmann machine. Its one stage is ``rbm``."""

    name: str = "rbm"
    _target_: str = "beliefnets.lightning.RBMModule"
    final_ratio: float = setting(0.1, above=0, at_most=1)
    centring: bool = True
    hidden_unit: str = setting("bernoulli", choices=UNITS)
    """The distribution of each hidden unit. The two sides cannot both be Gaussian, whole or truncated, since such a
    model has no density once its weights grow."""
    hidden_states: int = setting(4, at_least=2, at_most=limits.CLASSES)
    """The number of states of a ``softmax`` hidden unit."""
    annealing: Annealing = setting(Annealing())
    """How log Z is measured after training."""
    measure_every: int | None = setting(None, at_least=1)
    """Measures log Z after every so many epochs too, which gives the curves ``rbm/train_log_likelihood_nats`` and, with
    a validation set, ``rbm/validation_log_likelihood_nats``. AIS tends to overstate them, so the same curves by reverse
    AIS, ``*_reverse_log_likelihood_nats``, go beside them."""

    def has_gaussian_neighbour(self) -> bool:
        return self.hidden_unit in _GAUSSIANS

    def check_together(self, prefix: str) -> None:
        if self.visible_unit in _GAUSSIANS and self.has_gaussian_neighbour():
            raise BeliefnetsError(
                f"{prefix}visible_unit and {prefix}hidden_unit are both gaussian, whole or truncated, and such a model "
                "has no density once its weights grow. Make one of them bernoulli, ted or softmax."
            )
        self.check_sparsity(self.hidden_unit, prefix)
        if self.measure_every and not self.annealing.steps:
            raise BeliefnetsError(f"{prefix}measure_every needs log Z. Give {prefix}annealing.steps above 0.")


@dataclass
class Harmonium(Rbm):
    """An RBM with Gaussian hidden units (§2.3 of the dimensionality paper).

    ``model=harmonium_reducer`` is a preset of it that is tuned for reconstruction alone.
    """

    usual_hidden = USUAL_CODE
    reduces = True

    name: str = "harmonium"
    _target_: str = "beliefnets.lightning.HarmoniumModule"
    hidden_unit: str = setting("gaussian", choices=UNITS)


@dataclass
class Deep(Boltzmann):
    """What the deep belief networks share."""

    layers: list[int] = setting([100], at_least=1, at_most=limits.UNITS)
    """The sizes of the hidden layers below the top one."""
    layer_unit: str = setting("bernoulli", choices=LAYER_UNITS)
    """The distribution of those layers' units."""
    pretrain: Contrastive = setting(Contrastive())
    """How each RBM below the top one is trained."""
    top: Contrastive = setting(Contrastive())
    """How the top RBM is trained."""


@dataclass
class Dbn(Deep):
    """The classifier of Hinton, Osindero and Teh (2006). Its stages are ``layer1`` and so on, ``top``,
    ``up_down`` and any ``reweighted``."""

    usual_hidden = 300

    name: str = "dbn"
    _target_: str = "beliefnets.lightning.DBNModule"
    pretrain: Contrastive = setting(Contrastive(sample_visible=False, weight_decay=1e-3))
    top: Contrastive = setting(Contrastive(epochs=200, sample_visible=False, weight_decay=1e-3))
    top_start: str = setting("random", choices=("random", "transposed"))
    """``transposed`` starts the top RBM as the RBM below it turned upside down, so that the DBN's bound begins at that
    RBM's log-likelihood. Training with ``top.sample_data=true`` then raises it. This needs Bernoulli units, and a top
    unit for each input of the last layer."""
    up_down: UpDown = setting(UpDown())
    """How the whole network is fine-tuned."""
    annealing: Annealing = setting(Annealing())
    """How the top RBM's log Z is measured, for the bound on the log-density."""
    chain_starts: int = setting(1000, at_least=0, at_most=limits.CHAINS)
    """The number of states that the model keeps for its guarded chains to start from. With 0 its chains are unguarded.
    ``start_from`` with ``up_down.epochs=0`` adds the starts and log Z to a trained DBN."""
    free_labels: bool = False
    """Whether each chain of the top RBM first draws its label from p(y | features), so that it can leave its class.
    This is one more Gibbs step of the same model. It costs about a third more, and is not in the paper."""
    labelled_per_class: int | None = setting(None, at_least=1)
    """Keeps so many labels of each class, picked by the seed, and hides the rest. The top RBM draws each hidden label
    from its posterior, and the labelled samples are repeated until they are about half of an epoch."""
    reweighted: Reweighted = setting(Reweighted())
    """A last stage for the density. It ignores the labels, so it may cost some accuracy."""
    importance_samples: int = setting(1, at_least=1, at_most=limits.STARTS)
    """With 1 the log-density is the variational bound. With more it is the importance-weighted bound from so many
    draws, which is tighter."""

    def check_together(self, prefix: str) -> None:
        if self.top_start == "transposed" and not self.layers:
            raise BeliefnetsError(
                f"{prefix}top_start=transposed needs a layer to transpose. Give {prefix}layers a size."
            )
        if self.reweighted.epochs and not self.layers:
            raise BeliefnetsError(f"{prefix}reweighted needs a layer to tune. Give {prefix}layers a size.")


@dataclass
class DbnAutoencoder(Deep):
    """RBMs under a harmonium, unrolled into an auto-encoder and fine-tuned (§2.4 of the dimensionality paper).

    Its stages are ``layer1`` and so on, ``top`` and ``finetune``.
    """

    usual_hidden = USUAL_CODE
    reduces = True

    name: str = "dbn_autoencoder"
    _target_: str = "beliefnets.lightning.DBNAutoencoderModule"
    layers: list[int] = setting([1000, 500, 250], at_least=1, at_most=limits.UNITS)
    pretrain: Contrastive = setting(Contrastive(epochs=50, batch_size=64, sample_visible=False))
    top: Contrastive = setting(Contrastive(sample_visible=False))
    finetune: FineTuning = setting(FineTuning())
    """How the unrolled encoder and decoder are trained together."""

    def has_gaussian_neighbour(self) -> bool:
        return not self.layers

    def needs_validation(self) -> str | None:
        return "finetune.early_stopping.patience" if self.finetune.early_stopping.patience else None

    def check_together(self, prefix: str) -> None:
        if self.visible_unit in _GAUSSIANS and not self.layers:
            raise BeliefnetsError(
                f"{prefix}visible_unit={self.visible_unit} cannot lie right under the Gaussian code. Give "
                f"{prefix}layers a size."
            )
        self.top.check_sparsity("gaussian", f"{prefix}top.")


@dataclass
class Pca(ModelSettings):
    """Principal component analysis, the reducers' baseline.

    Its reconstructions are not clipped, so its ``sse`` is the textbook's. On pixels it also reports ``sse_clipped``,
    after clipping to [0, 1], which the other reducers cannot leave.
    """

    name: str = "pca"
    _target_: str = "beliefnets.lightning.PCAModule"
    hidden: int | None = setting(None, at_least=1, at_most=limits.UNITS)
    """The number of components. Null is 20, or fewer for small data. Components beyond the data's rank are zero."""
