"""Offscreen views. Slicer's own displayable managers draw the slices and the 3D scene.

slicer-core has no plot or table view, so those two are drawn from their nodes by stand-ins.
"""

import numpy as np
import slicer
import vtk
from PySide6 import QtWidgets
from vtk.util.numpy_support import vtk_to_numpy


class _Offscreen:
    def __init__(self):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)

    def manage(self, factory, node, *managers):
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def render(self, width, height):
        """The picture as uint8[row from the top, column, RGB]."""
        self.window.SetSize(width, height)
        self.window.Render()
        pixels = vtk.vtkUnsignedCharArray()
        self.window.GetPixelData(0, 0, width - 1, height - 1, 0, pixels, 0)
        return vtk_to_numpy(pixels).reshape(height, width, 3)[::-1].copy()


class SliceView(_Offscreen):
    def __init__(self, name, orientation):
        super().__init__()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMRMLScene(slicer.mrmlScene)
        slicer.app.applicationLogic().GetSliceLogics().AddItem(self.logic)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetDefaultOrientation(orientation)
        self.node.SetOrientation(orientation)
        self.image, mapper = vtk.vtkActor2D(), vtk.vtkImageMapper()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        self.image.SetMapper(mapper)
        self.image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.image)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        self.manage(
            factory,
            self.node,
            "vtkMRMLSegmentationsDisplayableManager2D",
            "vtkMRMLModelSliceDisplayableManager",
            "vtkMRMLColorLegendDisplayableManager",
        )

    def render(self, width=400, height=400):
        self.window.SetSize(width, height)
        self.logic.ResizeSliceNode(width, height)
        connection = self.logic.GetImageDataConnection()
        self.image.GetMapper().SetInputConnection(connection)
        self.image.SetVisibility(connection is not None)
        return super().render(width, height)

    def get_pixel_positions(self, picture):
        """The world RAS position of each pixel of a picture just rendered."""
        rows, columns = np.indices(picture.shape[:2])
        xy = np.stack([columns, rows[::-1], np.zeros_like(rows), np.ones_like(rows)], axis=-1)
        return (xy @ slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()).T)[..., :3]


class ThreeDView(_Offscreen):
    def __init__(self):
        super().__init__()
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddViewNode("1")
        self.renderer.SetBackground(0.76, 0.76, 0.91)
        self.manage(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(),
            self.node,
            "vtkMRMLCameraDisplayableManager",
            "vtkMRMLSegmentationsDisplayableManager3D",
            "vtkMRMLModelDisplayableManager",
            "vtkMRMLColorLegendDisplayableManager",
        )

    def render(self, width=400, height=400):
        self.renderer.ResetCameraClippingRange()
        return super().render(width, height)


class PlotView(_Offscreen):
    def __init__(self):
        super().__init__()
        self.renderer.SetBackground(1, 1, 1)
        self.actor = vtk.vtkContextActor()
        self.renderer.AddActor(self.actor)
        self.chart, self.series_nodes, self.on_selection_changed = vtk.vtkChartXY(), [], None

    @property
    def node(self):
        return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode")

    def render(self, width=400, height=400):
        node = self.node.GetPlotChartNode()
        count = node.GetNumberOfPlotSeriesNodes() if node else 0
        series_nodes = [node.GetNthPlotSeriesNode(index) for index in range(count)]
        if series_nodes != self.series_nodes:  # Otherwise the plots keep their selections.
            self.series_nodes = series_nodes
            self.actor.GetScene().ClearItems()
            if node:
                self.chart = _build_chart(node)
                self.chart.AddObserver(
                    "SelectionChangedEvent", lambda *_: self.on_selection_changed()
                )
                self.actor.GetScene().AddItem(self.chart)
        return super().render(width, height)

    def click(self, x, y):
        """Click at data coordinates, with the buttons that qMRMLPlotView assigns by default."""
        self.render(1200, 1200)
        chart, event, position = self.chart, vtk.vtkContextMouseEvent(), []
        for index, (side, value) in enumerate(((vtk.vtkAxis.BOTTOM, x), (vtk.vtkAxis.LEFT, y))):
            axis = chart.GetAxis(side)
            ends = axis.GetPoint1()[index], axis.GetPoint2()[index]
            position.append(np.interp(value, (axis.GetMinimum(), axis.GetMaximum()), ends))
        chart.SetClickActionToButton(chart.SELECT, event.LEFT_BUTTON)
        chart.SetActionToButton(chart.PAN, event.LEFT_BUTTON)
        event.SetInteractor(interactor := vtk.vtkGenericRenderWindowInteractor())
        event.SetPos(vtk.vtkVector2f(*position))
        event.SetScenePos(vtk.vtkVector2f(*position))
        event.SetButton(event.LEFT_BUTTON)
        chart.MouseButtonPressEvent(event)
        chart.MouseButtonReleaseEvent(event)
        del interactor  # The event holds no reference to it.


