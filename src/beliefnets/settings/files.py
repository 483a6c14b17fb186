"""A user's own data: a table, or a folder of images."""

__all__ = ["MISSING_CATEGORIES", "NO_LABEL", "FileData", "FolderData", "TableData"]

import re
from dataclasses import dataclass
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.job import DataSettings
from beliefnets.settings.rules import setting

MISSING_CATEGORIES = "?", "na", "n/a", "#n/a", "<na>", "nan", "null"
"""What stands for a missing value in any column of features, in any letter case."""
NO_LABEL = "", "unlabelled", "unlabeled"
"""The labels, in any letter case, that name no class."""


@dataclass
class FileData(DataSettings):
    """The keys of data that you supply."""

    path: str | None = None
    """The table, or the folder of images. A command that gives this and no ``data=`` chooses the reader and the model
    by it."""
    test_path: str | None = None
    """A separate test set. ``test_fraction`` then has no effect."""
    test_fraction: float = setting(0.2, at_least=0, below=1)
    """The share of each class that the seed holds out for testing. 0 trains on everything."""
    class_weight: Any = None
    """``balanced`` makes all classes count alike, and ``{sick:5}`` multiplies that class's odds by 5. It shifts the
    probabilities after calibration, and the metrics are not weighted."""
    task: str | None = setting(None, choices=("classification", "regression"))
    """Whether the label is a class or a quantity. Null takes text, up to 12 whole numbers, and codes that count from 0
    or 1 without a hole for classes, and many different fractions for a quantity. Any other label needs this key."""
    unlabelled: str | None = None
    """A label, or a folder's name, that marks a sample as having no class, such as -1. An empty label does so too, and
    so does the word unlabelled."""

    def check_together(self, prefix: str) -> None:
        if not self.path:
            raise BeliefnetsError(f"data={self.name} needs to know where the data is. Add {prefix}path=PATH.")


@dataclass
class TableData(FileData):
    """A table with one row for each sample. What any column not named here is for is worked out from its cells.

    Names of columns are matched whatever their case and surrounding spaces. On the command line, quote a name with
    spaces twice: ``'data.label="Cell type"'``.
    """

    reader = "beliefnets.data.table:read_table"

    name: str = "table"
    label: str | None = None
    """The column to predict, which holds classes or a quantity. Without it the data is unlabelled. Classes stay as they
    are written, and a row whose class is empty is an unlabelled one. A label such as ``NA`` must be in ``missing`` or
    ``not_missing``."""
    id: str | None = None
    """A column that is copied to the outputs, and not learnt from. Rows that share a value in it are kept together."""
    group: str | None = None
    """A column such as the patient. Rows that share a value in it are never split apart, in any split or fold.
    An id that repeats is such a column without being named here."""
    ignore: list[str] = setting([])
    """Columns to leave out."""
    categorical: list[str] = setting([])
    """Columns of categories, such as postcodes that look like numbers."""
    numeric: list[str] = setting([])
    """Columns that are taken as numbers just as they are, though they look like ids, dates or mistakes. A date spelt as
    in 2024-12-31 becomes a number of days."""
    sample_weight: str | None = None
    """The column that says how much each row counts. Within a class, rows are repeated in proportion to their weights:
    exactly for whole weights that average at most 10, and otherwise rounded to a third of the mean weight. So a fit can
    take up to ten times as long."""
    missing: list[str] = setting([])
    """More spellings of a missing value, such as ``[unknown,"-999"]``. The model remembers them for new files."""
    not_missing: list[str] = setting([])
    """Usual spellings of a missing value that are categories or classes in this table, such as NA for North America,
    and numbers such as 999 that are no codes for a gap."""
    split_ids: bool = False
    """Lets the rows that share an id fall on both sides of a split, for a model that will meet the same patients
    again. A ``group`` is still kept together, but ``test_path`` may then share some with ``path``."""
    split_repeats: bool = False
    """Lets the copies of a repeated row fall on both sides of the test split. Otherwise they stay together if over 1%
    of the rows are copies. Rows that repeat by nature, as binary rows do, are not taken for copies."""

    delimiter: str | None = None
    """``comma``, ``semicolon``, ``tab``, ``pipe``, ``space``, or one character. Null works it out from the file."""
    decimal: str | None = setting(None, choices=("point", "comma"))
    """The decimal mark. Null works it out from the file."""
    encoding: str | None = None
    """Any of Python's encodings. Null goes by the file's first 8 MB. It recognises UTF-8, and UTF-16 or UTF-32 with a
    byte-order mark, and reads any other file as Windows-1252 with a warning. A line that does not fit is an error."""
    header: int | None = setting(None, at_least=0)
    """The header's line, counted from 1, or 0 if there is none. Null works it out from the file."""
    sheet: str | None = None
    """The sheet of a workbook. Null takes the one that holds the named columns."""
    array: str | None = None
    """The matrix of features in an npz or mat file that holds several."""
    transpose: bool = False
    """True for a matrix with one sample in each column."""
    on_disk: bool | None = None
    """Whether to train from an npy or Parquet file without holding it in memory. Null does so for a file that is past
    the limit on data in memory."""


@dataclass
class FolderData(FileData):
    """Images, in one folder for each class or unlabelled."""

    reader = "beliefnets.data.folder:read_folder"

    name: str = "folder"
    label: str | None = setting("folder", choices=("folder",))
    """``folder`` takes each folder directly under ``path`` for a class. Null takes the images of all folders as
    unlabelled."""
    group: str | None = None
    """A regular expression. Files whose names give the same match, or the same first group, are never split apart."""
    width: int | None = setting(None, at_least=1)
    """The width of the images after resizing. With only one of ``width`` and ``height`` the other follows in
    proportion. With neither, the size follows from ``pixels``."""
    height: int | None = setting(None, at_least=1)
    """Their height after resizing."""
    colour: bool | None = None
    """True keeps three channels, and false makes the images grey. Null keeps colour if any image under ``path`` has
    some."""
    resize: str = setting("stretch", choices=("stretch", "crop", "pad"))
    """What is done to an image of other proportions."""
    white_level: int | None = setting(None, at_least=1, below=2**31)
    """The value of white in images of more than 8 bits, such as 4095 for a 12-bit camera. Null takes the least of 8,
    10, 12, 14 and 16 bits that holds every image under ``path``. The model remembers it for new images."""
    pixels: float | None = setting(1024.0, at_least=1)
    """Without ``width`` and ``height``, the median image is shrunk to at most about this many pixels. Null is
    128 × 128 for up to 1,024 images, and then less, down to 1,024 pixels. A command that gives ``data.path`` and no
    other model than ``pbn_convolutional`` chooses null."""
    split_repeats: bool = False
    """Lets the copies of an image fall on both sides of the test split. Otherwise they stay together, in every split
    and fold."""

    def check_together(self, prefix: str) -> None:
        super().check_together(prefix)
        try:
            re.compile(self.group or "")
        except re.error as error:
            raise BeliefnetsError(f"{prefix}group is not a regular expression ({error}). Correct it.") from None
