"""From data settings to splits."""

__all__ = ["read_data"]

import dataclasses
import pkgutil

from beliefnets.data.augmentation import with_copies
from beliefnets.data.folds import with_fold
from beliefnets.data.overlap import warn_of_copies
from beliefnets.data.splits import Splits, with_validation
from beliefnets.data.unlabelled import apart_from_tests, with_hidden_labels
from beliefnets.data.weights import with_weights
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.files import FileData
from beliefnets.settings.job import DataSettings
from beliefnets.settings.rules import known


def read_data(settings: DataSettings, seed: int) -> Splits:
    """The test set depends on the seed alone: a validation set is taken out of the training set."""
    settings.check_fold()
    reader = pkgutil.resolve_name(settings.reader)
    if settings.folds is None:
        splits = reader(settings, seed)
    else:
        everything = {"test_fraction": 0.0} if hasattr(settings, "test_fraction") else {}
        splits = reader(dataclasses.replace(settings, **everything), seed)  # type: ignore[arg-type]
        splits = with_fold(splits, settings.folds, known(settings.fold), seed)
        if isinstance(settings, FileData):
            warn_of_copies(splits)
    splits = apart_from_tests(with_validation(splits, settings.validation, seed))
    splits = with_hidden_labels(splits, settings.labelled_per_class, seed)
    if splits.on_disk is not None:
        rows = splits.on_disk.without(splits.validation, splits.test)
        note = f"{len(rows):,} to take steps on; all else is fitted to a random {len(splits.train):,} of them"
        splits = dataclasses.replace(splits, on_disk=rows, notes=splits.notes | {"rows on disk": note})
    splits = with_weights(splits, getattr(settings, "class_weight", None))
    if settings.dequantise:
        if splits.levels is None:
            raise BeliefnetsError("data.dequantise needs pixels, and this data has none. Set it to false.")
        splits = dataclasses.replace(splits, dequantise=True)
    return with_copies(splits, settings.augmentation, seed)
