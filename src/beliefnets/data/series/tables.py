"""Series in a table: one in each row, one in the whole file, or many in rows of id, time and values."""

__all__ = ["Keys", "of_table"]

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnets.data.ids import has_id_name, numbered
from beliefnets.data.schema import Schema
from beliefnets.data.series.recordings import Recordings, check_series
from beliefnets.data.tables.base import Block, Table, listing
from beliefnets.data.tables.cells import NumberReader, is_missing, looks_numeric, read_texts
from beliefnets.data.tables.dates import days_of
from beliefnets.data.tables.names import Finder, is_numbered
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits

_LABELS, _TIMES = ("y", "label", "class", "target"), ("time", "t", "timestamp", "date", "datetime")
_SERIES = "series", "recording", "case", "trial"


class Keys(NamedTuple):
    """The columns that the user has named."""

    label: str | None = None
    id: str | None = None
    time: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()


def of_table(
    table: Table, keys: Keys, trained: Schema | None = None, length: int = 0, *, is_one: bool = False
) -> Recordings:
    """``trained`` and ``length`` are a model's. With ``is_one`` the file is one series, with a row for each time."""
    table.form = dataclasses.replace(table.form, missing=(*table.form.missing, *(trained.missing if trained else ())))
    finder, known = Finder(table), trained or Schema()

    def column(given: str | None, usual: Sequence[str | None]) -> int | None:
        if given not in (None, "auto"):
            return finder.require([given or ""], "the command names")[0]
        return next((found[0] for name in usual if name and (found := finder.alike(name))), None)

    ids = [name for name in table.names if table.named and has_id_name(name)]
    time, name = column(keys.time, [known.time, *_TIMES]), column(keys.id, [known.id, *_SERIES, *ids])
    label, group = column(keys.label, [known.label, *_LABELS]), column(keys.group, [])
    if not (table.named or table.untyped or is_one) and keys.label in (None, "auto"):
        # The UCR archive puts the label first. A later file has it if it is just one column wider than the series were.
        has_label = (
            keys.label == "auto" if trained is None else is_numbered(known.label or "") and len(table.names) != length
        )
        label = 0 if has_label else None
    taken = {time, name, label, group, *finder.require(list(keys.ignore), "the command names")}
    taken |= {place for other in known.ignored for place in finder.alike(other)}
    is_long = is_one or time is not None or bool(known.channels)
    rest = [place for place in table.main_columns() if place not in taken]
    values = finder.require(known.channels, "the training data had") if known.channels and table.named else rest
    words = {place: list[str]() for place in (name, label, group) if place is not None}
    rows, parts, times, numbers = list[int](), [], [], None
    for block in table.read(sorted({*values, *words, *([] if time is None else [time])})):
        if numbers is None:
            values = values if trained or not is_long else _numeric(table, block, values)
            numbers = NumberReader(table, values, trained_mark=known.decimal)
            has_dates = time is not None and _holds_dates(table, block, time)
            clock = None if time is None else NumberReader(table, [time], dates=[time] * has_dates)
        rows += block.rows
        limits.check_values(len(rows), len(values), table.source)
        parts.append(numbers(block))
        times += [clock(block)[:, 0]] if clock else []
        for place, cells in words.items():
            cells += read_texts(table, block, place, required=place != label)
    if not rows or not values or numbers is None:
        raise BeliefnetsError(f"{table.source} holds no numbers. Give a table of series.")
    x, found = np.concatenate(parts), Recordings(table.source)
    is_long |= (
        name is not None
        and len(set(words[name])) < len(rows)
        and len(values) <= limits.CHANNELS
        and keys.id is not None
    )
    if is_long:
        owners = np.zeros(len(x), int) if is_one or name is None else numbered(words[name])
        members = np.split(owners.argsort(stable=True), np.bincount(owners).cumsum()[:-1])
        step = _split(found, table, x, members, np.concatenate(times) if times else None, known.time_step, rows)
        channels = [table.names[place] for place in values] if table.named else []
        found.layout = {"channels": channels, "time": None if time is None else table.names[time], "time_step": step}
        found.layout["dates"] = [table.names[time]] if time is not None and has_dates else []
    else:
        members, shape = (
            list(np.arange(len(x))[:, None]),
            table.sample_shape if len(table.sample_shape) == 2 else (1, -1),
        )
        for row, own in zip(rows, x, strict=True):
            found.add(check_series(own.reshape(shape), table.place(row)), table.place(row))
    found.names, found.labels, found.groups = (
        None if place is None else _one_each(table, place, words[place], members, rows)
        for place in (name, label, group)
    )
    roles = {"id": name, "label": label}
    found.layout |= {role: None if place is None else table.names[place] for role, place in roles.items()}
    ignored = [*keys.ignore, *([] if group is None else [table.names[group]])]
    found.layout |= {"decimal": numbers.mark, "missing": [*table.form.missing], "ignored": ignored}
    return found


