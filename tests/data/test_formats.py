"""What ARFF, xlsx, MATLAB and NumPy files can hold besides plain cells."""

import datetime
import re
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse

from beliefnets.data.tables.base import Form
from beliefnets.data.tables.opening import open_table
from beliefnets.errors import BeliefnetsWarning
from tests.data.test_table_forms import refused

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 6)).round(3).tolist()
Y = list("pqqppq")
WEIGHTS = [1.0, 1.0, 1.0, 0.5, 1.0, 5.0]
SPARSE = RANDOM.normal(size=(6, 4)) * (RANDOM.random((6, 4)) < 0.4) * [1, 1, 1, 0]


def columns(path, names=None, expected=("y",), **form):
    """The table, and the cells of its main columns or the named ones."""
    with open_table(Path(path), Form(**form), expected) as table:
        chosen = table.main_columns() if names is None else [table.names.index(name) for name in names]
        blocks = list(table.read(chosen))
    return table, {table.names[c]: [cell for block in blocks for cell in block.columns[c]] for c in chosen}


def arff(*rows, attributes=("a numeric", "b REAL % in {mm}", "y {p, q} % not {r}")):
    lines = ["@relation r", *(f"@attribute {each}" for each in attributes), "@data % from here", *rows]
    Path("t.arff").write_text("\n".join(lines))
    return "t.arff"


@pytest.mark.parametrize(
    "row",
    [
        "{a},{b},{y}{weight}",
        "{a}\t{b}\t{y}{weight}",
        "{a}  {b}, '{y}'{weight} % it's {{3}}",
        "{{0 {a}, 1 {b}, 2 {y}}}{weight}",
        "{{0\t{a},1\t{b},2\t'{y}'}}{weight}% a note",
        "{{0 {a} 1 {b} 2 {y}}}{weight}",
    ],
)
@pytest.mark.parametrize("weight", [",{%s}", " , { %s }", "\t{%s}", None])
def test_arff_rows_and_their_weights(row, weight):
    ends = ["" if weight is None or each == 1 else weight % each for each in WEIGHTS]
    path = arff(*(row.format(a=a, b=b, y=y, weight=end) for a, b, y, end in zip(A, B, Y, ends, strict=True)))
    table, cells = columns(path)
    assert cells == {"a": [*map(str, A)], "b": [*map(str, B)], "y": Y}
    assert (table.declared, table.types) == ({2: ["p", "q"]}, {0: "number", 1: "number"})
    assert (table.weight, table.aside) == ((None, set()) if weight is None else (3, {3}))
    if weight is not None:
        assert columns(path, ["row weight"])[1] == {"row weight": WEIGHTS}


def test_arff_types_and_what_a_sparse_row_leaves_out():
    attributes = "Row_Weight integer [0,9]", "zip string", "day date \"dd/MM/yyyy 'at' HH:mm\"", "iso DATE", "y {1 2}"
    rows = "3,01234,'01/02/2024 at 13:05',2024-02-01T00:00:00,2,{2}", "{}", "?, '5% {off}', ?, ?, ?", "1,O'Neil Jr,,,1"
    table, cells = columns(arff(*rows, attributes=attributes))
    assert (table.types, table.declared) == ({0: "number", 1: "text", 2: "date", 3: "date"}, {4: ["1", "2"]})
    assert table.names[table.weight] == "row weight 2"
    assert cells == {
        "Row_Weight": ["3", "0", "", "1"],
        "zip": ["01234", "", "5% {off}", "O'Neil Jr"],
        "day": [datetime.datetime(2024, 2, 1, 13, 5), datetime.datetime(1970, 1, 1), "", ""],
        "iso": [datetime.datetime(2024, 2, 1), datetime.datetime(1970, 1, 1), "", ""],
        "y": ["2", "1", "", "1"],
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,r", "line 7, column 'y': 'r' is not among the attribute's values"),
        ("1,2,p,{-1}", "line 7: the weight in braces is '-1'"),
        ("{0 1},{heavy}", "line 7: the weight in braces is 'heavy'"),
        *((row, "line 7 is not a sparse row") for row in ("{0 1, 3 2}", "{0 1, 0 2}", "{0 1, 2}", "{0 1, 2 p")),
    ],
)
def test_a_faulty_arff_row_is_named(row, message):
    with refused(message):
        columns(arff("1,2,p", row))


