"""Aligned sequences in a FASTA file, as a table with an id and a categorical column for each position."""

__all__ = ["fasta_table", "is_fasta"]

import re
from collections.abc import Iterable, Iterator, Sequence

from beliefnets.data.tables.base import Block, Form, Table, block_rows
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

_LETTERS = re.compile(r"[A-Za-z.*\s-]+")


def is_fasta(head: Iterable[str]) -> bool:
    first, second = [*(line for line in head if line.strip() and not line.startswith(";")), "", ""][:2]
    return first.startswith(">") and _LETTERS.fullmatch(second) is not None


def fasta_table(source: str, lines: Iterable[str], form: Form) -> Table:
    """A letter's case does not count, and a dot is a dash. The dash, an alignment's gap, is a letter like the others.

    Every position can hold every letter of the file, so that a model's weights are regular.
    """
    names, numbers, parts, size = list[str](), list[int](), list[list[str]](), 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith(">"):
            names.append([*line.lstrip(">").split(), ""][0])
            numbers.append(number)
            parts.append([])
        elif line and not line.startswith(";"):
            if not _LETTERS.fullmatch(line):
                raise BeliefnetsError(f"{source}, line {number} holds more than letters and dashes. Correct it.")
            parts[-1].append("".join(line.upper().replace(".", "-").removesuffix("*").split()))
            limits.check_values(1, size := size + len(line), source)
    sequences = ["".join(own) for own in parts]
    for number, sequence in zip(numbers, sequences, strict=True):
        if len(sequence) != len(sequences[0]):
            raise BeliefnetsError(
                f"{source}, line {number}: this sequence has {len(sequence):,} letters, and the first has "
                f"{len(sequences[0]):,}. Align the sequences, and remove any insertions."
            )
    alphabet, positions = sorted(set("".join(sequences))), range(1, len(sequences[0]) + 1)

    def read(columns: Sequence[int]) -> Iterator[Block]:
        for first in range(0, len(names), step := block_rows(len(positions))):
            rows = slice(first, first + step)
            cells = [names[rows], *map(list, zip(*sequences[rows], strict=True))]
            yield Block({column: cells[column] for column in columns}, numbers[rows])

    headings, declared = ["id", *(f"position_{place}" for place in positions)], dict.fromkeys(positions, alphabet)
    return Table(
        source, headings, read, form, "line", length=len(names), declared=declared, has_nulls=True, keeps_declared=True
    )
