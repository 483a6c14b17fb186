"""Tables that stay on disk, with the sample, the blocks and the buffer made small."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy

from beliefnets.data import on_disk
from beliefnets.data import on_disk as scratch
from beliefnets.data.splits import seeded_generator
from beliefnets.data.tables import arrays, parquet
from beliefnets.lightning import DataModule
from beliefnets.settings import limits
from beliefnets.training import batches as streaming

ROWS = 1500


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr(on_disk, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(limits, "VALUES", 2000)
    monkeypatch.setattr(streaming, "BUFFER_VALUES", 1000)
    monkeypatch.setattr(arrays, "_RUN_CELLS", 40)
    for module in (arrays, parquet):
        monkeypatch.setattr(module, "SCANNED_CELLS", 100)


def write(form):
    """Sorted by class, with a rare class at the end and one row without a label. No two first cells are equal."""
    rng, y = np.random.default_rng(0), np.repeat([0.0, 1, 2], [750, 744, 6])
    table = np.column_stack([rng.permutation(ROWS) / 7, rng.normal(size=(ROWS, 2)) + 3 * y[:, None], y])
    table[5, 3] = table[9, 1] = np.nan
    if form == "parquet":
        frame = pd.DataFrame(table, columns=[f"column_{number}" for number in (1, 2, 3, 4)]).astype(
            {"column_4": "Int8"}
        )
        frame.to_parquet("rows.parquet", row_group_size=70)
        return "rows.parquet", table
    np.save("rows.npy", np.asarray(table, order=form))
    return "rows.npy", table


@pytest.mark.filterwarnings("ignore::beliefnets.BeliefnetsWarning")
@pytest.mark.parametrize("form", ["C", "F", "parquet"])
def test_an_epoch_has_each_training_row_once_and_no_other(form):
    path, table = write(form)
    splits = DataModule("table", path=path, label="column_4", validation=0.2).splits
    assert (splits.classes, len(splits.train) < 200) == ([0, 1, 2], True)

    def epoch(number):
        device = SingleDeviceStrategy()
        batches = streaming.StreamedBatches(splits, device, 64, lambda: seeded_generator(number), lambda x: x)
        taken = [torch.column_stack([x, y]).numpy() for x, y in batches]
        assert len(taken) == len(batches)
        assert np.ptp([len(batch) for batch in taken]) <= 1
        return np.concatenate(taken)

    held = [torch.column_stack([part.x, part.y]).numpy() for part in (splits.validation, splits.test)]
    found, expected = np.concatenate([epoch(0), *held]), np.delete(table, 5, 0)
    np.testing.assert_array_equal(found[found[:, 0].argsort()], expected[expected[:, 0].argsort()])
    np.testing.assert_array_equal(epoch(0), epoch(0))
    assert (epoch(0)[:, 0] != epoch(1)[:, 0]).mean() > 0.9
    assert 0.2 < epoch(0)[:500, 3].mean() < 0.8


@pytest.mark.parametrize(
    "model",
    [
        ("model=dbn", "model.layers=[8]", "model.hidden=8", "model.annealing.steps=0", "max_steps=200"),
        ("model=pbn_generative", "model.steps=5"),
    ],
)
def test_a_classifier_trains_from_disk(train, model):
    path, _ = write("parquet")
    run = train("data=table", f"data.path={path}", "data.label=column_4", "calibration_folds=0", *model)
    assert run.result()["metrics"]["test/error"] < 0.15
    assert (sum((samples := run.result()["samples"]).values()), samples["unlabelled"]) == (ROWS, 1)
    assert "rows on disk" in run.out


def test_an_rbm_is_as_good_from_disk_as_from_memory(train, monkeypatch):
    rng = np.random.default_rng(0)
    x = (rng.random((3, 12)) < 0.5)[rng.integers(3, size=1800)] ^ (rng.random((1800, 12)) < 0.1)
    np.save("bits.npy", x[:1500])
    np.save("test.npy", x[1500:])
    monkeypatch.setattr(limits, "VALUES", 10**6)
    job = (
        "data=table",
        "data.path=bits.npy",
        "data.test_path=test.npy",
        "model=rbm",
        "model.hidden=4",
        "model.epochs=15",
    )
    disk, memory = (train(*job, f"data.on_disk={value}").result() for value in (True, False))
    assert disk["samples"] == memory["samples"]
    assert disk["metrics"]["test/log_density"] == pytest.approx(memory["metrics"]["test/log_density"], abs=0.15)


def test_what_cannot_use_every_row_says_so(train):
    path, table = write("C")
    job = "data=table", f"data.path={path}", "data.ignore=[column_4]"
    assert "learns from a random 160 of the 1,460 rows" in train(*job, "model=pca").result()["warnings"][-1]
    train(*job, "data.folds=2", "data.fold=0", error="data.folds needs all rows in memory")
    train(*job, "data.on_disk=false", error="limit on data held in memory")
    np.savetxt("rows.csv", table[:50], delimiter=",", header=",".join("abcdefgh"[: table.shape[1]]), comments="")
    train("data=table", "data.path=rows.csv", "data.on_disk=true", error="cannot be read in parts")


def test_a_file_that_is_sorted_by_class_is_shuffled_whole(monkeypatch):
    """In one group of rows, as pandas writes it. Read in order, each batch would hold one class."""
    monkeypatch.setattr(scratch, "RUN_CELLS", 20)
    monkeypatch.setattr(scratch, "_RUNS_AT_ONCE", 8)
    frame = pd.DataFrame(write("C")[1], columns=list("abcy")).dropna().astype({"y": int})
    for rows, is_copied in ((frame, True), (frame.sample(frac=1, random_state=0), False)):
        rows.to_parquet("rows.parquet", index=False)
        splits = DataModule("table", path="rows.parquet", label="y").splits
        batches = streaming.StreamedBatches(
            splits, SingleDeviceStrategy(), 100, lambda: seeded_generator(0), lambda x: x
        )
        assert splits.on_disk.needs_copy == is_copied
        assert all(0.25 < (y == 0).double().mean() < 0.75 for _, y in batches)


@pytest.mark.parametrize("keys", [{}, {"group": "patient_id"}])
def test_a_file_is_split_by_its_id(keys):
    random = np.random.default_rng(0)
    patient = random.permutation(ROWS) // 5
    frame = pd.DataFrame({"a": patient + 0.5, "n": np.arange(ROWS), "patient_id": patient, "y": patient % 2})
    frame.assign(b=random.normal(size=ROWS)).to_parquet("rows.parquet")
    splits = DataModule("table", path="rows.parquet", label="y", validation=0.2, **keys).splits
    assert splits.schema.columns == ["a", "b"]
    streamed = {cell for block in splits.on_disk.blocks(splits, seeded_generator(0)) for cell in block.x[:, 0].tolist()}
    held = {*splits.test.x[:, 0].tolist(), *splits.validation.x[:, 0].tolist()}
    assert (len(streamed & held), len(streamed | held)) == (0, ROWS // 5)
