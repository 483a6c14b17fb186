"""Fitting the PBN for mixed tables around a trained CSFM, and weighing its members by cross-validation."""

__all__ = ["fit_table_pbn"]

from collections.abc import Callable
from typing import cast

import torch
from torch import Generator, Tensor

from beliefnets.data.splits import Split, Splits
from beliefnets.errors import warn
from beliefnets.evaluation import in_blocks
from beliefnets.models.base import Model
from beliefnets.models.novelty import fit_novelty_test
from beliefnets.models.weighing import Rivals
from beliefnets.tabular.copies import near_copies
from beliefnets.tabular.drawing import draw_windows
from beliefnets.tabular.mixture import Shape
from beliefnets.tabular.novelty_score import NoveltyScore
from beliefnets.tabular.pbn import TablePBN
from beliefnets.training.calibration import even_sample, gathered, held_out, held_out_rivals, numbered, worth_of
from beliefnets.training.collectives import Strategy
from beliefnets.training.tables import cells_of

_ROWS_PER_COLUMN = 2
_LEAST_WHOLE, _MOST_WHOLE, _WHOLE_ROWS = 6, 16, 8000
_MOST_REFERENCES, _MOST_WEIGHED, _MOST_EVIDENCE = 10_000, 20_000, 8_000_000


@torch.no_grad()
def fit_table_pbn(
    csfm: Model,
    refit: Callable[[Tensor], Model],
    splits: Splits,
    windows: int,
    shape: Shape,
    folds: int,
    strategy: Strategy,
    generator: Callable[[str], Generator],
) -> Model:
    """``splits`` has its gaps, and ``refit`` gives the CSFM of a mask's rows. ``generator`` gives a named stream."""
    x, y, cells, cpu = splits.train.x.double(), splits.train.labels, cells_of(splits), torch.device("cpu")
    classifies, copies = len(splits.classes) > 1, near_copies(x, generator("copies"))
    # Windows of all columns cost the most. With few rows they cost little, and each depends more on its random start.
    whole = min(_MOST_WHOLE, max(_LEAST_WHOLE, _WHOLE_ROWS // len(x)))

    def fit(core: Model, rows: Tensor | slice) -> TablePBN:
        # Each fold draws its own windows. Columns that were chosen by all rows' labels would seem to predict them.
        drawn = (
            draw_windows(cells.known(x[rows]), y[rows], cells, windows, generator("windows"), whole)
            if classifies
            else []
        )
        return TablePBN.fit(core, x[rows], y[rows], copies[rows], cells, drawn, shape, generator("table"))

    model, referred = fit(csfm, slice(None)), even_sample(y, _MOST_REFERENCES, generator("references"))
    ranks = torch.randperm(len(x), generator=generator("scored"))
    weighed = (
        min(_MOST_WEIGHED, _MOST_EVIDENCE // sum(model.weighing.families) // model.weighing.rivals_per_row)
        if model.weighing
        else 0
    )

    def answer(rows: Tensor, held: Tensor) -> tuple[dict[str, Tensor], Rivals | None]:
        with torch.enable_grad():
            core = refit(rows) if classifies else csfm
        fold, scored = fit(core, rows), held & (ranks < weighed)
        found = _novelty_terms(model, fold, Split(x, y)[held & referred])
        return found, held_out_rivals(model.weighing, fold, Split(x, y)[scored], cpu) if model.weighing else None

    answers, cause = held_out(splits, folds, generator("folds"), strategy, answer) if folds else ([], "")
    found = gathered([terms for terms, _ in answers])
    if folds and not answers:
        warn(f"The {'probabilities' if classifies else 'test of novelty'} could not be calibrated: {cause}.")
    if rivals := [own for _, own in answers if own is not None]:
        model.weigh(*numbered(rivals), worth_of(splits))
    priors = y.bincount() / len(y)
    if not found and (validation := splits.validation) is not None:
        referred = even_sample(validation.labels, _MOST_REFERENCES, generator("references"))
        found, priors = (
            _novelty_terms(model, model, validation[referred]),
            torch.ones(1) if validation.y is None else priors,
        )
    if not found:
        return model
    assert isinstance(model.strangeness, NoveltyScore)
    # With few rows for its columns, a fold's density differs too much from the final one to stand in for it.
    model.strangeness.scale(found["measures"], density=len(x) >= _ROWS_PER_COLUMN * cells.columns)
    typicality = -model.strangeness(found["measures"]) - found["costs"]
    return fit_novelty_test(model, typicality, found["y"], priors, graded=True)


def _novelty_terms(model: TablePBN, fold: TablePBN, held: Split) -> dict[str, Tensor]:
    x, (own, folds) = held.x.double(), (cast(NoveltyScore, part.strangeness) for part in (model, fold))
    measures = own.from_fold(in_blocks(fold.measures, x, x.device), folds)
    return {"measures": measures, "costs": fold.breach_cost(x), "y": held.labels}
