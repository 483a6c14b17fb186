"""The one DataModule, for any built-in data, a user's files, or arrays."""

__all__ = ["DataModule", "datamodule_of"]

import dataclasses
import functools
from numbers import Integral
from typing import Any, Self

import pytorch_lightning as pl

from beliefnets.data.overlap import with_own_test
from beliefnets.data.reading import read_data
from beliefnets.data.splits import Split, Splits, seeded_generator, with_validation
from beliefnets.data.unlabelled import apart_from_tests
from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import DataSettings
from beliefnets.settings.options import with_options
from beliefnets.training.batches import Batches

_USUAL_BATCH = 64


class DataModule(pl.LightningDataModule):
    """A data set, split into training, validation and test sets.

    Args:
        name: any ``data=`` name, such as "mnist389r" or "table".
        seed: decides the split, and the training of a module that has no seed of its own.
        batch_size: the samples in a training step, over all processes. None leaves each stage its own.
        **keys: the config keys under ``data``, such as ``validation=0.2`` or ``path="cells.csv"``.

    Examples:
        >>> data = DataModule("mnist389r", seed=0, validation=0.2)
        >>> data.splits.classes, len(data.splits.train)
        ([3, 8, 9], 480)
    """

    settings: DataSettings
    seed: int
    batch_size: int | None
    is_benchmark: bool

    def __init__(self, name: str | DataSettings, *, seed: int = 0, batch_size: int | None = None, **keys: Any) -> None:
        super().__init__()
        if not isinstance(seed, Integral) or not (
            batch_size is None or (isinstance(batch_size, Integral) and batch_size > 0)
        ):
            raise BeliefnetsError(f"seed is {seed!r} and batch_size is {batch_size!r}. Give whole numbers.")
        self.settings = with_options(
            name if isinstance(name, DataSettings) else DataSettings.named(name)(), keys, "data."
        )
        self.seed, self.batch_size = int(seed), batch_size and int(batch_size)
        self.is_benchmark = self.settings.is_benchmark

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any = None,
        *,
        seed: int = 0,
        validation: float = 0.0,
        test_fraction: float = 0.2,
        test: tuple[Any, Any] | None = None,
        batch_size: int | None = None,
        pixels: bool | None = None,
        modality: str | None = None,
        task: str | None = None,
        unlabelled: Any = None,
        **keys: Any,
    ) -> Self:
        """Data that is in memory.

        Args:
            X: an array, a tensor or a data frame, with one row or one image for each sample.
            y: each sample's class or quantity, or None for unlabelled data. A class of NaN marks an unlabelled row.
            seed: as for the class.
            validation: the fraction of each class's training samples to hold out for validation.
            test_fraction: the fraction of each class to hold out for ``trainer.test``. 0 trains on everything.
            test: a separate test set (X, y), in place of that fraction.
            batch_size: as for the class.
            pixels: whether X holds images, and not a table. They are scaled as the estimators scale them. None takes
                samples of several axes for images, and flat rows too if they lie in [0, 1] and their pixels are
                plainly arranged in lines.
            modality: "series" if X holds series, in any form that the estimators take.
            task: "classification" or "regression". None takes many different fractions for a quantity.
            unlabelled: another marker of a row without a class, such as -1.
            **keys: those of ``data=table`` that speak of columns, such as ``group="patient"`` or ``numeric=["day"]``.

        Examples:
            >>> from sklearn.datasets import load_wine
            >>> data = DataModule.from_arrays(*load_wine(return_X_y=True), seed=0, validation=0.2)
            >>> [len(part) for part in (data.splits.train, data.splits.validation, data.splits.test)]
            [114, 28, 36]
        """
        # pandas is slow to import.
        from beliefnets.data.arrays import array_split, array_splits, check_ids_apart
        from beliefnets.data.given import given_target
        from beliefnets.data.series.reading import of_any, series_splits
        from beliefnets.data.tables.frame import as_pandas

        if not (0 <= validation < 1 and 0 <= test_fraction < 1):
            raise BeliefnetsError("validation and test_fraction are fractions. Give each at least 0 and below 1.")
        if modality not in (None, "series"):
            raise BeliefnetsError(f'modality is {modality!r}. Give "series", or None for a table or images.')
        given = given_target(y, len(as_pandas(X)), task, unlabelled)
        splits = series_splits(of_any(X), given) if modality else array_splits(X, given, pixels, keys)
        marker = None if unlabelled is None else str(unlabelled)
        splits = dataclasses.replace(splits, schema=dataclasses.replace(splits.schema, unlabelled=marker))
        if test is None:
            splits = with_own_test(splits, test_fraction, seed)
        else:
            if not keys.get("split_ids"):
                check_ids_apart(X, test[0], splits.schema)
            held = array_split(*test, splits.classes, splits.shape, splits.schema)
            splits = dataclasses.replace(splits, test=Split(held.x.to(splits.train.x.dtype), held.y))
        return cls.from_splits(
            apart_from_tests(with_validation(splits, validation, seed)), seed=seed, batch_size=batch_size
        )

    @classmethod
    def from_splits(cls, splits: Splits, *, seed: int = 0, batch_size: int | None = None) -> Self:
        """Data that is split already."""
        data = cls(DataSettings(), seed=seed, batch_size=batch_size)
        data.splits = splits
        return data

    @functools.cached_property
    def splits(self) -> Splits:
        """The sets, with the classes and the shape of a sample. They are read when they are first needed."""
        return read_data(self.settings, self.seed)

    def train_dataloader(self) -> Any:
        """The batches of a beliefnets module's present stage. Any other module gets the training set as it is."""
        module = self.trainer and self.trainer.lightning_module
        if getattr(module, "stage_name", None):
            return module.stage_batches()  # type: ignore[union-attr,operator]
        return self._batches(
            self.splits.train,
            self.batch_size or _USUAL_BATCH,
            lambda: seeded_generator(self.seed, "order", self.trainer.current_epoch if self.trainer else 0),
        )

    def val_dataloader(self) -> Batches | list[Batches]:
        return [] if self.splits.validation is None else self._batches(self.splits.validation)

    def test_dataloader(self) -> Batches:
        if self.splits.test is None:
            raise BeliefnetsError("The data has no test set. Give it a test_fraction above 0.")
        return self._batches(self.splits.test)

    def predict_dataloader(self) -> Batches:
        return self.test_dataloader()

    def _batches(self, split: Split, *options: Any) -> Batches:
        return Batches(split, self.trainer and self.trainer.strategy, *options)  # type: ignore[arg-type]


def datamodule_of(trainer: pl.Trainer | None) -> DataModule | None:
    """The Trainer's, if it is one of ours."""
    return data if isinstance(data := getattr(trainer, "datamodule", None), DataModule) else None
