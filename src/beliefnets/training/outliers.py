"""The outliers among rows as the intake gives them, for the command and for the estimator."""

__all__ = ["outliers_of"]

from beliefnets.data.splits import Splits, seeded_generator
from beliefnets.models.tabular.outliers import Outliers, find_outliers
from beliefnets.training.tables import cells_of

# A code in a larger share of its column is the table's way of writing a gap.
_RARE_CODE = 0.05


def outliers_of(splits: Splits, false_alarm_rate: float, seed: int) -> Outliers:
    """Wild values count, and so does a rare value such as 9999 that training takes for the code of a gap."""
    x = splits.train.x.double().clone()
    if splits.coded is not None:
        (rows, columns), codes = splits.coded[:, :2].long().T, splits.coded[:, 2]
        rare = columns.bincount()[columns] <= max(1, _RARE_CODE * len(x))
        x[rows[rare], columns[rare]] = codes[rare]
    return find_outliers(x, cells_of(splits), splits.groups, false_alarm_rate, seeded_generator(seed, "outliers"))
