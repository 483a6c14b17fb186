"""The PBN for mixed tables: windows, Gaussians, a mixture and a CSFM, whose evidence is weighed."""

__all__ = ["TablePBN"]

from collections.abc import Container, Sequence

from torch import Generator, Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.models.base import Assessment, Model, Samples
from beliefnets.models.basis import Basis
from beliefnets.models.calibration.weighing import Member, Weighing
from beliefnets.models.ensemble import Ensemble, checked_evidence, joined_evidence
from beliefnets.models.tabular.cells import Cells
from beliefnets.models.tabular.members import Members
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.novelty_score import NoveltyScore
from beliefnets.models.tabular.profile import Profile
from beliefnets.models.tabular.synthesis import mended
from beliefnets.models.tabular.table import TableModel

_TAILS = 20.0
_MOST_CSFM_CATEGORIES = 200


class TablePBN(Ensemble, TableModel):
    """``model`` is the CSFM, which also gives the codes. The density and the samples are the profile's.

    Without classes there are no ``members``. Nor are there in a wide table, which is left to a linear one in ``extra``.
    """

    kind = "table_pbn"
    sums_out = True

    def __init__(
        self,
        model: Model,
        profile: Profile,
        strangeness: NoveltyScore,
        members: Members | None,
        weighing: Weighing | None = None,
        weighed: bool = False,
        extra: Sequence[Member] = (),
        weighs_csfm: bool = True,
    ) -> None:
        super().__init__(model, weighing, extra, weighed, profile=profile, strangeness=strangeness, members=members)
        self.arguments["weighs_csfm"] = weighs_csfm
        self.strangeness, self.members = strangeness, members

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
        """Around a CSFM of the same rows. It has no weighing yet.

        ``copies`` has a number for each row, which near copies share.
        """
        profile = Profile.fit(x, y, cells, generator, shape, copies)
        whole = profile.fill(x)
        members = Members.fit(x, whole, y, copies, cells, windows, generator) if windows else None
        score = NoveltyScore.fit(whole, y, copies, profile, generator)
        fitted = [member.fit(whole.clone(), y, generator) for member in extra]
        for member in fitted:
            checked_evidence(member, whole[:2], int(y.max()) + 1)
        return cls(csfm, profile, score, members, extra=fitted, weighs_csfm=cls.weighs_csfm(cells))

    @staticmethod
    def weighs_csfm(cells: Cells) -> bool:
        """Principal directions tell nothing of hundreds of categories, and would take most of each fold's time."""
        return sum(cells.sizes) <= _MOST_CSFM_CATEGORIES

    def own_families(self) -> dict[str, int]:
        if self.members is None:
            return {}
        return self.members.families() | {"mixture": 1} | ({"csfm": 1} if self.arguments["weighs_csfm"] else {})

    def evidence(self, x: Tensor, unneeded: Container[str] = ()) -> Tensor:
        whole, priors, found = self.member_inputs(x), self._log_priors(), []
        nothing, present = whole.new_zeros(len(x), 1, priors.shape[1]), self.present(x)

        def of_mixture() -> Tensor:
            mixture, z = self.profile.mixture, self.profile.scored(x)
            return mixture.by_class(mixture.log_joint(z, _TAILS)) - priors

        if self.members is not None:
            found = [*self.members.evidence(x, unneeded), nothing if "mixture" in unneeded else of_mixture()[:, None]]
        if "csfm" in self.own_families():
            found.append(
                nothing if "csfm" in unneeded else (self.model.class_scores(whole) - priors)[:, None] * present
            )
        for member in self.arguments["extra"]:
            own = nothing if member.name in unneeded else checked_evidence(member, whole, priors.shape[1])
            found.append(own * present)
        return joined_evidence([nothing[:, :0], *found])

    def present(self, x: Tensor) -> Tensor:
        """The share of each row that is there, (B, 1, 1). A member that gets it filled in counts for only so much."""
        return 1 - self.profile.cells.by_column(x).isnan().double().mean(1)[:, None, None]

    def log_density(self, x: Tensor) -> Tensor:
        return self.profile.exact_log_joint(x).logsumexp(1)

    def assess(self, x: Tensor, y: Tensor | None) -> Assessment:
        assessment = Assessment.of_classes(self.profile.exact_log_joint(x) - self._log_priors(), self._log_priors(), y)
        if self.weighing is not None:
            assessment.scores, assessment.calibrated = self.class_scores(x), self.is_calibrated
            assessment.other_scores = TableModel.assess(self, x, y).other_scores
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
