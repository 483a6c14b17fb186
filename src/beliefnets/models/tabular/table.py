"""What every model of a table gets: its gaps filled, its columns watched, and its samples kept valid."""

__all__ = ["TableModel", "table_of"]

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.combination import Combination
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.synthesis import mended
from beliefnets.models.wrapper import Wrapper, find_wrapper

# It puts a row that breaks a rule below any that keeps them.
_BREACH_COST = 1e6
_MARGIN, _FARTHEST = 0.2, 1e30


class TableModel(Wrapper):
    """A model that cannot sum out a missing value is given the profile's guess for it."""

    kind = "table"
    sums_out = False

    def __init__(self, model: Model, profile: Profile, **arguments: object) -> None:
        super().__init__(model, profile=profile, **arguments)
        self.profile = profile

    def _whole(self, x: Tensor) -> Tensor:
        """The row as the model takes it: without gaps, and without a value so huge that float32 would overflow."""
        whole, watch = self.profile.impute(x).clone(), self.profile.watch
        room = _FARTHEST * (watch.high - watch.low).where(watch.high > watch.low, 1)
        whole[:, : len(room)] = whole[:, : len(room)].clamp(watch.low - room, watch.high + room)
        return whole.to(x.dtype)

    def class_scores(self, x: Tensor) -> Tensor:
        return self.model.class_scores(self._whole(x))

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        return self.model.assess(self._whole(x), y)

    def log_density(self, x: Tensor) -> Tensor:
        return self.model.log_density(self._whole(x))

    def free_energy(self, x: Tensor) -> Tensor:
        return self.model.free_energy(self._whole(x))

    def run_chains(self, x: Tensor | int, sweeps: int, generator: Generator) -> Tensor:
        return self.model.run_chains(x if isinstance(x, int) else self._whole(x), sweeps, generator)

    def member_inputs(self, x: Tensor) -> Tensor:
        """The row filled in, and with no number farther outside its column's range than that range is long."""
        numbers, hot = self.profile.fill(x).tensor_split([self.profile.cells.numeric], 1)
        return torch.cat([self.profile.watch.confine(numbers, 1), hot], 1)

    def attribute(self, x: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        """The score's slope, times how far each cell lies from its column's usual value."""
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad(score(whole := self.member_inputs(x).requires_grad_()).sum(), whole)
        usual, cells = self.profile.inverse(self.profile.linear.means), self.profile.cells
        return cells.by_input(cells.by_column(slopes * (whole.detach() - usual)))

    def explain(self, x: Tensor) -> Tensor:
        return self.profile.cells.by_input(self.profile.oddness(x))

    def typicality(self, x: Tensor) -> Tensor:
        own = self.model.typicality(self._whole(x))
        return own - self.breach_cost(x).to(own.dtype)

    def breach_cost(self, x: Tensor) -> Tensor:
        return _BREACH_COST * self.profile.breaches(x).amax(1)

    def encode(self, x: Tensor) -> Tensor:
        return self.model.encode(self._whole(x))

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.model.reconstruct(self._whole(x))

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        """The model knows nothing of what the columns can hold, so its draws are made to keep the profile's rules."""
        samples, profile = self.model.sample(count, label, generator, method), self.profile
        numbers, hot = samples.x.double().split([profile.cells.numeric, sum(profile.cells.sizes)], 1)
        # Undoing the scaling of a table's tails can throw a draw far out, so each is held near the training range.
        held = profile.watch.confine(numbers, _MARGIN)
        if profile.watch.independent.dropped:
            moved = (held != numbers)[:, profile.kept].any(1, keepdim=True)
            held = torch.where(moved, profile.watch.independent.inverse(held[:, profile.kept]), numbers)
        if profile.rules is not None and profile.rules.paired:
            # Where the category that was drawn is forbidden, the others must not tie.
            hot = hot + 1e-6 * torch.rand(hot.shape, generator=generator).to(hot)
        return samples._replace(x=mended(profile, torch.cat([held, hot], 1), None, None, generator))

    def refine(self, profile: Profile) -> None:
        """Takes a profile that was refined from its own."""
        self.profile = self.arguments["profile"] = profile


def table_of(model: Model) -> TableModel | None:
    """For a combination of models of tables, that of the member that can do least with a gap."""
    if isinstance(model, Combination):
        tables = [table for member in model.members.values() if (table := table_of(member))]
        return min(tables, key=lambda table: table.sums_out) if len(tables) == len(model.members) else None
    return find_wrapper(model, TableModel)
