"""CSV and its relatives, ARFF and FASTA, in any encoding and with any delimiter, gzipped or not."""

__all__ = ["open_lines", "open_text"]

import codecs
import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import charset_normalizer

from beliefnets.data.tables.arff import arff_table, is_arff
from beliefnets.data.tables.base import Form, Table, Text, refusing_damage
from beliefnets.data.tables.fasta import fasta_table, is_fasta
from beliefnets.data.tables.grid import HEAD_ROWS, Record, count_matches, grid_table, usual
from beliefnets.data.tables.names import name_key
from beliefnets.errors import BeliefnetsError, warn
from beliefnets.settings import limits

# In order of preference: a file of semicolons often has a comma in every number, but not the other way round.
_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_CHUNK, _LONG_LINE = 2**20, 1024
# The encoding is judged by this much of a file's start, since the file may be huge.
_SAMPLE_BYTES = 2**23
_BLANK = ' \t\r\n,;|"'


@contextmanager
def open_text(path: Path, form: Form, expected: Sequence[str]) -> Iterator[Table]:
    encoding = _encoding(path, form)
    with ExitStack() as files:

        def from_the_top() -> Iterator[str]:
            return _lines(files.enter_context(_open_bytes(path)), path, encoding, form)

        lines, head, size = from_the_top(), [], 0
        for line in lines:
            head.append(line)
            # An ARFF file may begin with pages of comments.
            full = len(head) >= 4 * HEAD_ROWS and line.strip()[:1] not in "%"
            if full or ((size := size + len(line)) > _CHUNK and len(head) > max(8, form.header or 0)):
                break
        if is_arff(head):
            yield arff_table(str(path), from_the_top, form)
            return
        if is_fasta(head):
            yield fasta_table(str(path), itertools.chain(head, lines), form)
            return
        # Excel reads, and some programs write, a first line such as "sep=;".
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else "", re.IGNORECASE):
            head[0] = "\n"
        delimiter = _given_delimiter(form) or (declared[1] if declared else _find_delimiter(head, expected))
        records = _records(itertools.chain(head, lines), delimiter, path)
        table = grid_table(str(path), records, form, expected, delimiter)
        table.format = "text"
        table.text = Text(lambda: io.TextIOWrapper(_open_bytes(path), encoding, newline=""), encoding)
        yield table


@contextmanager
def open_lines(path: Path, form: Form) -> Iterator[Iterator[str]]:
    """For a format that is no table."""
    encoding = _encoding(path, form)
    with _open_bytes(path) as file:
        yield _lines(file, path, encoding, form)


def _open_bytes(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")  # type: ignore[return-value]


def _encoding(path: Path, form: Form) -> str:
    if form.encoding is not None:
        try:
            "".encode(form.encoding)
        except LookupError:
            raise BeliefnetsError(f"There is no encoding {form.encoding!r}. Try utf-8, cp1252 or gbk.") from None
        return form.encoding
    with refusing_damage(path, "a text file"), _open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES) + file.readline(limits.LINE_CHARACTERS)
    # The padding completes a last line break of two or four bytes. A table looks like no language, so the library is
    # kept from judging how the text looks: what counts is a byte-order mark, and which encoding the bytes are valid in.
    found = charset_normalizer.from_bytes(
        sample + bytes(-len(sample) % 4),
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if found is not None and found.encoding == "cp1252":
        warn(
            f"{path} is not UTF-8, and is read as Windows-1252. If its letters come out wrong, give "
            f"{form.option('encoding', 'NAME')}."
        )
    return codecs.lookup(found.encoding if found else "utf-8").name


def _lines(file: IO[bytes], path: Path, encoding: str, form: Form) -> Iterator[str]:
    # Bad bytes are replaced and then looked for, since a decoder that raises cannot tell the line.
    with refusing_damage(path, "a text file"), io.TextIOWrapper(file, encoding, _bad_bytes(), newline="") as text:
        blank = 0
        for number, line in enumerate(iter(lambda: text.readline(limits.LINE_CHARACTERS), ""), 1):
            # A long blank line counts as many, since it takes as long to read.
            blank += -1 if line.lstrip(_BLANK) else 1 + len(line) // _LONG_LINE
            if blank > limits.BLANK_LINES:
                raise BeliefnetsError(
                    f"{path} is nearly all blank up to line {number:,}. The limit is {limits.BLANK_LINES:,} more blank "
                    "lines than others. Remove them."
                )
            if "\0" in line:
                raise BeliefnetsError(
                    f"{path}, line {number} is not {encoding} text. Give the file's encoding, as in "
                    f"{form.option('encoding', 'cp1252')} or utf-16-le, or save it as CSV in UTF-8."
                )
            if len(line) == limits.LINE_CHARACTERS:
                raise BeliefnetsError(
                    f"{path}, line {number} is longer than the limit of {limits.LINE_CHARACTERS:,} characters. "
                    "Give a table with one line for each sample."
                )
            yield line.lstrip("\ufeff")


def _bad_bytes() -> str:
    """The name of an error handler that leaves a NUL, which no text file holds."""
    codecs.register_error("beliefnets-nul", lambda error: ("\0", error.end))
    return "beliefnets-nul"


def _given_delimiter(form: Form) -> str | None:
    delimiter = _DELIMITERS.get(form.delimiter or "", "\t" if form.delimiter == r"\t" else form.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise BeliefnetsError(
            f"{form.option('delimiter', delimiter)} is not a delimiter. Give one character, or one of: "
            f"{', '.join(_DELIMITERS)}."
        )
    return delimiter


def _find_delimiter(head: list[str], expected: Sequence[str]) -> str:
    """The one that shows the expected names, and then the one that gives the most rows the same width."""
    keys = set(map(name_key, expected))

    def merit(delimiter: str) -> tuple[int, bool, bool, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(cells for cells in _reader(head, delimiter) if "".join(cells).strip())
        width = usual(map(len, rows))
        # Names are sought in the rows above the numbers, which keeps a very wide table quick.
        named = max((count_matches(row, keys) for row in rows[: max(8, 2**14 // max(width, 1))]), default=0)
        return named, width > 1 and delimiter != " ", width > 1, sum(len(cells) == width for cells in rows)

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS.values()}
    best = max(merits, key=merits.__getitem__)
    # A table of one column has no delimiter to find.
    return "," if merits[","] == merits[best] and not merits[best][2] else best


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    lines = (line.strip() + "\n" for line in lines) if delimiter == " " else lines
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _records(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[Record]:
    reader, first, width = _reader(lines, delimiter), 1, 0
    try:
        for cells in reader:
            last = reader.line_num
            # A cell may hold line breaks. One that holds whole rows comes of a stray quote, and would hide them.
            if last > first and any(_holds_rows(cell, delimiter, max(width, len(cells))) for cell in cells):
                raise csv.Error
            if "".join(cells).strip() not in ("", "\x1a"):
                width = len(cells)
                yield Record(first, cells)
            first = last + 1
    except csv.Error:
        raise BeliefnetsError(
            f'{path}, line {first} opens a quote (") that runs on over the rows below, or has a cell of '
            "enormous length. Close or remove the quote."
        ) from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return ("\n" in cell or "\r" in cell) and cell.count(delimiter) >= width - 1
