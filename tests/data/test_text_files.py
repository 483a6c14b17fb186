"""Encodings, and ARFF."""

import gzip
import random
import warnings

import numpy as np
import pytest

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from tests.data.test_table_forms import read, refused

LATIN = ["bénin", "Größe", "µg/l", "°C", "€5", "½", "“q”", "Ñandú", "é", "±±±§§", "ÀÉÎ", "×", "x1"]
OTHER = ["良性", "😀", "Привет", "ελλάδα", "नमस्ते"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_what_spreadsheets_save_is_read_whatever_the_words(encoding):
    choices = random.Random(encoding)
    for _ in range(60):
        heading, *labels = choices.sample(LATIN + OTHER * (encoding != "cp1252"), 3)
        rows = [(heading, "kind"), *((f"{choices.random():.3f}", label) for label in labels * choices.choice([2, 40]))]
        text = "".join(f"{first},{second}\n" for first, second in rows)
        with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            splits = read(text.encode(encoding))
        assert (splits.schema.columns, splits.classes) == ([heading], sorted(labels))


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_must_be_named(encoding):
    content = ("a,kind\n" + "1.5,x\n2.5,é\n" * 2).encode(encoding)
    with pytest.raises(BeliefnetsError, match=r"line 1 is not .* data\.encoding"):
        read(content)
    assert read(content, encoding=encoding).classes == ["x", "é"]


def test_a_late_accent_is_read_rightly_or_refused_by_its_line(monkeypatch):
    text = "a,kind\n" + "1.5,x\n" * 42 + "2.5,é\n" * 2
    with pytest.warns(BeliefnetsWarning, match="Windows-1252"):
        assert read(text.encode("cp1252")).classes == ["x", "é"]
    monkeypatch.setattr("beliefnets.data.tables.text._SAMPLE_BYTES", 64)
    assert read(text).classes == ["x", "é"]
    with pytest.raises(BeliefnetsError, match=r"line 44 is not utf-8 text.*data\.encoding=cp1252"):
        read(text.encode("cp1252"))
    assert read(text.encode("cp1252"), encoding="cp1252").classes == ["x", "é"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_the_sample_may_end_within_a_letter(monkeypatch, encoding):
    for size in range(40, 56):
        monkeypatch.setattr("beliefnets.data.tables.text._SAMPLE_BYTES", size)
        with warnings.catch_warnings(action="error", category=BeliefnetsWarning):
            assert read(("a,kind\n" + "1.5,良性\n2.5,é😀\n" * 6).encode(encoding)).classes == ["é😀", "良性"]


def test_a_cell_that_names_an_encoding_decides_nothing():
    assert read("a,kind\n" + "1.5,charset=cp1252\n2.5,é\n" * 2).classes == ["charset=cp1252", "é"]


ARFF = (
    "% credits\n" * 300
    + """@RELATION 'made up'

@attribute 'mean size' REAL
@attribute grade { 1, 2, 'NA' }
@attribute note string
@attribute kind {'a, b', "it's"}
@data
1.5, 2, 'one', 'a, b'
% a comment among the rows
?, NA, 'one', 'a, b' % and after one
{0 2.5, 2 two, 3 "it's"}
-1,?,two,'it\\'s'
"""
)


@pytest.mark.parametrize("pack", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode())])
def test_arff_is_read_with_its_declared_categories(pack):
    splits = read(pack(ARFF), "t.arff")
    assert (splits.classes, splits.schema.columns) == (["a, b", "it's"], ["mean size"])
    assert splits.schema.categories == {"grade": ["1", "2", "NA"], "note": ["one", "two"]}
    expected = [[1.5, 0, 1, 0, 1, 0], [np.nan, 0, 0, 1, 1, 0], [2.5, 1, 0, 0, 0, 1], [-1, *[np.nan] * 3, 0, 1]]
    np.testing.assert_array_equal(splits.train.x, expected)


def test_a_damaged_arff_names_its_line():
    with refused("t.arff, line 313 has 2 values, but there are 4 attributes"):
        read(ARFF + "1,2\n", "t.arff")
    with refused('t.arff, line 307: "1.5'):
        read(ARFF.replace("@data\n", ""), "t.arff")
