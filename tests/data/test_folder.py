import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from beliefnets.data.images import image_size, read_image
from beliefnets.data.reading import read_data
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.reporting.images import image_grid
from beliefnets.settings.files import FolderData

GREYS = np.array([[0, 40, 80], [120, 200, 255]], np.uint8)
# Flat squares of 8×8 pass through JPEG unharmed.
PIXELS = GREYS.repeat(8, 0).repeat(8, 1)
IMAGE = Image.fromarray(PIXELS)


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return IMAGE.transpose(Image.Transpose.ROTATE_90), {"exif": exif, "quality": 100}


def hidden_black():
    image = Image.fromarray(np.where(PIXELS == 255, 0, PIXELS)).convert("RGBA")
    image.putalpha(Image.fromarray(np.where(PIXELS == 255, 0, 255).astype(np.uint8)))
    return image


SAVED = {
    "grey.png": (IMAGE, {}),
    "UPPER.JPG": (IMAGE, {"quality": 100}),
    "larger.bmp": (IMAGE.resize((72, 48), Image.Resampling.NEAREST).convert("RGB"), {}),
    "palette.gif": (IMAGE.convert("RGB").quantize(6), {}),
    "alpha.png": (hidden_black(), {}),
    "palette_alpha.png": (hidden_black().quantize(6), {}),
    "cmyk.tif": (IMAGE.convert("RGB").convert("CMYK"), {}),
    "lossless.webp": (IMAGE, {"lossless": True}),
    "float.tif": (Image.fromarray(PIXELS / np.float32(255)), {}),
    **{f"deep.{ending}": (Image.fromarray(PIXELS * np.uint16(257)), {}) for ending in ("png", "tif", "pgm")},
    "turned.jpeg": turned(),
    "turned.png": turned(),
    "turned.tif": (turned()[0], {"exif": turned()[1]["exif"]}),
    "misnamed.jpg": (IMAGE, {"format": "PNG"}),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_image_reads_the_same_however_it_is_saved(name):
    image, options = SAVED[name]
    image.save(name, **options)
    height, width = image_size(Path(name))
    assert 3 * height == 2 * width
    np.testing.assert_array_equal(read_image(Path(name), (2, 3), Schema()), GREYS.ravel() / np.float32(255))


def test_twelve_bits_need_their_white_level():
    Image.fromarray(np.rint(PIXELS * (4095 / 255)).astype(np.uint16)).save("a.png")
    with pytest.warns(BeliefnetsWarning, match="data.white_level"):
        read_image(Path("a.png"), (2, 3), Schema())
    assert np.rint(255 * read_image(Path("a.png"), (2, 3), Schema(white_level=4095))).tolist() == GREYS.ravel().tolist()


@pytest.mark.parametrize(
    ("resize", "shape", "expected"),
    [
        ("crop", (2, 1), [40, 200]),
        ("pad", (4, 3), [0, 0, 0, *GREYS.ravel(), 0, 0, 0]),
        ("stretch", (1, 3), [60, 120, 168]),
    ],
)
def test_other_proportions(resize, shape, expected):
    IMAGE.save("a.png")
    assert np.rint(255 * read_image(Path("a.png"), shape, Schema(resize=resize))).tolist() == expected


def fill(folder, count, size=(60, 80)):
    Path(folder).mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(folder.encode()))
    for number in range(count):
        pixels = random.integers(256, size=(*size, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"{folder}/p{number // 2}_{number}.png")


def read(**options):
    return read_data(FolderData(**{"path": "photos", **options}), 0)


def refused(message):
    return pytest.raises(BeliefnetsError, match=re.escape(message))


@pytest.fixture
def _photos():
    fill("photos/01", 10)
    fill("photos/NA", 8)
    fill("photos/NA/more", 2, (200, 100))


@pytest.mark.usefixtures("_photos")
class TestPhotos:
    def test_classes_sizes_and_stray_files(self):
        clean = read()
        assert (clean.classes, clean.shape, clean.levels) == (["01", "NA"], (28, 37, 3), 255)
        assert (clean.train.y.bincount().tolist(), clean.test.y.bincount().tolist()) == ([8, 8], [2, 2])
        for stray in (".DS_Store", "01/._p0_0.png", "01/Thumbs.db", "__MACOSX/a.png", ".git/a.png", "notes.txt"):
            Path("photos", stray).parent.mkdir(exist_ok=True)
            Path("photos", stray).write_bytes(b"stray")
        Path("photos/01/loop").symlink_to("..")
        with pytest.warns(BeliefnetsWarning, match=r"ending of images: 'notes\.txt'\.$"):
            assert read().train.digest() == clean.train.digest()

    def test_size_and_colour(self):
        for options, size in (({"width": 8}, (6, 8)), ({"height": 3}, (3, 4)), ({"width": 5, "height": 9}, (9, 5))):
            assert read(**options).shape == (*size, 3)
        assert (read(colour=False).shape, read(pixels=1024 / 3).shape) == ((28, 37), (16, 21, 3))
        splits = read(colour=True, width=80, test_fraction=0)
        first = np.asarray(Image.open("photos/01/p0_0.png"))
        np.testing.assert_array_equal(np.asarray(image_grid(splits.train.x[:1], splits.shape))[2:-2, 2:-2], first)
        with refused("has 90,000 features, and the limit is 65,536"):
            read(width=300, height=300)
        with refused("or give data.colour=false"):
            read(width=200, height=200)

    def test_unlabelled(self):
        for splits, count in ((read(label=None), 16), (read(path="photos/01"), 8)):
            assert (splits.classes, splits.train.y, len(splits.train)) == ([], None, count)

    def test_groups_come_from_the_names(self):
        splits = read(group=r"^(p\d+)_")
        kept, sizes = splits.groups.unique(return_counts=True)
        assert sizes.tolist() == [[6, 4, 4, 4, 2][person] for person in kept]
        assert len(splits.test) == 20 - sizes.sum() > 0
        with refused("finds nothing in the name of photos/01/p0_0.png"):
            read(group="q")

    def test_an_image_in_no_classs_folder_is_unlabelled(self):
        fill("photos", 2, (10, 10))
        splits = read()
        assert (len(splits.unlabelled), len(splits.train) + len(splits.test)) == (2, 20)

    def test_a_separate_test_folder(self):
        fill("later/NA", 3, (10, 10))
        splits = read(test_path="later")
        assert (len(splits.train), splits.test.y.tolist(), splits.test.x.shape) == (20, [1] * 3, (3, 28 * 37 * 3))

    @pytest.mark.parametrize(
        ("name", "change", "message"),
        [
            ("01/cut.png", lambda whole: whole[:-2000], "photos/01/cut.png is cut off, damaged or not an image"),
            ("01/empty.jpg", lambda whole: b"", "photos/01/empty.jpg is cut off, damaged or not an image"),
            ("01/phone.HEIC", lambda whole: whole, "photos/01/phone.HEIC is in a format that cannot be read"),
            ("odd/one.png", lambda whole: whole, "photos/odd/one.png: the class 'odd' has only one sample"),
        ],
    )
    def test_errors_name_the_file(self, name, change, message):
        Path("photos", name).parent.mkdir(exist_ok=True)
        Path("photos", name).write_bytes(change(Path("photos/01/p0_0.png").read_bytes()))
        with refused(message):
            read()


def save_all(folder, images, ending="png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(f"{folder}/{number}.{ending}")


def test_colours_of_one_brightness_stay_apart():
    noise = np.random.default_rng(0).integers(8, size=(2, 5, 6, 6, 3))
    save_all("photos/green", (noise[0] + [0, 102, 0]).astype(np.uint8))
    save_all("photos/red", (noise[1] + [200, 0, 0]).astype(np.uint8))
    splits = read(test_fraction=0)
    assert splits.shape == (6, 6, 3)
    assert (splits.train.x.view(10, -1, 3).mean(1).argmax(1) == 1 - splits.train.y).all()


@pytest.mark.parametrize("ending", ["png", "jpg", "webp", "gif"])
def test_grey_saved_as_colour_stays_grey_until_one_image_has_colour(ending):
    greys = np.random.default_rng(0).integers(256, size=(4, 12, 12, 1), dtype=np.uint8).repeat(3, 3)
    save_all("photos", greys, ending)
    assert read().shape == (12, 12)
    greys[3, :4, :4] = 255, 0, 0
    save_all("photos", greys, ending)
    assert read().shape == (12, 12, 3)


@pytest.mark.parametrize("white", [255, 1023, 4095, 16383, 65535])
def test_the_training_images_settle_the_white_level(white):
    values = np.random.default_rng(white).integers(0.9 * white, size=(4, 6, 6), dtype=np.uint16)
    save_all("photos", values)
    splits = read(test_fraction=0)
    assert splits.schema.white_level == white
    np.testing.assert_allclose(splits.train.x, values.reshape(4, -1) / white, atol=0.51 / 255)
    save_all("later", values // 4)
    later = read_image(Path("later/0.png"), splits.shape, splits.schema)
    np.testing.assert_allclose(later, values[0].ravel() // 4 / white, atol=0.51 / 255)


def test_a_white_level_that_is_given_is_kept_and_a_brighter_image_is_refused():
    save_all("photos", np.random.default_rng(0).integers(4096, size=(4, 6, 6), dtype=np.uint16))
    with pytest.warns(BeliefnetsWarning, match="nearly black"):
        assert read(white_level=65535).train.x.max() < 0.07
    with refused("white is 1023. Rescale it, or train with data.white_level=4095"):
        read(white_level=1023)


@pytest.mark.parametrize("options", [{}, {"folds": 3, "fold": 1}, {"group": r"\d+"}, {"validation": 0.2}])
def test_copies_of_an_image_stay_on_one_side(options):
    for name, images in zip(
        "ab", np.random.default_rng(0).integers(256, size=(2, 9, 4, 4), dtype=np.uint8), strict=True
    ):
        save_all(f"photos/{name}", [*images, *images[:6]])

    def shared(splits):
        held = [*splits.test.x, *(splits.validation.x if splits.validation else ())]
        return {tuple(row.tolist()) for row in splits.train.x} & {tuple(row.tolist()) for row in held}

    assert not shared(read(**options))
    with pytest.warns(BeliefnetsWarning, match="equal to a training sample"):
        assert shared(read(split_repeats=True, **options))


def test_splits_are_not_taken_for_classes():
    fill("photos/train/cat", 2)
    fill("photos/test/cat", 2)
    with refused("look like splits and not classes"):
        read()


def test_a_stack_of_pages_is_not_cut_to_its_first():
    IMAGE.save("stack.tif", save_all=True, append_images=[IMAGE])
    with refused("stack.tif holds several frames"):
        read_image(Path("stack.tif"), (2, 3), Schema())


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_a_huge_image_is_refused_by_its_header(side):
    IMAGE.save("huge.png")
    content = bytearray(Path("huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("huge.png").write_bytes(content)
    with refused("huge.png has more than the limit of 150,000,000 pixels"):
        read_image(Path("huge.png"), (2, 3), Schema())
