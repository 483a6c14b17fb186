"""The commands that use a model, on images."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import beliefnets
from beliefnets.data.tables import base

ZOOM, GAP = 10, 2


def tile(path, row, column):
    """One 6×8 image of a grid."""
    top, left = GAP + row * (6 * ZOOM + GAP), GAP + column * (8 * ZOOM + GAP)
    return np.asarray(Image.open(path))[top : top + 6 * ZOOM : ZOOM, left : left + 8 * ZOOM : ZOOM] / 255


def test_predict_takes_folders_and_files_in_order(cli, bars, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_ROWS", 5)
    Image.fromarray(np.rint(255 * bars.x[-1]).astype(np.uint8).repeat(7, 0).repeat(7, 1)).save("large.BMP")
    rows = pd.read_csv(io.StringIO(cli("predict", bars.job, bars.new, "large.BMP").out))
    names = [f"{bars.new}/{name}/{number}.png" for name in ("across", "down") for number in range(11)]
    assert rows.file.tolist() == [*names, "large.BMP"]
    assert rows.prediction.tolist() == ["across"] * 11 + ["down"] * 12
    expected = beliefnets.load(bars.job).predict_proba(bars.x[[*range(22), 21]])
    np.testing.assert_allclose(rows.iloc[:, 2:], expected, atol=1e-4)


def test_evaluate_takes_the_labels_from_the_folders(cli, bars):
    shutil.copytree(bars.new, "new")
    Path("new/down/0.png").rename("new/across/misfiled.png")
    for inputs, confusion in ((["new"], [[11, 1], [0, 10]]), (["new/down/1.png"], [[0, 0], [0, 1]])):
        cli("evaluate", bars.job, *inputs, "-o", "e.json")
        assert json.loads(Path("e.json").read_text())["confusion"] == confusion
    Path("new/down").rename("new/up")
    cli("evaluate", bars.job, "new", error="new/up/1.png: 'up' is not a class")


def test_the_grid_has_each_input_above_its_reconstruction(cli, bars):
    cli("reconstruct", bars.job, bars.new, "-o", "r.png")
    cli("reconstruct", bars.job, bars.new, "-o", "r.npy")
    rebuilt = np.load("r.npy")
    np.testing.assert_allclose(rebuilt, beliefnets.load(bars.job).reconstruct(bars.x), atol=1e-5)
    np.testing.assert_allclose(tile("r.png", 2, 5), bars.x[13], atol=1e-6)
    np.testing.assert_allclose(tile("r.png", 3, 5), rebuilt[13].clip(0, 1), atol=1 / 255)


def test_samples_have_a_row_for_each_label_and_differ_by_method(cli, bars):
    command = "sample", bars.job, "--label", "down", "--label", "across", "-n", 3
    for method in ("exact", "asymptotic", "mean"):
        cli(*command, "--method", method, "-o", f"{method}.npy")
    exact, asymptotic, mean = (np.load(f"{method}.npy") for method in ("exact", "asymptotic", "mean"))
    assert exact.shape == (6, 6, 8)
    assert len({samples.tobytes() for samples in (exact, asymptotic, mean)}) == 3
    assert beliefnets.load(bars.job).predict(mean).tolist() == ["down"] * 3 + ["across"] * 3
    cli(*command, "-o", "s.png")
    np.testing.assert_allclose(tile("s.png", 1, 2), exact[5].clip(0, 1), atol=1 / 255)
    cli("sample", bars.job, "-n", 5000, "-o", "s.png", error="A grid holds 1,024 images")


def test_arrays_of_pixels_must_fit(cli, bars):
    np.save("turned.npy", bars.x.swapaxes(1, 2))
    cli("predict", bars.job, "turned.npy", error="holds images of shape (8, 6), but the model takes (6, 8)")
    np.save("bytes.npy", np.rint(255 * bars.x).astype(np.uint8))
    np.save("fractions.npy", np.rint(255 * bars.x.astype(float)) / 255)
    assert cli("predict", bars.job, "bytes.npy").out == cli("predict", bars.job, "fractions.npy").out
    np.save("words.npy", np.rint(4095 * bars.x))
    cli("predict", bars.job, "words.npy", error="takes 0 for black and 1 for white")
    np.save("one.npy", bars.x[0])
    assert cli("predict", bars.job, "one.npy").out.splitlines()[1].startswith("across,")


def test_damage_and_misuse(cli, bars, cells):
    shutil.copytree(bars.new, "new")
    cli("reconstruct", bars.job, "new", "-o", "new/down/0.png", error="would be among the images in new")
    cli("predict", cells.job, "new", error="This model was trained on a table")
    Path("new/down/9.png").write_bytes(b"\x89PNG")
    assert cli("predict", bars.job, "new", error="new/down/9.png is cut off, damaged").out == ""
