"""One feature in Slicer's plot view, with a series for each kind of perturbation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import slicer
from slicer.i18n import tr as _

from RadiomicStabilityLib import LESION_KEY_COLUMNS
from RadiomicStabilitySlicer.scene import contours, managed_nodes, tables

if TYPE_CHECKING:
    import pandas as pd

CHART, PARTS = "chart", "chart part"
REFERENCE_LINE_COLOR = (0.3, 0.3, 0.3)


def show_feature(rows: pd.DataFrame, title: str, marked: pd.Series | None) -> None:
    """Plot a feature's values, with one of them marked.

    One lesion's values are plotted in sequence; several lesions' against their baselines.
    """
    import pandas as pd

    managed_nodes.remove_nodes(PARTS)
    chart = managed_nodes.ensure_node(CHART, "vtkMRMLPlotChartNode", _("Stability plot"))
    chart.SetSaveWithScene(False)  # A click on the feature brings it back.
    is_single_lesion = len(rows.drop_duplicates(LESION_KEY_COLUMNS)) == 1
    label = rows["name"] if rows["subject"].nunique() == 1 else rows["subject"] + " " + rows["name"]
    points = pd.DataFrame(
        {"x": rows["baseline"], "y": rows["value"], "label": label, "row": rows.index}
    )
    points = points[rows["source"] != "original"].dropna()
    if is_single_lesion:
        points = points.loc[rows.loc[points.index, "source"].sort_values(kind="stable").index]
        points["x"] = np.arange(1.0, len(points) + 1)
        line_ends = pd.DataFrame({"x": [0.0, len(points) + 1.0], "y": rows["baseline"].iloc[0]})
    else:
        span = [rows["baseline"].min(), rows["baseline"].max()]
        line_ends = pd.DataFrame({"x": span, "y": span})
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        if len(points):
            reference_line = _add_series(
                chart,
                _("Baseline") if is_single_lesion else _("No change"),
                line_ends,
                REFERENCE_LINE_COLOR,
                0,
            )
            reference_line.SetLineStyle(reference_line.LineStyleSolid)
            reference_line.SetMarkerStyle(reference_line.MarkerStyleNone)
        if marked is not None:
            _add_series(
                chart, _("Largest change"), points.loc[[marked.name]], contours.HIGHLIGHT, 16
            )
        # Smaller series are drawn on top of larger ones.
        for kind, kind_points in sorted(
            points.groupby(rows["source"]), key=lambda pair: -len(pair[1])
        ):
            name, color = contours.get_style(str(kind))
            _add_series(chart, name, kind_points, color, 9 if is_single_lesion else 6)
        chart.SetTitle(title)
        chart.SetXAxisTitle(_("Perturbation") if is_single_lesion else _("Baseline value"))
        chart.SetYAxisTitle(_("Value") if is_single_lesion else _("Perturbed value"))
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(11)
        all_points = pd.concat([points, line_ends])
        chart.SetXAxisRangeAuto(False)
        chart.SetYAxisRangeAuto(False)
        chart.SetXAxisRange(
            *_compute_padded_range(all_points["x"], 0.6)
        )  # The legend stands at the right.
        chart.SetYAxisRange(*_compute_padded_range(all_points["y"], 0.06))
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActivePlotChartID(chart.GetID())
    logic.PropagatePlotChartSelection()


def is_managed_series(series_id: str) -> bool:
    """Return whether `show_feature` created the series node `series_id`."""
    series = slicer.mrmlScene.GetNodeByID(series_id)
    return series is not None and series.GetAttribute(managed_nodes.ROLE) == PARTS


def get_point_row(series_id: str, point_index: int) -> int | None:
    """Return the index, in the plotted rows, of a point; None if it is on the reference line."""
    table = slicer.mrmlScene.GetNodeByID(series_id).GetTableNode().GetTable()
    column = table.GetColumnByName("row")
    return int(column.GetValue(point_index)) if column else None


def clear_plot() -> None:
    managed_nodes.remove_nodes(CHART, PARTS)


def _add_series(
    chart: slicer.vtkMRMLPlotChartNode,
    name: str,
    points: pd.DataFrame,
    color: contours.Color,
    size: float,
) -> slicer.vtkMRMLPlotSeriesNode:
    points = points.iloc[[0, 0]] if len(points) == 1 else points  # VTK logs an error for one point.
    table = managed_nodes.add_node(
        PARTS, "vtkMRMLTableNode", _("Stability plot: {name}").format(name=name), transient=True
    )
    tables.fill_table(table, points)
    series = managed_nodes.add_node(PARTS, "vtkMRMLPlotSeriesNode", name, transient=True)
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetPlotType(series.PlotTypeScatter)
    series.SetXColumnName("x")
    series.SetYColumnName("y")
    series.SetLabelColumnName("label" if "label" in points else "")
    series.SetLineStyle(series.LineStyleNone)
    series.SetLineWidth(1)
    series.SetMarkerStyle(series.MarkerStyleCircle)
    series.SetMarkerSize(size)
    series.SetColor(*color)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


def _compute_padded_range(values: pd.Series, upper_margin: float) -> tuple[float, float]:
    low, high = np.nan_to_num([values.min(), values.max()]).tolist()
    span = (high - low) or abs(high) or 1.0
    return low - 0.06 * span, high + upper_margin * span
