"""Reads a delimited text file or an xlsx workbook into a table of text cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from RadiomicStabilityLib.errors import InputError
from RadiomicStabilityLib.utils.text_file import read_text

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 500_000_000
MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 50
SEPARATORS = ",;\t| "
INVISIBLE_CHARACTERS = "\0\x1a\u200b\ufeff"

NumberedRow = tuple[int, list[str]]
"""A row's one-based line number in its file, and its cells."""

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_KEY_IGNORED = re.compile(r"[\s_]+")
_UNNAMED_KEY = re.compile(r"unnamed:\d+(\.\d+)?")
_QUOTED_ROW_NUMBER = re.compile(r'"\d+"')


@dataclass(frozen=True)
class TextTable:
    """A header and its columns, without empty rows or surrounding whitespace.

    A column that has values but no heading is named as pandas names it: `Unnamed: 0`.
    """

    file: Path | None
    header: list[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    """The line number of each row in `file`, for error messages."""

    def find_heading(self, *names: str) -> str | None:
        """Return the heading that matches the first of `names` present, or None."""
        headings = self._headings_by_key
        return next(
            (headings[key] for key in map(normalize_heading, names) if key in headings), None
        )

    def get_column(self, heading: str) -> list[str]:
        """Return the cells of the column `heading`."""
        return list(self.columns[self._column_indices[heading]])

    @cached_property
    def _headings_by_key(self) -> dict[str, str]:
        return {normalize_heading(heading): heading for heading in self.header}

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {heading: index for index, heading in enumerate(self.header)}


@dataclass(frozen=True)
class HeaderMatch:
    """A header row that was located in a file, and the unread rows below it."""

    file: Path
    cells: list[str]
    line: int
    rows: Iterator[NumberedRow]
    text: str
    """The content of a delimited text file; empty for a workbook."""
    separator: str

    @cached_property
    def body_offset(self) -> int:
        """The index in `text` of the first character below the header."""
        return sum(len(match[0]) for match in islice(_LINE.finditer(self.text), self.line))


class HeaderNotFoundError(InputError):
    """None of the first `MAX_TITLE_ROWS` rows names all required columns."""


def normalize_heading(heading: str) -> str:
    """Return `heading` case-folded, without whitespace and underscores."""
    return _KEY_IGNORED.sub("", heading).casefold()


def is_unnamed(heading: str) -> bool:
    """Return whether `heading` stands for a column that had no heading."""
    return bool(_UNNAMED_KEY.fullmatch(normalize_heading(heading)))


def read_text_table(file: Path, required: Sequence[Sequence[str]]) -> TextTable:
    """Read a CSV or xlsx file whose header has one name from each entry of `required`."""
    return build_table(find_header(file, required))


def convert_data_frame(frame: pd.DataFrame, required: Sequence[Sequence[str]]) -> TextTable:
    """Return the cells of `frame` as text. Its named index levels count as columns.

    Lines are numbered as in its CSV file. A column of integers with gaps has no decimal points.
    """
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).convert_dtypes()
    cells = frame.to_numpy(object, na_value="").T.tolist()
    columns = [[str(cell).strip() for cell in column] for column in cells]
    headings = [str(name).strip() for name in frame.columns]
    for names in required:
        if set(map(normalize_heading, headings)).isdisjoint(map(normalize_heading, names)):
            preview = ", ".join(headings[:12]) or "none"
            raise InputError(f"there is no column named {names[0]}; the columns are: {preview}")
    return TextTable(None, build_header(None, headings), columns, range(2, len(frame) + 2))


def find_header(file: Path, required: Sequence[Sequence[str]]) -> HeaderMatch:
    """Locate the first row that has one name from each entry of `required`.

    The required names determine the separator, the sheet and the header row without guessing.
    """
    required_keys = [set(map(normalize_heading, names)) for names in required]
    best_score, best_cells = (0, False, 0), list[str]()
    for text, separator, rows in _iterate_splits(file):
        for line, cells in islice(rows, MAX_TITLE_ROWS):
            keys = set(map(normalize_heading, cells))
            match_count = sum(bool(names & keys) for names in required_keys)
            if match_count == len(required_keys):
                return HeaderMatch(file, cells, line, rows, text, separator)
            score = (match_count, separator != " ", len(cells))
            if score > best_score:
                best_score, best_cells = score, cells
    keys = set(map(normalize_heading, best_cells))
    missing = [names[0] for names in required if keys.isdisjoint(map(normalize_heading, names))]
    preview = ", ".join(cell[:40] for cell in best_cells[:12])
    hint = f"its columns seem to be: {preview}" if best_cells else "the file is empty"
    raise HeaderNotFoundError(f"there is no column named {' or '.join(missing)}; {hint}", file)


