"""The CSV files of a result: UTF-8, full precision, and no text that spreadsheets evaluate."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.study.feature_table import FeatureTable

# A leading apostrophe disables a formula. Text that starts with one gets another, so the reader
# can always remove one. Signed numbers in a text column, such as -1.5, need no escaping.
_FORMULA = re.compile(r"[=@'\t\r\n]|[+-](?![0-9]+(\.[0-9]+)?\Z)")
_BLOCK_ROWS = 500

ColumnTypes = dict[str, str]
"""The type of each column that is not a float: `text`, `whole` or `flag`."""


def escape_formula(text: str) -> str:
    """Return `text`, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    return "'" + text if _FORMULA.match(text) else text


def write_table(file: Path, table: pd.DataFrame) -> ColumnTypes:
    """Write `table`, and return the column types that `read_table` needs to restore it."""
    types = get_column_types(table)
    with file.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(
            line + "\n"
            for line in _format_csv_lines([map(escape_formula, map(str, table.columns))])
        )
        stream.writelines(line + "\n" for line in _format_table_lines(table, types))
    return types


def write_features(file: Path, table: FeatureTable) -> ColumnTypes:
    """Write one line per measurement and binning, in blocks of `_BLOCK_ROWS` measurements."""
    rows, binnings, features, values = table.rows, table.binnings, table.features, table.values
    rows = rows.drop(columns=rows.columns.intersection(list(features)))
    binning_index = list(rows.columns).index("variant") + 1
    types = get_column_types(rows) | {"binning": "text"}
    header = [*rows.columns[:binning_index], "binning", *rows.columns[binning_index:], *features]
    with file.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(line + "\n" for line in _format_csv_lines([map(escape_formula, header)]))
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows.iloc[start : start + _BLOCK_ROWS]
            labels = block.loc[block.index.repeat(len(binnings))]
            labels.insert(binning_index, "binning", list(binnings) * len(block))
            numbers = _format_number_lines(values[block.index].reshape(len(labels), -1))
            lines = zip(_format_table_lines(labels, types), numbers, strict=True)
            stream.writelines(f"{label_line},{number_line}\n" for label_line, number_line in lines)
    return types


def read_table(file: Path | bytes, types: Mapping[str, str], **read_options: Any) -> pd.DataFrame:
    """Read a stored table, passing `read_options` to `pandas.read_csv`. Missing text is empty."""
    binary_stream = io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")
    with io.TextIOWrapper(binary_stream, encoding="utf-8", newline="") as stream:
        header = [name.removeprefix("'") for name in next(csv.reader(stream))]
        text_columns = [name for name in header if types.get(name) == "text"]
        table = pd.read_csv(
            stream,
            names=header,
            dtype={name: _DTYPES[types.get(name, "float")] for name in header},
            keep_default_na=False,
            na_values={name: [""] for name in header if name not in text_columns},
            skip_blank_lines=False,
            **read_options,
        )
    for name, kind in types.items():
        if kind == "text":
            table[name] = table[name].str.removeprefix("'")
        elif not table[name].hasnans:
            table[name] = table[name].to_numpy(bool if kind == "flag" else np.int64)
    return table


_DTYPES: dict[str, Any] = {"text": str, "whole": "Int64", "flag": "boolean", "float": float}
_TYPES_BY_DTYPE_KIND = {"i": "whole", "u": "whole", "b": "flag"}


def get_column_types(table: pd.DataFrame) -> ColumnTypes:
    """Return the stored type of each column of `table` that is not a float."""
    return {
        str(name): _TYPES_BY_DTYPE_KIND.get(dtype.kind, "text")
        for name, dtype in table.dtypes.items()
        if dtype.kind != "f"
    }


def _format_table_lines(table: pd.DataFrame, types: ColumnTypes) -> list[str]:
    columns = [_format_cells(column, types.get(str(name))) for name, column in table.items()]
    # A line with one empty cell is quoted, so that it is not an empty line.
    return [",".join(cells) or '""' for cells in zip(*columns, strict=True)]


def _format_cells(column: pd.Series, kind: str | None) -> list[str]:
    if kind is None:
        numbers = column.to_numpy(float, na_value=np.nan)
        cells = _format_number_lines(numbers[:, np.newaxis])
        for row in np.flatnonzero(np.isinf(numbers)):  # JSON has no infinity.
            cells[row] = str(numbers[row])
        return cells
    codes, unique_values = pd.factorize(column)
    formatted = list(map(str, unique_values))
    if kind == "text":  # Each distinct text is quoted once, as the first cell of a line.
        lines = _format_csv_lines((escape_formula(text), "") for text in formatted)
        formatted = [line.removesuffix(",") for line in lines]
    return np.array([*formatted, ""], dtype=object)[codes].tolist()


def _format_number_lines(values: NDArray[np.float64]) -> list[str]:
    """Format each row as shortest round-trip decimals. orjson is much faster than `repr`."""
    if not len(values):
        return []
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(b"null", b"").decode().split("],[")


def _format_csv_lines(rows: Iterable[Iterable[str]]) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return [line.removesuffix("\r\n") for line in lines]
