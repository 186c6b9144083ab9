"""Loads a feature table from a file or a DataFrame, and parses its numeric columns."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.study.inputs.number_parser import (
    MISSING_VALUES,
    find_decimal_mark,
    is_number_like,
    parse_numeric_columns,
)
from RadiomicStabilityLib.study.inputs.table_reader import (
    INVISIBLE_CHARACTERS,
    MAX_ROWS,
    HeaderMatch,
    HeaderNotFoundError,
    TextTable,
    build_header,
    build_table,
    find_header,
    is_unnamed,
    read_text_table,
)

TextColumnSelector = Callable[[Sequence[str]], set[str]]
"""Given a header, returns the headings whose cells must not be parsed as numbers."""

_SLICER_RADIOMICS_COLUMNS = ("Image type", "Feature Class", "Feature Name")
_SAMPLE_ROW_COUNT = 50
_MAX_CHUNKED_COLUMNS = 200  # pandas' chunks of a wider table have too few rows to be efficient.
_MISSING_SPELLINGS = sorted(
    {"NaN", *MISSING_VALUES, *map(str.upper, MISSING_VALUES), *map(str.title, MISSING_VALUES)}
)


@dataclass(frozen=True)
class ParsedTable:
    """A table whose numeric columns are parsed."""

    header: list[str]
    text: TextTable
    """The cells of at least the columns that are not in `numbers`."""
    numbers: dict[str, NDArray[np.float64]]


def load_file(file: Path, required: Sequence[str], select_text: TextColumnSelector) -> ParsedTable:
    """Load a table that has the `required` columns, or a table that SlicerRadiomics wrote."""
    try:
        match = find_header(file, [[name] for name in required])
    except HeaderNotFoundError:
        with suppress(HeaderNotFoundError):
            table = read_text_table(file, [[name] for name in _SLICER_RADIOMICS_COLUMNS])
            return _parse_cells(_transpose_slicer_table(table), select_text)
        raise
    rows, sample_rows = tee(match.rows)
    sample = (cells for _, cells in islice(sample_rows, _SAMPLE_ROW_COUNT))
    if parsed := _parse_in_bulk(match, sample, select_text):
        return parsed
    return _parse_cells(build_table(replace(match, rows=rows)), select_text)


def load_frame(frame: pd.DataFrame, select_text: TextColumnSelector) -> ParsedTable:
    """Load a DataFrame. Its named index levels count as columns."""
    is_indexed = any(name is not None and name not in frame.columns for name in frame.index.names)
    frame = frame.reset_index(drop=not is_indexed).rename(columns=str)
    if frame.empty or frame.columns.has_duplicates:
        raise InputError("the table needs rows, and a different name for each column")
    text_headings = select_text(list(frame.columns))
    table = _split_frame(frame, text_headings, None, first_line=1, raw_cells={})
    numbers = _parse_cells(table.text, lambda _: text_headings).numbers
    return replace(table, numbers=table.numbers | numbers)


def _parse_cells(table: TextTable, select_text: TextColumnSelector) -> ParsedTable:
    """Parse the table cell by cell, which accepts every notation and locates every error."""
    text_headings = select_text(table.header)
    candidates = [heading for heading in table.header if heading not in text_headings]
    columns = parse_numeric_columns(table, candidates)
    numbers = {heading: np.array(values) for heading, values in columns.items()}
    return ParsedTable(table.header, table, numbers)


def _parse_in_bulk(
    match: HeaderMatch, sample: Iterable[list[str]], select_text: TextColumnSelector
) -> ParsedTable | None:
    """Parse a regular text file with pandas, giving the values of `_parse_cells` much faster.

    Return None unless each line is one data row and all numbers have one plain notation.
    """
    if not (match.text and match.cells[-1]) or match.separator == " ":
        return None
    if any(character in match.text for character in INVISIBLE_CHARACTERS):
        return None
    header = build_header(match.file, match.cells)
    text_headings = select_text(header)
    is_text = [heading in text_headings for heading in header]
    mark = find_decimal_mark(
        cell for row in sample for cell, skip in zip(row, is_text, strict=False) if not skip
    )
    if mark is None:
        return None
    raw_cells: dict[int, list[str]] = {index: [] for index, skip in enumerate(is_text) if skip}
    content = match.text.encode()
    stream = io.BytesIO(content)
    body_start = stream.seek(len(match.text[: match.body_offset].encode()))
    try:
        # A column whose type differs between chunks fails `_is_regular` if it has numbers.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                stream,
                sep=match.separator,
                decimal=mark,
                header=None,
                # The converters collect raw cells, so a subject named NA does not become missing.
                converters={index: cells.append for index, cells in raw_cells.items()},
                na_values=_MISSING_SPELLINGS,
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=len(header) <= _MAX_CHUNKED_COLUMNS,
            )
    except (ValueError, IndexError, OverflowError):
        return None
    if frame.shape != (_count_lines(content, body_start), len(header)) or len(frame) > MAX_ROWS:
        return None
    frame.columns = pd.Index(header)
    table = _split_frame(frame, text_headings, match.file, match.line + 1, raw_cells)
    return table if _is_regular(table.text, text_headings) else None


def _count_lines(content: bytes, start: int) -> int:
    """Return the number of lines from index `start`, without the empty lines at the end."""
    stop = len(content)
    while stop > start and content[stop - 1] in b"\r\n":
        stop -= 1
    return int(np.count_nonzero(np.frombuffer(content, np.uint8)[start:stop] == ord("\n"))) + 1


def _is_regular(text: TextTable, text_headings: set[str]) -> bool:
    """Return whether `text` has no empty row, no empty unnamed column and no unparsed number."""
    named_columns = []
    for heading in text.header:
        cells = text.get_column(heading)
        if heading not in text_headings:
            if any(map(is_number_like, set(cells))):
                return False
        elif not is_unnamed(heading):
            named_columns.append(cells)
        elif not any(cells):
            return False
    return all(map(any, zip(*named_columns, strict=True)))


def _split_frame(
    frame: pd.DataFrame,
    text_headings: set[str],
    file: Path | None,
    first_line: int,
    raw_cells: Mapping[int, list[str]],
) -> ParsedTable:
    """Separate the columns of `frame` with a numeric dtype from the others, which become text.

    `raw_cells` replaces the cells of text columns, by column index.
    """
    header = list(frame.columns)
    is_numeric = np.array(
        [
            dtype.kind in "iuf" and heading not in text_headings
            for heading, dtype in zip(header, frame.dtypes, strict=True)
        ]
    )
    numeric_frame = frame.loc[:, is_numeric]
    values = numeric_frame.to_numpy(float, na_value=np.nan)
    columns = []
    for index in map(int, np.flatnonzero(~is_numeric)):
        cells = raw_cells.get(index) or map(str, frame.iloc[:, index].astype(object).fillna(""))
        columns.append(list(map(str.strip, cells)))
    lines = range(first_line, first_line + len(frame))
    return ParsedTable(
        header,
        TextTable(file, list(frame.columns[~is_numeric]), columns, lines),
        dict(zip(numeric_frame.columns, values.T, strict=True)),
    )


def _transpose_slicer_table(table: TextTable) -> TextTable:
    """Transpose a table with a row per feature and a column per `Segmentation_segment_Name`."""
    name_headings = [table.find_heading(name) or name for name in _SLICER_RADIOMICS_COLUMNS]
    features = [
        "_".join(parts) for parts in zip(*map(table.get_column, name_headings), strict=True)
    ]
    rows = []
    for heading in table.header:
        if heading not in name_headings:
            segmentation, *segment = re.split("_segment_|_label_", heading, maxsplit=1)
            rows.append([segmentation, "".join(segment), *table.get_column(heading)])
    header = build_header(table.file or Path(), ["segmentation", "segment", *features])
    return TextTable(
        table.file, header, list(zip(*rows, strict=True)), [table.lines[0] - 1] * len(rows)
    )
