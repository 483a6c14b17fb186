"""A table as people really save it gives what the clean one gives, or an error that names the cause and the place."""

import gzip
import io
import re
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from beliefnets.data.table import read_table
from beliefnets.data.tables import base
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.settings import limits
from beliefnets.settings.files import TableData

X = np.array([[1.5, 1200.0], [-2.25, 35000.5], [0.125, 870.0], [4.0, 1234567.0], [-0.5, 12.75], [3.75, 999.0]])
LABELS = ["bénin", "NA", "bénin", "NA", "NA", "bénin"]
FRAME = pd.DataFrame({"mean radius": X[:, 0], "area": X[:, 1], "kind": LABELS})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


def read(content, name="t.csv", **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(
        TableData(**{"path": name, "label": "kind", "not_missing": ["NA"], "test_fraction": 0, **options}), 0
    )


def assert_clean(splits, labels=LABELS):
    np.testing.assert_array_equal(splits.train.x, X)
    assert [splits.classes[index] for index in splits.train.y] == labels


def refused(message):
    return pytest.raises(BeliefnetsError, match=re.escape(message))


@pytest.fixture(autouse=True)
def _small_blocks_and_no_warnings(monkeypatch):
    """Every table here then spans several blocks, and a warning that is not expected fails."""
    monkeypatch.setattr(base, "_BLOCK_ROWS", 4)
    with warnings.catch_warnings():
        warnings.simplefilter("error", BeliefnetsWarning)
        yield


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace("mean radius", '"mean radius"').replace(",", "   "),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "sep line": "sep=;\n" + EUROPEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": CLEAN.replace("NA", ' "NA" '),
    "header in another case": CLEAN.replace("kind", "KIND"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "empty first column": "," + CLEAN.strip().replace("\n", "\n,"),
    "thousands": CLEAN.replace("1200.0", '"1,200"').replace("1234567.0", '"1,234,567.0"'),
    "european thousands": EUROPEAN.replace("1200,0", "1.200").replace("35000,5", "35\u00a0000,5"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(form):
    splits = read(FORMS[form])
    assert_clean(splits)
    assert splits.schema.columns == ["mean radius", "area"]


@pytest.mark.parametrize("title", ["Cells\n\n", "Cells,,\nExported,2024-05-01,\n", "kind\n", "# by Ann, Bo, Cy\n"])
def test_title_rows_are_skipped_aloud(title):
    with pytest.warns(BeliefnetsWarning, match="the header is on line"):
        assert_clean(read(title + CLEAN))


@pytest.mark.parametrize("units", ["-,-,", "[mm],(mm²),-", "---,---,---"])
def test_a_row_of_units_is_no_sample(units):
    with pytest.warns(BeliefnetsWarning, match="line 2 is taken for the columns' units"):
        assert_clean(read(CLEAN.replace("\n", f"\n{units}\n", 1)))


def test_a_title_is_found_without_any_known_name():
    with pytest.warns(BeliefnetsWarning, match="the header is on line 3"):
        splits = read("Cells;\n\n" + FRAME.iloc[:, :2].to_csv(index=False, sep=";", decimal=","), label=None)
    np.testing.assert_array_equal(splits.train.x, X)


def test_windows_1252_is_read_aloud_and_other_encodings_by_name():
    with pytest.warns(BeliefnetsWarning, match="Windows-1252.*data.encoding"):
        assert_clean(read(EUROPEAN.encode("cp1252")))
    assert read(CLEAN.replace("bénin", "良性").encode("gbk"), encoding="gbk").classes == ["NA", "良性"]


def test_a_cell_may_hold_a_line_break_and_lines_are_still_counted():
    text = 'a,note,kind\n1.5,"two\nlines",x\n2.5,,x\n3.5,,y\n4.5,,y\n'
    assert len(read(text, ignore=["note"]).train) == 4
    with refused("t.csv, line 6, column 'a'"):
        read(text.replace("4.5", "four"), ignore=["note"])


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("a;b\n1.234;5\n2.500;7\n", 1.234, 1234),
        ('a,b\n"1,234",5\n"2,500",7\n', 1234, 1.234),
        ("a\tb\n1.234\t5\n850\t7\n", 1.234, 1234),
    ],
)
def test_an_ambiguous_decimal_mark_must_be_given(text, point, comma):
    with pytest.raises(BeliefnetsError, match=r"line 2, column 'a'.*data\.decimal=point or data\.decimal=comma"):
        read(text, label=None)
    assert read(text, label=None, decimal="point").train.x[0, 0] == point
    assert read(text, label=None, decimal="comma").train.x[0, 0] == comma


def test_three_decimals_between_commas_are_not_ambiguous():
    assert read("a,b\n1.234,5\n2.500,7\n", label=None).train.x[0, 0] == 1.234


def test_a_first_row_of_numbers_is_neither_dropped_nor_guessed():
    text = CLEAN.split("\n", 1)[1]
    with refused("line 1 looks like data"):
        read(text, label="column_3")
    assert_clean(read(text, label="column_3", header=0))
    spectra = read("400,402\n" + "1.5,2\n2.5,1\n", label=None, header=1)
    assert (spectra.schema.columns, len(spectra.train)) == (["400", "402"], 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("12.75", "inf"), "line 6, column 'area': 'inf' is not a finite number"),
        (CLEAN.replace("12.75", "1e999"), "line 6, column 'area': '1e999' is not a finite number"),
        (CLEAN.replace("1200.0", "big"), "line 2, column 'area': 'big' is not a number. Write plain numbers"),
        (CLEAN.replace("12.75", "12_75"), "line 6, column 'area': '12_75' is not a number"),
        (CLEAN.replace("12.75", "10²"), "line 6, column 'area': '10²' is not a number"),
        (CLEAN.replace("1.5", '"1,5"'), "line 2, column 'mean radius': '1,5' has a decimal comma"),
        (EUROPEAN.replace("12,75", "12.75"), "line 6, column 'area': '12.75' has a decimal point"),
        (CLEAN.replace("12.75", "12,75"), "line 6 has 4 cells, but the table has 3 columns"),
        (CLEAN + "3.5,1", "line 8 has 2 cells, but the table has 3 columns"),
        (CLEAN.replace("mean radius", "id") + "Total,1.5,\n", "line 8 is a total, and not a sample"),
        (CLEAN + CLEAN, "line 8, column 'mean radius': 'mean radius' is not a number"),
        (CLEAN.replace("35000.5,NA", '35000.5,"NA'), "line 3 opens a quote"),
        (CLEAN.replace("12.75,NA", "12.75,odd"), "line 6, column 'kind': the class 'odd' has only one sample"),
        (CLEAN.replace("NA", "bénin"), "t.csv has the one class 'bénin'"),
        (CLEAN.replace("kind", "kinds"), "t.csv has no column 'kind', which data.label names. Is it 'kinds'?"),
        (CLEAN.replace("mean radius", "area"), "columns 1 and 2 are both called 'area'"),
        ("1.5,2.5,x\n" + CLEAN, "line 1 looks like data"),
        (CLEAN.encode() + b"1,2,b\0nin\n", "t.csv, line 8 is not utf-8 text"),
        (gzip.compress(CLEAN.encode())[:-9], "t.csv is cut off"),
        (b"\xd0\xcf\x11\xe0 and so on", "t.csv is an old .xls workbook"),
        ("a,kind\n", "t.csv has no rows"),
        ("", "t.csv is empty"),
    ],
)
def test_errors_name_the_place(text, message):
    with refused(message):
        read(text)


