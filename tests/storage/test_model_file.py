import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import beliefnets
from beliefnets import BeliefnetsError
from beliefnets.storage.atomic import atomic_write


@pytest.fixture
def saved():
    beliefnets.dual(nn.Sequential(nn.Linear(400, 9), nn.Sigmoid())).save("model.pt")
    return Path("model.pt")


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def flip_a_weight(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda content: content[:-30], lambda content: b"", flip_a_weight])
def test_a_damaged_file_is_named(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(BeliefnetsError, match=r"model\.pt is cut off, damaged"):
        beliefnets.load(saved)


def test_a_newer_or_foreign_file_is_refused(saved):
    stored = torch.load(saved, weights_only=True)
    for content, message in [
        (stored | {"version": 99}, "version 99.*Upgrade"),
        (stored | {"model": {"kind": "future", "arguments": {}}}, "'future', which this release does not know"),
        (stored | {"state": {}}, "damaged"),
        (stored["state"], "not a beliefnets model file"),
    ]:
        torch.save(content, saved)
        with pytest.raises(BeliefnetsError, match=message):
            beliefnets.load(saved)


def test_loading_runs_no_code():
    torch.save({"model": Payload()}, "zipped.pt")
    Path("plain.pt").write_bytes(pickle.dumps(Payload()))
    for name in ("zipped.pt", "plain.pt"):
        with pytest.raises(BeliefnetsError, match="not a model file"):
            beliefnets.load(name)
    assert not Path("ran").exists()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BeliefnetsError, match=r"Could not write model\.pt: No space"), atomic_write(saved) as file:
        file.write(b"half")
    assert saved.read_bytes() == before
    assert list(Path().iterdir()) == [saved]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((2, 399)), r"Reshape it to \(rows, 400\)"),
        (np.zeros(400), "Reshape"),
        (np.full((2, 400), np.nan), "not finite"),
        (np.full((2, 400), 255), "outside the range"),
        ([["a"] * 400], "not an array of numbers"),
    ],
)
def test_bad_input_to_a_loaded_model(saved, x, message):
    with pytest.raises(BeliefnetsError, match=message):
        beliefnets.load(saved).score_samples(x)
