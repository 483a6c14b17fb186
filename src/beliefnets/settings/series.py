"""Series and sounds: their data, and their model."""

__all__ = ["SERIES_FILE_ENDINGS", "SOUND_ENDINGS", "SeriesData", "SeriesPbn"]

from dataclasses import dataclass

from beliefnets.settings.files import FileData
from beliefnets.settings.job import ModelSettings
from beliefnets.settings.rules import setting

SOUND_ENDINGS = ".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"
SERIES_FILE_ENDINGS = ".csv", ".tsv", ".txt"


@dataclass
class SeriesData(FileData):
    """Series or sounds: a ``.ts`` file, a table with one row for each series or for each time, an array, or a folder.

    A folder holds sounds, or one CSV file for each series, in one subfolder for each class. A command chooses this data
    by itself for a ``.ts`` file and for such a folder, and if it gives ``data.modality=series``, ``data.time`` or
    ``model=pbn_series``.
    """

    reader = "beliefnets.data.series.reading:read_series"

    name: str = "series"
    modality: str = setting("series", choices=("series",))
    """Giving this says that a table or an array holds series."""
    label: str | None = "auto"
    """The column to predict. ``auto`` takes the labels of a ``.ts`` file, the names of the subfolders, the first column
    of a table without a header, or a column or an array called y, label, class or target. Null takes none."""
    id: str | None = None
    """The column that says which series a row belongs to. Null takes one with the name of an id."""
    time: str | None = None
    """The column of times, as numbers or as dates spelt as in 2024-12-31 10:00. Null takes one called time, t,
    timestamp or date. A time that is left out at the usual step is a gap."""
    group: str | None = None
    """What is never split apart, such as the speaker. For a table it is a column. For a folder it is a regular
    expression, and files whose names give the same match, or the same first group, stay together."""
    ignore: list[str] = setting([])
    """Columns to leave out."""
    missing: list[str] = setting([])
    """More spellings of a missing value, such as ``["-999"]``."""
    delimiter: str | None = None
    """As for a table."""
    decimal: str | None = setting(None, choices=("point", "comma"))
    """As for a table."""
    encoding: str | None = None
    """As for a table."""
    header: int | None = setting(None, at_least=0)
    """As for a table."""
    sheet: str | None = None
    """As for a table."""
    array: str | None = None
    """As for a table."""
    transpose: bool = False
    """As for a table."""


@dataclass
class SeriesPbn(ModelSettings):
    """The model for series and sounds. It takes no training steps."""

    name: str = "pbn_series"
    _target_: str = "beliefnets.lightning.SeriesPBNModule"
    groups: int | None = setting(None, at_least=2, at_most=2048)
    """The number of mixtures. Each sees windows of nine points of the values or of their differences, at one spacing
    and in up to three channels. The time grows in proportion. Null is 48 for each channel, from 192 to 576."""
    components: int = setting(12, at_least=2, at_most=128)
    """The number of components in each mixture."""
