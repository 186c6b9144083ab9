"""The two tabs, synchronized with the scene as it is closed, loaded and saved."""

from __future__ import annotations

import pkgutil
from typing import Any

import slicer
import vtk

from RadiomicStabilitySlicer.logic.module_logic import Logic
from RadiomicStabilitySlicer.scene import views
from RadiomicStabilitySlicer.widgets.form import Form
from RadiomicStabilitySlicer.widgets.job_monitor import JobMonitor
from RadiomicStabilitySlicer.widgets.packages import Installer
from RadiomicStabilitySlicer.widgets.patient_tab import PatientTab
from RadiomicStabilitySlicer.widgets.plot_link import PLOT_LINK
from RadiomicStabilitySlicer.widgets.study_tab import StudyTab
from RadiomicStabilitySlicer.worker import dependencies
from RadiomicStabilitySlicer.worker.thread_runner import ThreadRunner

_PREVIEW_IMPORTS: tuple[str, ...] = ("scipy.ndimage",)
_RESULT_IMPORTS = (
    "pandas",
    "scipy.spatial",
    # The classes that the worker's replies are unpickled to.
    "RadiomicStabilityLib:InfluenceMap",
    "RadiomicStabilityLib:FeatureMapStability",
    "RadiomicStabilityLib:CheckResult",
    "RadiomicStabilityLib:Calibration",
    "RadiomicStabilityLib:SettingsComparison",
)


class MainPanel(Form):
    def __init__(self, parent: Any, logic: Logic) -> None:
        super().__init__("RadiomicStability", parent)
        self.logic = logic
        self.installer = Installer(self.ui, logic, self._show_saved_results)
        self.patient = PatientTab(self.ui.patientTab, logic, self.installer)
        self.study = StudyTab(self.ui.studyTab, logic, self.installer)
        self._import_monitor = JobMonitor(self.widget)
        self._tabs = (self.patient, self.study)
        self.ui.tabs.connect("currentChanged(int)", self._switch_tab)
        self._replacing_scene = self._is_entered = self._resumes_layout = False
        scene = slicer.mrmlScene
        self._observers = [
            # Around the node selectors, which react to the same events at priority 0.
            scene.AddObserver(scene.StartCloseEvent, self._on_scene_replacing, 10.0),
            scene.AddObserver(scene.StartImportEvent, self._on_scene_replacing, 10.0),
            scene.AddObserver(scene.EndBatchProcessEvent, self._on_batch_ended, -10.0),
            scene.AddObserver(scene.NodeAddedEvent, self._on_node_added, 20.0),
        ]
        self.restore()

    def restore(self) -> None:
        for tab in self._tabs:
            tab.restore()
        self._show_saved_results()
        has_result = any(tab.results.result for tab in self._tabs)
        self._resumes_layout = has_result and views.is_layout_selected()
        if self._is_entered and self._resumes_layout:
            views.show_layout()

    def enter(self) -> None:
        self._is_entered = True
        if self._resumes_layout:
            views.show_layout()
        self.installer.refresh()
        self._switch_tab()
        names = _PREVIEW_IMPORTS
        if not dependencies.find_missing():
            self.patient.status_panel.run_with_error_display(self.logic.worker.start)
            names += _RESULT_IMPORTS
        # Imported while the user selects the inputs, and not when the first result arrives.
        job = ThreadRunner("", lambda: [*map(pkgutil.resolve_name, names)]).job
        self._import_monitor.start(job, lambda _job: None)

    def exit(self) -> None:
        self._is_entered, self._resumes_layout = False, views.is_layout_selected()
        views.restore_layout()
        self.patient.stop_previewing()

    def cleanup(self) -> None:
        for tag in self._observers:
            slicer.mrmlScene.RemoveObserver(tag)
        self.patient.suspend()
        self.patient.watch_list.remove()
        PLOT_LINK.set_handler(None)
        for tab in self._tabs:
            tab.status_panel.cancel()
            tab.results.clear()
        self.logic.worker.stop()
        views.restore_layout()

    def _show_saved_results(self) -> None:
        if not dependencies.find_missing():
            for tab in reversed(self._tabs):
                tab.status_panel.run_with_error_display(tab.show_saved_result)

    def _switch_tab(self) -> None:
        self.patient.stop_previewing()
        self.study.suggest_manifest(self.patient.last_manifest)
        for tab in self._tabs:
            tab.legend.refresh()
        self.patient.refresh_overlays()

    def _on_scene_replacing(self, *_: Any) -> None:
        self._replacing_scene = True
        self.patient.suspend()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, _scene: Any, _event: str, node: Any) -> None:
        # Node IDs are reused, so any new input can have an ID that is still hidden.
        if node.IsA("vtkMRMLVolumeNode") or node.IsA("vtkMRMLSegmentationNode"):
            self.patient.selection.hide_outputs()

    def _on_batch_ended(self, *_: Any) -> None:
        if self._replacing_scene:
            self._replacing_scene = False
            # The scene does this only after this event, when `restore` has replaced the table node.
            slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(slicer.mrmlScene)
            self.restore()
