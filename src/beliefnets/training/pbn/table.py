"""Fitting the PBN for mixed tables around a trained CSFM, and weighing its members by cross-validation."""

__all__ = ["fit_table_pbn"]

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError
from beliefnets.evaluation import in_blocks
from beliefnets.models.base import Model
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.models.calibration.weighing import HeldOutScores, Member
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.mixture import Shape
from beliefnets.models.tabular.pbn import TablePBN
from beliefnets.models.tabular.windows import draw_windows
from beliefnets.settings.pbn import TunedPbn
from beliefnets.settings.registry import load_plugins
from beliefnets.settings.rules import known
from beliefnets.training.collectives import Strategy
from beliefnets.training.cross_fit import Answers, HeldOut, cross_fit, even_sample
from beliefnets.training.tables import cells_of

_ROWS_PER_COLUMN = 2
_MOST_REFERENCES, _MOST_WEIGHED, _MOST_EVIDENCE = 10_000, 20_000, 8_000_000


@torch.no_grad()
def fit_table_pbn(
    csfm: Model,
    refit: Callable[[Tensor], Model],
    splits: Splits,
    settings: TunedPbn,
    shape: Shape,
    folds: int,
    strategy: Strategy,
    generator: Callable[[str], Generator],
) -> Model:
    """``splits`` has its gaps, and ``refit`` gives the CSFM of a mask's rows. ``generator`` gives a named stream."""
    x, y, cells = splits.train.x.double(), splits.train.labels, cells_of(splits)
    windows, extra = known(settings.windows), [_member(kind) for kind in dict.fromkeys(settings.extra_members)]
    classifies, copies = len(splits.classes) > 1, near_copies(x, generator("copies"))

    def fit(core: Model, rows: Tensor | slice) -> TablePBN:
        # Each fold draws its own windows. Columns that were chosen by all rows' labels would seem to predict them.
        drawn = draw_windows(cells.known(x[rows]), y[rows], cells, windows, generator("windows")) if classifies else []
        return TablePBN.fit(core, x[rows], y[rows], copies[rows], cells, drawn, shape, generator("table"), extra)

    model, referred = fit(csfm, slice(None)), even_sample(y, _MOST_REFERENCES, generator("references"))
    ranks = torch.randperm(len(x), generator=generator("scored"))
    weighed = (
        min(_MOST_WEIGHED, _MOST_EVIDENCE // sum(model.weighing.families) // model.weighing.classes_per_row)
        if model.weighing
        else 0
    )

    def fit_fold(rows: Tensor) -> TablePBN:
        with torch.enable_grad():
            core = refit(rows) if classifies else csfm
        return fit(core, rows)

    def answer(fold: TablePBN, held: Tensor) -> Answers:
        answers = _novelty_terms(model, fold, Split(x, y)[held & referred])
        if (weighing := model.weighing) is not None:
            # A block at a time, since the evidence for every class may be very large.
            blocks = (held & (ranks < weighed)).nonzero()[:, 0].split(rows_at_once(fold, x.shape[1]))
            answers["scores"] = HeldOutScores.joined(
                weighing.held_out_scores(fold.evidence(x[rows]), y[rows]) for rows in blocks
            )
        return answers

    held, priors = cross_fit(fit_fold, answer, splits, folds, generator("folds"), strategy), y.bincount() / len(y)
    held.warn_if_failed(classifies=classifies)
    if model.weighing is not None and held.folds:
        held.weigh(model.weighing, splits)
        model.arguments["weighed"] = True
    if not held.folds:
        if (validation := splits.validation) is None:
            return model
        referred = even_sample(validation.labels, _MOST_REFERENCES, generator("references"))
        held = HeldOut([_novelty_terms(model, model, validation[referred])])
        priors = torch.ones(1) if validation.y is None else priors
    # With few rows for its columns, a fold's density differs too much from the final one to stand in for it.
    model.strangeness.scale(held["measures"], density=len(x) >= _ROWS_PER_COLUMN * cells.columns)
    typicality = -model.strangeness(held["measures"]) - held["costs"]
    return fit_novelty_test(model, typicality, held["y"], priors, graded=True)


def _member(kind: str) -> type[Member]:
    load_plugins()
    members = {name: found for name, found in Member.kinds.items() if issubclass(found, Member)}
    if kind not in members:
        raise BeliefnetsError(
            f"model.extra_members names {kind!r}, and no Member has that kind. Install the plug-in that defines it. "
            f"The known kinds are: {', '.join(members) or 'none'}."
        )
    return members[kind]


def _novelty_terms(model: TablePBN, fold: TablePBN, held: Split) -> Answers:
    x, (own, folds) = held.x.double(), (model.strangeness, fold.strangeness)
    measures = own.from_fold(in_blocks(fold.measures, x, x.device), folds)
    return {"measures": measures, "costs": fold.breach_cost(x), "y": held.labels}
