"""Drawing a table's rows and missing cells so that they keep its rules, and how near they come to real rows."""

__all__ = ["drawn_gaps", "drawn_into", "mended", "nearness"]

import torch
from torch import Generator, Tensor

from beliefnets.models.tabular.profile import Profile

_REDRAWS = 4
_MOST_COMPARED = 2000


def mended(profile: Profile, x: Tensor, free: Tensor | None, y: Tensor | None, generator: Generator) -> Tensor:
    """x with values that keep the rules in its free cells, (B, columns), or in all. Categories come as scores.

    ``y`` has the rows' classes, if they are known. A number that breaks a rule is drawn again a few times before it is
    moved, so that few come to lie on a limit.
    """
    rules, cells = profile.rules, profile.cells
    if rules is None:
        return cells.likeliest(x)
    free = torch.ones(len(x), cells.columns, dtype=torch.bool, device=x.device) if free is None else free
    is_redrawn = ~rules.support.closed
    is_redrawn[profile.watch.independent.dropped] = False
    result, rows = torch.empty_like(x), torch.arange(len(x), device=x.device)
    for attempt in range(_REDRAWS + 1):
        result[rows] = kept = rules.kept(x, free[rows], profile.watch.independent)
        moved = (kept != rules.rounded(x, free[rows]))[:, : cells.numeric] & is_redrawn
        if attempt == _REDRAWS or not (again := moved.any(1)).any():
            break
        rows, x = rows[again], kept[again]
        x[:, : cells.numeric][moved[again]] = torch.nan
        x = profile.draw(x, None if y is None else y[rows], generator)
    return result


def drawn_into(profile: Profile, x: Tensor, generator: Generator, model_seed: int) -> Tensor:
    """x with a draw in each gap, from the one of the plausible models that the seed picks."""
    x = profile.cells.known(x.double())
    given = x[rows := x.isnan().any(1)]
    free = profile.cells.by_column(given).isnan()
    drawn = mended(profile, profile.draw(given, None, generator, model_seed), free, None, generator)
    return x.index_put((rows,), drawn.where(given.isnan(), given))


def drawn_gaps(profile: Profile, x: Tensor, y: Tensor, generator: Generator) -> Tensor:
    """Complete rows of these classes, with gaps like those of the training rows."""
    assert profile.missingness is not None
    gaps = torch.zeros(len(x), profile.cells.columns, dtype=torch.bool, device=x.device)
    gaps[:, profile.missingness.columns] = profile.missingness.draw(profile(x)[0], y, generator)
    return x.masked_fill(profile.cells.by_input(gaps), torch.nan)


def nearness(profile: Profile, samples: Tensor, x: Tensor, copies: Tensor, generator: Generator) -> dict[str, float]:
    """How near the samples come to the training rows x, by the city-block distance in standardised columns.

    ``nearer`` is the chance that a sample lies nearer to a training row than a training row does to another person's.
    It is a half for rows as new as real ones, and 1 for copies. ``equal`` is the share of samples that equal a training
    row, and ``equal_in_training`` that of the training rows which equal another person's.
    """
    chosen = torch.randperm(len(x), generator=generator)[:_MOST_COMPARED]
    rows, copies, numeric = profile.fill(x[chosen]), copies[chosen], profile.cells.numeric
    scale = (rows - rows.mean(0)).square().mean(0).sqrt().clamp(min=1e-300)
    # Another category counts as much as one deviation.
    scale[numeric:] = 2
    samples, rows = (((part - rows.mean(0)) / scale).float().nan_to_num(0, 0, 0) for part in (samples, rows))
    among = torch.cdist(rows[: len(samples)], rows, 1).masked_fill(copies[: len(samples), None] == copies, torch.inf)
    drawn, real = torch.cdist(samples, rows, 1).amin(1), among.amin(1)
    nearer = (drawn[:, None] < real) + (drawn[:, None] == real) / 2
    shares = {"nearer": nearer, "equal": drawn == 0, "equal_in_training": real == 0}
    return {name: float(share.double().mean()) for name, share in shares.items()}
