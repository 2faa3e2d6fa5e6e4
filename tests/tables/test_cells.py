"""How cells and labels are read, apart from any front end."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from divmin import ModelError
from divmin.tables.columns import Column, ColumnKind
from divmin.tables.labels import LevelLabel, by_label, lookup
from divmin.tables.numerals import NumberStyle


@pytest.mark.parametrize(
    "cells, kind",
    [
        (["1.5", " 2 ", "NA"], ColumnKind.NUMBER),
        (["TRUE", "false"], ColumnKind.FLAG),
        (["2024-01-31", "2024-02-01"], ColumnKind.DATE),
        (["NA", "ZA", "BW"], ColumnKind.LEVEL),
        (pd.Categorical([1, 2]), ColumnKind.LEVEL),
    ],
)
def test_a_column_is_what_its_cells_look_like(cells, kind):
    assert Column("x", pd.Series(cells)).kind is kind


@pytest.mark.parametrize("decimal, group", [(".", ","), (",", "."), (",", " "), (".", "'")])
def test_numbers_come_back_in_whatever_style_they_were_written(decimal, group):
    rng = np.random.default_rng(0)
    numbers = (rng.standard_normal(50) * 10.0 ** rng.integers(0, 9, 50)).round(2)
    cells = [f"{x:,.2f}".translate({ord("."): decimal, ord(","): group}) for x in numbers]
    assert NumberStyle().read(pa.array(cells)).tolist() == numbers.tolist()


def test_a_cell_with_two_readings_is_given_neither():
    assert np.isnan(NumberStyle(usual=lambda: None).read(pa.array(["1.200", "3.400"]))).all()


def test_an_exact_label_comes_before_one_that_is_only_stored_otherwise():
    assert lookup(["1.0", 2.0, "TRUE", "x"], ["1", "1.0", "2", "true"]).tolist() == [1, 2, 3, -1]


def test_a_level_may_stand_bare_unless_two_features_have_it():
    labels = [LevelLabel("a", "yes"), LevelLabel("a", "maybe"), LevelLabel("b", "yes")]
    assert by_label({"b": {"yes": 3}, "maybe": 2, "a=yes": 1}, labels) == [1, 2, 3]
    with pytest.raises(ModelError, match="no feature 'yes'"):
        by_label({"yes": 3, "maybe": 2, "a=yes": 1}, labels)
