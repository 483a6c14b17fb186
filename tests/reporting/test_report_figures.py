import io

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from beliefnets.reporting.report import confusion, curves, gallery, swept
from beliefnets.reporting.report.entries import make_entries
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.storage.results import write_curves
from tests.sweeps import job, rows, write_sweep


@pytest.fixture(autouse=True)
def _unrendered(monkeypatch):
    """The sections give their figures' axes in place of charts."""
    for module in (confusion, curves, swept):
        monkeypatch.setattr(module, "to_chart", lambda name, caption, figure, *_: figure.axes[0])


def read(folder, results):
    sweep = read_sweep(write_sweep(folder, results))
    return sweep, make_entries(sweep.settings)


@pytest.mark.parametrize(("sizes", "scale"), [((100, 5, 20), "log"), ((36, 12, 24), "linear")])
def test_error_is_drawn_against_a_number_for_each_data_set(tmp_path, sizes, scale):
    results = [
        job(model, seed, {"test/error": (1 + seed + more) / (2 * size)}, f"data={data}", f"data.size={size}")
        for data in ("x", "y")
        for more, model in enumerate("ab")
        for size in sizes
        for seed in range(3)
    ]
    first, second = swept.swept_charts(read(tmp_path, results)[1])
    assert (first.get_title(), second.get_title(), first.get_xscale()) == ("x", "y", scale)
    for line, mean in zip(first.lines, (2, 3), strict=True):
        np.testing.assert_allclose(line.get_xydata(), [(size, 50 * mean / size) for size in sorted(sizes)])
    interval = stats.ttest_1samp(50 * np.arange(1, 4) / min(sizes), 0).confidence_interval()
    np.testing.assert_allclose(first.collections[0].get_segments()[0][:, 1], interval)


def test_values_that_are_not_numbers_get_a_row_each(tmp_path):
    values = "[]", "[3,4]", "$x^$"
    results = [job("a", 0, {"test/sse": 2.0 + row}, f"model.layers={value}") for row, value in enumerate(values)]
    (axes,) = swept.swept_charts(read(tmp_path, results)[1])
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[2, 0]], [[3, 1]], [[4, 2]]]
    assert axes.get_yticklabels()[2].get_text() == r"model.layers=\$x^\$"


def test_a_mean_curve_ends_with_its_shortest_trial(tmp_path):
    results = [job("a", 0, {"test/error": 0.1}), job("a", 1, {"test/error": 0.1}), job("svm", 0, {"test/error": 0.1})]
    write_curves(tmp_path / "0", {"fit/train_loss": [(1, 4.0), (2, 2.0), (3, 1.0)], "fit/validation_loss": [(2, 5.0)]})
    write_curves(tmp_path / "1", {"fit/train_loss": [(1, 6.0), (2, 4.0), (3, float("nan"))]})
    axes, note = curves.curve_charts(*read(tmp_path, results))
    drawn = [(line.get_xydata().tolist(), line.get_linestyle()) for line in axes.lines]
    assert drawn == [([[1, 5], [2, 3]], "-"), ([[2, 5]], "--")]
    assert note.text == "There are no curves of svm."


def test_confusion_is_summed_by_label(tmp_path):
    first = job("a", 0, {"test/error": 0.1}, classes=["x", "y"], confusion={"test": [[5, 1], [2, 4]]})
    second = job("a", 1, {"test/error": 0.1}, classes=["y", "z"], confusion={"test": [[3, 1], [0, 7]]})
    many = job("b", 0, {"test/error": 0.1}, classes=list(range(13)), confusion={"test": np.tri(13, dtype=int).tolist()})
    table, axes = confusion.confusion_blocks(*read(tmp_path, [first, second, many]))
    assert [list(row.values()) for row in rows(table)] == [
        ["x", "5", "1", "0", "16.67"],
        ["y", "2", "7", "1", "30.00"],
        ["z", "0", "0", "7", "0.00"],
    ]
    assert axes.images[0].get_array()[1, :3].tolist() == [50, 50, 0]


def test_a_large_sweep_shows_some_settings_of_every_model_and_says_so(tmp_path):
    fields = {"classes": [0, 1], "confusion": {"test": [[1, 0], [0, 1]]}}
    results = [job(m, 0, {"test/error": 0.1}, f"model.hidden={size}", **fields) for m in "ab" for size in range(9)]
    for number in range(len(results)):
        write_curves(tmp_path / str(number), {"fit/train_loss": [(1, 1.0)]})
        (tmp_path / str(number) / "figures").mkdir()
        Image.new("L", (8, 8), number).save(tmp_path / str(number) / "figures" / "samples.png")
    sweep, entries = read(tmp_path, results)
    *pictures, note = gallery.job_pictures(sweep, entries)
    assert [Image.open(io.BytesIO(chart.png)).getpixel((0, 0)) for chart in pictures] == [0, 4, 8, 9, 13, 17]
    assert pictures[4].caption.startswith("b model.hidden=4, seed 0")
    assert "12 more settings" in note.text
    assert "6 more settings" in confusion.confusion_blocks(sweep, entries)[-1].text
    assert "10 more settings" in curves.curve_charts(sweep, entries)[-1].text
