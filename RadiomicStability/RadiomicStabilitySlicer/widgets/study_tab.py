"""The Study tab."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _

import RadiomicStabilityLib as rs
from RadiomicStabilityLib import Result, find_unused_path
from RadiomicStabilityLib.protocols import DEFAULT_PROTOCOL
from RadiomicStabilitySlicer.logic import display, measurements
from RadiomicStabilitySlicer.logic.measurements import (
    FeatureSelection,
    find_largest_change,
    get_feature_values,
)
from RadiomicStabilitySlicer.logic.module_logic import Logic
from RadiomicStabilitySlicer.scene import plots, state, views
from RadiomicStabilitySlicer.widgets.base_tab import Tab
from RadiomicStabilitySlicer.widgets.cohort_builder import CohortBuilder
from RadiomicStabilitySlicer.widgets.form import (
    Choice,
    configure_directory_picker,
    configure_file_picker,
    get_entered_path,
)
from RadiomicStabilitySlicer.widgets.packages import Installer
from RadiomicStabilitySlicer.worker.client import Job
from RadiomicStabilitySlicer.worker.thread_runner import ThreadRunner

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib import Calibration, CheckResult

DISPLAYED_STUDY_KEY = "studyOnShow"
ICC_FORM_TITLES = {
    None: _("ICC form: by the design"),
    "1,1": _("ICC(1,1): one-way"),
    "A,1": _("ICC(A,1): agreement"),
    "C,1": _("ICC(C,1): consistency"),
    "1,k": _("ICC(1,k): one-way, of the mean"),
    "A,k": _("ICC(A,k): agreement, of the mean"),
    "C,k": _("ICC(C,k): consistency, of the mean"),
}


class StudyTab(Tab):
    def __init__(self, parent: Any, logic: Logic, installer: Installer) -> None:
        actions = {
            "checkButton": self._check,
            "calibrateButton": self._calibrate,
            "compareButton": self._compare,
            "extractCohortButton": self._extract_cohort,
            "exportMasksButton": self._export_masks,
            "runButton": self._run,
            "openButton": self._open,
            "redoButton": self._redo,
        }
        super().__init__("Study", parent, logic, installer, actions)
        ui = self.ui
        self._read_job: Job | None = None
        self.options.ui.section.collapsed = True
        self.subject = Choice(
            ui.subjectBox, {}, lambda: self.status_panel.run_with_error_display(self._show_subject)
        )
        self._study: Result | None = None
        self._substudy = Choice(
            ui.substudyBox,
            {},
            lambda: self.status_panel.run_with_error_display(self._switch_substudy),
        )
        self.form = Choice(ui.formBox, ICC_FORM_TITLES)
        self._cohort_builder = CohortBuilder(self, self._show_scan)
        self.status_panel.connect_button(ui.mostMovedButton, self._show_largest_change)
        configure_file_picker(ui.manifestPath)
        configure_file_picker(ui.signaturePath)
        configure_directory_picker(ui.outPath)
        for name in ("manifestPath", "outPath", "toleranceEdit", "signaturePath"):
            self.bind_to_scene(name, "")

    def restore(self) -> None:
        self.status_panel.cancel_local_job()
        super().restore()
        self._cohort_builder.restore()
        self.on_options_changed()
        self._hide_result_rows()

    def on_options_changed(self) -> None:
        self.ui.toleranceEdit.enabled = self.options.protocol.value == DEFAULT_PROTOCOL

    def suggest_manifest(self, manifest: Path | None) -> None:
        """Name a manifest, unless the user has."""
        if manifest and not get_entered_path(self.ui.manifestPath):
            self.ui.manifestPath.currentPath = str(manifest)

    def _hide_result_rows(self) -> None:
        for row in (self.ui.subjectRow, self.ui.redoRow, self.ui.exportRow, self.ui.substudyBox):
            row.visible = False

    def show_saved_result(self) -> None:
        if directory := state.load_value(DISPLAYED_STUDY_KEY):
            self._list_result(Result(directory))

    def plot(self, selection: FeatureSelection) -> str:
        result = self.results.result
        assert result
        if measurements.is_slow_to_read(result) and not self.status_panel.is_running:
            read = partial(measurements.get_labeled_measurements, result, selection.binning)
            self._read_job = ThreadRunner(_("Reading the feature values"), read).job
            self.status_panel.monitor_background_job(self._read_job, self._on_values_read)
        elif not self._is_reading():
            return display.show_feature(result, selection)
        return self.results.ui.captionLabel.text

    def _is_reading(self) -> bool:
        return self._read_job is not None and not self._read_job.done

    def _on_values_read(self, _unused: Any) -> None:
        self._read_job = None
        self.results.replot()

    def _get_manifest(self) -> Path:
        manifest = get_entered_path(self.ui.manifestPath)
        if manifest is None:
            raise rs.InputError(
                _("Choose a manifest: a table with the columns subject, image and mask.")
            )
        return manifest

    def _get_options(self) -> dict[str, Any]:
        is_standard = self.options.protocol.value == DEFAULT_PROTOCOL
        study_options = {
            "tolerance_mm": is_standard
            and rs.parse_number_list(self.ui.toleranceEdit.text, "contour tolerance"),
            "signature": get_entered_path(self.ui.signaturePath),
        }
        return self.options.get_values() | {
            name: value for name, value in study_options.items() if value
        }

    def _show_frames(self, frames: dict[str, pd.DataFrame], initial_table: str, title: str) -> None:
        self.results.show_frames(frames, initial_table, title)
        self._hide_result_rows()
        self.collapse_inputs()

    def _show_scan(self, manifest: Path, frames: dict[str, pd.DataFrame]) -> None:
        self.ui.manifestPath.currentPath = str(manifest)
        self._cohort_builder.ui.section.collapsed = True
        self._show_frames(frames, "manifest", manifest.name)
        rows, problem_count = frames["manifest"], len(frames["problems"])
        subject_count = rows["subject"].nunique()
        self.status_panel.set_status(
            _(
                "Rows: {count}. Subjects: {subject_count}. Review them, then click Run study."
            ).format(count=len(rows), subject_count=subject_count),
            _("\u26a0 See Problems and notes ({problem_count}).").format(
                problem_count=problem_count
            )
            if problem_count
            else "",
        )

    def _check(self) -> None:
        manifest, options = self._get_manifest(), self._get_options()
        self.installer.ensure_packages()
        self.status_panel.monitor_job(self.logic.startCheck(manifest, **options), self._show_check)

    def _show_check(self, check: CheckResult) -> None:
        frames = {"cases": check.cases, "problems": check.problems}
        self._show_frames(frames, "problems" if check.failed_rows else "cases", _("Check"))
        minutes, gigabytes = check.seconds / 60, check.memory_bytes / 1e9
        duration = (
            _("about {minutes:.0f} min").format(minutes=minutes)
            if minutes >= 1
            else _("under 1 min")
        )
        self.status_panel.set_status(
            _("{failed_rows} of {count} rows would fail.").format(
                failed_rows=check.failed_rows, count=len(check.cases)
            ),
            _(
                "Measuring would take {duration} on {workers} cores, with up to "
                "{gigabytes:.1f} GB each."
            ).format(duration=duration, workers=check.workers, gigabytes=gigabytes),
        )

    def _calibrate(self) -> None:
        manifest, options = self._get_manifest(), self.options.get_values()
        out = find_unused_path(manifest.parent, f"{manifest.stem}-readers-", ".yaml")
        self.installer.ensure_packages()
        job = self.logic.startCalibration(manifest, out, **options)
        self.status_panel.monitor_job(
            job, lambda calibration: self._show_calibration(calibration, out)
        )

    def _show_calibration(self, calibration: Calibration, file: Path) -> None:
        frames = {
            "real_and_simulated_readers": calibration.contours,
            "agreement_of_verdicts": calibration.agreement,
            "icc_per_feature": calibration.features,
            "agreement_with_rescans": calibration.rescan_agreement,
            "rescan_icc_per_feature": calibration.rescan_features,
        }
        frames = {name: frame for name, frame in frames.items() if len(frame)}
        self._show_frames(frames, next(iter(frames)), _("Calibration"))
        settings = self.options.ui.settingsPath
        if get_entered_path(settings):
            instruction = _(
                "To use the fit, copy the lines of {name} into your settings file."
            ).format(name=file.name)
        else:
            settings.currentPath = str(file)
            instruction = _(
                "Run study now uses the fit: {name} is the settings file, under Advanced."
            ).format(name=file.name)
        self.status_panel.set_status(
            _("The raters have a mean Dice of {dice:.2f} on {count} lesions.").format(
                dice=calibration.reader_dice, count=calibration.lesions
            )
            if calibration.reader_dice
            else "",
            _("Fitted the simulated rescans on {count} lesions.").format(
                count=calibration.rescan_lesions
            )
            if calibration.rescan
            else "",
            instruction,
            *(_("Note: {note}.").format(note=note) for note in calibration.notes),
            _("\u26a0 {count} rows were left out.").format(count=len(calibration.failures))
            if calibration.failures
            else "",
        )

    def _run(self) -> None:
        manifest, options = self._get_manifest(), self._get_options()
        protocol = self.options.protocol.value
        out = get_entered_path(self.ui.outPath) or manifest.parent / f"{manifest.stem}-{protocol}"
        self.installer.ensure_packages()
        self.status_panel.monitor_job(self.logic.startStudy(manifest, out, **options), self._show)

    def _compare(self) -> None:
        manifest, options = self._get_manifest(), self.options.get_values()
        out = find_unused_path(manifest.parent, f"{manifest.stem}-compare-")
        self.installer.ensure_packages()
        job = self.logic.start("compare_settings", {"manifest": manifest, "out": out, **options})
        self.status_panel.monitor_job(job, self._show_comparison)

    def _show_comparison(self, comparison: rs.SettingsComparison) -> None:
        self._show_frames({"candidates": comparison.table}, "candidates", comparison.folder.name)
        self.status_panel.set_status(
            _(
                "The data do not separate the candidates that are tied with the best. "
                "Open result shows any candidate's directory in {directory}."
            ).format(directory=comparison.folder)
        )

    def _extract_cohort(self) -> None:
        manifest = self._get_manifest()
        out = find_unused_path(manifest.parent, f"{manifest.stem}-matrix-", ".csv")
        arguments = {"manifest": manifest, "reference": self._study, "out": out}
        job = self.logic.start("write_cohort_matrix", arguments)
        message = _("The feature matrix is in {file}.").format(file=out)
        self.status_panel.monitor_job(
            job, lambda _matrix: self.status_panel.set_status(message, *job.notes)
        )

    def _export_masks(self) -> None:
        if parent := qt.QFileDialog.getExistingDirectory(
            slicer.util.mainWindow(), _("Export masks to")
        ):
            out = find_unused_path(Path(parent), "stability-masks-")
            job = self.logic.start("export_masks", {"result": self._study, "out": out})
            message = _("The masks are in {directory}.").format(directory=out)
            self.status_panel.monitor_job(
                job, lambda _manifest: self.status_panel.set_status(message)
            )

    def _redo(self) -> None:
        result = self._study
        assert result
        stem = re.sub(r"-redo-\d+$", "", result.folder.name)
        job = self.logic.startRedo(
            result,
            find_unused_path(result.folder.parent, f"{stem}-redo-"),
            # As a setting, no form means the design's; as an option, it would keep the result's.
            settings={"icc": self.form.value},
            threshold=self.ui.redoThresholdSpin.value,
            signature=get_entered_path(self.ui.signaturePath),
        )
        self.status_panel.monitor_job(job, self._show)

    def _open(self) -> None:
        directory = qt.QFileDialog.getExistingDirectory(
            slicer.util.mainWindow(), _("Open a result directory")
        )
        if directory:
            self.installer.ensure_packages()
            self._show(Result(directory))

    def _show(self, result: Result) -> None:
        views.show_layout()  # First, since it creates the table view.
        plots.clear_plot()
        display.clear_contours()  # They would be mistaken for this result's.
        self.legend.refresh()
        self.collapse_inputs()
        self._list_result(result)
        state.save_value(DISPLAYED_STUDY_KEY, str(result.folder))
        self.results.select_first()

    def _list_result(self, result: Result) -> None:
        self._study = result
        self._substudy.set_items({view: view.name for view in result.substudies})
        self.ui.substudyBox.visible = len(result.substudies) > 1
        self._list_substudy()

    def _switch_substudy(self) -> None:
        plots.clear_plot()
        display.clear_contours()
        self.legend.refresh()
        self._list_substudy()
        self.results.select_first()

    def _list_substudy(self) -> None:
        result, study = self._substudy.value, self._study
        assert study
        self.results.show(result, study.folder.name, study=study)
        self.status_panel.set_status()
        subjects = {lesion.subject: lesion.subject for lesion in result.metadata.lesions}
        self.subject.set_items({None: _("Show a subject's contours..."), **subjects})
        self.ui.subjectRow.visible = self.ui.exportRow.visible = bool(subjects)
        self.ui.redoRow.visible = "verdicts" in result.table_names
        self.ui.redoThresholdSpin.value = result.settings["threshold"]
        self.form.value = result.settings["icc"]

    def _show_largest_change(self) -> None:
        if not (self.results.result and self.results.selected):
            raise rs.InputError(_("Click a feature first."))
        largest_change = find_largest_change(
            get_feature_values(self.results.result, self.results.selected)
        )
        if largest_change is not None:
            self.subject.value = largest_change["subject"]
            self._show_subject()

    def show_subject(self, subject: str) -> None:
        assert self.results.result
        self.subject.value = subject
        self.logic.showSubject(self.results.result, subject)
        self.legend.refresh()

    def _show_subject(self) -> None:
        if self.results.result and self.subject.value is not None:
            self.show_subject(self.subject.value)
            self.results.replot()
