"""Fitting the PBN for mixed tables around a trained CSFM, and weighing its members by cross-validation."""

__all__ = ["fit_table_pbn"]

from contextlib import nullcontext

import torch
from torch import Tensor

from beliefnets.errors import BeliefnetsError
from beliefnets.evaluation import in_blocks
from beliefnets.models.base import Model
from beliefnets.models.calibration.coverage import MOST_REFERENCES
from beliefnets.models.calibration.novelty import fit_novelty_test
from beliefnets.models.calibration.weighing import Member
from beliefnets.models.kernel.tables import classifying_member, is_wide
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.pbn import TablePBN
from beliefnets.models.tabular.window_choice import draw_windows
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.pbn import TunedPbn
from beliefnets.settings.registry import load_plugins
from beliefnets.settings.rules import known
from beliefnets.training.cross_fit import Answers, HeldOut, even_sample, group_folds
from beliefnets.training.recipe import Recipe
from beliefnets.training.tables import cells_of
from beliefnets.training.weighing import weigh

_ROWS_PER_COLUMN = 2
_KERNEL_SHARE = 0.65
"""Of the weights, before held-out rows move them."""


@torch.no_grad()
def fit_table_pbn(recipe: Recipe[TunedPbn], folds: int) -> tuple[Model, HeldOut]:
    """Around the recipe's CSFM. The Gaussian process is fitted once, since it leaves rows out in closed form."""
    splits, settings, generator, csfm = (
        recipe.unfilled,
        recipe.settings,
        recipe.generator,
        unwrapped(recipe.model).eval(),
    )
    x, y, cells, shape = splits.train.x.double(), splits.train.labels, cells_of(splits), recipe.density_shape()
    extra, priors = [_member(kind) for kind in dict.fromkeys(settings.extra_members)], y.bincount() / len(y)
    classifies, copies = len(splits.classes) > 1, near_copies(x, generator("copies"))
    count = known(settings.windows) if classifies and not is_wide(len(x), cells) else 0

    def fit(core: Model, rows: Tensor | slice) -> TablePBN:
        # Each fold draws its own windows. Columns that were chosen by all rows' labels would seem to predict them.
        drawn = draw_windows(cells.known(x[rows]), y[rows], cells, count, generator("windows")) if count else []
        return TablePBN.fit(core, x[rows], y[rows], copies[rows], cells, drawn, shape, generator("table"), extra)

    def refit(rows: Tensor) -> TablePBN:
        with torch.enable_grad():
            core = recipe.refit(rows) if count and TablePBN.weighs_csfm(cells) else csfm
        # It saves a little on each of many small operations. Another package's member may need a graph.
        with torch.inference_mode() if not extra else nullcontext():
            return fit(core, rows)

    def novelty(fold: TablePBN, rows: Tensor, _: Tensor | None) -> Answers:
        return _novelty_terms(model, fold, x[rows])

    model, closed = fit(csfm, slice(None)), None
    if classifies:
        held_out = group_folds(splits, generator("kernel", "folds"))
        kernel, evidence = classifying_member(x, y, known(recipe.profile), held_out, generator("kernel"))
        model.join([kernel], priors, [_KERNEL_SHARE if count else 1.0], adds_first=bool(count))
        closed = evidence[:, None] * model.present(x)
    held = weigh(model, refit, closed, novelty, splits, folds, recipe.run.strategy, generator)
    if not held.folds:
        if (validation := splits.validation) is None:
            return model, held
        referred = validation[even_sample(validation.labels, MOST_REFERENCES, generator("references"))]
        held = HeldOut([_novelty_terms(model, model, referred.x.double()) | {"y": referred.labels}])
        priors = torch.ones(1) if validation.y is None else priors
    # With few rows for its columns, a fold's density differs too much from the final one to stand in for it.
    model.strangeness.scale(held["measures"], density=len(x) >= _ROWS_PER_COLUMN * cells.columns)
    typicality = -model.strangeness(held["measures"]) - held["costs"]
    return fit_novelty_test(model, typicality, held["y"], priors, graded=True), held


def _member(kind: str) -> type[Member]:
    load_plugins()
    members = {name: found for name, found in Member.kinds.items() if issubclass(found, Member)}
    if kind not in members:
        raise BeliefnetsError(
            f"model.extra_members names {kind!r}, and no Member has that kind. Install the plug-in that defines it. "
            f"The known kinds are: {', '.join(members) or 'none'}."
        )
    return members[kind]


def _novelty_terms(model: TablePBN, fold: TablePBN, x: Tensor) -> Answers:
    measures = model.strangeness.from_fold(in_blocks(fold.measures, x, x.device), fold.strangeness)
    return {"measures": measures, "costs": fold.breach_cost(x)}
