"""The This patient tab."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from RadiomicStabilityLib import DEFAULT_SUBJECT_ID, InputError
from RadiomicStabilitySlicer.logic import automatic_rater, display, measurements
from RadiomicStabilitySlicer.logic.kept_result import compare_with_kept_result
from RadiomicStabilitySlicer.logic.module_logic import Logic
from RadiomicStabilitySlicer.logic.patient import Patient, can_preview_in_process
from RadiomicStabilitySlicer.scene import contours, managed_nodes, state, views
from RadiomicStabilitySlicer.widgets.base_tab import Tab
from RadiomicStabilitySlicer.widgets.feature_maps import FeatureMapSwitch
from RadiomicStabilitySlicer.widgets.form import (
    Action,
    configure_directory_picker,
    configure_file_picker,
    get_entered_path,
)
from RadiomicStabilitySlicer.widgets.influence import InfluenceSwitch
from RadiomicStabilitySlicer.widgets.job_monitor import create_delay_timer
from RadiomicStabilitySlicer.widgets.packages import Installer
from RadiomicStabilitySlicer.widgets.selection import Selection
from RadiomicStabilitySlicer.widgets.watch_list import WatchList
from RadiomicStabilitySlicer.worker import dependencies
from RadiomicStabilitySlicer.worker.client import Job
from RadiomicStabilitySlicer.worker.step_runner import StepRunner, Steps, run_steps
from RadiomicStabilitySlicer.worker.thread_runner import ThreadRunner

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib import Result

PREVIEW_DELAY_MILLISECONDS = 150


class PatientTab(Tab):
    def __init__(self, parent: Any, logic: Logic, installer: Installer) -> None:
        actions = {
            "automaticButton": self._add_automatic,
            "extractButton": self._extract,
            "applyButton": self._apply,
            "addButton": self._add_to_study,
        }
        super().__init__("Patient", parent, logic, installer, actions)
        ui = self.ui
        self.watch_list = WatchList(lambda: (self._build_patient(), self._get_watch_options()))
        self.selection = Selection(self, self.on_options_changed, self.watch_list.request_update)
        self.status_panel.connect_button(ui.editButton, self.selection.open_segment_editor)
        self.status_panel.connect_button(ui.watchButton, self._watch)
        self.status_panel.connect_button(ui.keepButton, self._keep_result)
        self.last_manifest: Path | None = None
        self.influence = InfluenceSwitch(self, lambda: self.results.volume)
        self._feature_map = FeatureMapSwitch(self)
        self._centered_on: tuple[Any, ...] = ()
        # Debounces changes, so that holding down a spin box's arrow draws only once.
        self._preview_timer = create_delay_timer(
            self.widget, PREVIEW_DELAY_MILLISECONDS, self._update_preview
        )
        ui.previewButton.connect("toggled(bool)", self._update_preview)
        configure_directory_picker(ui.referencePath)
        configure_file_picker(ui.manifestPath, new=True)
        self.bind_to_scene("referencePath", "", self.on_options_changed)
        self.bind_to_scene("manifestPath", "")
        self.bind_to_scene("subjectEdit", "")
        self.bind_to_scene("namesCheck", False, self.on_options_changed)

    def restore(self) -> None:
        super().restore()
        self.watch_list.restore()
        self._feature_map.choice.value = None
        self.selection.restore()
        self.refresh_overlays()
        self.on_options_changed()

    def suspend(self) -> None:
        """Release all references to a scene that is being replaced."""
        self.stop_previewing()
        self.selection.suspend()
        self.watch_list.hide()
        self.status_panel.cancel_local_job()
        self._centered_on, self.results.volume = (), None

    def refresh_overlays(self, keep_on: bool = False) -> None:
        """Update the overlays' controls. With `keep_on`, they apply to the next feature."""
        self.ui.mapRow.visible = self.results.result is not None
        self.influence.refresh(keep_on)

    def stop_previewing(self) -> None:
        self.ui.previewButton.checked = False

    def on_options_changed(self) -> None:
        self.options.inherited = get_entered_path(self.ui.referencePath) is not None
        self.options.refresh()
        self.watch_list.request_update()
        if self.ui.previewButton.checked:
            self._preview_timer.start()

    def show_saved_result(self) -> None:
        if result := self.logic.lastResult():
            title, self.results.volume = state.get_result_title_and_volume()
            self._list_result(result, title)
            self.refresh_overlays()

    def plot(self, selection: measurements.FeatureSelection) -> str:
        result = self.results.result
        assert result
        # A later preview or study subject may have replaced this result's contours.
        if measurements.get_displayed_subject(result) is None:
            self.show_subject(DEFAULT_SUBJECT_ID)
        caption = display.show_feature(result, selection)
        if self.influence.is_on:
            caption = self.influence.show(selection)
        if self._feature_map.choice.value:
            self.results.set_caption(caption)  # It stays if this feature has no map.
            caption = self._feature_map.show(selection)
        return caption

    def show_subject(self, subject: str) -> None:
        result, volume = self.results.result, self.results.volume
        if result and volume and volume.GetScene():
            self.stop_previewing()
            run_steps(display.show_subject(result, subject, volume))
            self.legend.refresh()

    def _list_result(self, result: Result, title: str) -> None:
        can_compare = "sensitivity" in result.table_names
        self.ui.keepButton.enabled = can_compare
        extra_tables = {}
        if can_compare and managed_nodes.get_latest_node(state.KEPT_RESULT):
            extra_tables["comparison_with_kept_result"] = partial(compare_with_kept_result, result)
        self.results.show(result, title, extra_tables)

    def _keep_result(self) -> None:
        state.keep_result()
        self.status_panel.set_status(
            _("Kept. Later results have the table Comparison with kept result.")
        )

    def _watch(self) -> None:
        self.installer.ensure_packages()
        self.watch_list.show()

    def _get_watch_options(self) -> dict[str, Any]:
        options = self.options.get_values()
        return self.options.get_extraction_values() | {
            name: options[name]
            for name in ("perturbations", "seed", "reader_dice")
            if name in options
        }

    def _extract(self) -> None:
        patient, options = self._build_patient(), self.options.get_extraction_values()
        self.installer.ensure_packages()
        job = self.logic.startExtract(patient.image, patient.labeled_masks, **options)
        self.status_panel.monitor_job(
            job, lambda table: self._show_values(table, patient, job.notes)
        )

    def _show_values(self, table: pd.DataFrame, patient: Patient, notes: list[str]) -> None:
        self.collapse_inputs()
        self.results.volume = patient.volume
        # `melt` handles each column separately, which is slow with a thousand features.
        keys, features = table[["mask", "binning"]], table.drop(columns=["mask", "binning"])
        values = features.columns.to_frame(index=False, name="feature").merge(keys, how="cross")
        values.insert(1, "value", features.to_numpy(float).T.ravel())
        frames = {"values": values, "features": table}
        self.results.show_frames(
            frames, "values", _("Features: {title}").format(title=patient.title)
        )
        self.refresh_overlays()
        self.status_panel.set_status(patient.numbering, *patient.notes, *notes)

    def _build_patient(self) -> Patient:
        return replace(self.selection.build_patient(), uses_names=self.ui.namesCheck.checked)

    def _get_options(self) -> dict[str, Any]:
        reference = get_entered_path(self.ui.referencePath)
        return self.options.get_values() | ({"reference": reference} if reference else {})

    def _update_preview(self) -> None:
        if not self.ui.previewButton.checked:
            return
        if self.status_panel.is_running:
            self._preview_timer.start()  # Otherwise the job's contours would replace these.
        elif not self.status_panel.run_with_error_display(self._preview):
            self._clear_contours()  # They no longer are what the controls say.

    def _clear_contours(self) -> None:
        display.clear_contours()
        self.legend.refresh()
        self.refresh_overlays()

    def _preview(self) -> None:
        patient, options = self._build_patient(), self._get_options()
        if can_preview_in_process(options):
            job = ThreadRunner(
                _("Simulating contours"), partial(patient.simulate_contours, options)
            ).job
            self._monitor_preview(job, patient)
            return
        if dependencies.find_missing():
            self.stop_previewing()  # Or each change of a control would ask again.
            self.installer.ensure_packages()
        job = self.logic.startPreview(patient, **options)
        self._monitor_preview(job, patient)

    def _monitor_preview(self, job: Job, patient: Patient) -> None:
        # After an error, the displayed contours would not be those that the controls describe.
        self.status_panel.monitor_job(
            job, lambda previewed: self._draw(patient, *previewed), self._clear_contours
        )

    def _draw(
        self, patient: Patient, contour_list: list[contours.Contour], skipped_count: int
    ) -> None:
        self._monitor_drawing(
            display.show_contours(contour_list, patient.volume, recenter=False),
            partial(self._describe_preview, patient, len(contour_list), skipped_count),
            self._clear_contours,
        )

    def _monitor_drawing(self, steps: Steps[Any], on_done: Action, on_error: Action) -> None:
        job = StepRunner(_("Drawing the contours"), steps).job
        self.status_panel.monitor_job(job, lambda _node: on_done(), on_error)

    def _describe_preview(self, patient: Patient, contour_count: int, skipped_count: int) -> None:
        self._center_views(patient)
        self.legend.refresh()
        self.refresh_overlays()
        self.status_panel.set_status(
            _("{count} contours of {title}.").format(count=contour_count, title=patient.title),
            _("{skipped_count} more would be empty, unchanged or off the image.").format(
                skipped_count=skipped_count
            )
            if skipped_count
            else "",
            patient.numbering,
            *patient.notes,
        )

    def _center_views(self, patient: Patient) -> None:
        """Move the views only for another lesion, so that the user's own zoom stays."""
        lesion = (patient.volume, self.selection.segmentation, *patient.masks)
        if lesion != self._centered_on or not views.is_displayed(patient.volume):
            self._centered_on = lesion
            views.center_views(next(iter(patient.masks.values())), patient.volume)

    def _add_automatic(self) -> None:
        patient = self._build_patient()
        job = automatic_rater.start_delineation(patient, self.options.ui.seedCount.value)
        self.stop_previewing()
        self.status_panel.monitor_job(
            job, lambda delineation: self._show_automatic(patient, *delineation)
        )

    def _show_automatic(self, patient: Patient, node: Any, summary: str) -> None:
        self._clear_contours()
        self.selection.select_segmentation(node, patient.masks_are or "readers")
        self._center_views(patient)
        self.status_panel.set_status(
            summary,
            _("It is orange, in the new segmentation '{name}'.").format(name=node.GetName()),
        )

    def _apply(self) -> None:
        patient, options = self._build_patient(), self._get_options()
        self.installer.ensure_packages()
        self.stop_previewing()
        job = self.logic.startCase(patient, **options)
        views.show_layout()
        self._center_views(patient)
        self.status_panel.monitor_job(job, partial(self._draw_result, patient))

    def _draw_result(self, patient: Patient, result: Result) -> None:
        def clear_outputs() -> None:
            self.results.clear()  # The scene no longer has the previous result.
            self._clear_contours()

        steps = self._show_outputs(result, patient)
        self._monitor_drawing(steps, partial(self._show_first_feature, patient), clear_outputs)

    def _show_outputs(self, result: Result, patient: Patient) -> Steps[None]:
        yield from display.show_case(result, patient.volume)
        yield
        self.collapse_inputs()
        self.legend.refresh()
        self.results.volume = patient.volume
        self._list_result(result, patient.title)
        self.refresh_overlays(keep_on=True)
        yield

    def _show_first_feature(self, patient: Patient) -> None:
        self.status_panel.set_status(patient.numbering, *patient.notes)
        self.results.select_first()

    def _add_to_study(self) -> None:
        manifest, subject = get_entered_path(self.ui.manifestPath), self.ui.subjectEdit.text.strip()
        if manifest is None or not subject:
            raise InputError(_("Choose a manifest and name the subject."))
        manifest = manifest if manifest.suffix else manifest.with_suffix(".csv")
        patient = self._build_patient()
        self.installer.ensure_packages()
        job = self.logic.startAddCase(manifest, subject, patient)
        self.status_panel.monitor_job(job, lambda count: self._show_added(manifest, subject, count))

    def _show_added(self, manifest: Path, subject: str, count: int) -> None:
        self.last_manifest = manifest
        self.status_panel.set_status(
            _("Added {subject} as subject {count} of {name}.").format(
                subject=subject, count=count, name=manifest.name
            )
        )
