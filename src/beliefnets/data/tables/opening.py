"""Opens a table in whatever format it has. The file's first bytes count for more than its ending."""

__all__ = ["open_table"]

import pkgutil
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from beliefnets.data.tables.base import Form, Table, refusing_damage
from beliefnets.errors import BeliefnetsError

# By name, so that a format's library is imported only for a file that needs it.
_TEXT, _WORKBOOK, _PARQUET = "text:open_text", "workbook:open_workbook", "parquet:open_parquet"
_NPY, _NPZ, _MAT = "numpy_files:open_npy", "numpy_files:open_npz", "matlab:open_mat"
_SIGNATURES = {b"\x93NUMPY": _NPY, b"PAR1\x15": _PARQUET, b"MATLAB 5.0 MAT": _MAT, b"MATLAB 7.3 MAT": _MAT}
_ENDINGS = {".xlsx": _WORKBOOK, ".xlsm": _WORKBOOK, ".parquet": _PARQUET, ".npy": _NPY, ".npz": _NPZ, ".mat": _MAT}
_FOREIGN_SIGNATURES = {b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password", b"\x89HDF": "an HDF5 file"}
_FOREIGN_ENDINGS = {".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".pt", ".feather", ".rds", ".sav"}
_REMEDY = "Save the table as CSV, TSV, ARFF, xlsx, Parquet, npy, npz or mat."


def open_table(path: Path, form: Form, expected: Sequence[str] = ()) -> AbstractContextManager[Table]:
    """``expected`` holds names that the table should have. They help to find its header, its sheet and its arrays."""
    if not path.exists():
        raise BeliefnetsError(f"There is no file {path}. Check the path.")
    if not path.is_file():
        raise BeliefnetsError(f"{path} is not an ordinary file. Save the table to a file, and name that.")
    return pkgutil.resolve_name(f"beliefnets.data.tables.{_opener(path)}")(path, form, expected)


def _opener(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(16)
    ending = path.suffix.lower()
    if not start:
        raise BeliefnetsError(f"{path} is empty. Give a table with one row for each sample.")
    if start.startswith(b"PK\x03\x04"):
        with refusing_damage(path, "an xlsx or npz file"), zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if any(member.endswith("workbook.xml") for member in members):
            return _WORKBOOK
        if any(member.endswith(".npy") for member in members):
            return _NPZ
        raise BeliefnetsError(f"{path} is neither an xlsx nor an npz file. {_REMEDY}")
    for signature, opener in _SIGNATURES.items():
        if start.startswith(signature):
            return opener
    kinds = [kind for signature, kind in _FOREIGN_SIGNATURES.items() if start.startswith(signature)]
    if kinds or ending in _FOREIGN_ENDINGS:
        raise BeliefnetsError(f"{path} is {kinds[0] if kinds else f'a {ending} file'}, which cannot be read. {_REMEDY}")
    return _ENDINGS.get(ending, _TEXT)
