"""The module's logic, without widgets, for the panels, the Python console and scripts.

Slicer imports this module at startup, so anything that needs scipy or SimpleITK is imported late.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import slicer
from slicer.i18n import tr as _

import RadiomicStabilityLib as rs
from RadiomicStabilitySlicer.logic.jobs import (
    JobLauncher,
    StrPath,
    create_temporary_directory,
    open_temporary_result,
)
from RadiomicStabilitySlicer.scene import state, tables, views
from RadiomicStabilitySlicer.worker import dependencies
from RadiomicStabilitySlicer.worker.serialization import Progress
from RadiomicStabilitySlicer.worker.step_runner import run_steps

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib import Calibration, CheckResult
    from RadiomicStabilitySlicer.logic.influence import Influence
    from RadiomicStabilitySlicer.logic.measurements import FeatureSelection
    from RadiomicStabilitySlicer.logic.patient import Patient

VolumeNode: TypeAlias = slicer.vtkMRMLScalarVolumeNode
SegmentationNode: TypeAlias = slicer.vtkMRMLSegmentationNode
Segments = str | Sequence[str] | None


class Logic(JobLauncher):
    """Takes nodes and returns the library's results. `options` are those of `rs.assess_case`.

    `segments` are names or IDs, by default all. With several, `segmentsAre` says what they are:
    parts of one `lesion`, the raters (`readers`) of one lesion, or separate `lesions`.
    """

    def preview(
        self,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        segments: Segments = None,
        segmentsAre: str | None = None,
        **options: Any,
    ) -> SegmentationNode:
        """Draw the contours that `assessCase` would measure, and return the node that has them."""
        from RadiomicStabilitySlicer.logic import display
        from RadiomicStabilitySlicer.logic.patient import can_preview_in_process

        patient = _build_patient(volume, segmentation, segments, segmentsAre)
        is_in_process = can_preview_in_process(options)
        contour_list, _unused = (
            patient.simulate_contours(options)
            if is_in_process
            else self.startPreview(patient, **options).wait()
        )
        return run_steps(display.show_contours(contour_list, volume))

    def assessCase(
        self,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        segments: Segments = None,
        segmentsAre: str | None = None,
        out: StrPath | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> rs.Result:
        """Measure one patient. The result is also kept in the scene, in place of the last."""
        from RadiomicStabilitySlicer.logic import display

        patient = _build_patient(volume, segmentation, segments, segmentsAre)
        result = self.startCase(patient, out, **options).wait(progress)
        run_steps(display.show_case(result, volume))
        return result

    def mapInfluence(self, result: rs.Result, volume: VolumeNode, **options: Any) -> Influence:
        """Run `rs.influence_map` on each lesion of an `assessCase` result, with its settings."""
        return self.startInfluence(result, volume, **options).wait()

    def delineate(
        self,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        segments: Segments = None,
        segmentsAre: str | None = None,
        seed: int = 0,
    ) -> SegmentationNode:
        """A new segmentation with the automatic rater's contour, after copies of the raters'."""
        from RadiomicStabilitySlicer.logic import automatic_rater

        patient = _build_patient(volume, segmentation, segments, segmentsAre)
        return automatic_rater.start_delineation(patient, seed).wait()[0]

    def extract(
        self,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        segments: Segments = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Feature values: a row per segment and binning, with the segment's name as `mask`."""
        patient = _build_patient(volume, segmentation, segments, "lesions")
        job = self.startExtract(patient.image, patient.masks, **options)
        table = job.wait()
        for note in job.notes:
            logging.warning(note)
        return table

    def runStudy(
        self, manifest: StrPath, out: StrPath, progress: Progress | None = None, **options: Any
    ) -> rs.Result:
        """Run `rs.run_study` in the worker."""
        return self.startStudy(manifest, out, **options).wait(progress)

    def redoStudy(self, result: rs.Result | StrPath, out: StrPath, **options: Any) -> rs.Result:
        """Run `rs.analyze` on a finished study, such as with another `threshold` or `icc`."""
        return self.startRedo(result, out, **options).wait()

    def checkStudy(self, manifest: StrPath, **options: Any) -> CheckResult:
        """Run `rs.check` in the worker."""
        return self.startCheck(manifest, **options).wait()

    def calibrate(self, manifest: StrPath, out: StrPath, **options: Any) -> Calibration:
        """Run `rs.calibrate` in the worker. `out` is the new settings file."""
        return self.startCalibration(manifest, out, **options).wait()

    def addToStudy(
        self,
        manifest: StrPath,
        subject: str,
        volume: VolumeNode,
        segmentation: SegmentationNode,
        segments: Segments = None,
        segmentsAre: str | None = None,
        useNames: bool = False,
    ) -> int:
        """Save a patient beside a CSV manifest and append them. Returns its number of subjects.

        Raters and lesions are numbered, unless `useNames` selects the segments' names.
        """
        patient = _build_patient(volume, segmentation, segments, segmentsAre)
        patient = replace(patient, uses_names=useNames)
        return self.startAddCase(manifest, subject, patient).wait()

    def lastResult(self) -> rs.Result | None:
        """The result of the last `assessCase` in this scene, also after reopening the scene."""
        temporary_directory = create_temporary_directory()
        if not state.restore_result(temporary_directory.path):
            return None
        self.requirePackages()
        return open_temporary_result(temporary_directory)

    def showSubject(self, result: rs.Result, subject: str) -> SegmentationNode:
        """Load a study's subject with the contours that were measured."""
        from RadiomicStabilitySlicer.logic import display

        return run_steps(display.show_subject(result, subject))

    def showTable(self, table: pd.DataFrame, name: str = "Stability") -> slicer.vtkMRMLTableNode:
        """Display a data frame, and return a node with all its rows at full precision."""
        views.show_layout()
        tables.show_table(table, _("{name} (as displayed)").format(name=name))
        return tables.add_table(table, name)

    def showFeature(self, result: rs.Result, feature: str, binning: str | None = None) -> str:
        """Plot a feature, and highlight the contour that changes it most. Returns a caption."""
        from RadiomicStabilitySlicer.logic import display

        selection = _select_feature(result, feature, binning)
        views.show_layout()
        return display.show_feature(result, selection)

    def showInfluence(self, influence: Influence, feature: str, binning: str | None = None) -> str:
        """Color the lesions' surfaces by a feature of `mapInfluence`. Returns a caption."""
        return influence.show(_select_feature(influence.result, feature, binning))

    def loadSample(self) -> tuple[VolumeNode, SegmentationNode]:
        """Add a synthetic lesion with two synthetic raters' contours to the scene."""
        from RadiomicStabilitySlicer.logic import sample_data

        return sample_data.load_sample()

    def installPackages(self, wheels: StrPath | None = None) -> None:
        """Install what Slicer lacks, without asking: from PyPI, or from a directory of wheels."""
        if dependencies.find_missing():
            self.worker.stop()
            dependencies.install_missing(wheels)


def _select_feature(result: rs.Result, feature: str, binning: str | None) -> FeatureSelection:
    from RadiomicStabilitySlicer.logic.measurements import FeatureSelection

    binning = binning or result.primary_binning
    if feature not in result.metadata.features or binning not in result.metadata.binnings:
        raise rs.InputError(
            _("The result has no feature '{feature}' at '{binning}'.").format(
                feature=feature, binning=binning
            )
        )
    return FeatureSelection(feature, binning)


def _build_patient(*nodes_and_segments: Any) -> Patient:
    from RadiomicStabilitySlicer.logic.patient import Patient

    patient = Patient.from_nodes(*nodes_and_segments)
    for note in patient.notes:
        logging.warning(note)
    return patient
