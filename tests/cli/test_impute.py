"""``impute`` changes the gaps and nothing else, and no command writes over what it was trained on."""

import io
import shutil
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import beliefnets

pytestmark = pytest.mark.filterwarnings("ignore::beliefnets.BeliefnetsWarning")


def survey(rows=80):
    random = np.random.default_rng(0)
    north = random.random(rows) < 0.5
    return pd.DataFrame(
        {
            "region": np.where(north, "NA", "EU; west"),
            "size": (random.normal(1500, 20, rows) + 400 * north).round(2),
            "count": random.poisson(3, rows),
            "ok": north,
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    beliefnets.PBNDensity(calibration_folds=0, random_state=0).fit(survey()).save(
        path := tmp_path_factory.mktemp("m") / "m.pt"
    )
    return path


LINES = [
    "Survey of 2024",
    "",
    'zip;phone;"region";size;count;ok;note',
    "00123;+49 170 1234567;NA;1.900,50;03;TRUE;=1+1",
    '00124;+1 (555) 0100;«"EU; west"»; 1.490,0 ;2;FALSE;"two{end}lines; ""quoted"""',
    "00125;;NA;1905;«COUNT»;«TRUE»;Köln",
    ";;;;;;",
    '00126;;"EU; west";«SIZE»;1;FALSE;',
]


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_text_file_comes_back_byte_for_byte_but_for_its_gaps(cli, model, encoding, end):
    text = end.join(LINES).format(end=end)
    pieces = text.replace("»", "«").split("«")
    Path("in.csv").write_bytes("".join(pieces[::2]).encode(encoding))
    assert "Filled in 4 missing value(s)" in cli("impute", model, "in.csv", "-o", "out.csv").err
    holed = pd.DataFrame({"region": ["NA", "EU; west"], "size": [1905, None], "count": [None, 1], "ok": [None, False]})
    filled = beliefnets.load(model).impute(holed)
    size = repr(float(filled["size"][1])).replace(".", ",")
    expected = "".join(pieces).replace("COUNT", f"{filled['count'][0]:.0f}").replace("SIZE", size)
    assert Path("out.csv").read_bytes() == expected.encode(encoding)


def test_a_workbook_keeps_its_formulas_its_styles_and_its_other_sheets(cli, model):
    book = openpyxl.Workbook()
    for row in (
        ["region", "size", "count", "ok", "note"],
        [None, 1900.5, 3, True, "=B2*2"],
        ["EU; west", 1500, None, None],
    ):
        book.active.append(row)
    book.active["C3"].number_format = "000"
    book.create_sheet("notes")["A1"] = "kept"
    book.save("in.xlsx")
    cli("impute", model, "in.xlsx", "-o", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    _, first, second = sheet.values
    assert (first, second[:2], second[3]) == (("NA", 1900.5, 3, True, "=B2*2"), ("EU; west", 1500), False)
    assert (type(second[2]), sheet["C3"].number_format) == (int, "000")
    before, after = (
        {name: file.read(name) for name in file.namelist()} for file in map(zipfile.ZipFile, ("in.xlsx", "out.xlsx"))
    )
    assert [name for name in before if before[name] != after[name]] == ["xl/worksheets/sheet1.xml"]
    cli("impute", model, "in.xlsx", "--draws", 2, "-o", "out.xlsx", error="one copy")


def test_a_parquet_file_keeps_its_types_and_its_index(cli, model):
    frame = survey(6).astype(
        {"region": pd.CategoricalDtype(["NA", "x", "EU; west"], True), "count": "Int8", "ok": "boolean"}
    )
    frame = frame.assign(size=[Decimal(f"{size:.2f}") for size in frame["size"]], other=None).rename_axis("who")
    holed = frame.mask(np.eye(6, 5, dtype=bool)).set_axis(pd.Index(list("abcdef"), name="who"))
    holed.to_parquet("in.parquet")
    cli("impute", model, "in.parquet", "-o", "out.parquet")
    assert parquet.read_schema("out.parquet").equals(parquet.read_schema("in.parquet"), check_metadata=True)
    filled = pd.read_parquet("out.parquet")
    assert (filled.isna().sum().tolist(), filled.region.iloc[0]) == ([0, 0, 0, 0, 6], frame.region[0])
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed.mask(holed.isna()))
    assert cli("impute", model, "in.parquet").out.startswith("who,region,size,count,ok,other\na,")
    cli("impute", model, "in.parquet", "--draws", 2, "-o", "out.parquet")
    assert parquet.read_table("out.parquet")["draw"].equals(pa.chunked_array([[1] * 6 + [2] * 6]))


def test_draws_are_whole_copies_that_differ_only_in_their_gaps(cli, model):
    holed = survey(10).assign(zip="007")
    holed.loc[:3, "size"] = np.nan
    holed.to_csv("in.csv", index=False, sep=";")
    out = cli("impute", model, "in.csv", "--draws", 3).out
    assert (
        out
        == cli("impute", model, "in.csv", "--draws", 3).out
        != cli("impute", model, "in.csv", "--draws", 3, "--seed", 1).out
    )
    draws = pd.read_csv(io.StringIO(out), sep=";", keep_default_na=False, dtype={"zip": str})
    assert draws.draw.tolist() == [1] * 10 + [2] * 10 + [3] * 10
    assert (draws["size"].to_numpy().reshape(3, 10).std(0) > 1e-6).tolist() == [True] * 4 + [False] * 6
    pd.testing.assert_frame_equal(draws[20:].reset_index(drop=True)[holed.columns].mask(holed.isna()), holed)
    cli("impute", model, "in.csv", "--draws", 0, error="at least 1")


def test_no_command_writes_over_the_training_file(cli, train, model):
    survey().to_csv("t.csv", index=False)
    shutil.copy("t.csv", "new.csv")
    job, before = train("data.path=t.csv", "calibration_folds=0").folder, Path("t.csv").read_bytes()
    shutil.copy(job / "model.pt", "moved.pt")
    for place in (job, "moved.pt"):
        for command in (("impute", place, "new.csv"), ("score", place, "new.csv"), ("sample", place)):
            cli(*command, "-o", "t.csv", error="would replace the model's training data")
    Path("t.csv").write_bytes(before + b"NA,1,1,True\n")
    cli("sample", job, "-o", "t.csv", error="would replace the model's training data")
    cli("evaluate", job, "new.csv", "-o", job / "result.json", error="a file of its job")
    cli("impute", job, "new.csv", "-o", "new.csv", error="is being read")
    cli("predict", job, "new.csv", error="`beliefnets score`")
