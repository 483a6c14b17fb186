"""Series and sounds from files, and the commands on them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import beliefnets
from beliefnets.cli.main import main
from beliefnets.data.series.reading import read_series
from beliefnets.data.series.sounds import read_sound
from beliefnets.settings.series import SeriesData


def long_table(x, y):
    rows = [(f"s{n}", t / 4, value, "ab"[y[n]]) for n, own in enumerate(x) for t, value in enumerate(own)]
    return pd.DataFrame(rows, columns=["id", "Time", "volts", "label"])


def write_ts(x, y):
    lines = (f"{','.join(map(str, own)).replace('nan', '?')}:{'ab'[label]}\n" for own, label in zip(x, y, strict=True))
    Path("x.ts").write_text("# By us\n@problemName x\n@classLabel true a b\n@DATA\n\n" + "".join(lines))
    return "x.ts"


def write_ucr(x, y):
    np.savetxt("x.tsv", np.c_[y, x], delimiter="\t")
    return "x.tsv"


def write_array(x, y):
    np.savez("x.npz", X=x[:, None], y=y)
    return "x.npz"


def write_long(x, y):
    """As a spreadsheet saves it, by time and not by series, and with no row for a gap."""
    table = long_table(x, y).dropna().sort_values("Time", kind="stable")
    Path("x.csv").write_text("Bench 2\n\n" + table.to_csv(index=False, sep=";", decimal=","))
    return "x.csv"


def write_folder(x, y):
    for name, rows in long_table(x, y).groupby("id"):
        (folder := Path("x", rows.label.iloc[0])).mkdir(parents=True, exist_ok=True)
        rows[["Time", "volts"]].to_csv(folder / f"{name}.csv", index=False)
    return "x"


@pytest.mark.parametrize("write", [write_ts, write_ucr, write_array, write_long, write_folder])
def test_every_form_gives_the_same_series(write):
    x, y = np.random.default_rng(0).normal(size=(8, 15)).round(3), np.arange(8) // 4
    x[2, 5] = np.nan
    splits = read_series(SeriesData(path=write(x, y), test_fraction=0), 0)
    assert splits.shape == (1, 15)
    np.testing.assert_allclose(splits.train.x, x)
    np.testing.assert_array_equal(splits.train.y, y)


def test_the_commands_answer_for_a_long_table(train, cli, bursts):
    long_table(*bursts(30, 0)[:2]).to_csv("old.csv", index=False)
    job, (x, y, _) = train("data.path=old.csv", "data.time=Time", "model.groups=24"), bursts(4, 1)
    assert job.result()["metrics"]["test/error"] < 0.2
    new = long_table([own[: 80 - row] for row, own in enumerate(x)], y)
    new.drop(index=[7, 8]).to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict", job.folder, "new.csv").out))
    assert (list(predicted.id), list(predicted.prediction)) == (["s0", "s1", "s2", "s3"], list("abab"))
    filled = pd.read_csv(io.StringIO(cli("impute", job.folder, "new.csv").out))
    np.testing.assert_allclose(filled.Time, new.Time)
    np.testing.assert_allclose(filled.volts.drop([7, 8]), new.volts.drop([7, 8]))
    assert filled.volts.notna().all()
    drawn = pd.read_csv(io.StringIO(cli("sample", job.folder, "-n", 2, "--label", "b").out))
    assert (list(drawn), len(drawn)) == (["series", "label", "point", "volts"], 160)
    assert "error" in cli("evaluate", job.folder, "new.csv").out
    assert "first 1 inputs" in cli("explain", job.folder, "new.csv", "-o", "why", "--most", 1).err
    assert [path.name for path in Path("why").iterdir()] == ["0001_s0.png"]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [("volts", "(0.5)", "'\\(0.5\\)' is not a number"), ("Time", "3/10/2024", "spelt as in 2024-12-31")],
)
def test_a_cell_that_cannot_be_read_is_named_and_its_column_is_not_dropped(column, cell, cause):
    table = long_table(np.ones((4, 5)), np.arange(4) % 2).assign(amps=1.0).astype({column: object})
    table.loc[:15, column] = cell
    table.to_csv("x.csv", index=False)
    with pytest.raises(beliefnets.BeliefnetsError, match=cause):
        read_series(SeriesData(path="x.csv"), 0)


def test_labels_that_differ_in_letter_case_are_one_class():
    table = long_table(np.random.default_rng(0).random((6, 5)), np.arange(6) % 2).replace({"a": "fine", "b": "worn"})
    table.assign(label=table.label.mask(table.id == "s0", "FINE")).to_csv("x.csv", index=False)
    assert read_series(SeriesData(path="x.csv", test_fraction=0), 0).classes == ["fine", "worn"]


def chirp(rises, rate, seed=0, seconds=0.4):
    times, random = np.arange(int(seconds * rate)) / rate, np.random.default_rng(seed)
    pitch = random.uniform(500, 700) * 3 ** (times / seconds if rises else 1 - times / seconds)
    return 0.3 * np.sin(2 * np.pi * pitch.cumsum() / rate) * np.hanning(len(times))


@pytest.fixture(scope="module")
def chirps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chirps")
    for number in range(20):
        (own := folder / "clips" / ("down", "up $x_")[number % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(own / f"bird{number // 4}_{number}.wav", chirp(number % 2, 8000, number), 8000)
    keys = f"data.path={folder / 'clips'}", "data.group='bird(\\d+)'", "model.groups=24", "logger=none"
    main(["train", *keys, f"hydra.run.dir={folder / 'job'}"])
    return folder / "job"


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "a.ogg", "a.mp3"])
def test_a_clip_of_any_format_rate_channels_and_loudness_is_heard_alike(chirps, name):
    model, wave = beliefnets.load(chirps), np.r_[np.zeros(9000), chirp(True, 44_100, 50)]
    soundfile.write(name, np.c_[wave, wave] / 3, 44_100)
    soundfile.write("plain.wav", chirp(True, 8000, 50), 8000)
    assert list(model.predict([name, "plain.wav"])) == ["up $x_"] * 2
    own, plain = (read_sound(Path(file), model.schema.sound)[0] for file in (name, "plain.wav"))
    assert abs(own.shape[1] - plain.shape[1]) <= 1
    np.testing.assert_allclose(own.mean(1), plain.mean(1), atol=0.1)


def test_a_speaker_is_on_one_side_of_the_split(chirps):
    splits = read_series(SeriesData(path=str(chirps.parent / "clips"), group=r"bird(\d+)"), 0)
    assert (len(splits.test), splits.groups.bincount().max(), len(splits.groups.unique())) == (4, 4, 4)


def test_a_clip_is_explained_in_a_picture(chirps, cli):
    clip = chirps.parent / "clips" / "up $x_" / "bird0_1.wav"
    cli("explain", chirps, clip, "-o", "why")
    assert np.asarray(Image.open("why/0001_bird0_1.png")).std() > 10
    cli("explain", chirps, clip.parent, "-o", clip.parent / "why", error="among the inputs")


@pytest.mark.parametrize(
    ("wave", "cause"),
    [
        (np.zeros(900), "is silent"),
        (np.zeros(0), "is an empty clip"),
        (np.ones(60_100), "limit is 600 s"),
        (None, "WAV"),
    ],
    ids=["silent", "empty", "long", "broken"],
)
def test_a_bad_clip_is_named(chirps, cli, wave, cause):
    Path("bad.wav").write_text("RIFF, and no more") if wave is None else soundfile.write("bad.wav", wave, 100)
    assert "bad.wav" in cli("predict", chirps, "bad.wav", error=cause).err


def test_a_class_of_one_recording_is_learnt(train, bursts):
    x, y, _ = bursts(12, 0)
    write_ts(x, y)
    Path("x.ts").write_text(Path("x.ts").read_text() + ",".join(map(str, np.linspace(-3, 3, 80))) + ":ramp\n")
    model = beliefnets.load(train("data.path=x.ts", "model.groups=24").folder)
    assert list(model.predict([np.linspace(-3, 3, 80) + x[0] / 5])) == ["ramp"]
