"""`assess_case`: the sensitivity of the features of one patient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from RadiomicStabilityLib.imaging.read import ImageSource
from RadiomicStabilityLib.keywords import CaseOptions, StrPath
from RadiomicStabilityLib.progress import Progress
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.execution.executors import SerialExecutor, create_executor
from RadiomicStabilityLib.study.inputs.settings import FileOrMapping, merge_settings_sources
from RadiomicStabilityLib.study.inputs.single_case import (
    MaskRole,
    SegmentSelection,
    build_single_case_cohort,
    pair_masks_with_segments,
)
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.workflows.arguments import open_result, validate_argument_types
from RadiomicStabilityLib.workflows.pipeline import list_input_files, open_pipeline


@validate_argument_types
def assess_case(
    image: ImageSource,
    mask: ImageSource | Sequence[ImageSource],
    out: StrPath | None = None,
    *,
    segment: SegmentSelection = None,
    masks_are: MaskRole | None = None,
    names: Sequence[str] | None = None,
    frame: int | None = None,
    reference: StrPath | Result | None = None,
    settings: FileOrMapping | None = None,
    report: bool | None = None,
    progress: Progress | None = None,
    **options: Unpack[CaseOptions],
) -> Result:
    """Measure how much each feature of one patient changes under perturbation.

    Parameters
    ----------
    image : str, path-like or SimpleITK.Image
        An image file, a directory with a DICOM series, or an image.
    mask : str, path-like or SimpleITK.Image, or a list of them
        One or more masks.
    out : str or path-like, optional
        As for `run_study`.
    segment : str or int, or a list of them, optional
        The name or label of the segment to use: one for all masks, or one per mask.
    masks_are : {"readers", "lesions"}, optional
        Whether several masks or segments are the raters of one lesion or separate lesions. Only
        separate lesions give ICCs.
    names : list of str, optional
        The name of each rater or lesion in the tables and the report. By default "1", "2", ...,
        because a segment's name can identify the patient.
    frame : int, optional
        The frame of a 4D image, from 0.
    reference : str, path-like or Result, optional
        A finished study. It adds a projected ICC, and supplies the settings that are not given.
    settings, report, progress, **options
        As for `run_study`, except that without `workers`, lesions are measured in turn in the
        calling process, where a large one uses all cores.

    Returns
    -------
    Result
        A result whose `sensitivity` table has the change of each feature.

    Raises
    ------
    InputError
        If an argument is invalid, a mask cannot be measured, or `out` cannot be used.
    """
    masks = pair_masks_with_segments(mask, segment)
    if names is None:
        names = [str(number) for number in range(1, len(masks) + 1)]
    cohort = build_single_case_cohort(image, masks, masks_are, names, frame)
    reference_result = None if reference is None else open_result(reference)
    overrides = merge_settings_sources(settings, options)
    protocol = resolve_protocol(overrides, reference_result)
    uses_processes = min(overrides.workers or 1, len(cohort.lesions)) > 1
    executor = (create_executor if uses_processes else SerialExecutor)(overrides.workers)
    input_files = list_input_files(overrides)
    with open_pipeline(protocol, executor, out, report, progress, input_files) as pipeline:
        return pipeline.measure_cohort(cohort, "case", reference_result)
