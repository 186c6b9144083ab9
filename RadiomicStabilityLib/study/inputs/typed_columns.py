"""Restores the types of the manifest's columns, which a study stores as text."""

import re

import numpy as np
import pandas as pd

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs.number_parser import MISSING_VALUES, parse_numeric_columns
from RadiomicStabilityLib.study.inputs.table_reader import TextTable

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_ZERO_PADDED = re.compile(r"0[0-9]")
_BOOLEANS = {"true": True, "false": False}


def infer_column_type(cells: pd.Series) -> pd.Series:
    """Return `cells` as integers, floats or Booleans if all present values are, or else unchanged.

    Zero-padded codes such as `007` stay text.
    """
    values = cells.mask(cells.str.casefold().isin(MISSING_VALUES))
    present = values.dropna()
    if present.empty or present.str.match(_ZERO_PADDED).any():
        return cells
    if present.str.casefold().isin(_BOOLEANS).all():
        flags = values.str.casefold().map(_BOOLEANS)
        return flags.astype("boolean") if flags.hasnans else flags.astype(bool)
    if present.str.fullmatch(_INTEGER).all():
        return values.astype("Int64") if values.hasnans else values.astype(np.int64)
    table = TextTable(None, ["cells"], [list(cells)], range(len(cells)))
    try:
        numbers = parse_numeric_columns(table, table.header)
    except InputError:  # Numbers are mixed with text, as in 1, 2, 3a.
        return cells
    return pd.Series(numbers["cells"], cells.index, name=cells.name) if numbers else cells
