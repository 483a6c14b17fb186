"""``data=counts``: synthetic counts from 0 to 4, in three classes."""

from dataclasses import dataclass

import torch

from beliefnets.plugins import DataSettings, Split, Splits, seeded_generator, setting, with_test


@dataclass
class Counts(DataSettings):
    reader = "beliefnets_example.data:read_counts"

    name: str = "counts"
    rows: int = setting(300, at_least=30)
    columns: int = setting(12, at_least=3)


def read_counts(settings: Counts, seed: int) -> Splits:
    """Each class raises every third column, and one hidden factor moves all the columns of a row together."""
    generator, y = seeded_generator(seed, "counts"), torch.arange(settings.rows) % 3
    raised = torch.arange(settings.columns) % 3 == y[:, None]
    chances = (1.5 * raised - 0.5 + torch.randn(settings.rows, 1, generator=generator)).sigmoid()
    x = torch.binomial(torch.full_like(chances, 4), chances, generator).double()
    return with_test(Splits(Split(x, y), None, None, ["a", "b", "c"], (settings.columns,)), 0.3, seed)