class TableView:
    """Like qMRMLTableView, it persists, creates an item per cell, and fits its columns only when
    its node changes.
    """

    MAX_ROWS, MAX_CELLS = 500, 10_000

    def __init__(self, faults):
        self.widget, self._node, self._faults = QtWidgets.QTableWidget(), None, faults
        self._modified_time = None
        self.widget.verticalHeader().setDefaultSectionSize(22)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAddedEvent, self._observe_view_node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _observe_view_node(self, _scene, _event, node):
        if node.IsA("vtkMRMLTableViewNode"):
            node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda view, _: self.update(view))

    def update(self, view_node):
        node, widget = view_node.GetTableNode(), self.widget
        if node is self._node and node and node.GetMTime() == self._modified_time:
            return
        self._modified_time = node and node.GetMTime()
        shape = (node.GetNumberOfRows(), node.GetNumberOfColumns()) if node else (0, 0)
        if shape[0] > self.MAX_ROWS or shape[0] * shape[1] > self.MAX_CELLS:
            self._faults.append(f"A table of shape {shape} would freeze Slicer's table view")
        widget.setRowCount(min(shape[0], self.MAX_ROWS))
        widget.setColumnCount(shape[1])
        for column in range(shape[1]):
            name = node.GetColumnName(column)
            heading = QtWidgets.QTableWidgetItem(node.GetColumnTitle(name) or name)
            widget.setHorizontalHeaderItem(column, heading)
            for row in range(widget.rowCount()):
                item = QtWidgets.QTableWidgetItem(node.GetCellText(row, column))
                widget.setItem(row, column, item)
        if node is not self._node:
            self._node = node
            widget.resizeColumnsToContents()


def _build_chart(node):
    chart = vtk.vtkChartXY()
    chart.SetTitle(node.GetTitle())
    chart.GetTitleProperties().SetFontSize(node.GetTitleFontSize())
    chart.SetShowLegend(node.GetLegendVisibility())
    chart.GetLegend().SetLabelSize(node.GetLegendFontSize())
    for side, letter in ((vtk.vtkAxis.BOTTOM, "X"), (vtk.vtkAxis.LEFT, "Y")):
        axis = chart.GetAxis(side)
        axis.SetTitle(getattr(node, f"Get{letter}AxisTitle")())
        axis.GetTitleProperties().SetFontSize(node.GetAxisTitleFontSize())
        if not getattr(node, f"Get{letter}AxisRangeAuto")():
            axis.SetRange(*getattr(node, f"Get{letter}AxisRange")())
            axis.SetBehavior(vtk.vtkAxis.FIXED)
    for index in range(node.GetNumberOfPlotSeriesNodes()):
        series = node.GetNthPlotSeriesNode(index)
        plot = chart.AddPlot(vtk.vtkChart.LINE)
        table = series.GetTableNode().GetTable()
        plot.SetInputData(table, series.GetXColumnName(), series.GetYColumnName())
        plot.SetLabel(series.GetName())
        plot.SetColorF(*series.GetColor())
        plot.SetWidth(series.GetLineWidth())
        plot.GetPen().SetLineType(series.GetLineStyle())
        plot.SetMarkerStyle(series.GetMarkerStyle())
        plot.SetMarkerSize(series.GetMarkerSize())
    return chart
