"""`run_study`: the stability of the features of a cohort."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from RadiomicStabilityLib.keywords import (
    StrPath,
    StudyOptions,
)
from RadiomicStabilityLib.progress import Progress
from RadiomicStabilityLib.protocols.selection import resolve_protocol
from RadiomicStabilityLib.study.execution.executors import (
    DaskExecutor,
    create_executor,
)
from RadiomicStabilityLib.study.inputs.manifest import read_manifest
from RadiomicStabilityLib.study.inputs.settings import (
    FileOrMapping,
    merge_settings_sources,
)
from RadiomicStabilityLib.study.storage.result import Result
from RadiomicStabilityLib.workflows.arguments import validate_argument_types
from RadiomicStabilityLib.workflows.pipeline import list_input_files, open_pipeline

if TYPE_CHECKING:
    import pandas as pd


@validate_argument_types
def run_study(
    manifest: StrPath | pd.DataFrame,
    out: StrPath | None = None,
    protocol: str | None = None,
    *,
    settings: FileOrMapping | None = None,
    scheduler: str | None = None,
    client: Any = None,
    report: bool | None = None,
    progress: Progress | None = None,
    **options: Unpack[StudyOptions],
) -> Result:
    """Extract a cohort's features under perturbations, and give each feature a verdict.

    Repeating the call resumes or updates the study. A result file that was edited in the meantime
    is kept under a name such as `methods.backup-1.md`.

    Parameters
    ----------
    manifest : str, path-like or pandas.DataFrame
        A CSV or xlsx file, or a DataFrame, with the columns `subject`, `image` and `mask`. The
        paths in a DataFrame are relative to the working directory.
    out : str or path-like, optional
        The output directory. By default, a temporary directory that is deleted with the result.
    protocol : str, optional
        The protocol's name. By default the one in `settings`, or else `standard`.
    settings : str, path-like or dict, optional
        A settings file, or its content.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    client : distributed.Client, optional
        The client of a Dask cluster to run on.
    report : bool, optional
        Whether to write report.html, methods.md and the figures. By default, true if `out` is set.
    progress : callable, optional
        Called as `progress(stage, done, total)` in place of the progress bars. A `total` of 0 marks
        a status message.
    **options
        Settings that override `settings`, such as `params`, `bin_counts`, `mask_threshold` and
        `threshold`. `workers` is the number of processes, by default one per core; with 1, the
        study runs in the calling process.

    Returns
    -------
    Result
        The tables, settings and contours of the study.

    Raises
    ------
    InputError
        If an argument is invalid, no row can be measured, or `out` cannot be used. A row that fails
        is listed in `Result.problems` instead.
    """
    overrides = merge_settings_sources(settings, {"protocol": protocol, **options})
    study_protocol, cohort = resolve_protocol(overrides), read_manifest(manifest)
    executor = (
        DaskExecutor(client, scheduler)
        if client or scheduler
        else create_executor(overrides.workers)
    )
    input_files = list_input_files(overrides, manifest)
    with open_pipeline(study_protocol, executor, out, report, progress, input_files) as pipeline:
        return pipeline.measure_cohort(cohort, "study")
