"""The work of ``impute`` on a table: find the gaps, fill them, and write the table in the form that was asked for."""

__all__ = ["write_filled"]

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from beliefnets.cli.inference import form_of
from beliefnets.cli.writing import check_target, opened
from beliefnets.data.filling.gaps import Fills, Gaps, spelt
from beliefnets.data.filling.text import fill_text
from beliefnets.data.inputs import open_input, read_inputs
from beliefnets.data.matching import Wanted
from beliefnets.data.tables.base import Table
from beliefnets.data.tables.cells import read_texts
from beliefnets.errors import BeliefnetsError
from beliefnets.inference.trained import TrainedModel
from beliefnets.storage.answers import TEXT_ENDINGS
from beliefnets.storage.spreadsheet import as_text, csv_text

_OWN_ENDINGS = {"text": (".txt", ".tab", ".dat"), "workbook": (".xlsx", ".xlsm"), "parquet": (".parquet",)}


def write_filled(arguments: Namespace, model: TrainedModel) -> None:
    path, form, gaps = arguments.input[0], form_of(arguments), Gaps(model.schema)
    wanted = Wanted(id=arguments.id, ignore=arguments.ignore, carry=False, source=True)
    batches = read_inputs(arguments.input, model.schema, model.shape, form, wanted)
    gaps.add(next(batches))
    with open_input(path, model.schema, model.shape, form, wanted) as table:
        target = check_target(arguments, (*TEXT_ENDINGS, *_OWN_ENDINGS.get(table.format, ()), ".npy", ".npz"), model)
    ending = "" if target is None else target.suffix.lower()
    if ending in _OWN_ENDINGS["workbook"] and (arguments.draws or ending != path.suffix.lower()):
        remedy = "For --draws, write a .csv file." if arguments.draws else f"Write {path.suffix} or .csv."
        raise BeliefnetsError(f"A workbook comes back as one copy, with its own ending. {remedy}")
    for batch in batches:
        gaps.add(batch)
    draws = arguments.draws and model.impute(gaps.x, draws=arguments.draws, random_state=arguments.seed)
    copies = [gaps.fills(copy) for copy in draws or [model.impute(gaps.x)]]

    delimiter = "\t" if ending == ".tsv" else (table.format == "text" and table.delimiter) or ","
    delimiter = "," if (path.suffix.lower(), ending) == (".tsv", ".csv") else delimiter
    mark = gaps.mark or (table.delimiter not in (None, ",") and model.schema.decimal) or "."
    counter = arguments.draws and next(
        name for name in ("draw" + "_" * n for n in range(99)) if name not in table.names
    )

    def spell(value: Any) -> str:
        return str(as_text(spelt(value, mark)))

    with opened(target) as file:
        if ending == ".parquet":
            from beliefnets.data.filling.parquet import fill_parquet

            fill_parquet(path, copies, counter, file)
        elif ending in _OWN_ENDINGS["workbook"]:
            from beliefnets.data.filling.workbook import fill_workbook

            fill_workbook(path, table.sheet, copies[0], file)
        elif table.format == "text" and delimiter == table.delimiter and not counter:
            fill_text(table, copies[0], spell, file)
        else:
            for number, fills in enumerate(copies, 1):
                with open_input(path, model.schema, model.shape, form, wanted) as table:
                    _write_cells(table, fills, spell, delimiter, (counter, number) if counter else None, file)
    _announce(copies, target)


def _write_cells(
    table: Table,
    fills: Fills,
    spell: Callable[[Any], str],
    delimiter: str,
    draw: tuple[str, int] | None,
    file: IO[bytes],
) -> None:
    """Cells that were in a text file already stay as they are, and others are kept from being run as formulas."""
    columns, guard = [*table.index, *table.main_columns()], str if table.format == "text" else as_text

    def write(rows: Sequence[Sequence[Any]]) -> None:
        file.write(csv_text(rows, delimiter).encode(errors="backslashreplace"))

    columns += sorted(table.aside - {*columns}) if table.untyped or table.weight is not None else []
    if draw is None or draw[1] == 1:
        write([[*(guard(table.names[column]) for column in columns), *(draw or ())[:1]]])
    for block in table.read(sorted(columns)):
        texts = zip(*(map(guard, read_texts(table, block, column, required=False)) for column in columns), strict=True)
        rows = [dict(zip(columns, cells, strict=True)) for cells in texts]
        for row, number in zip(rows, block.rows, strict=True):
            row.update({column: spell(value) for column, value in fills.get(number, {}).items()})
        write([[*row.values(), *(draw or ())[1:]] for row in rows])


def _announce(copies: list[Fills], target: Path | None) -> None:
    times = f", {len(copies):,} times" if len(copies) > 1 else ""
    place = "" if target is None else f", in {target}"
    print(f"Filled in {sum(map(len, copies[0].values())):,} missing value(s){times}{place}.", file=sys.stderr)