def build_header(file: Path | None, cells: Sequence[str]) -> list[str]:
    """Return a heading for each header cell; reject duplicate names."""
    key, count = Counter(normalize_heading(cell) for cell in cells if cell).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} columns are named {key!r}; rename or delete the extra", file)
    # A table that pandas saved twice has both an empty heading and "Unnamed: 0".
    return [
        cell or f"Unnamed: {index}{'.1' if f'Unnamed: {index}' in cells else ''}"
        for index, cell in enumerate(cells)
    ]


def build_table(match: HeaderMatch) -> TextTable:
    """Read the rows below the header of `match`."""
    file, header_cells = match.file, match.cells
    numbered_rows = list(islice(match.rows, MAX_ROWS + 1))
    if len(numbered_rows) > MAX_ROWS:
        raise InputError(f"has more than {MAX_ROWS:,} rows; split it", file)
    if _has_r_row_names(match, numbered_rows):
        header_cells = ["", *header_cells]
    named_indices = [index for index, cell in enumerate(header_cells) if cell]
    names = [header_cells[index] for index in named_indices]
    width = named_indices[-1] + 1
    header = build_header(file, header_cells[:width])
    rows, lines = [], []
    for line, cells in numbered_rows:
        if any(cells[width:]):
            raise InputError(
                f"line {line} has more cells than the header has names; "
                "name every column, and quote any value that contains the separator",
                file,
            )
        row = cells[:width] + [""] * (width - len(cells))
        named_cells = row if len(names) == width else [row[index] for index in named_indices]
        if named_cells != names and any(named_cells):
            rows.append(row)
            lines.append(line)
    if not rows:
        raise InputError("has a header but no rows", file)
    columns = {
        heading: column
        for heading, cell, column in zip(
            header, header_cells, zip(*rows, strict=True), strict=False
        )
        if cell or any(column)
    }
    return TextTable(file, list(columns), list(columns.values()), lines)


def _has_r_row_names(match: HeaderMatch, rows: Sequence[NumberedRow]) -> bool:
    """Return whether rows start with a quoted number that has no header cell (R's write.table)."""
    return bool(_QUOTED_ROW_NUMBER.match(match.text, match.body_offset)) and (
        all(len(cells) == len(match.cells) + 1 and cells[0].isdecimal() for _, cells in rows)
        and len({cells[0] for _, cells in rows}) == len(rows)
        and any(cells[-1] for _, cells in rows)
    )


def _iterate_splits(file: Path) -> Iterator[tuple[str, str, Iterator[NumberedRow]]]:
    """Yield the text, separator and rows for each sheet or each candidate separator of `file`."""
    if file.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError("this spreadsheet format is not read; save it as .xlsx or CSV", file)
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        for rows in _read_sheets(file):
            yield "", "", _strip_rows(rows)
        return
    text = read_text(file, MAX_BYTES)
    for separator in SEPARATORS:
        yield text, separator, _strip_rows(_split_text(file, text, separator))


def _split_text(file: Path, text: str, separator: str) -> Iterator[NumberedRow]:
    lines = (match[0] for match in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    previous_line = 0
    try:
        for cells in reader:
            # An unclosed quotation mark merges the following rows into one cell.
            if reader.line_num > previous_line + 1 and any(
                cell.partition("\n")[2].count(separator) >= max(2, len(cells) - 1) for cell in cells
            ):
                raise InputError(
                    f"a quotation mark above line {reader.line_num} is not closed", file
                )
            previous_line = reader.line_num
            yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not valid CSV ({error})", file) from None


def _read_sheets(file: Path) -> list[list[NumberedRow]]:
    import openpyxl

    try:
        with file.open("rb") as stream:
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            return [
                [
                    (line, [_format_cell(cell) for cell in row])
                    for line, row in enumerate(sheet.iter_rows(), start=1)
                ]
                for sheet in workbook.worksheets
            ]
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", file) from None
    except Exception as error:  # openpyxl propagates the errors of its zip and XML parsers.
        raise InputError(f"is not a readable .xlsx workbook ({error})", file) from None


def _format_cell(cell: object) -> str:
    value = getattr(cell, "value", None)
    number_format = getattr(cell, "number_format", None) or ""
    if isinstance(value, int) and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))  # The format "000" displays 7 as 007.
    return "" if value is None else str(value)


def _strip_rows(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield the non-empty rows, with each cell stripped."""
    for line, cells in rows:
        stripped = [cell.strip().strip(INVISIBLE_CHARACTERS) for cell in cells]
        if any(stripped):
            yield line, stripped