def test_a_blank_line_in_a_single_column_is_a_missing_value():
    assert read("mean radius\n1.5\n2.5\n\n", label=None).schema.columns == ["mean radius"]
    with refused("line 3: the value is missing"):
        read("a\n1.5\n\n2.5\n", label=None)


def save_workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")


ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]


def test_a_workbook_with_notes_a_title_and_numbers_as_text():
    rows = [[None, *row] for row in ROWS]
    rows[1][1] = " 1,5"
    save_workbook(Notes=[["Measured by Ann"]], Cells=[["Cells"], [], *rows[:3], [], *rows[3:]])
    with pytest.warns(BeliefnetsWarning, match="sheet 'Cells': the header is on row 3"):
        assert_clean(read(None, "t.xlsx"))


def test_one_of_two_sheets_of_data_must_be_chosen():
    save_workbook(Old=[*ROWS[:3], [1.0, "big", "NA"], *ROWS[3:]], New=ROWS)
    with refused("'Old', 'New'. Choose one with data.sheet=NAME"):
        read(None, "t.xlsx")
    assert_clean(read(None, "t.xlsx", sheet="new"))
    with refused("t.xlsx, sheet 'Old', row 4, column 'area': 'big' is not a number"):
        read(None, "t.xlsx", sheet="Old")


