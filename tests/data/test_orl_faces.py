import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from beliefnets.data import orl_faces
from beliefnets.data.orl_faces import read_orl_faces
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.faces import OrlFaces

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 10, 4, 3), np.uint8)


def pack(path, pixels=PIXELS):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for person, shot in np.ndindex(pixels.shape[:2]):
            archive.writestr(
                f"any/depth/s{person + 1}/{shot + 1}.pgm", b"P5 3 4 255\n" + pixels[person, shot].tobytes()
            )
    return path


def read(path=None, seed=0, **settings):
    return read_orl_faces(OrlFaces(path=path and str(path), width=3, height=4, binarise="none", **settings), seed)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Random images, which stand in for the faces."""
    monkeypatch.setattr(orl_faces, "SHA256", hashlib.sha256(PIXELS.tobytes()).hexdigest())
    monkeypatch.delenv("BELIEFNETS_DATA", raising=False)
    return pack(tmp_path / "orl" / "att_faces.zip")


def test_it_reads_an_archive_a_folder_and_the_data_root(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    monkeypatch.setenv("BELIEFNETS_DATA", str(tmp_path))
    for path in (archive, archive.parent, tmp_path / "unpacked", None):
        splits = read(path, test_fraction=0)
        np.testing.assert_allclose(255 * splits.train.x, PIXELS.reshape(400, 12), rtol=1e-6)
        assert [splits.classes[index] for index in splits.train.y] == np.arange(1, 41).repeat(10).tolist()


def test_the_seed_holds_out_two_images_of_each_person(archive):
    first, other = read(archive, 1), read(archive, 2)
    assert first.test.y.bincount().tolist() == [2] * 40
    assert not (first.train.x[:, None] == first.test.x).all(2).any()
    assert first.test.digest() == read(archive, 1).test.digest() != other.test.digest()


def test_it_is_downloaded_once(archive, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive.parent)) as server:
        monkeypatch.setattr(orl_faces, "URL", f"http://127.0.0.1:{server.server_port}/att_faces.zip")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.handle_request, daemon=True).start()
        downloaded = read()
    assert downloaded.train.digest() == read().train.digest() == read(archive).train.digest()


def test_a_wrong_copy_is_refused(archive, tmp_path):
    with pytest.raises(BeliefnetsError, match=r"does not hold s40/1\.pgm"):
        read(pack(tmp_path / "short.zip", PIXELS[:39]))
    with pytest.raises(BeliefnetsError, match="checksum differs"):
        read(pack(tmp_path / "other.zip", PIXELS ^ 1))
    with pytest.raises(BeliefnetsError, match="does not exist"):
        read(tmp_path / "nowhere")
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(BeliefnetsError, match=r"att_faces\.zip is cut off"):
        read(archive)


def test_the_real_faces_pass_their_checksum(data_root):
    if not (data_root / "orl").exists():
        pytest.skip("BELIEFNETS_DATA holds no ORL faces")
    splits = read_orl_faces(OrlFaces(), 0)
    assert (splits.train.x.shape, len(splits.test), splits.shape) == ((320, 1728), 80, (48, 36))
    assert splits.train.x.unique().tolist() == [0, 1]
    assert splits.train.x.mean() == pytest.approx(0.5, abs=0.02)
