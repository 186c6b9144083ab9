"""`calibrate`: fits the simulated readers and rescans to real ones."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from RadiomicStabilityLib.keywords import (
    AnalysisOptions,
    StrPath,
)
from RadiomicStabilityLib.progress import Progress, open_progress_display
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.inputs.manifest import read_manifest
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.workflows.arguments import (
    validate_argument_types,
    validate_new_file,
)
from RadiomicStabilityLib.workflows.calibration.cohort import calibrate_cohort, write_settings
from RadiomicStabilityLib.workflows.calibration.result import Calibration
from RadiomicStabilityLib.workflows.substudies import (
    select_single_modality,
    validate_single_substudy,
)

if TYPE_CHECKING:
    import pandas as pd


@validate_argument_types
def calibrate(
    manifest: StrPath | pd.DataFrame,
    out: StrPath | None = None,
    *,
    settings: FileOrMapping | None = None,
    progress: Progress | None = None,
    **options: Unpack[AnalysisOptions],
) -> Calibration:
    """Fit the simulated readers and rescans to the training lesions' raters and sessions.

    Parameters
    ----------
    manifest, settings, progress, **options
        As for `run_study`.
    out : str or path-like, optional
        A settings file to create, for use with `run_study`. It must not exist.

    Returns
    -------
    Calibration
        The fitted `reader_dice` and `rescan`, and their comparison with the real readings.

    Raises
    ------
    InputError
        If an argument is invalid, too few lesions have several readings, or `out` exists.
    """
    if out is not None:
        validate_new_file(out)
    protocol, cohort = (
        resolve_protocol(merge_settings_sources(settings, options)),
        read_manifest(manifest),
    )
    validate_single_substudy(cohort, "calibrate")
    protocol = select_single_modality(cohort, protocol)
    with open_progress_display(progress) as progress_callback:
        calibration = calibrate_cohort(cohort, protocol, progress_callback)
    if out is not None:
        write_settings(calibration, Path(out))
    return calibration