@pytest.mark.parametrize(
    ("attribute", "message"), [("bag relational", "'bag' is relational"), ("mean size real", "the type 'size real'")]
)
def test_other_arff_types_are_refused(attribute, message):
    with refused(message):
        columns(arff(attributes=[attribute]))


def workbook(rows, *merged, changes=()):
    """``changes`` are patterns in the sheet's XML, with their replacements."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as old, zipfile.ZipFile("t.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).decode()
            for pattern, replacement in changes:
                content = re.sub(pattern, replacement, content)
            new.writestr(name, content)
    return "t.xlsx"


def rows_with(b):
    return [["a", "b", "y"], *map(list, zip(A, b, Y, strict=True))]


NO_VALUE = r"<v ?/>|<v></v>"


@pytest.mark.parametrize(
    ("b", "changes", "message"),
    [
        (["=A2*2"] * 6, [], "row 2, column 'b' is a formula that was saved without its value. Open the workbook"),
        ([*B[:5], "=A7*2"], [(NO_VALUE, "")], "row 7, column 'b' is a formula"),
        (["=A2*2"] * 6, [(NO_VALUE, "<v>0</v>")], "row 2, column 'b' is a formula"),
        ([*B[:5], "#REF!"], [], "row 7, column 'b' holds the error #REF!"),
        (["x", "#DIV/0!", *"xzxz"], [], "row 3, column 'b' holds the error #DIV/0!"),
    ],
)
def test_cells_without_a_value_matter_only_where_they_are_read(b, changes, message):
    path = workbook([*rows_with(b), [None, "=A8*2"]], changes=changes)
    with refused(message):
        columns(path)
    assert columns(path, ["a", "y"])[1] == {"a": A, "y": Y}


def test_formulas_with_values_and_errors_that_are_gaps():
    calculated = ' fullCalcOnLoad="1"', ""
    assert columns(workbook(rows_with(["=0"] * 6), changes=[(NO_VALUE, "<v>0</v>"), calculated]))[1]["b"] == [0] * 6
    assert columns(workbook(rows_with(['=""'] * 6), changes=[("><f>", ' t="str"><f>')]))[1]["b"] == [""] * 6
    assert columns(workbook(rows_with(["#N/A", *B[1:]])))[1]["b"] == ["", *B[1:]]
    assert columns(workbook(rows_with(["#NUM!", *B[1:]])), missing=("#NUM!",))[1]["b"] == ["", *B[1:]]


def test_a_heading_may_not_lack_its_value():
    with refused("the heading of column 2 is a formula"):
        columns(workbook([["a", "=A1", "y"], *rows_with(B)[1:]]))


def test_a_merged_range_has_its_value_throughout():
    cells = columns(workbook(rows_with(B), "C3:C4", "C5:C6", "A2:B3"))[1]
    assert cells == {"a": [A[0], A[0], *A[2:]], "b": [A[0], A[0], *B[2:]], "y": Y}


@pytest.mark.parametrize(
    ("header", "merged", "names"),
    [
        ([["Size", None, "y"], ["w", "h"]], ["A1:B1", "C1:C2"], ["w", "h", "y"]),
        ([["Size", None, "y"], ["w", "h"]], ["A1:B1"], ["w", "h", "y"]),
        ([["Size", None, "Class"], ["w", "h", "y"]], ["A1:B1"], ["w", "h", "y"]),
        ([["Size", None, "y"], [2019, 2020]], ["A1:B1", "C1:C2"], ["2019", "2020", "y"]),
        ([["Left", "Right", "y"], ["w", "w"]], ["C1:C2"], ["Left w", "Right w", "y"]),
        ([["Size", None, "y"]], ["A1:B1"], ["Size", "Size 2", "y"]),
        ([["a", "b", "y"], []], ["A1:A2", "B1:B2", "C1:C2"], ["a", "b", "y"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*the header is on row")
def test_merged_headings(header, merged, names):
    assert columns(workbook([*header, *rows_with(B)[1:]], *merged))[1] == dict(zip(names, (A, B, Y), strict=True))


def test_a_merged_title_is_no_header_and_a_widened_column_is_not_copied():
    path = workbook([["Cells"], *rows_with(B)], "A1:D1", *(f"C{row}:D{row}" for row in range(2, 9)))
    with pytest.warns(BeliefnetsWarning, match="the header is on row 2"):
        assert columns(path)[1] == {"a": A, "b": B, "y": Y}


def mat73(**variables):
    """A pair is a class's name and its content."""

    def add(parent, name, value):
        kind, value = value if isinstance(value, tuple) else ("struct" if isinstance(value, dict) else "double", value)
        if scipy.sparse.issparse(value):
            node = parent.create_group(name)
            node.attrs["MATLAB_sparse"], node["jc"] = np.uint64(value.shape[0]), value.indptr.astype(np.uint64)
            if value.nnz:
                node["data"], node["ir"] = value.data, value.indices.astype(np.uint64)
        elif isinstance(value, dict):
            node = parent.create_group(name)
            for field, inner in value.items():
                add(node, field, inner)
        else:
            node = parent.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)

    with h5py.File("t.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            add(file, name, value)
    with Path("t.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return "t.mat"


def mat5(**variables):
    scipy.io.savemat("t.mat", variables)
    return "t.mat"


def matrix(path, **form):
    return np.column_stack([*columns(path, **form)[1].values()])


@pytest.mark.parametrize("x", [SPARSE, SPARSE != 0, 0 * SPARSE])
def test_sparse_matrices(x):
    def saved(x):
        return ("logical", scipy.sparse.csc_array(x, dtype=np.uint8)) if x.dtype == bool else scipy.sparse.csc_array(x)

    np.testing.assert_array_equal(matrix(mat73(X=saved(x), a=A, y=B)), x)
    np.testing.assert_array_equal(matrix(mat73(X=saved(x.T), a=A, y=B), transpose=True), x)
    np.testing.assert_array_equal(matrix(mat5(X=scipy.sparse.csc_array(x), a=A, y=B)), x)
    assert columns(mat73(X=SPARSE, y=saved(x[:, :1])), ["y"])[1]["y"] == x[:, 0].tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_sparse_matrix_that_scipy_saved(layout):
    scipy.sparse.save_npz("t.npz", scipy.sparse.csr_array(SPARSE).asformat(layout))
    np.testing.assert_array_equal(matrix("t.npz", expected=()), SPARSE)


def test_a_sparse_matrix_with_a_row_outside_it_is_refused():
    damaged = scipy.sparse.csc_array(SPARSE)
    damaged.indices[0] = 10**6
    with refused("damaged"):
        matrix(mat73(X=damaged, y=B))


@pytest.mark.parametrize("save", [mat5, mat73])
def test_nothing_trains_in_the_place_of_a_variable_that_cannot_be_read(save):
    with refused("'data' is a struct, which cannot be read"):
        columns(save(data={"X": SPARSE}, a=A, b=B, y=B))
    with refused("name the matrix with data.array=NAME"):
        columns(save(data={"X": SPARSE}, W=2 * SPARSE, y=B))
    np.testing.assert_array_equal(matrix("t.mat", array="W"), 2 * SPARSE)
    np.testing.assert_array_equal(matrix(save(options={"rate": 0.1, "steps": 3.0}, X=SPARSE, y=B)), SPARSE)
    with refused("'options' is a struct"):
        columns("t.mat", expected=["options"])
    with refused("vectors of several lengths"):
        columns(save(time=np.arange(50.0), a=A, b=B), expected=())


def test_an_object_in_an_older_file_is_named():
    # The flags of MATLAB's class 17, and then the variable's name, the kind of object and its class.
    body = struct.pack("<4I", 6, 8, 17, 0) + b"".join(
        struct.pack("<2I8s", 1, len(t), t) for t in (b"T", b"MCOS", b"table")
    )
    path = Path(mat5(a=A, b=B, y=B))
    path.write_bytes(path.read_bytes() + struct.pack("<2I", 14, len(body)) + body)
    with refused("holds an object such as a table"):
        columns(path)


def test_tables_complex_numbers_and_nested_cells_are_refused():
    with refused("'T' is of the class table"):
        columns(mat73(T=("table", np.ones(6, np.uint32)), a=A, b=B, y=B))
    with refused("complex numbers"):
        columns(mat5(X=SPARSE * 1j, y=B))
    with refused("complex numbers"):
        columns(mat73(X=np.rec.fromarrays([SPARSE, SPARSE], names="real,imag"), y=B))
    with refused("the cell array 'X' has more than a number or a text in a cell"):
        columns(mat5(X=np.fromiter(SPARSE, object), a=A, y=B))
