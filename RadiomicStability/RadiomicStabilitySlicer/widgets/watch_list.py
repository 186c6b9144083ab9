"""The watch list: a dock whose features update while a segment is edited in another module."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

import RadiomicStabilityLib as rs
from RadiomicStabilitySlicer.logic.jobs import get_sensitivity_worker, get_shared_worker
from RadiomicStabilitySlicer.logic.patient import Patient
from RadiomicStabilitySlicer.widgets.data_frame_table import DataFrameTable
from RadiomicStabilitySlicer.widgets.form import Checklist, Form
from RadiomicStabilitySlicer.widgets.job_monitor import JobMonitor, create_delay_timer
from RadiomicStabilitySlicer.worker import dependencies
from RadiomicStabilitySlicer.worker.client import Job, WorkerError

DEFAULT_FEATURES = ("shape_VoxelVolume", "firstorder_Mean", "firstorder_Entropy", "glcm_Contrast")
VALUE_DELAY_MILLISECONDS = 20
SENSITIVITY_DELAY_MILLISECONDS = 700
"""Sensitivity takes longer than a value, so it waits for a pause in the edits."""
# Without these, a value depends only on the voxels near the mask.
_FULL_IMAGE_OPTIONS = {"settings", "params", "extraction"}
_CROP_MARGIN_MM = 10


class WatchList(Form):
    def __init__(self, get_inputs: Callable[[], tuple[Patient, dict[str, Any]]]) -> None:
        """`get_inputs` returns the selected patient and the panel's options."""
        super().__init__("Watch", None)
        self._get_inputs = get_inputs
        self._revision = 0
        """Counts the changes of the inputs, to recognize a result that is out of date."""
        self.values: dict[str, float] = {}
        self._table = DataFrameTable(self.ui.watchTable)
        self._features = Checklist(self.ui.watchList)
        self._features.set_items(
            {name: (name, None) for name in rs.DEFAULT_NAMES}, DEFAULT_FEATURES
        )
        self.bind_choice_to_scene("features", self._features, self.request_update)
        self.ui.watchSearchEdit.connect("textChanged(QString)", self._features.filter_items)
        self._value_monitor = JobMonitor(self.widget)
        self._sensitivity_monitor = JobMonitor(self.widget)
        self._value_timer = create_delay_timer(
            self.widget, VALUE_DELAY_MILLISECONDS, self._start_values
        )
        self._sensitivity_timer = create_delay_timer(
            self.widget, SENSITIVITY_DELAY_MILLISECONDS, self._start_sensitivity
        )
        self._dock = qt.QDockWidget(_("Radiomic watch list"), slicer.util.mainWindow())
        self._dock.objectName = "RadiomicStabilityWatchList"
        self._dock.setWidget(self.widget)
        self._dock.visible = False
        self._dock.connect("visibilityChanged(bool)", self.request_update)

    def show(self) -> None:
        if not self._dock.visible:
            slicer.util.mainWindow().addDockWidget(qt.Qt.RightDockWidgetArea, self._dock)
            self._dock.visible = True
        self.request_update()

    def hide(self) -> None:
        self._dock.visible = False
        self._stop_jobs()

    def remove(self) -> None:
        self.hide()
        self._dock.deleteLater()

    def request_update(self) -> None:
        """Schedule an update. Edits that arrive during a job lead to one more job."""
        if not self._dock.visible:
            self._stop_jobs()
            return
        self._revision += 1
        self._sensitivity_timer.stop()
        self._value_timer.start()

    def _stop_jobs(self) -> None:
        for timer in (self._value_timer, self._sensitivity_timer):
            timer.stop()
        for monitor in (self._value_monitor, self._sensitivity_monitor):
            monitor.stop()
        get_sensitivity_worker().stop()

    def _start_values(self) -> None:
        if self._value_monitor.job is None:
            self._run(self._submit_values)

    def _start_sensitivity(self) -> None:
        if self._sensitivity_monitor.job is None:
            self._run(self._submit_sensitivity)
        else:
            self._sensitivity_timer.start()

    def _submit_values(self) -> None:
        patient, options = self._get_inputs()
        (self._name, mask), *_others = patient.masks.items()
        if not self._features.value:
            raise rs.InputError(_("Check the features to watch."))
        if dependencies.find_missing():
            raise rs.InputError(_("Install the Python packages in the Radiomic Stability module."))
        options |= {"features": self._features.value}
        self._case = {"image": patient.image, "mask": mask, **options}
        image = patient.image
        if not options.keys() & _FULL_IMAGE_OPTIONS:
            image = image.crop(mask.box.pad_by(image.grid.count_voxels_spanning(_CROP_MARGIN_MM)))
        arguments = {"image": image, "masks": mask, **options}
        job = get_shared_worker().submit("extract", arguments, is_background=True)
        self._value_monitor.start(job, partial(self._on_values_done, self._revision))

    def _submit_sensitivity(self) -> None:
        job = get_sensitivity_worker().submit("measure_sensitivity", self._case, is_background=True)
        self._sensitivity_monitor.start(job, partial(self._on_sensitivity_done, self._revision))

    def _on_values_done(self, revision: int, job: Job) -> None:
        has_values = self._run(lambda: self._show_values(job.wait()))
        if revision != self._revision:
            self._value_timer.start()
        elif has_values:
            self._sensitivity_timer.start()

    def _on_sensitivity_done(self, revision: int, job: Job) -> None:
        if revision == self._revision:
            status = _("{name}. SD and CV under perturbation.").format(name=self._name)
            self._run(lambda: self._fill_table(job.wait(), status))

    def _show_values(self, columns: dict[str, list[Any]]) -> None:
        self.values = {
            name: values[0] for name, values in columns.items() if name not in ("mask", "binning")
        }
        self._fill_table({}, _("{name}. Measuring sensitivity...").format(name=self._name))

    def _fill_table(self, sensitivity: dict[str, dict[str, float]], status: str) -> None:
        import pandas as pd

        columns: dict[str, list[Any]] = {
            "feature": [*self.values],
            "value": [*self.values.values()],
        }
        for column in ("sd", "cv"):
            columns[column] = [
                sensitivity.get(name, {}).get(column, math.nan) for name in self.values
            ]
        self._table.show(pd.DataFrame(columns), None)
        self.ui.watchLabel.text = status

    def _run(self, action: Callable[[], None]) -> bool:
        """Run `action`, display any error in place of the values, and return its success."""
        try:
            action()
        except (rs.InputError, WorkerError) as error:
            self.values = {}
            self._fill_table({}, f"\u26a0 {error}")
            return False
        return True
