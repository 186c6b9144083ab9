import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs.number_parser import parse_numeric_columns
from RadiomicStabilityLib.study.inputs.table_reader import TextTable


def parse_columns(**columns):
    cells = list(columns.values())
    table = TextTable(None, list(columns), cells, range(2, len(cells[0]) + 2))
    return parse_numeric_columns(table, list(columns))


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-0.25"],
        ["1234,5", "-0,25"],
        ["1,234.5", "-.25"],
        ["1.234,5", "\u22120,25"],
        ["1 234,5", "-2,5E-1"],
        ["1\u202f234,5", "- 0,25"],
        ["1'234.5", "-2.5e-1"],
        ["array(1234.5)", "array([-0.25], dtype=float32)"],
        ["np.float64(1234.5)", "tensor(-0.2500)"],
        ["[1234.5]", "(-0.25+0j)"],
    ],
)
def test_parse_accepts_number_notations(cells):
    assert parse_columns(a=cells) == {"a": [1234.5, -0.25]}


def test_parse_resolves_ambiguous_column_from_other_columns():
    assert parse_columns(a=["1,234"], b=["0,5"])["a"] == [1.234]
    assert parse_columns(a=["1,234"], b=["0.5"])["a"] == [1234]
    assert parse_columns(a=["1.234"], b=["0,5"])["a"] == [1234]
    assert parse_columns(a=["1.234"], b=["7"])["a"] == [1.234]
    assert parse_columns(a=["array(1.234)"], b=["0,5"])["a"] == [1.234]


@pytest.mark.parametrize(
    "columns",
    [
        {"a": ["1,234", "2,345"]},
        {"a": ["1,5", "2.5"]},
        {"a": ["0.381922399", "1.120.454.764"]},
        {"a": ["1.120.454.764"], "b": ["0.38"]},
        {"a": ["1.234"], "b": ["0,5"], "c": ["0.5"]},
    ],
)
def test_parse_rejects_ambiguous_or_conflicting_separators(columns):
    with pytest.raises(InputError, match=r"line 2 has .* decimals or thousands"):
        parse_columns(**columns)


def test_parse_maps_missing_values_to_nan_and_skips_text_columns():
    actual = parse_columns(a=["1", "NA", "#DIV/0!", "", "array(nan)"], b=[*"wxyz", "1"])
    assert list(actual) == ["a"]
    assert [math.isnan(value) for value in actual["a"]] == [False, True, True, True, True]


@pytest.mark.parametrize("cell", ["(0.3+1j)", "(0.3)", "12%"])
def test_parse_rejects_decorated_numbers(cell):
    with pytest.raises(InputError, match="numeric column 'a'"):
        parse_columns(a=[cell, cell])


@pytest.mark.parametrize("cell", ["3o", "1 2"])
def test_parse_rejects_typo(cell):
    with pytest.raises(InputError, match=f"line 4 has '{cell}' in the numeric column 'a'"):
        parse_columns(a=["1", "2", cell])


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_parse_preserves_full_precision(values, mark):
    values = [0.5, *values]
    assert parse_columns(a=[repr(value).replace(".", mark) for value in values]) == {"a": values}
