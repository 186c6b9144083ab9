"""Passes a click on a point of the module's plot to the tab that drew the plot."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer

from RadiomicStabilitySlicer.scene import plots

_SIGNAL = "dataSelected(vtkStringArray*,vtkCollection*)"


class PlotLink:
    def __init__(self) -> None:
        self._on_row: Callable[[int], Any] | None = None

    def set_handler(self, on_row: Callable[[int], Any] | None) -> None:
        """Call `on_row` with the row of each clicked point. None disconnects the plot views."""
        self._on_row = on_row
        for view in _list_plot_views():
            view.disconnect(_SIGNAL, self._on_selected)
            if on_row:
                view.connect(_SIGNAL, self._on_selected)

    def _on_selected(self, series_ids: Any, selections: Any) -> None:
        rows = [
            plots.get_point_row(series_id, selections.GetItemAsObject(index).GetValue(0))
            for index in range(series_ids.GetNumberOfValues())
            if plots.is_managed_series(series_id := series_ids.GetValue(index))
        ]
        if rows:
            # Each series keeps its selection, which the view would report with every later click.
            for view in _list_plot_views():
                view.RemovePlotSelections()
            if rows[0] is not None and self._on_row:
                self._on_row(rows[0])


def _list_plot_views() -> list[Any]:
    manager = slicer.app.layoutManager()  # It creates a view when a layout first needs it.
    count = manager.plotViewCount if manager else 0
    return [manager.plotWidget(index).plotView() for index in range(count)]


PLOT_LINK = PlotLink()
"""Shared by the tabs, as the plot is."""