def _numeric(table: Table, block: Block, columns: list[int]) -> list[int]:
    def holds_numbers(place: int) -> bool:
        cells = [cell for cell in block.columns[place][:200] if not is_missing(cell)]
        return not cells or any(map(looks_numeric, cells))

    kept = [*filter(holds_numbers, columns)]
    if others := [table.names[place] for place in columns if place not in kept]:
        warn(
            f"These columns hold no numbers, and are no channels: {listing(others)}. Name one as data.label, data.id, "
            "data.time or data.group if it is that."
        )
    return kept


def _holds_dates(table: Table, block: Block, time: int) -> bool:
    row, first = next(((row, cell) for row, cell in enumerate(block.columns[time]) if not is_missing(cell)), (0, 0))
    if not (looks_numeric(first) or days_of(first) is not None):
        raise BeliefnetsError(
            f"{table.place(block.rows[row], time)}: {listing([first])} cannot be read as a time. Give numbers, or "
            "dates that are spelt as in 2024-12-31 10:00."
        )
    return not looks_numeric(first)


def _split(
    found: Recordings,
    table: Table,
    x: NDArray[np.float64],
    members: list[NDArray[np.intp]],
    times: NDArray[np.float64] | None,
    step: float | None,
    rows: list[int],
) -> float | None:
    """Each row goes to the nearest multiple of the usual step, which is returned. Rows that meet there are averaged."""
    if times is not None:
        if np.isnan(times).any():
            raise BeliefnetsError(f"{table.place(rows[np.isnan(times).argmax()])}: the time is missing. Fill it in.")
        members = [own[times[own].argsort(stable=True)] for own in members]
        steps = np.concatenate([np.diff(times[own]) for own in members])
        if (steps == 0).any():
            row = rows[np.concatenate([own[1:] for own in members])[(steps == 0).argmax()]]
            raise BeliefnetsError(
                f"{table.place(row)} has the same time as another row of its series. Correct it, or name the column "
                f"that tells the series apart with {table.form.option('id', 'NAME')}."
            )
        # The mean of the ordinary steps, so that neither a jitter nor a rounding of the times adds up.
        step = step or (float(steps[steps < 1.5 * np.median(steps)].mean()) if len(steps) else 1.0)
    for own in members:
        place, series = f"the series that starts at {table.place(rows[own[0]])}", x[own].T
        if times is not None and step:
            along = np.diff(times[own], prepend=times[own[0]]) / step
            is_even = np.median(along[1:]) > 0.75 if len(own) > 1 else True
            slots = (np.maximum(along.round(), along > 0).cumsum() if is_even else along.cumsum().round()).astype(
                np.int64
            )
            limits.check_series(x.shape[1], int(slots[-1]) + 1, f"At a step of {step:g}, {place}")
            sums, counts = (
                np.stack([np.bincount(slots, c) for c in part]) for part in (np.nan_to_num(series), ~np.isnan(series))
            )
            series = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
            found.times.append(np.interp(np.arange(series.shape[1]), slots, times[own]))
        found.add(check_series(series, place), place)
    return step


def _one_each(
    table: Table, column: int, cells: list[str], members: list[NDArray[np.intp]], rows: list[int]
) -> list[str]:
    """What the rows of each series have in a column. It may stand in only one of them."""
    found = []
    for own in members:
        values = {cells[row].casefold(): row for row in own[::-1] if cells[row]}
        if len(values) > 1:
            row = sorted(values.values())[1]
            raise BeliefnetsError(
                f"{table.place(rows[row], column)}: {listing([cells[row]])} differs from the earlier rows of its "
                "series. Give each series one value, or name the column that tells them apart with "
                f"{table.form.option('id', 'NAME')}."
            )
        found.append(next((cells[row] for row in values.values()), ""))
    return found
