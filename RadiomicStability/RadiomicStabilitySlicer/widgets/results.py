"""A result's tables: sorted, searched and filtered, here and in the layout's table view."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

import RadiomicStabilityLib as rs
from RadiomicStabilityLib import FeatureName, InputError, find_unused_path, report
from RadiomicStabilitySlicer.logic.measurements import FeatureSelection
from RadiomicStabilitySlicer.scene import hierarchy, tables
from RadiomicStabilitySlicer.widgets import data_frame_table, search
from RadiomicStabilitySlicer.widgets.form import Choice, Form, block_signals
from RadiomicStabilitySlicer.widgets.status_panel import StatusPanel
from RadiomicStabilitySlicer.widgets.summary import SummaryLabels

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib import Result

TableReader = Callable[[], "pd.DataFrame"]
_FILTERS = {
    "class": _("All classes"),
    "verdict": _("All verdicts"),
    "source": _("All sources"),
    "binning": _("All binnings"),
}


class Results(Form):
    def __init__(
        self, parent: Any, status_panel: StatusPanel, plot: Callable[[FeatureSelection], str]
    ) -> None:
        """`plot` shows a feature and returns a caption."""
        super().__init__("Results", parent)
        ui = self.ui
        self.result: Result | None = None
        self.volume: Any = None
        """The volume under which the table node is grouped, if the tables are one patient's."""
        self._status_panel, self._plot = status_panel, plot
        self._summary = SummaryLabels(self.widget, ui.summaryLabel, ui.detailsLabel)
        self._order: data_frame_table.Order | None = None
        self.selected: FeatureSelection | None = None
        self._table = Choice(
            ui.tableBox, {}, lambda: status_panel.run_with_error_display(self._open_table)
        )
        self._filters = {
            name: Choice(getattr(ui, f"{name}Box"), {}, self._fill_views) for name in _FILTERS
        }
        ui.searchEdit.connect("textChanged(QString)", self._fill_views)
        self._table_view = data_frame_table.DataFrameTable(ui.table)
        ui.table.horizontalHeader().connect("sectionClicked(int)", self._sort)
        ui.table.connect("currentCellChanged(int,int,int,int)", self._on_row_selected)
        status_panel.connect_button(ui.reportButton, self._open_report)
        status_panel.connect_button(ui.exportButton, self._export)
        self.clear()

    def clear(self) -> None:
        self.result = self.selected = None
        self._summary.show(None)
        self.widget.visible = False

    def show(
        self,
        result: Result,
        title: str,
        extra_tables: Mapping[str, TableReader] | None = None,
        study: Result | None = None,
    ) -> None:
        """If `result` is a substudy, `study` is the result whose report and files are offered."""
        self._study = study or result
        # One patient's few lesions get ICCs but seldom verdicts.
        initial_table = "stability" if result.metadata.kind == "case" else "verdicts"
        initial_table = "models" if "models" in result.table_names else initial_table
        readers = {name: partial(result.table, name) for name in result.table_names}
        self._set_tables(
            result,
            readers | dict(extra_tables or {}),
            initial_table,
            _("Results: {title}").format(title=title),
        )

    def show_frames(self, frames: dict[str, pd.DataFrame], initial_table: str, title: str) -> None:
        """Tables that are no part of a result, such as those of a check."""
        self._set_tables(
            None, {name: frame.copy for name, frame in frames.items()}, initial_table, title
        )

    def _set_tables(
        self,
        result: Result | None,
        readers: Mapping[str, TableReader],
        initial_table: str,
        title: str,
    ) -> None:
        self.result, self.selected, self._readers = result, None, readers
        names = sorted(readers, key=[*report.TABLE_TITLES, *readers].index)
        self._table.set_items({name: _get_table_title(name) for name in names})
        self._table.value = initial_table
        self.ui.section.text = title.replace("&", "&&")
        self.ui.reportButton.visible = bool(
            result and (self._study.folder / "report.html").exists()
        )
        with block_signals(self.ui.searchEdit):
            self.ui.searchEdit.text = ""
        self._summary.show(result)
        self._open_table()
        self.widget.visible = True

    def select_first(self) -> None:
        self.ui.table.selectRow(0)

    def set_caption(self, caption: str) -> None:
        self.ui.captionLabel.text = caption

    def replot(self) -> None:
        if self.result and self.selected:
            self.set_caption(self._plot(self.selected))

    def _open_table(self) -> None:
        rows = self._readers[self._table.value]()
        rows = self._rows = _shorten_paths(rows) if self._table.value == "manifest" else rows
        can_plot = self.result is not None and "feature" in rows
        self.ui.captionLabel.text = _("Click a feature to plot it.") if can_plot else ""
        self._keys = rows[rows.columns.intersection(list(_FILTERS))].copy()
        if "feature" in rows:
            self._keys["class"] = rows["feature"].map(lambda name: FeatureName.parse(name).family)
        for name, choice in self._filters.items():
            values = (
                [value for value in self._keys[name].unique() if value]
                if name in self._keys
                else []
            )
            titles = {value: report.format_cell(name, value) for value in values}
            choice.set_items({None: _FILTERS[name], **titles})
            choice.box.visible = len(values) > 1
        self._filters["binning"].value = self.result and self.result.primary_binning
        if {"feature", "source"} <= set(rows) and len(rows):
            # A row per feature to begin with; real raters outrank simulated readers.
            first, has_raters = rows["source"].iloc[0], (rows["source"] == "rater").any()
            self._filters["source"].value = "rater" if first == "contour" and has_raters else first
        self._order = ("cv", False) if "cv" in rows else None
        self._fill_views()

    def _sort(self, index: int) -> None:
        column = self._columns[index]
        self._order = column, self._order != (column, True)
        self._fill_views()

    def _find_matching_rows(self) -> pd.Index:
        """The rows to show, in order. No cell is copied, since a table may have millions."""
        is_match = np.ones(len(self._rows), dtype=bool)
        for name, choice in self._filters.items():
            if choice.value is not None:
                is_match &= (self._keys[name] == choice.value).to_numpy()
        for word in self.ui.searchEdit.text.casefold().split():
            is_match &= search.match_rows(self._rows, word)
        if self._order is None:
            return self._rows.index[is_match]
        column, ascending = self._order
        return self._rows[column][is_match].sort_values(ascending=ascending, kind="stable").index

    def _fill_views(self) -> None:
        matches = self._matches = self._find_matching_rows()
        names = report.order_columns(self._rows.columns)
        in_view = self._get_leading_rows(names, tables.get_row_limit(len(names)))
        title = _("Stability: {title}").format(title=_get_table_title(self._table.value))
        node = tables.show_table(in_view, title)
        hierarchy.group_outputs(self.volume, node)
        fixed = [name for name in ("source", "binning") if self._filters[name].value is not None]
        constant_columns = [
            name for name in ("subject", "lesion") if self._is_constant_column(name)
        ]
        self._columns = [name for name in names if name not in fixed + constant_columns]
        shown = self._get_leading_rows(
            self._columns, data_frame_table.MAX_CELLS // max(1, len(self._columns))
        )
        match_count, row_count = len(matches), len(self._rows)
        sentences = [
            _("{match_count:,} of {row_count:,} rows.").format(
                match_count=match_count, row_count=row_count
            )
        ]
        if len(shown) < match_count:
            sentences.append(_("The first {count:,} are here.").format(count=len(shown)))
        if len(in_view) < match_count:
            sentences.append(
                _("The table view has the first {count:,}.").format(count=len(in_view))
            )
        if len(names) > tables.MAX_COLUMNS:
            sentences.append(
                _("The table view has the first {count} columns.").format(count=tables.MAX_COLUMNS)
            )
        self.ui.countLabel.text = " ".join(sentences)
        self._table_view.show(shown, self._order)

    def _get_leading_rows(self, names: list[str], row_count: int) -> pd.DataFrame:
        return self._rows.loc[self._matches[:row_count]][names]

    def _is_constant_column(self, name: str) -> bool:
        """Return whether the column `name` has one value in the entire study."""
        lesions = self.result.metadata.lesions if self.result else []
        return name in self._rows and len({getattr(lesion, name) for lesion in lesions}) == 1

    def _on_row_selected(self, index: int) -> None:
        if self.result and index >= 0:
            row = self._rows.loc[self._matches[index]].to_dict()
            if row.get("feature") in self.result.metadata.features:
                metadata, binning = self.result.metadata, row.get("binning", "")
                binning = binning if binning in metadata.binnings else self.result.primary_binning
                filters = {name: row[name] for name in ("lesion", *metadata.by) if name in row}
                self.selected = FeatureSelection(row["feature"], binning, filters)
                self._status_panel.run_with_error_display(self.replot)

    def _open_report(self) -> None:
        assert self.result
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._study.folder / "report.html")))

    def _export(self) -> None:
        parent_directory = qt.QFileDialog.getExistingDirectory(
            slicer.util.mainWindow(), _("Export tables to")
        )
        if not parent_directory:
            return
        directory = find_unused_path(Path(parent_directory), "stability-tables-")
        try:
            directory.mkdir()
            stored_names = self._study.table_names if self.result else []
            for name in stored_names:
                shutil.copyfile(self._study.folder / f"{name}.csv", directory / f"{name}.csv")
            for name in self._readers.keys() - stored_names:
                rs.write_table(directory / f"{name}.csv", self._readers[name]())
        except OSError as error:
            raise InputError(
                _("The export failed: {strerror}.").format(strerror=error.strerror), error.filename
            ) from error
        self._status_panel.set_status(
            _("The tables are in {directory}.").format(directory=directory)
        )


def _get_table_title(name: str) -> str:
    return report.TABLE_TITLES.get(name, report.format_title(name))


def _shorten_paths(manifest: pd.DataFrame) -> pd.DataFrame:
    """Return `manifest` without the directory that all its images and masks have in common."""
    files = manifest.filter(["image", "mask"])
    try:
        directory = os.path.commonpath([Path(file).parent for file in files.to_numpy().flat])
    except ValueError:  # There are no rows, or the files are on several drives.
        return manifest
    return manifest.assign(
        **{str(name): [os.path.relpath(file, directory) for file in files[name]] for name in files}
    )
