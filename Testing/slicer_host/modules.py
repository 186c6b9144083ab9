"""Stand-ins for the layout manager, the DICOM database and the other modules that are used."""

from typing import ClassVar

import slicer
import vtk
from PySide6 import QtCore

from Testing.slicer_host.binding import make_stored_property


class qMRMLPlotView(QtCore.QObject):
    """Sends clicks to VTK's own chart, and reports the chart's selections as Slicer does."""

    dataSelected = QtCore.Signal(object, object)

    def __init__(self, parent, plot):
        super().__init__(parent)
        self._plot = plot
        plot.on_selection_changed = self._emit_selection

    def click_point(self, series, point_index):
        table = series.GetTableNode().GetTable()
        names = series.GetXColumnName(), series.GetYColumnName()
        self._plot.click(*(table.GetColumnByName(name).GetValue(point_index) for name in names))

    def RemovePlotSelections(self):
        self._plot.chart.RemovePlotSelections()

    def _emit_selection(self):
        series_ids, selections = vtk.vtkStringArray(), vtk.vtkCollection()
        for index, series in enumerate(self._plot.series_nodes):
            selection = self._plot.chart.GetPlot(index).GetSelection()
            if selection and selection.GetNumberOfValues():
                series_ids.InsertNextValue(series.GetID())
                selections.AddItem(selection)
        self.dataSelected.emit(series_ids, selections)


class qMRMLPlotWidget(QtCore.QObject):
    def __init__(self, plot):
        super().__init__()
        self._view = qMRMLPlotView(self, plot)

    def plotView(self):
        return self._view


class qSlicerLayoutManager(QtCore.QObject):
    """As in Slicer, it has a plot widget only once a layout has asked for one."""

    plotViewCount = QtCore.Property(int, lambda self: int(self._plot.node is not None))

    def __init__(self, plot):
        super().__init__()
        self._plot, self._widgets = plot, [qMRMLPlotWidget(plot)]

    def plotWidget(self, index):
        return self._widgets[: self.plotViewCount][index]


class qMRMLSegmentEditorWidget(QtCore.QObject):
    """Records its selection. Like the real one, it takes a volume only after a segmentation."""

    segmentation = volume = segment_id = None

    def setSegmentationNode(self, node):
        assert node.IsA("vtkMRMLSegmentationNode")
        self.segmentation = node

    def setSourceVolumeNode(self, node):
        assert self.segmentation
        self.volume = node

    def setCurrentSegmentID(self, segment_id):
        self.segment_id = segment_id

    def paint(self, labelmap):
        """Add `labelmap` to the selected segment, as the editor's effects do."""
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        logic.SetBinaryLabelmapToSegment(
            labelmap, self.segmentation, self.segment_id, logic.MODE_MERGE_MAX
        )


class ctkDICOMDatabase(QtCore.QObject):
    """Has one study and one series for each entry of `files_by_patient`."""

    isOpen = make_stored_property(bool, True)

    def __init__(self):
        super().__init__()
        self.files_by_patient = {}

    def patients(self):
        return [str(index) for index in range(len(self.files_by_patient))]

    def fieldForPatient(self, field, patient):
        return {"PatientID": list(self.files_by_patient)[int(patient)]}[field]

    def nameForPatient(self, patient):
        return "Anonymous"

    def studiesForPatient(self, patient):
        return [f"study {patient}"]

    def seriesForStudy(self, study):
        return [study.replace("study", "series")]

    def filesForSeries(self, series):
        files = list(self.files_by_patient.values())[int(series.removeprefix("series "))]
        return list(map(str, files))


class SegmentStatisticsPluginBase:
    def __init__(self):
        self.name, self.title, self.keys, self.defaultKeys = "", "", [], []
        self.parameterNode = None

    @staticmethod
    def createMeasurementInfo(name, title, description, units):
        return {"name": name, "title": title, "description": description, "units": units}

    def getParameterNode(self):
        return self.parameterNode

    def getRequestedKeys(self):
        get_parameter, prefix = self.parameterNode.GetParameter, type(self).__name__
        return [key for key in self.keys if get_parameter(f"{prefix}.{key}.enabled") == "True"]


class SegmentStatisticsLogic:
    registeredPlugins: ClassVar = []

    @classmethod
    def registerPlugin(cls, plugin):
        assert isinstance(plugin, SegmentStatisticsPluginBase)
        assert not any("." in key for key in plugin.keys)
        cls.registeredPlugins.append(type(plugin))
