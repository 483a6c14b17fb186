"""The reader on files written here, in the database's formats."""

import ncompress
import numpy as np
import pytest
from PIL import Image

from beliefnets.data.ar_faces import read_ar_faces
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings.faces import ArFaces

COLOURS = np.random.default_rng(0).integers(0, 256, (4, 3, 3), np.uint8)
FACE = COLOURS.repeat(144, 0).repeat(144, 1)
FRAME = np.pad(FACE, ((0, 0), (168, 168), (0, 0)), constant_values=255)
RAW = FRAME.transpose(2, 0, 1).tobytes()


def write(path, pixels=FACE):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".raw" in path.name.lower():
        path.write_bytes(ncompress.compress(RAW) if path.suffix.lower() == ".z" else RAW)
    else:
        Image.fromarray(pixels).save(path, quality=98)


def read(folder, seed=0, **settings):
    defaults = {"count": None, "binarise": "none", "test_fraction": 0}
    return read_ar_faces(ArFaces(path=folder and str(folder), **defaults | settings), seed)


@pytest.fixture
def people(tmp_path):
    """Four people in all 26 conditions. Each face is one shade, which tells its person and its condition."""
    for place, person in enumerate(["M-001", "M-002", "W-001", "W-002"]):
        for condition in range(1, 27):
            write(tmp_path / "ar" / f"{person}-{condition:02}.bmp", np.full((4, 3), 50 * place + condition, np.uint8))
    return tmp_path / "ar"


def shades(split):
    return (255 * split.x[:, 0]).round().long()


@pytest.mark.parametrize(
    ("names", "pixels"),
    [
        (["dbf1/m-001-1.raw", "dbfaces8/w-060-20.raw"], FRAME),
        (["dbf2/m-01-1.raw.Z", "F-60-14.RAW.Z"], FRAME),
        (["M-001-01.bmp", "W-050-07.BMP"], FACE),
        (["m-001-1.png", "deep/er/w-060-2.png"], FRAME),
        (["M-001-01.jpg", "W-050-02.JPEG"], FACE),
    ],
)
def test_every_form_gives_the_same_grey_portrait(tmp_path, names, pixels):
    for name in names:
        write(tmp_path / name, pixels)
    for stray in (".DS_Store", "._m-002-1.raw", "m-001-1.txt"):
        (tmp_path / stray).write_text("not a face")
    splits = read(tmp_path)
    assert (splits.classes, splits.shape, splits.train.y.tolist()) == (["m", "w"], (48, 36), [0, 1])
    expected = (COLOURS @ [0.299, 0.587, 0.114]).repeat(12, 0).repeat(12, 1).ravel()
    np.testing.assert_allclose(255 * splits.train.x, [expected] * 2, atol=1.5)


def test_the_seed_picks_the_faces_among_the_conditions(people):
    first, again, other = (shades(read(people, seed, count=20).train) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    assert len(first.unique()) == 20
    assert set((shades(read(people).train) % 50).tolist()) == {*range(1, 8), *range(14, 21)}
    assert (shades(read(people, conditions=[8, 26]).train) % 50).tolist() == [8, 26] * 4


def test_any_part_of_the_name_can_be_the_label(people):
    by_person, by_condition = read(people, label="person"), read(people, label="condition", conditions=[3, 12])
    assert by_person.classes == ["m-001", "m-002", "w-001", "w-002"]
    assert by_person.train.y.equal(shades(by_person.train) // 50)
    assert (by_condition.classes, by_condition.train.y.tolist()) == ([3, 12], [0, 1] * 4)


def test_a_face_in_two_forms_counts_once_and_mixed_framing_gets_a_warning(tmp_path):
    for name in ("m-001-1.raw", "m-001-1.raw.Z", "w-001-1.raw"):
        write(tmp_path / name)
    write(tmp_path / "F-01-01.bmp", np.zeros_like(FACE))
    x = read(tmp_path).train.x
    assert len(x) == 2
    assert x[0].equal(x[1])
    write(tmp_path / "M-002-01.bmp")
    with pytest.warns(BeliefnetsWarning, match="mix whole frames with cropped faces"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m-002-1.raw", RAW[:-4], "holds 1,327,100 bytes.*has 1,327,104"),
        ("m-002-1.raw.Z", ncompress.compress(RAW[:1000]), "unpacks to 1,000 bytes"),
        ("m-002-1.raw.Z", b"plain text", "is damaged"),
        ("M-002-01.bmp", b"BM", "is damaged or not an image"),
    ],
    ids=["short", "short-packed", "not-packed", "not-an-image"],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    write(tmp_path / "m-001-1.raw")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BeliefnetsError, match=f"{name} {message}"):
        read(tmp_path)


def test_too_few_faces_are_refused(people):
    with pytest.raises(BeliefnetsError, match=r"56 of the AR files meet data\.conditions, and 400 are needed"):
        read(people, count=400)


def test_without_the_files_it_says_how_to_get_them_and_offers_orl(train, tmp_path, monkeypatch):
    monkeypatch.delenv("BELIEFNETS_DATA", raising=False)
    for place in ([], [f"data.path={tmp_path / 'nowhere'}"]):
        assert "data=orl_faces" in train("data=ar_faces", "model=pca", *place, error="apply to its author").err


def test_a_job_finds_the_faces_in_the_data_root(train, people, monkeypatch):
    monkeypatch.setenv("BELIEFNETS_DATA", str(people.parent))
    job = train("data=ar_faces", "data.count=50", "data.binarise=fixed", "model=pca", "model.hidden=1")
    assert job.result()["samples"] == {"train": 40, "test": 10}
