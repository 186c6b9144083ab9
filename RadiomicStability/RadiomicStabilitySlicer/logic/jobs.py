"""Starts library calls in the worker. Each returns a job immediately, so the viewer stays
responsive.

Slicer imports this module at startup, so anything that needs scipy or SimpleITK is imported late.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

import RadiomicStabilityLib as rs
from RadiomicStabilityLib import InputError, TemporaryResultDirectory
from RadiomicStabilitySlicer.scene import state
from RadiomicStabilitySlicer.worker import dependencies
from RadiomicStabilitySlicer.worker.client import Job, Worker

if TYPE_CHECKING:
    import pandas as pd

    from RadiomicStabilityLib.imaging import Mask, Volume
    from RadiomicStabilitySlicer.logic.patient import Patient
    from RadiomicStabilitySlicer.scene.contours import Contour

StrPath = str | Path


@functools.cache
def get_shared_worker() -> Worker:
    """Return the worker that runs the user's jobs, one at a time."""
    return _create_worker()


@functools.cache
def get_sensitivity_worker() -> Worker:
    """Return the worker of the watch list's SDs, which would delay the shared worker's jobs."""
    return _create_worker()


def _create_worker() -> Worker:
    """Return a worker that stops when the scene closes or Slicer quits."""
    worker = Worker(dependencies.get_private_directory())
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, lambda *_unused: worker.stop())
    slicer.app.connect("aboutToQuit()", lambda: worker.stop())
    return worker


def create_temporary_directory() -> TemporaryResultDirectory:
    return TemporaryResultDirectory(slicer.app.temporaryPath)


def open_temporary_result(directory: TemporaryResultDirectory) -> rs.Result:
    """Return the result in `directory`, which is deleted together with that object."""
    result = rs.Result(directory.path)
    directory.bind_lifetime(result)
    return result


class JobLauncher:
    def __init__(self) -> None:
        super().__init__()
        self.worker = get_shared_worker()

    def requirePackages(self) -> None:
        if missing := dependencies.find_missing():
            raise InputError(
                _(
                    "Python packages are missing: {names}. Click Install in the module, or "
                    "call RadiomicStabilityLogic().installPackages()."
                ).format(names=", ".join(requirement.name for requirement in missing))
            )

    def start(
        self, call: str, arguments: dict[str, Any], finish: Callable[[Any], Any] = lambda x: x
    ) -> Job:
        """Start any public call of the library in the worker, and return the job immediately."""
        self.requirePackages()
        return self.worker.submit(call, arguments, finish)

    def startCase(self, patient: Patient, out: StrPath | None = None, **options: Any) -> Job:
        """Start `assess_case`. Its result is stored in the scene, but not displayed."""
        temporary_directory = None if out else create_temporary_directory()

        def finish(directory: str) -> rs.Result:
            result = (
                open_temporary_result(temporary_directory)
                if temporary_directory
                else rs.Result(directory)
            )
            state.store_result(result.folder, patient.title, patient.volume)
            return result

        output_options = (
            {"out": temporary_directory.path, "report": False}
            if temporary_directory
            else {"out": out}
        )
        return self.start(
            "assess_case", patient.build_arguments() | output_options | options, finish
        )

    def startPreview(self, patient: Patient, **options: Any) -> Job:
        """Start a preview for any options: it assesses the case and returns only the contours."""
        from RadiomicStabilityLib import DEFAULT_SUBJECT_ID
        from RadiomicStabilitySlicer.logic.measurements import get_measured_contours

        temporary_directory = create_temporary_directory()

        def finish(_unused: str) -> tuple[list[Contour], int]:
            result = open_temporary_result(temporary_directory)
            skipped_count = int((result.variants["status"] != "ok").sum())
            return get_measured_contours(result, DEFAULT_SUBJECT_ID), skipped_count

        output_options = {"out": temporary_directory.path, "report": False}
        # One feature is sufficient, unless a file or reference study selects the features.
        if not options.keys() & {"settings", "params", "reference", "signature"}:
            options["features"] = ["firstorder_Mean"]
        return self.start(
            "assess_case", patient.build_arguments() | options | output_options, finish
        )

    def startExtract(self, image: Volume, masks: Mapping[str, Mask], **options: Any) -> Job:
        """Start `extract`. The result's column `mask` has the keys of `masks`."""

        def finish(columns: dict[str, Any]) -> pd.DataFrame:
            return _build_data_frame(columns | {"mask": [list(masks)[i] for i in columns["mask"]]})

        return self.start(
            "extract", {"image": image, "masks": list(masks.values()), **options}, finish
        )

    def startScan(self, paths: Sequence[StrPath], out: StrPath, **options: Any) -> Job:
        """Start `scan_directory`. The result has the data frames `manifest` and `problems`."""
        return self.start(
            "scan_cohort",
            {"directory": paths, "out": out, **options},
            lambda fields: {name: _build_data_frame(columns) for name, columns in fields.items()},
        )

    def startStudy(self, manifest: StrPath, out: StrPath, **options: Any) -> Job:
        arguments = {"manifest": manifest, "out": out, **options}
        return self.start("run_study", arguments, rs.Result)

    def startRedo(self, result: rs.Result | StrPath, out: StrPath, **options: Any) -> Job:
        arguments = {"table": result, "out": out, **options}
        return self.start("analyze", arguments, rs.Result)

    def startInfluence(
        self, result: rs.Result, volume: slicer.vtkMRMLScalarVolumeNode | None, **options: Any
    ) -> Job:
        from RadiomicStabilitySlicer.logic.influence import Influence

        influence = Influence(result, volume)
        arguments = influence.build_arguments() | options
        return self.start("compute_influence_maps", arguments, influence.attach_maps)

    def startCheck(self, manifest: StrPath, **options: Any) -> Job:
        return self.start("check", {"manifest": manifest, **options})

    def startCalibration(self, manifest: StrPath, out: StrPath, **options: Any) -> Job:
        return self.start("calibrate", {"manifest": manifest, "out": out, **options})

    def startAddCase(self, manifest: StrPath, subject: str, patient: Patient) -> Job:
        arguments = {"manifest": manifest, "subject": subject, **patient.build_arguments()}
        return self.start("add_case", arguments)


def _build_data_frame(content: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(content)
