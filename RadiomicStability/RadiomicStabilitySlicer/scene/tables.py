"""Data frames as table nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from RadiomicStabilityLib.report import format_cell, get_column_heading
from RadiomicStabilitySlicer.scene import managed_nodes

if TYPE_CHECKING:
    import pandas as pd

ROLE = "table"
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 500, 125, 5_000
"""The limits of Slicer's table view, which blocks the window for a time quadratic in its rows."""


def fill_table(node: slicer.vtkMRMLTableNode, frame: pd.DataFrame) -> slicer.vtkMRMLTableNode:
    """Replace the node's columns. Numbers stay numbers, so that they sort and plot."""
    table = vtk.vtkTable()
    for name, values in frame.items():
        if values.dtype.kind in "iuf":
            column = numpy_to_vtk(values.to_numpy(dtype=float, na_value=float("nan")), deep=True)
        else:
            column = vtk.vtkStringArray()
            for text in values.to_numpy(dtype=object, na_value=""):
                column.InsertNextValue(str(text))
        column.SetName(str(name))
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def get_row_limit(column_count: int) -> int:
    """Return the number of rows that the layout's table view displays."""
    return min(MAX_ROWS, MAX_CELLS // max(1, min(column_count, MAX_COLUMNS)))


def show_table(frame: pd.DataFrame, name: str) -> slicer.vtkMRMLTableNode:
    """Replace the table in the layout's view with the first cells of `frame`, and return its node.

    The cells are text, as the panel displays them: the view has no number format.
    """
    import pandas as pd

    rows = frame.iloc[: get_row_limit(frame.shape[1]), :MAX_COLUMNS]
    texts = {
        column: [format_cell(str(column), value) for value in values.tolist()]
        for column, values in rows.items()
    }
    # Always a new node, because the view fits its columns only when its node changes.
    previous_nodes = managed_nodes.find_nodes(ROLE)
    node = add_table(pd.DataFrame(texts, dtype=object), name)
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActiveTableID(node.GetID())
    logic.PropagateTableSelection()
    for previous_node in previous_nodes:
        slicer.mrmlScene.RemoveNode(previous_node)
    return node


def add_table(frame: pd.DataFrame, name: str) -> slicer.vtkMRMLTableNode:
    """Add a node with all of `frame` and its columns' titles. `show_table` removes it."""
    node = managed_nodes.add_node(ROLE, "vtkMRMLTableNode", name)
    with slicer.util.NodeModify(node):
        fill_table(node, frame)
        for column in map(str, frame.columns):
            title, description = get_column_heading(column)
            node.SetColumnTitle(column, title)
            node.SetColumnDescription(column, description)
    return node
