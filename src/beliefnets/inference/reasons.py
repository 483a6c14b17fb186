"""Reasons: how much each column of a table spoke for an answer, and which columns count most on the whole."""

__all__ = ["contributions", "importances"]

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from beliefnets.errors import NotOfferedError
from beliefnets.inference.answering import Answerer, input_dtype
from beliefnets.models.blocks import rows_at_once
from beliefnets.models.ensemble import log_odds
from beliefnets.models.images import as_images, flatten_images
from beliefnets.models.tabular.profile import Profile

_STAND_INS, _DRAWS, _JUDGED_VALUES = 4, 256, 2**22
_PATCHES = 6
"""Along each side of an image. They overlap by half."""


def contributions(model: Answerer, x: Tensor, labels: NDArray[np.int64] | None = None) -> Tensor:
    """(B, inputs), with a categorical column's in each of its places, and 0 for a missing cell.

    It is the answer's score less its mean as the cell takes four usual values of its column in turn. The score is the
    quantity, or the log-odds of the class. A model that has a closed form gives that.
    """
    module, x = model.module, model.schema.without_wild(x.to(input_dtype(model.module)))
    is_number = model.schema.target == "number"
    if not is_number and len(model.classes_) < 2:
        raise NotOfferedError("This model predicts nothing, so it has no reasons. `explain` says which cells are odd.")
    answers = module.expected_target(x) if is_number else module.class_scores(x).argmax(1)
    answers = answers if labels is None else torch.from_numpy(labels)
    try:
        return module.contributions(x, answers).masked_fill(x.isnan(), 0)
    except NotOfferedError:
        if model.schema.modality == "image":
            return _by_occlusion(model, x, answers)
        if model.schema.modality != "table":
            raise
    profile = model._table("give reasons").profile
    cells, stand_ins = profile.cells, _stand_ins(profile).to(x.dtype)

    def score(rows: Tensor, chosen: Tensor) -> Tensor:
        return module.expected_target(rows) if is_number else log_odds(module.class_scores(rows).double(), chosen)

    found, own = x.new_zeros(len(x) * cells.columns, dtype=torch.float64), score(x, answers)
    for pairs in torch.arange(len(found)).split(max(1, rows_at_once(module, x.shape[1]) // _STAND_INS)):
        rows, is_changed = pairs // cells.columns, cells.owners(x) == (pairs % cells.columns)[:, None]
        changed = stand_ins[:, None].where(is_changed, x[rows]).flatten(0, 1)
        found[pairs] = own[rows] - score(changed, answers[rows].repeat(_STAND_INS)).view(_STAND_INS, -1).mean(0)
    return cells.by_input(found.view(len(x), cells.columns)).masked_fill(cells.known(x).isnan(), 0)


def _by_occlusion(model: Answerer, x: Tensor, answers: Tensor) -> Tensor:
    """Each pixel has its share of what the log-odds lose when a patch on it is painted in the image's median colour."""
    images = as_images(x, model.shape)
    along = (torch.arange(side) * (_PATCHES + 1) // side - torch.arange(_PATCHES)[:, None] for side in images.shape[2:])
    down, across = ((places == 0) | (places == 1) for places in along)
    patches, found = (down[:, None, :, None] & across[:, None]).flatten(0, 1)[:, None], torch.zeros_like(images)
    patches = patches[patches.flatten(1).any(1)]
    shares = patches / patches.sum((2, 3), keepdim=True) / patches.sum(0) / images.shape[1]
    for image, answer, own in zip(images, answers, found, strict=True):
        painted = image.flatten(1).median(1).values[:, None, None].where(patches, image)
        rows = flatten_images(torch.cat([image[None], painted]), model.shape)
        odds = log_odds(model.module.class_scores(rows).double(), answer.expand(len(rows)))
        own += torch.tensordot((odds[0] - odds[1:]).to(shares.dtype), shares, 1)
    return flatten_images(found, model.shape)


@torch.no_grad()
def importances(model: Answerer) -> Tensor:
    """(columns,): each one's share of the contributions' sizes, over rows that are drawn from the table's density."""
    profile = model._table("say which columns matter").profile
    cells = profile.cells
    count = max(32, min(_DRAWS, _JUDGED_VALUES // (_STAND_INS * cells.columns * cells.inputs)))
    sizes = contributions(model, _draws(profile)[:count])[:, cells.firsts].abs().mean(0)
    return sizes / sizes.sum().clamp(min=1e-300)


def _draws(profile: Profile) -> Tensor:
    rows, cells = profile.sample(_DRAWS, None, Generator().manual_seed(0))[0], profile.cells
    rows[:, : cells.numeric] = profile.watch.confine(rows[:, : cells.numeric], 0)
    return cells.likeliest(rows)


def _stand_ins(profile: Profile) -> Tensor:
    """(4, inputs): each column's values at the middles of its quarters, with categories in their own order."""
    rows, cells = _draws(profile), profile.cells
    places = torch.arange(cells.inputs).where(cells.owners(rows) >= cells.numeric, 1)
    order = cells.by_column(rows * places).argsort(0)[_DRAWS // _STAND_INS // 2 :: _DRAWS // _STAND_INS]
    return rows.gather(0, cells.by_input(order))
