"""The five main modules at a tiny size, and a stock Trainer that prints nothing."""

import pytorch_lightning as pl
import torch

from beliefnets import lightning

QUICK = {"steps": 20, "chains": 20}
KEYS = {
    "GenerativePBNModule": {"batch_size": 8},
    "AutoencoderPBNModule": {"batch_size": 8},
    "DBNModule": {"layers": [9]},
    "HarmoniumModule": {"annealing": QUICK},
    "RBMModule": {"persistent": True},
}


def module(name, **keys):
    return getattr(lightning, name)(**{"hidden": 4, "calibration_folds": 0} | KEYS.get(name, {}) | keys)


def digits(**keys):
    return lightning.DataModule("mnist389r", **{"train_per_class": 20, "test_per_class": 7, "validation": 0.25} | keys)


def trainer(**arguments):
    quiet = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(callback, pl.callbacks.ModelCheckpoint) for callback in arguments.get("callbacks", ()))
    return pl.Trainer(**quiet | {"enable_checkpointing": saves} | arguments)


def assert_same_model(ours, theirs):
    torch.testing.assert_close(ours.module.state_dict(), theirs.module.state_dict(), rtol=0, atol=0)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