def test_rows_beyond_a_wrong_recorded_size_are_read():
    save_workbook(Cells=ROWS)
    with zipfile.ZipFile("t.xlsx") as old, zipfile.ZipFile("wrong.xlsx", "w") as new:
        assert b'ref="A1:C7"' in old.read("xl/worksheets/sheet2.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:C7"', b'ref="A1:C5"'))
    assert_clean(read(None, "wrong.xlsx"))


def save_mat73(path):
    """As MATLAB lays it out: a text header in HDF5's user block, axes reversed, and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("X", data=X.T).attrs["MATLAB_class"] = np.bytes_("double")
        cells = file.create_dataset("kind", (1, len(LABELS)), h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
        for row, label in enumerate(LABELS):
            text = file.create_dataset(f"#refs#/{row}", data=np.array([[ord(c)] for c in label], np.uint16))
            text.attrs["MATLAB_class"] = np.bytes_("char")
            cells[0, row] = text.ref
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "t.parquet": lambda path: FRAME.astype({"kind": "category"}).set_axis([5, 3, 9, 1, 0, 7]).to_parquet(path),
    "t.npz": lambda path: np.savez(path, X=X, kind=LABELS),
    "by_column.npz": lambda path: np.savez_compressed(path, X=np.asfortranarray(X), kind=LABELS),
    "vectors.npz": lambda path: np.savez(path, a=X[:, 0], b=X[:, 1], kind=LABELS),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays([*X.T, LABELS], names="a,b,kind")),
    "chars.mat": lambda path: scipy.io.savemat(path, {"X": X, "kind": LABELS}),
    "cells.mat": lambda path: scipy.io.savemat(path, {"X": X, "kind": np.array(LABELS, object)}, do_compression=True),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": scipy.sparse.csc_array(X), "kind": LABELS}),
    "v73.mat": save_mat73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_whole_misnamed_and_cut_off(name):
    WRITERS[name](name)
    content = Path(name).read_bytes()
    assert_clean(read(None, name))
    assert_clean(read(content, "misnamed.csv"))
    with refused("cut off"):
        read(content[: len(content) * 3 // 4], name)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_matrix_with_its_labels_in_a_column(order):
    np.save("t.npy", np.array(np.c_[X, [1, -1, 1, -1, -1, 1]], order=order))
    assert_clean(read(None, "t.npy", label="column_3"), [1, -1, 1, -1, -1, 1])


def test_what_is_open_in_a_file_of_arrays_must_be_said():
    np.savez("t.npz", X=X, Z=X.T, kind=LABELS)
    with refused("several matrices among 'X 6×2', 'Z 2×6', 'kind 6'. Choose one with data.array=NAME"):
        read(None, "t.npz")
    with refused("give data.transpose=true"):
        read(None, "t.npz", array="Z")
    assert_clean(read(None, "t.npz", array="Z", transpose=True))
    with pytest.warns(BeliefnetsWarning, match="only the matrix is read, and not 'kind'"):
        assert read(None, "t.npz", array="X", label=None).shape == (2,)


def test_missing_values_in_binary_formats():
    holed = FRAME.assign(area=FRAME.area.mask(FRAME.index == 4))
    holed.to_parquet("t.parquet")
    np.savez("t.npz", X=holed.iloc[:, :2], kind=LABELS)
    for name in ("t.parquet", "t.npz"):
        np.testing.assert_array_equal(read(None, name).train.x, holed.iloc[:, :2])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickled_objects_are_refused_and_not_run():
    np.savez("t.npz", X=X, kind=np.array([Trap()] * 6))
    with refused("t.npz, array 'kind', holds Python objects"):
        read(None, "t.npz")
    assert not Path("ran").exists()


def test_four_thousand_features_are_read():
    x = np.random.default_rng(0).normal(size=(6, 4000))
    splits = read(pd.DataFrame(x).add_prefix("gene").assign(kind=LABELS).to_csv(index=False))
    np.testing.assert_array_equal(splits.train.x, x)


def test_limits_refuse_before_any_data_is_read():
    for shape, message in (((2, limits.FEATURES + 1), "65,537 features"), ((10**8, 6), "500,000,000 values")):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
        with Path("t.npy").open("wb") as file:
            file.write(header.getvalue())
            file.truncate(header.tell() + shape[0] * shape[1])
        with refused(message):
            read(None, "t.npy", label=None, on_disk=False)
    with refused("t.csv, line 1, has 65,537 features"):
        read(",".join("a" * (limits.FEATURES + 1)), label=None, delimiter="comma")
    with refused("over 1,000 different values"):
        read("a,kind\n" + "".join(f"0.5,c{row // 2}\n" for row in range(2002)))
