"""A model file must not give a training row away, even where one patient has many nearly equal rows."""

import numpy as np
import pytest
import torch

import beliefnets
from beliefnets.models.tabular.copies import near_copies
from beliefnets.models.tabular.scores import NormalScores
from beliefnets.models.tabular.table import table_of
from beliefnets.models.tabular.windows import Windows

COLUMNS = 10


def seeded():
    return torch.Generator().manual_seed(0)


def visits(counts, jitter):
    generator, patients = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    rows = generator.normal(size=(len(counts), COLUMNS))[patients]
    rows += jitter * generator.normal(size=rows.shape)
    return torch.tensor(50 + rows * np.arange(1, COLUMNS + 1)), patients


@pytest.mark.parametrize("jitter", [0, 1e-3, 0.1])
@pytest.mark.parametrize("counts", [[12] * 40, [150] + [1] * 200, [60] * 20 + [1] * 2000])
def test_near_copies_are_each_patients_rows(counts, jitter):
    x, patients = visits(counts, jitter)
    found = near_copies(x, seeded()).numpy()
    assert (patients[found] == patients).mean() > 0.995
    assert len(set(found)) == pytest.approx(len(counts), rel=0.02)


def test_rows_that_are_near_or_equal_by_chance_are_no_copies():
    along = torch.randn(800, 1, generator=seeded(), dtype=torch.float64)
    dense = along + 0.05 * torch.randn(800, COLUMNS, generator=seeded())
    for x in (dense, (torch.rand(800, 4, generator=seeded()) < 0.5).double()):
        assert len(near_copies(x, seeded()).unique()) > 790


def stored_points(module):
    """Every vector along any axis of any tensor, and the centres that the windows hold as natural parameters."""
    for name, tensor in module.state_dict().items():
        for axis, width in enumerate(tensor.shape):
            yield name, tensor.double().movedim(axis, -1).reshape(tensor.numel() // max(width, 1), width)
    for name, part in module.named_modules():
        if isinstance(part, Windows):
            _, linear, square = part.natural.double().chunk(3, 1)
            yield name, (linear / (-2 * square)).mT.flatten(0, 1)


def scalings(module, x):
    """The training rows as each part of the model sees them."""
    pipeline = table_of(module).model
    yield from (x, (x - x.mean(0)) / x.std(0, correction=0), prepared := pipeline.prepare(x))
    yield from (part(x)[0] for part in module.modules() if isinstance(part, NormalScores))
    yield from (network.encode(prepared) for network in pipeline.model.networks)


@pytest.mark.parametrize(
    ("estimator", "counts", "jitter"),
    [
        (beliefnets.PBNClassifier, [15] * 40, 0.02),
        (beliefnets.PBNClassifier, [100, 40, 5, 3] + [1] * 200, 0.0),
        (beliefnets.PBNDensity, [100, 40, 5, 3] + [1] * 200, 0.02),
        (beliefnets.PBNClassifier, [1] * 200, 0.0),
    ],
)
@torch.no_grad()
def test_nothing_in_the_file_is_next_to_a_training_row(estimator, counts, jitter, tmp_path):
    x, patients = visits(counts, jitter)
    estimator(calibration_folds=0, random_state=0).fit(x.numpy(), patients % 2).save(tmp_path / "model.pt")
    module, nearest = beliefnets.load(tmp_path / "model.pt").module, {}
    firsts = np.unique(patients, return_index=True)[1]
    for rows in map(torch.Tensor.double, scalings(module, x)):
        unit = rows.std(0)
        apart = torch.cdist(rows[firsts] / unit, rows[firsts] / unit).topk(2, largest=False).values[:, 1].median()
        for name, points in stored_points(module):
            if points.shape[1] == rows.shape[1] and len(points):
                distance = torch.cdist(points.nan_to_num(1e9) / unit, rows / unit).min() / apart
                nearest[name] = min(float(distance), nearest.get(name, np.inf))
    # In units of the usual distance from one patient to the next.
    assert {name: distance for name, distance in nearest.items() if distance < 0.15} == {}
    assert any("prototypes" in name for name in nearest)
