"""What can be stored in a model file, and what a model can be asked."""

__all__ = ["Assessment", "Model", "Samples", "Storable"]

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, NoReturn

from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError, NotOfferedError
from beliefnets.models.basis import Basis
from beliefnets.models.inpainting import Component

_RBM = "Train model=rbm or model=harmonium."


class Storable(nn.Module):
    """A module that is rebuilt from its ``kind``, its constructor's arguments and its ``state_dict``.

    Kinds, argument names and tensor names are therefore part of the model file's format.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Storable"]]] = {}
    row_values = 0
    """About how many values one row takes in this part's widest step, if that is more than any weight's side."""
    takes_float64 = False
    """Whether this part would lose digits that matter if its input were float32."""

    def __init__(self, **arguments: Any) -> None:
        """``arguments`` are the subclass's own: numbers, strings, None, other storables, and lists of those."""
        super().__init__()
        self.arguments = arguments

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            taken = Storable.kinds.get(cls.kind, cls)
            if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
                raise BeliefnetsError(f"{taken.__module__} has the kind {cls.kind!r}. Give {cls.__qualname__} another.")
            Storable.kinds[cls.kind] = cls


class Samples(NamedTuple):
    """What ``Model.sample`` returns: the samples x, (count, N), and the sampler's efficiency.

    Examples:
        >>> import torch
        >>> Samples(torch.zeros(5, 3)).efficiency
        1.0
    """

    x: Tensor
    efficiency: float = 1.0
    """The fraction of draws that gave a sample."""


@dataclass
class Assessment:
    """What one pass over a batch yields for the metrics. A model fills in what it has.

    ``scores`` is (B, classes), and the other tensors are (B,).

    Examples:
        >>> import torch
        >>> likelihoods, priors = torch.tensor([[0.2, 0.6]]), torch.tensor([0.5, 0.5])
        >>> Assessment.of_classes(likelihoods.log(), priors.log(), None).log_density.exp()
        tensor([0.4000])
    """

    scores: Tensor | None = None
    other_scores: dict[str, Tensor] = field(default_factory=dict)
    """The class scores of variants that cost nothing more, by name."""
    log_likelihood: Tensor | None = None
    """log p(x | y), or log p(x) where there are no labels."""
    calibrated: bool = False
    """Whether the scores are calibrated log-probabilities."""
    typicality: Tensor | None = None
    log_density: Tensor | None = None
    """log p(x). If it is left out, the metrics ask the model for it."""

    @classmethod
    def of_density(cls, log_density: Tensor | None, scores: Tensor | None = None) -> "Assessment":
        """For a model whose likelihood takes no label."""
        return cls(scores, log_likelihood=log_density, log_density=log_density)

    @classmethod
    def of_classes(cls, log_likelihoods: Tensor, log_priors: Tensor, y: Tensor | None) -> "Assessment":
        """From log p(x | class), (B, classes)."""
        density = (log_likelihoods + log_priors).logsumexp(1)
        own = density if y is None else log_likelihoods.gather(1, y[:, None])[:, 0]
        return cls(log_likelihood=own, log_density=density)


class Model(Storable):
    """A model answers the questions that make sense for it, and refuses the others. Inputs are (B, N).

    A model file holds the model's ``kind``, the arguments that it passes to ``super().__init__``, and its tensors.

    Examples:
        >>> import torch
        >>> class Uniform(Model):
        ...     kind = "example.uniform"
        ...     def log_density(self, x):
        ...         return x.new_zeros(len(x))
        >>> Uniform().log_density(torch.rand(2, 5))
        tensor([0., 0.])
    """

    @property
    def is_calibrated(self) -> bool:
        """Whether the class scores are log-probabilities that were fitted to held-out samples."""
        return False

    def class_scores(self, x: Tensor) -> Tensor:
        """(B, classes). The largest score is the prediction."""
        self._refuse("classify")

    def prediction_set(self, x: Tensor, coverage: float) -> Tensor:
        """(B, classes), boolean: classes among which the true one is, in that share of the rows."""
        self._refuse("give sets of classes", "Train a classifier with calibration_folds above 0.")

    def expected_target(self, x: Tensor) -> Tensor:
        """(B,): the quantity that a regression predicts."""
        self._refuse("predict a quantity")

    def interval(self, x: Tensor, coverage: float) -> Tensor:
        """(B, 2): bounds between which that quantity lies, in that share of the rows."""
        self._refuse("give intervals", "Train a regression.")

    def contributions(self, x: Tensor, answers: Tensor) -> Tensor:
        """(B, N): how much each input spoke for these classes or quantities, if the model knows that by itself."""
        self._refuse("give reasons")

    def attribute(self, x: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        """(B, N): each input's part in a score of the ``member_inputs`` that is about linear in them."""
        self._refuse("give reasons")

    def member_inputs(self, x: Tensor) -> Tensor:
        """(B, features): what the members that are added to this model see. By default it is the code."""
        return self.encode(x)

    def log_density(self, x: Tensor) -> Tensor:
        """(B,), in nats."""
        self._refuse("give a log-density")

    def free_energy(self, x: Tensor) -> Tensor:
        """(B,): minus the log-density, less log Z."""
        self._refuse("give a free energy", _RBM)

    def run_chains(self, x: Tensor | int, sweeps: int, generator: Generator) -> Tensor:
        """(B, N): the ends of Gibbs chains that start from these rows, or from so many of independent units."""
        self._refuse("run chains", _RBM)

    def couplings(self) -> tuple[Tensor, Tensor, Tensor]:
        """An RBM's weights, (hidden, visible), its hidden biases and its visible ones."""
        self._refuse("give an RBM's weights", _RBM)

    def basis(self) -> Basis:
        """What ``log_density`` is of. By default it is a density of all the inputs."""
        return Basis()

    def typicality(self, x: Tensor) -> Tensor:
        """(B,), on a scale of the model's own: low for an input that is unlike every class."""
        self._refuse("tell what is novel")

    def explain(self, x: Tensor) -> Tensor:
        """(B, N): how odd each input is, in about standard deviations."""
        self._refuse("explain its inputs")

    def impute(self, x: Tensor) -> Tensor:
        """(B, N): about the mean of each pixel that is NaN, given the others. Only those pixels are used."""
        self._refuse("fill in missing pixels")

    def components(self) -> Iterator[Component] | None:
        """For a model that is a mixture, each component. Its preprocessing then fills in pixels from those."""
        return None

    def encode(self, x: Tensor) -> Tensor:
        """(B, features)."""
        self._refuse("encode")

    def reconstruct(self, x: Tensor) -> Tensor:
        """(B, N): what the model makes of x's code."""
        self._refuse("reconstruct")

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """Draws from the class with that index, or from all classes. ``method`` picks among a model's samplers."""
        self._refuse("sample")

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        """Everything that the metrics need. ``y`` holds class indices. By default it is any class scores."""
        try:
            return Assessment(self.class_scores(x))
        except NotOfferedError:
            return Assessment()

    def family_weights(self) -> dict[str, float]:
        """For an ensemble, how much each family of members counts, by its name."""
        return {}

    def filters(self) -> dict[str, Tensor]:
        """First-layer weights to look at, each (filters, N), by name: "weights", or "weights_2" for a class index."""
        return {}

    def _refuse(self, action: str, remedy: str = "Train a model that can.") -> NoReturn:
        kind = getattr(self, "kind", type(self).__name__)
        raise NotOfferedError(f"A model of the kind {kind!r} cannot {action}. {remedy}")
