"""The PBN for mixed tables: windows, Gaussians, a mixture and a CSFM, whose evidence is weighed."""

__all__ = ["TablePBN"]

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.calibration.weighing import Member, Weighing
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.members import Members
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.novelty_score import NoveltyScore
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.synthesis import mended
from beliefnets.models.tabular.table import TableModel
from beliefnets.projection.frame import row_blocks

_REACH, _TAILS = 8.0, 20.0


class TablePBN(TableModel):
    """``model`` is the CSFM, which also gives the codes. The density and the samples are the profile's.

    Without classes there are no ``members`` and no ``weighing``.
    """

    kind = "table_pbn"
    sums_out = True

    def __init__(
        self,
        model: Model,
        profile: Profile,
        strangeness: NoveltyScore,
        members: Members | None,
        weighing: Weighing | None,
        weighed: bool = False,
        extra: Sequence[Member] = (),
    ) -> None:
        parts = {"strangeness": strangeness, "members": members, "weighing": weighing, "extra": extra}
        super().__init__(model, profile, weighed=weighed, **parts)
        self.extra = nn.ModuleList(extra)
        self.strangeness, self.members, self.weighing = strangeness, members, weighing
        self.row_values = 0 if weighing is None else sum(weighing.families) * weighing.classes

    @classmethod
    def fit(
        cls,
        csfm: Model,
        x: Tensor,
        y: Tensor,
        copies: Tensor,
        cells: Cells,
        windows: list[list[Tensor]],
        shape: Shape,
        generator: Generator,
        extra: Sequence[type[Member]] = (),
    ) -> "TablePBN":
        """Around a CSFM of the same rows. All families have the same weight, until the weighing is fitted.

        ``copies`` has a number for each row, which near copies share.
        """
        profile = Profile.fit(x, y, cells, generator, shape, copies)
        whole, members, weighing = profile.fill(x), None, None
        if windows:
            members = Members.fit(x, whole, y, copies, cells, windows, generator)
            weighing = Weighing([*_families(members, extra).values()], int(y.max()) + 1)
            weighing.biases.copy_((y.bincount() / len(y)).log())
        score = NoveltyScore.fit(whole, y, copies, profile, generator)
        fitted = [member.fit(whole.clone(), y, generator) for member in extra] if windows else []
        for member in fitted:
            _checked(member, whole[:2], int(y.max()) + 1)
        return cls(csfm, profile, score, members, weighing, extra=fitted)

    def family_weights(self) -> dict[str, float]:
        """How much each family of members counts, by its name."""
        if self.members is None or self.weighing is None:
            return {}
        names = _families(self.members, self.arguments["extra"])
        return dict(zip(names, self.weighing.family_weights.tolist(), strict=True))

    @property
    def is_calibrated(self) -> bool:
        return self.arguments["weighed"]

    def evidence(self, x: Tensor) -> Tensor:
        """Each member's log-likelihood of each class: (B, members, classes)."""
        assert self.members is not None
        mixture, z = self.profile.mixture, self.profile(x)[0].clamp(-_REACH, _REACH)
        # A member that cannot sum a cell out gets the row filled in, and counts for the share of it that is there.
        whole, present = self.profile.fill(x), 1 - self.profile.cells.by_column(x).isnan().double().mean(1, True)
        numeric = self.profile.cells.numeric
        whole = torch.cat([self.profile.watch.confine(whole[:, :numeric], 1), whole[:, numeric:]], 1)
        found = self.members.evidence(x)
        found["mixture"] = (mixture.by_class(mixture.log_joint(z, _TAILS)) - self._log_priors())[:, None]
        found["csfm"] = ((self.model.class_scores(whole) - self._log_priors()) * present)[:, None]
        for member in self.arguments["extra"]:
            found[member.kind] = (_checked(member, whole, found["csfm"].shape[2]) * present)[:, None]
        return torch.cat([found[name] for name in _families(self.members, self.arguments["extra"])], 1)

    def class_scores(self, x: Tensor) -> Tensor:
        if self.weighing is None:
            return x.new_zeros(len(x), 1)
        blocks = row_blocks(len(x), self.row_values, x.device)
        return torch.cat([self.weighing(self.evidence(x[rows])) for rows in blocks])

    def log_density(self, x: Tensor) -> Tensor:
        return self.profile.exact_log_joint(x).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = Assessment.of_classes(self.profile.exact_log_joint(x) - self._log_priors(), self._log_priors(), y)
        if self.weighing is not None:
            assessment.scores, assessment.calibrated = self.class_scores(x), self.is_calibrated
            assessment.other_scores = super().assess(x, y).other_scores
        return assessment

    def basis(self) -> Basis:
        profile = self.profile
        counted = Basis("categories" if profile.cells.numeric else "all") if profile.cells.sizes else Basis()
        if profile.density is not None:
            support = profile.density.margins.support
            is_counted = support.closed | (support.whole_steps() > 0)
            if (is_counted | support.atoms[:, 0].isfinite()).any():
                counted = counted.but(counted="all" if is_counted.all() else counted.counted, has_atoms=True)
        return counted.but(dropped=tuple(profile.watch.independent.dropped), sums_out=True)

    def measures(self, x: Tensor) -> Tensor:
        """Those that ``strangeness`` judges by."""
        return self.strangeness.measure(self.profile.fill(x), self.profile)

    def typicality(self, x: Tensor) -> Tensor:
        return -self.strangeness(self.measures(x)) - self.breach_cost(x)

    def sample(self, count: int, label: int | None, generator: Generator, method: str | None = None) -> Samples:
        return self.labelled_sample(count, label, generator, method)[0]

    def labelled_sample(
        self, count: int, label: int | None, generator: Generator, method: str | None = None
    ) -> tuple[Samples, Tensor]:
        """Also the class of each."""
        if method not in (None, "exact", "asymptotic", "mean"):
            raise BeliefnetsError(f"There is no sampling method {method!r}. Choose exact, asymptotic or mean.")
        x, y = self.profile.sample(count, label, generator, means=method == "mean")
        return Samples(mended(self.profile, x, None, y, generator)), y

    def _log_priors(self) -> Tensor:
        return self.profile.mixture.by_class(self.profile.mixture.log_weights[None])


def _families(members: Members, extra: Sequence[Member | type[Member]]) -> dict[str, int]:
    """Each family's name and its number of members, in the order of the weights."""
    return members.families() | dict.fromkeys(["mixture", "csfm", *(member.kind for member in extra)], 1)


def _checked(member: Member, x: Tensor, classes: int) -> Tensor:
    found = member.log_likelihoods(x.clone()).double()
    if found.shape != (len(x), classes) or not found.isfinite().all():
        raise BeliefnetsError(
            f"The member {member.kind} must give a finite number for each row and class. Mend its log_likelihoods."
        )
    return found
