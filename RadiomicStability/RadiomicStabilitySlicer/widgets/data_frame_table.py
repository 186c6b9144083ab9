"""A data frame in a table widget. Cells are written as they scroll into view."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import qt

from RadiomicStabilityLib import report
from RadiomicStabilitySlicer.widgets.form import block_signals, create_color_icon

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 1_000_000
"""The widget keeps a slot even for an unwritten cell. The export has every row."""
ROW_HEIGHT, MIN_COLUMN_WIDTH = 22, 30
FITTED_FEATURE_COUNT = 120
"""The feature column is written this far ahead, so that its width seldom changes on scrolling."""
Order = tuple[str, bool]
"""A column, and whether it ascends."""


class DataFrameTable:
    def __init__(self, table: Any) -> None:
        self._table = table
        self._rows: pd.DataFrame | None = None
        self._written: set[tuple[int, int]] = set()
        self._longest: dict[int, int] = {}
        table.verticalHeader().visible = False
        table.verticalHeader().defaultSectionSize = ROW_HEIGHT
        table.horizontalHeader().minimumSectionSize = MIN_COLUMN_WIDTH
        for bar in (table.verticalScrollBar(), table.horizontalScrollBar()):
            bar.connect("valueChanged(int)", self._write_view)
            bar.connect("rangeChanged(int,int)", self._write_view)  # The widget was resized.

    def show(self, rows: pd.DataFrame, order: Order | None) -> None:
        table, header, names = self._table, self._table.horizontalHeader(), [*rows.columns]
        has_new_columns = self._rows is None or names != list(self._rows)
        self._rows = None  # Emptying the widget scrolls it.
        if has_new_columns:
            table.horizontalScrollBar().value = 0
        with block_signals(table):
            # Changing the column count takes a time quadratic in the row count.
            table.rowCount, table.columnCount = 0, len(names)
            table.rowCount = len(rows)
            if has_new_columns:
                self._write_headings(names)
            table.scrollToTop()
        is_sorted = order is not None and order[0] in names
        header.setSortIndicatorShown(is_sorted)
        if order and is_sorted:
            direction = qt.Qt.AscendingOrder if order[1] else qt.Qt.DescendingOrder
            header.setSortIndicator(names.index(order[0]), direction)
        self._rows, self._written, self._longest = rows, set(), {}
        self._write_view()

    def _write_headings(self, names: list[str]) -> None:
        headings = [report.get_column_heading(name) for name in names]
        self._table.setHorizontalHeaderLabels([heading.title for heading in headings])
        for column_index, heading in enumerate(headings):
            self._table.horizontalHeaderItem(column_index).setToolTip(heading.description)

    def _write_view(self) -> None:
        if self._rows is None:
            return
        top, left = max(self._table.rowAt(0), 0), max(self._table.columnAt(0), 0)
        row_count = self._table.height // ROW_HEIGHT + 2
        column_count = self._table.width // MIN_COLUMN_WIDTH + 2
        bottom = top + max(row_count, FITTED_FEATURE_COUNT)
        view = self._rows.iloc[top:bottom, left : left + column_count]
        with block_signals(self._table):
            for column_index, (name, values) in enumerate(view.items(), left):
                cells = values.tolist()[: None if name == "feature" else row_count]
                lengths = [
                    self._write_cell(row, column_index, str(name), value)
                    for row, value in enumerate(cells, top)
                    if (row, column_index) not in self._written
                ]
                self._fit_column(column_index, max(lengths, default=0))

    def _write_cell(self, row: int, column_index: int, name: str, value: Any) -> int:
        """Write one cell, and return the length of its text."""
        self._written.add((row, column_index))
        item = qt.QTableWidgetItem(text := report.format_cell(name, value))
        if isinstance(value, str):
            item.setToolTip(f"<p>{html.escape(value)}</p>")
        if name == "verdict" and (color := report.VERDICT_COLORS.get(value)):
            item.setIcon(create_color_icon(report.convert_to_rgb(color)))
        self._table.setItem(row, column_index, item)
        return len(text)

    def _fit_column(self, column_index: int, length: int) -> None:
        """Fit a new column, and one that has come to a longer text than it had."""
        if length > self._longest.get(column_index, -1):
            self._longest[column_index] = length
            self._table.resizeColumnToContents(column_index)
