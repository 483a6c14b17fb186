"""Encodings, and ARFF."""

import gzip
import random
import warnings

import numpy as np
import pytest

from beliefnets.errors import BeliefnetsWarning
from tests.data.test_table_forms import read, refused

LATIN = ["bénin", "Größe", "µg/l", "°C", "€5", "½", "“q”", "Ñandú", "é", "±±±§§", "ÀÉÎ", "×", "x1"]
OTHER = ["良性", "😀", "Привет", "ελλάδα", "नमस्ते"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_encoding_of_release_0_2_0_is_read_whatever_the_words(encoding):
    choices = random.Random(encoding)
    for _ in range(60):
        heading, *labels = choices.sample(LATIN + OTHER * (encoding != "cp1252"), 3)
        rows = [(heading, "kind"), *((f"{choices.random():.3f}", label) for label in labels * choices.choice([2, 40]))]
        text = "".join(f"{first},{second}\n" for first, second in rows)
        with warnings.catch_warnings(action="ignore", category=BeliefnetsWarning):
            splits = read(text.encode(encoding))
        assert (splits.schema.columns, splits.classes) == ([heading], sorted(labels))


def test_the_first_accent_may_come_late_and_a_later_stray_byte_is_refused(monkeypatch):
    monkeypatch.setattr("beliefnets.data.tables.text._CHUNK", 64)
    plain, accents = "a,kind\n" + "1.5,x\n" * 42, "2.5,é\n" * 2
    assert read(plain + accents).classes == ["x", "é"]
    with pytest.warns(BeliefnetsWarning, match="Windows-1252"):
        assert read((plain + accents).encode("cp1252")).classes == ["x", "é"]
    with refused("line 88 is not utf-8 text"):
        read((plain + accents + plain[7:]).encode() + b"1,\xe9\n")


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
