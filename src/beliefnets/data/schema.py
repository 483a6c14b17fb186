"""What the intake decided about the training data. It is stored with the model, and every later input is read by it."""

__all__ = ["Modality", "Schema"]

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

A = TypeVar("A", bound=Any)
Modality = Literal["table", "image", "array", "series"]

# A code that was once held in float32 is still that code.
_CODE_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Schema:
    """Plain values only. A model without named columns takes its inputs by position.

    A row of x holds the numeric columns in the order of ``columns``, and then each categorical column one-hot. A
    missing value is NaN, and a category that the training data did not have is 0 throughout its group. Two schemas are
    equal if they give the same x, whatever else their training files taught them.
    """

    columns: list[str] = field(default_factory=list)
    """The numeric columns, named as in the training file."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """Each categorical column's values, in the order of its one-hot group."""
    label: str | None = None
    id: str | None = None
    ignored: list[str] = field(default_factory=list)
    """The training file's other columns."""
    resize: str = "stretch"
    """How an image of other proportions is brought to the model's size."""
    white_level: int = 65535
    """The value of white in an image of more than 8 bits."""
    missing: list[str] = field(default_factory=list)
    """The user's own spellings of a missing value."""
    dates: list[str] = field(default_factory=list)
    """The numeric columns that are dates, counted in days since 1970."""
    black: float = 0.0
    white: float = 1.0
    """The values of a black and a white pixel in the user's arrays. The model itself takes 0 and 1."""
    modality: Modality = "table"
    """An "array" is the input of a user's own network. It has several axes, and its values are taken as they are."""
    target: Literal["class", "number", "none"] = field(default="none", compare=False)
    unlabelled: str | None = field(default=None, compare=False)
    """The user's own marker of a row without a label."""
    target_codes: list[float] = field(default_factory=list, compare=False)
    """The numbers that stand for a gap in the quantity to predict."""
    channels: list[str] = field(default_factory=list)
    """The columns that hold a series's channels, if they had names."""
    time: str | None = None
    time_step: float | None = None
    """The column of a series's times, and the usual step between them."""
    one_series_per_file: bool = False
    sound: dict[str, int] | None = None
    """The front end that makes a series of a clip: the ``rate`` that it is brought to, and the ``hop`` in samples."""
    brightest: float = field(default=1.0, compare=False)
    """The largest training pixel, as a fraction of white."""
    groups: list[str] = field(default_factory=list, compare=False)
    """The columns whose equal values kept rows together in every split."""
    decimal: str | None = field(default=None, compare=False)
    """The training file's decimal mark, "." or ",", if its numbers showed one."""
    magnitudes: list[list[float]] = field(default_factory=list, compare=False)
    """Of each numeric column: about the least and the greatest size of its values other than 0."""
    gap_texts: list[str] = field(default_factory=list, compare=False)
    """The usual spellings of a missing value that were gaps in the training file, in lower case."""
    gap_codes: dict[float, list[int]] = field(default_factory=dict, compare=False)
    """Each number that stands for a gap, with the places in x at which it does."""
    wild: dict[int, list[float]] = field(default_factory=dict, compare=False)
    """For each place in x at which training met wild values: the bounds beyond which a value is one."""

    @property
    def scales_pixels(self) -> bool:
        return (self.black, self.white) != (0, 1)

    def to_fractions(self, x: A) -> A:
        """The user's values as the model takes them."""
        return (x - self.black) / (self.white - self.black) if self.scales_pixels else x

    def from_fractions(self, x: A) -> A:
        return x * (self.white - self.black) + self.black if self.scales_pixels else x

    def blank_codes(self, x: A) -> A:
        """Puts NaN, in place, wherever an array or a tensor of rows has a code for a gap."""
        for code, places in self.gap_codes.items():
            cells = x[:, places]
            cells[abs(cells - code) <= _CODE_TOLERANCE * abs(code)] = float("nan")
            x[:, places] = cells
        return x

    def without_wild(self, x: A) -> A:
        """Rows with NaN for each wild value, which speaks for no class. It still makes its row novel."""
        x = x + 0 if self.wild else x
        for place, (low, high) in self.wild.items():
            x[(x[:, place] < low) | (x[:, place] > high), place] = float("nan")
        return x

    @property
    def inputs(self) -> int:
        """The length of a row of x, or 0 if the columns have no names."""
        return len(self.columns) + sum(self.sizes)

    @property
    def input_names(self) -> list[str]:
        """One for each value in a row of x, such as "age" or "colour=red". Empty if the columns have no names."""
        return [*self.columns, *(f"{column}={value}" for column, values in self.categories.items() for value in values)]

    def count_columns(self, inputs: int) -> int:
        """Of a row of x of that length, where a one-hot group is one column."""
        return inputs - sum(self.sizes) + len(self.sizes)

    @property
    def sizes(self) -> list[int]:
        """The length of each one-hot group."""
        return [len(values) for values in self.categories.values()]
